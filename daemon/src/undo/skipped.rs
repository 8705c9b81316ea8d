//! The paths that an undo, a rollback or a restore leaves as they are, and how each is reported.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use belay_proto::response::{UnrevertedPath, UntrackedReason, WriteResponse};

use belay_journal::PathState;
use belay_platform::{
    lease::{WriterStatus, probe_path_writers},
    path_map::PathMap,
};

use super::UndoError;
use crate::{
    history::History,
    repository::RefMarker,
    workspace::{Exclusions, file_class},
};

/// The most paths that notes and warnings name. `incomplete` names all.
const MAX_NOTE_COUNT: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SkipReason {
    /// The content to restore was not stored.
    NotStored(UntrackedReason),
    /// The path is new, and its content is not stored, so deleting it could not be undone.
    CreatedUnstored,
    /// The stored version could be restored, but the unstored content that replaced it would be lost.
    CannotBackUp,
    /// The file came from a path that is not watched, so this may be the only copy.
    MovedIn,
    OpenForWriting,
    /// An ignored or external file has a later change that conflicts.
    Conflict,
    /// The author is uncertain, and the user chose not to revert the file.
    Declined,
    /// An MCP server could read the earlier version of this ignored file once it is restored.
    Hidden,
    Log,
    Excluded,
    Regenerable,
    /// The file only became tracked, for example because an ignore rule changed.
    NewlyTracked,
    /// The path is a [`RefMarker`].
    GitRefs,
}

#[derive(Default)]
pub struct SkippedPaths(PathMap<SkipReason>);

impl SkipReason {
    /// Classifies a path whose `state` is unknown. Returns `fallback` unless the path is excluded or regenerable.
    pub fn classify_unstored(
        history: History,
        path: &Path,
        state: PathState,
        fallback: Self,
    ) -> Self {
        match state {
            PathState::Untracked(UntrackedReason::Belayignore) => Self::Excluded,
            PathState::Untracked(UntrackedReason::Regenerable) => Self::Regenerable,
            _ if file_class::has_regenerable_name(history.paths.strip_root(path)) => {
                Self::Regenerable
            }
            _ if Exclusions::from_belayignore(history.workspaces).is_excluded(path) => {
                Self::Excluded
            }
            _ => fallback,
        }
    }

    /// Returns whether skipping a path for this reason makes the command incomplete.
    fn is_incomplete(self) -> bool {
        !matches!(
            self,
            Self::Declined
                | Self::Log
                | Self::Excluded
                | Self::Regenerable
                | Self::NewlyTracked
                | Self::GitRefs
        )
    }
}

impl fmt::Display for SkipReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::NotStored(UntrackedReason::NotWatched) => "its earlier content was not stored",
            Self::NotStored(reason) => {
                return write!(formatter, "its earlier content was not stored ({reason})");
            }
            Self::CreatedUnstored => {
                "it is new, and belay does not delete content that it has not stored"
            }
            Self::CannotBackUp => {
                "its current content is not stored; `belay restore PATH` overwrites it"
            }
            Self::MovedIn => {
                "it was moved here from an unwatched location, and this may be the only copy"
            }
            Self::OpenForWriting => {
                "another process has it open for writing; stop that process and try again"
            }
            Self::Conflict => "it has changed since, and that change conflicts",
            Self::Declined => "you chose to keep it; the same command can revert it later",
            Self::Hidden => "MCP restores no earlier version of an ignored or excluded file; ask the user to run `belay undo`",
            Self::Log => "it is a log",
            Self::GitRefs => "only `belay undo` reverts git's refs",
            Self::Excluded => "`.belayignore` excludes it, so its content is not stored",
            Self::Regenerable => {
                "a build or a package manager regenerates it, so its content is not stored"
            }
            Self::NewlyTracked => "it was not watched before, so there is no earlier version",
        })
    }
}

impl SkippedPaths {
    /// The first reason given for `path` stays.
    pub fn insert(&mut self, path: &Path, reason: SkipReason) {
        if self.get(path).is_none() {
            self.0.insert(
                path,
                RefMarker::from_path(path).map_or(reason, |_| SkipReason::GitRefs),
            );
        }
    }

    /// Removes and returns the paths that satisfy `predicate`.
    pub fn remove_matching(
        &mut self,
        predicate: impl Fn(&Path, SkipReason) -> bool,
    ) -> Vec<PathBuf> {
        let paths: Vec<PathBuf> = self
            .iter()
            .filter(|(path, reason)| predicate(path, *reason))
            .map(|(path, _)| path.into())
            .collect();
        for path in &paths {
            self.0.remove(path);
        }
        paths
    }

    pub fn get(&self, path: &Path) -> Option<SkipReason> {
        self.0.get(path).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, SkipReason)> {
        self.0
            .iter_subtree("/".as_ref())
            .map(|(path, reason)| (path, *reason))
    }

    /// Fails with the first skipped path, for a caller that must revert all or nothing.
    pub fn require_none(&self) -> Result<(), UndoError> {
        self.iter().next().map_or(Ok(()), |(path, reason)| {
            Err(UndoError::Unrevertible {
                path: path.into(),
                reason,
            })
        })
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub fn is_incomplete(&self) -> bool {
        self.iter().any(|(_, reason)| reason.is_incomplete())
    }

    /// Adds the paths to `response`, except those whose parent directory is reported for the same reason.
    pub fn add_to_response(&self, history: History, response: &mut WriteResponse) {
        let mut note_count = 0;
        for (path, reason) in self.iter() {
            if path.parent().and_then(|parent| self.get(parent)) == Some(reason) {
                continue;
            }
            let path = history.paths.to_display_path(path);
            if reason.is_incomplete() {
                response.incomplete.push(UnrevertedPath {
                    path,
                    reason: reason.to_string(),
                });
                continue;
            }
            note_count += 1;
            if note_count <= MAX_NOTE_COUNT {
                let list = if reason == SkipReason::NewlyTracked {
                    &mut response.warnings
                } else {
                    &mut response.notes
                };
                list.push(format!("{path} is left as it is: {reason}"));
            }
        }
        if note_count > MAX_NOTE_COUNT {
            response.notes.push(format!(
                "{} more paths are left as they are",
                note_count - MAX_NOTE_COUNT
            ));
        }
    }
}

/// Returns whether another process has `path` open for writing. A SQLite database and its sidecar files count as one.
pub fn is_in_use(path: &Path) -> bool {
    let database: Option<PathBuf> = file_class::get_sidecar_database(path);
    // A process can keep writing to the log of a database that was deleted or replaced.
    let wal = file_class::get_sidecar_path(path, file_class::WAL_SUFFIX);
    [
        Some(path),
        database.as_deref(),
        Some(wal.as_path()).filter(|wal| wal.exists()),
    ]
    .into_iter()
    .flatten()
    .any(|path| probe_path_writers(path) == WriterStatus::OpenForWriting)
}
