//! Records the deletion or overwrite of an unstored path in the change that caused it.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use belay_journal::{
    CompactionPin, FileStat, Journal, JournalError, PathState, PendingChange, VersionEntry,
};
use belay_proto::ChangeId;

use super::get_path_in_git_directory;
use crate::{
    snapshot::{AttributionScopes, Recorder},
    workspace::file_class,
};

/// The maximum number of lost paths that one scan records.
const MAX_RECORDED_PATH_COUNT: usize = 1_000;
const STASH_REFLOG: &str = "logs/refs/stash";
/// The paths in `.git` whose deletion is always a loss. The empty path is `.git` itself.
const ESSENTIAL_GIT_PATHS: [&str; 7] = [
    "",
    "objects",
    "refs",
    "HEAD",
    "config",
    "index",
    STASH_REFLOG,
];

/// A path of the inventory that was deleted or overwritten.
pub struct LostPath {
    pub path: PathBuf,
    /// `None` if the path was a directory.
    pub previous_stat: Option<FileStat>,
    /// `None` if the path was deleted.
    pub current_stat: Option<FileStat>,
    pub creator: Creator,
}

/// The change that created a path. It is no loss if that change, or its turn, deletes or overwrites
/// the path.
#[derive(Clone, Default)]
pub struct Creator {
    change: Weak<PendingChange>,
    turn_id: Option<ChangeId>,
}

/// Adds each of `losses` to the change that it is attributed to. A loss outside a command or tool
/// call is skipped.
pub fn record_losses(recorder: &Recorder, mut losses: Vec<LostPath>) -> Result<(), JournalError> {
    losses.sort_by(|left, right| left.path.cmp(&right.path));
    let attribute_loss = |loss: LostPath| {
        let scopes = &recorder.scopes;
        scopes
            .find_candidate_change(&loss.path)
            .filter(|change| !loss.creator.is_part_of(change))?;
        Some((scopes.attribute_write(&loss.path)?, loss))
    };
    let mut attributed_losses: Vec<_> = losses.into_iter().filter_map(attribute_loss).collect();
    attributed_losses.dedup_by(|(_, later), (_, earlier)| later.path.starts_with(&earlier.path));
    attributed_losses.truncate(MAX_RECORDED_PATH_COUNT);

    for group in attributed_losses.chunk_by(|(left, _), (right, _)| Arc::ptr_eq(left, right)) {
        let (change, _) = &group[0];
        let locked_paths = recorder.lock_paths(group.iter().map(|(_, loss)| loss.path.as_path()));
        let pin = locked_paths.get_pin();

        let mut entries = Vec::new();
        for (_, loss) in group {
            if let Some(entry) = loss.prepare_entry(&recorder.journal, pin)? {
                entries.push((loss.path.as_path().into(), entry));
            }
        }
        recorder
            .journal
            .record_versions(pin, Some(change), entries)?;
    }
    Ok(())
}

impl Creator {
    /// Returns the change that a write to `path` is likely to be attributed to, or a creator that
    /// matches no change.
    pub fn from_active_scope(scopes: &AttributionScopes, path: &Path) -> Self {
        scopes
            .find_candidate_change(path)
            .map_or_else(Self::default, |change| Self {
                change: Arc::downgrade(&change),
                turn_id: change.info.turn_id,
            })
    }

    fn is_part_of(&self, change: &Arc<PendingChange>) -> bool {
        self.change.as_ptr() == Arc::as_ptr(change)
            || self.turn_id.is_some() && self.turn_id == change.info.turn_id
    }
}

impl LostPath {
    /// Returns `false` for the writes in `.git` that are part of git's normal operation.
    ///
    /// A deleted branch or a dropped stash is detected through its reflog.
    pub fn is_significant(&self) -> bool {
        let Some(path) = get_path_in_git_directory(&self.path) else {
            return true;
        };
        if let Some((current, previous)) = self.current_stat.zip(self.previous_stat) {
            return path == STASH_REFLOG && current.size < previous.size;
        }

        let is_reflog_or_hook = path.starts_with("logs/refs/heads") || path.starts_with("hooks");
        ESSENTIAL_GIT_PATHS
            .iter()
            .any(|essential_path| path == *essential_path)
            || is_reflog_or_hook
                && self.previous_stat.is_some()
                && !file_class::is_runtime_file(path)
    }

    /// Returns the journal entry for the loss, or `None` if a hook or belay's writer has recorded
    /// the current state.
    fn prepare_entry(
        &self,
        journal: &Journal,
        pin: &CompactionPin,
    ) -> Result<Option<VersionEntry>, JournalError> {
        let head = journal
            .get_head(&self.path)?
            .map(|head| head.entry)
            .filter(|entry| entry.state.is_tracked());
        let create_entry = |state, previous_state| VersionEntry {
            stat: self.current_stat,
            is_ignored: true,
            ..VersionEntry::new(state, &previous_state)
        };

        let previous_state = match head {
            Some(head) if matches_stat(&head, self.current_stat) && !head.state.is_directory() => {
                return Ok(None);
            }
            Some(head) if matches_stat(&head, self.previous_stat) && head.state.has_content() => {
                head.state
            }
            Some(_) => {
                // The stored version is older than the one that was lost, so an undo must not
                // restore it.
                let marker = create_entry(PathState::NOT_WATCHED, PathState::NOT_WATCHED);
                journal.record_versions(pin, None, vec![(self.path.as_path().into(), marker)])?;
                PathState::NOT_WATCHED
            }
            None => PathState::NOT_WATCHED,
        };
        let state = if self.current_stat.is_some() {
            PathState::NOT_WATCHED
        } else {
            PathState::Absent
        };
        Ok(Some(create_entry(state, previous_state)))
    }
}

/// Returns whether `entry` is the version that `stat` describes.
///
/// belay's own writes are recorded without metadata, so only their size is compared.
fn matches_stat(entry: &VersionEntry, stat: Option<FileStat>) -> bool {
    match entry.stat.zip(stat) {
        Some((recorded, actual)) => !recorded.has_other_content(&actual),
        None => entry.state.get_blob().map(|blob| blob.size) == stat.map(|stat| stat.size),
    }
}
