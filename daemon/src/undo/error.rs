//! The errors of undo, rollback and restore.

use std::path::PathBuf;

use belay_journal::JournalError;
use belay_proto::{
    ChangeId, ContentHash, FsPath, RequestError,
    response::{GitHeadChange, UntrackedReason},
    write::UndoHunk,
};

use super::{plan::UndoConflict, select::TargetName, skipped::SkipReason};
use crate::{
    editing::CommitError,
    history::{ChangeSummary, HistoryError},
    repository::RepositoryError,
    writer::WriteError,
};

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Commit(#[from] CommitError),
    #[error(transparent)]
    Repository(#[from] RepositoryError),
    /// The merge exceeded its work limit, or was cancelled.
    #[error("{0}")]
    Engine(RequestError),
    /// The errors of several paths. There is at least one.
    #[error("{}", .0[0])]
    Multiple(Vec<UndoError>),
    /// `conflicts` is not empty. `command` repeats the request, without a conflict option.
    #[error("later changes conflict with the undo")]
    Conflicts {
        conflicts: Vec<UndoConflict>,
        command: Option<String>,
    },
    #[error("select the hunks to revert")]
    HunkQuestions(Vec<UndoHunk>),
    #[error("a file or the target has changed since its hunks were listed")]
    StaleHunks,
    #[error("{target} has no hunk at line {line} of the current file")]
    NoHunkAtLine {
        target: String,
        path: PathBuf,
        line: usize,
    },
    #[error("the path to leave out neither exists nor has a history")]
    UnknownExcludedPath { path: PathBuf },
    #[error("the selected part of {target} has nothing to revert")]
    NothingSelected { target: TargetName },

    #[error("there is {description} left to revert here")]
    NothingToUndo {
        description: &'static str,
        filter_path: Option<PathBuf>,
        is_in_workspace: bool,
    },
    #[error("{target} has already been undone")]
    AlreadyUndone { target: TargetName },
    #[error("change {id} changed nothing in this directory")]
    NoEffect { id: ChangeId },
    #[error("{target} did not change this path")]
    UnmatchedPath {
        target: TargetName,
        id: ChangeId,
        path: PathBuf,
    },
    #[error("{expired_count} of the versions in change {id} have expired")]
    PartlyExpired { id: ChangeId, expired_count: u64 },
    #[error("the version from before change {id} is not stored ({reason})")]
    PreviousVersionMissing {
        id: ChangeId,
        path: PathBuf,
        reason: UntrackedReason,
    },
    /// The caller must revert all paths or none, and `path` cannot be reverted.
    #[error("{reason}")]
    Unrevertible { path: PathBuf, reason: SkipReason },
    #[error(
        "git has moved since then: {0}. belay reverts files, and does not move the branch or the commit"
    )]
    GitHeadChanged(GitHeadChange),
    #[error("{target} includes files that you or another program may have changed: {paths}")]
    UncertainAuthor { target: TargetName, paths: String },

    #[error("{id} is a turn, and a rollback takes a single change")]
    RollbackOfTurn { id: ChangeId },
    #[error("the path has changed since change {id}")]
    ModifiedSince {
        id: ChangeId,
        path: PathBuf,
        content_hash: Option<ContentHash>,
        later_change: Option<ChangeSummary>,
    },

    #[error("a directory has no single previous version")]
    DirectoryWithoutRevision { path: PathBuf },
    #[error("the journal has no earlier version of this path")]
    NoEarlierVersion { path: PathBuf },
    #[error(
        "the file was named {former_path} at that revision, so the restore would only delete it"
    )]
    PartialRename { path: PathBuf, former_path: FsPath },
    #[error("the output path already exists with other content")]
    OutputExists { path: PathBuf },
}

impl UndoError {
    /// Fails with all `errors`, if there are any.
    pub(super) fn combine_errors(errors: Vec<Self>) -> Result<(), Self> {
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Self::Multiple(errors))
        }
    }
}
