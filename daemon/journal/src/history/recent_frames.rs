//! Finds recently modified paths, so that the cost of a query about recent history is independent of the tree size.

use std::{
    collections::{BTreeSet, VecDeque},
    ffi::OsString,
    path::{Path, PathBuf},
};

use belay_platform::parallel;
use belay_proto::Timestamp;

use crate::{Journal, LOOKUPS_PER_TASK, LogOffset, Result, Revision, Version};

const MAX_FRAME_COUNT: usize = 4096;
const FRAMES_PER_TASK: usize = 4;

/// The offsets and times of the newest frames that contain versions.
pub struct RecentFrames {
    /// Oldest first.
    frames: VecDeque<(LogOffset, Timestamp)>,
    /// An upper bound for the offsets of the frames that precede `frames`.
    evicted_offset: LogOffset,
    /// An upper bound for the times of the frames that precede `frames`.
    evicted_time: Timestamp,
}

impl RecentFrames {
    /// Creates an empty list for a log that ends at `end_offset`.
    pub fn new(end_offset: LogOffset) -> Self {
        Self {
            frames: VecDeque::new(),
            evicted_offset: end_offset - 1,
            evicted_time: Timestamp::now(),
        }
    }

    pub fn push(&mut self, offset: LogOffset, time: Timestamp) {
        self.frames.push_back((offset, time));
        if self.frames.len() > MAX_FRAME_COUNT
            && let Some((oldest_offset, oldest_time)) = self.frames.pop_front()
        {
            self.evicted_offset = oldest_offset;
            self.evicted_time = self.evicted_time.max(oldest_time);
        }
    }

    /// Returns the offsets of all frames after `revision`, or `None` if some of them may have been evicted.
    fn list_offsets_after(&self, revision: &Revision) -> Option<Vec<LogOffset>> {
        if !revision.includes(self.evicted_offset, self.evicted_time) {
            return None;
        }
        let later_frames = self
            .frames
            .iter()
            .filter(|(offset, time)| !revision.includes(*offset, *time));
        Some(later_frames.map(|(offset, _)| *offset).collect())
    }
}

impl Journal {
    /// Returns the heads in the subtree of `root` that are later than `revision`, and possibly some others.
    pub fn list_heads_since(
        &self,
        root: &Path,
        revision: &Revision,
    ) -> Result<Vec<(PathBuf, Version)>> {
        let Some(paths) = self.find_recent_paths(root, revision) else {
            return self.index.filter_map_heads(root, |build_path, head| {
                (!revision.includes_version(&head)).then(|| (build_path(), head))
            });
        };

        let find_head = |path: &OsString| -> Result<Option<(PathBuf, Version)>> {
            Ok(self
                .index
                .get_head(path.as_ref())?
                .map(|head| (path.into(), head)))
        };
        let heads = parallel::map_items_batched(&paths, LOOKUPS_PER_TASK, find_head)?;
        Ok(heads.into_iter().flatten().collect())
    }

    /// Returns the paths in the subtree of `root` that have a version after `revision`.
    ///
    /// Returns `None` if `revision` is too old, or a frame is unreadable because compaction has removed it.
    fn find_recent_paths(&self, root: &Path, revision: &Revision) -> Option<Vec<OsString>> {
        let offsets = self.recent_frames.lock().list_offsets_after(revision)?;
        let read_paths =
            |offset: &LogOffset| self.read_frame_paths(*offset, |path, _| path.starts_with(root));
        let paths_by_frame =
            parallel::map_items_batched(&offsets, FRAMES_PER_TASK, read_paths).ok()?;

        let unique_paths: BTreeSet<OsString> = paths_by_frame
            .into_iter()
            .flatten()
            .map(OsString::from)
            .collect();
        Some(Vec::from_iter(unique_paths))
    }
}
