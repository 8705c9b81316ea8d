//! The errors of review.

use std::path::PathBuf;

use belay_journal::JournalError;
use belay_proto::ChangeId;

use crate::{editing::CommitError, history::HistoryError, writer::WriteError};

#[derive(Debug, thiserror::Error)]
pub enum ReviewError {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Commit(#[from] CommitError),
    #[error(
        "no pending hunk has the ID {id}: the ID is wrong, or its hunk was changed, accepted, reverted or committed"
    )]
    UnknownHunk { id: String },
    #[error("this is neither the ID of a pending hunk nor a path with a history")]
    UnknownPath { path: PathBuf },
    #[error("a rejection requires a hunk ID, a path or a turn")]
    NoSelector,
    #[error("the selection has no pending hunk")]
    NothingPending,
    #[error("the file changed while its hunks were being rejected")]
    FileModified { path: PathBuf },
    #[error("the rejection would restore a file at this path, which is occupied")]
    PathOccupied { path: PathBuf },
    #[error("hunk {id} contains edits of {target_id} and of another turn")]
    SharedHunk {
        path: PathBuf,
        id: String,
        target_id: ChangeId,
    },
}
