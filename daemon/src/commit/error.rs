//! The errors of planning commits.

use std::{io, ops::RangeInclusive, path::PathBuf};

use belay_journal::JournalError;
use belay_proto::ChangeId;

use crate::history::HistoryError;

#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Io(#[from] io::Error),
    /// One for each file. There is at least one.
    #[error("the turns cannot be separated from other uncommitted changes")]
    Conflicts(Vec<CommitConflict>),
}

#[derive(Debug, thiserror::Error)]
#[error("turn {turn_id} {cause}")]
pub struct CommitConflict {
    pub path: PathBuf,
    pub turn_id: ChangeId,
    pub cause: CommitConflictCause,
    /// The earlier turns with uncommitted changes to the file that would not precede this one.
    pub other_turn_ids: Vec<ChangeId>,
}

#[derive(Debug, thiserror::Error)]
pub enum CommitConflictCause {
    /// The line numbers are those of the turn's version.
    #[error("cannot be separated from other uncommitted changes at lines {}-{}", .0.start(), .0.end())]
    Lines(RangeInclusive<usize>),
    #[error(
        "cannot be separated from other uncommitted changes to this file, which has no lines to merge"
    )]
    WholeFile,
    #[error("changed or moved this file, which is not in HEAD")]
    NotInBase,
    #[error("changed this file, but the journal lacks its content before or after the turn")]
    NotStored,
}
