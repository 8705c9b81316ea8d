//! Feeds a file's versions, acceptances and commits to a [`Tracker`], in the order in which they occurred.

use std::{
    collections::HashMap,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_journal::{BlobReader, JournalError, PathState};

use super::{
    authorship::Authorship,
    commit_timeline::{CommitTimeline, CommittedFile, FileCommit},
    line_hunk::HunkId,
    lineage::{Lineage, Step},
    text::{MAX_TEXT_BYTES, Text},
    tracker::{FileVersion, Tracker},
};
use crate::history::{CancelCheck, History, HistoryError, check_cancellation};

/// The number of steps between checks for cancellation, each of which is a system call.
const CANCELLATION_INTERVAL: usize = 16;

/// The commits of one file, read on demand.
struct FileCommits<'a> {
    timeline: &'a mut CommitTimeline,
    commits_by_path: HashMap<PathBuf, Vec<FileCommit>>,
    /// By path and index of the move. `None` if the blob is unreadable.
    files: HashMap<(PathBuf, usize), Option<CommittedFile>>,
}

/// Returns the state after all steps of `lineage`, or `None` if it has no steps.
pub fn replay_lineage(
    history: History,
    reader: &mut BlobReader,
    lineage: &Lineage,
    timeline: Option<&mut CommitTimeline>,
    is_cancelled: CancelCheck,
) -> Result<Option<Tracker>, HistoryError> {
    let Some((start_path, start_state)) = &lineage.start else {
        return Ok(None);
    };
    let mut tracker = Tracker::new(load_version(reader, start_path, *start_state)?);
    let mut commits = timeline.map(|timeline| FileCommits {
        timeline,
        commits_by_path: HashMap::new(),
        files: HashMap::new(),
    });
    for (index, step) in lineage.steps.iter().enumerate() {
        if index % CANCELLATION_INTERVAL == CANCELLATION_INTERVAL - 1 {
            check_cancellation(is_cancelled)?;
        }
        let Step {
            path,
            version,
            authorship,
        } = step;
        let relative_path = history.paths.strip_root(path).as_os_str().as_bytes();
        let version_key = HunkId::from_parts(
            HunkId::default(),
            [&version.offset.to_le_bytes(), relative_path],
        );
        tracker.advance_to(
            load_version(reader, path, version.entry.state)?,
            version_key,
            authorship,
        );
        if !tracker.pending.is_empty() {
            if let Some(commits) = &mut commits {
                commits.accept_commits(&mut tracker, step, lineage.steps.get(index + 1));
            }
            tracker.accept_parts(&history.journal.list_accepted_parts(path, version.offset)?);
        }
    }
    Ok(Some(tracker))
}

/// Loads `state`. A directory counts as absent, and corrupt content as untracked.
pub fn load_version(
    reader: &mut BlobReader,
    path: &Path,
    mut state: PathState,
) -> Result<FileVersion, JournalError> {
    let mut text = None;
    match state {
        PathState::Directory { .. } => state = PathState::Absent,
        PathState::File { blob, .. } if blob.size <= MAX_TEXT_BYTES => {
            match reader.load_blob(&blob) {
                Err(error) if error.is_corruption() => state = PathState::NOT_WATCHED,
                content => text = Text::from_content(content?).map(Arc::new),
            }
        }
        _ => {}
    }
    Ok(FileVersion {
        path: path.into(),
        state,
        text,
    })
}

impl FileCommits<'_> {
    /// Accepts what the commits between `step` and `next_step` contain.
    ///
    /// A commit can contain an earlier turn and not a later one, so an agent's step is also compared with later commits.
    fn accept_commits(&mut self, tracker: &mut Tracker, step: &Step, next_step: Option<&Step>) {
        let first_index = self.timeline.find_next_move(&step.version);
        let end_index = next_step.map_or(usize::MAX, |step| {
            self.timeline.find_next_move(&step.version)
        });
        let all_commits = (self.commits_by_path.entry(step.path.clone()))
            .or_insert_with(|| self.timeline.list_file_commits(&step.path, first_index));
        let later_commits =
            &all_commits[all_commits.partition_point(|commit| commit.index < first_index)..];

        let mut commits: Vec<FileCommit> = later_commits
            .iter()
            .take_while(|commit| commit.index < end_index)
            .copied()
            .collect();
        if let Authorship::Agent(change) = &step.authorship {
            let remaining = &later_commits[commits.len()..];
            commits.extend(
                remaining
                    .first()
                    .into_iter()
                    .chain(remaining.iter().skip(1).next_back()),
            );
            if change.includes_checkout
                && let Some(index) = first_index.checked_sub(1)
            {
                commits.extend(self.timeline.find_file_commit(&step.path, index));
            }
        }
        for FileCommit { index, entry } in commits {
            match entry {
                _ if tracker.pending.is_empty() => break,
                None => tracker.accept_commit(None),
                Some(entry) => {
                    if let Some(file) = self
                        .files
                        .entry((step.path.clone(), index))
                        .or_insert_with(|| self.timeline.read_file(index, entry))
                    {
                        tracker.accept_commit(Some(file));
                    }
                }
            }
        }
    }
}
