//! The errors of history queries, and cancellation.

use std::{io, num::NonZeroUsize, path::PathBuf};

use belay_journal::{JournalError, PathState};
use belay_platform::failpoint::evaluate_failpoint;
use belay_proto::{ChangeId, fix::RunId, response::UntrackedReason};

use crate::workspace::PathError;

/// Returns whether the client has disconnected or the daemon is stopping.
pub type CancelCheck<'a> = &'a (dyn Fn() -> bool + Sync);

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Reading the stored content of `path` failed.
    #[error("{source}")]
    Content { path: PathBuf, source: JournalError },
    #[error("the request was cancelled: the client disconnected or the daemon is stopping")]
    Cancelled,
    #[error("unknown revision `{name}`: expected a change number, a checkpoint name or a time")]
    UnknownRevision { name: String },
    #[error("change {id} does not exist")]
    UnknownChange { id: ChangeId },
    #[error("no stored fix has the run ID {run_id}")]
    UnknownRun { run_id: RunId },
    #[error("turn @{ordinal} does not exist; turns with changes in this workspace: {turn_count}")]
    UnknownTurn {
        ordinal: NonZeroUsize,
        turn_count: usize,
    },
    #[error("{id} is a change, but a turn is expected")]
    NotTurn { id: ChangeId },
    #[error("change {id} has expired, or is a turn without changes in this workspace")]
    ExpiredChange { id: ChangeId },
    #[error("change {id} belongs to workspace {}, not to {}", change_root.display(), caller_root.display())]
    OtherWorkspace {
        id: ChangeId,
        change_root: PathBuf,
        caller_root: PathBuf,
    },
    #[error(
        "no agent session has an ID that starts with `{prefix}`; sessions in this workspace: {sessions}"
    )]
    UnknownSession { prefix: String, sessions: String },
    #[error("several agent sessions have an ID that starts with `{prefix}`: {sessions}")]
    AmbiguousSession { prefix: String, sessions: String },
    #[error("this workspace has no changes yet")]
    NoChanges,
    #[error("the journal has no version of this path at that revision ({reason})")]
    UntrackedAtRevision {
        path: PathBuf,
        reason: UntrackedReason,
    },
    #[error("the path did not exist at that revision")]
    AbsentAtRevision { path: PathBuf },
    #[error("the journal has no history for this path")]
    NoHistory { path: PathBuf },
    #[error("expected a file, found a directory")]
    IsDirectory { path: PathBuf },
    #[error("the file is not a text file")]
    NotText { path: PathBuf },
    #[error("the search text is empty")]
    EmptySearchText,
}

impl HistoryError {
    /// Returns the error for a `path` that has no content to return, because it was in `state`.
    pub fn from_missing_version(path: impl Into<PathBuf>, state: PathState) -> Self {
        match state {
            PathState::Untracked(reason) => Self::UntrackedAtRevision {
                path: path.into(),
                reason,
            },
            _ => Self::AbsentAtRevision { path: path.into() },
        }
    }
}

pub fn check_cancellation(is_cancelled: CancelCheck) -> Result<(), HistoryError> {
    evaluate_failpoint("cancel_check")?;
    if is_cancelled() {
        Err(HistoryError::Cancelled)
    } else {
        Ok(())
    }
}
