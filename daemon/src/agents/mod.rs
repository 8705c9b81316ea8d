//! Processes the reports of agents' hooks.
//!
//! A prompt begins a turn. Each tool call opens an attribution scope, so that its writes become one change of that
//! turn. When an edit tool finishes, the guards check its change, which may be reverted or repaired. What a call is about to
//! destroy is saved first, or else the user is asked.

mod broken_files;
mod capture;
mod concurrent_edits;
mod edit_review;
mod hook_session;
mod notices;
mod post_edit_check;
mod protection;
mod recovery;
mod seen_files;
mod sessions;
mod stable_key;
mod tool_calls;
mod turn_file;
mod unfinished_calls;
mod user_edits;

use belay_journal::JournalError;

pub use self::{
    capture::ExpectedLoss,
    concurrent_edits::ConcurrentEdit,
    hook_session::HookSession,
    notices::format_broken_files,
    post_edit_check::{EditFeedback, EditOutcome},
    protection::RiskyCommand,
    sessions::AgentSessions,
};
use crate::{history::HistoryError, services::BarrierError, snapshot::SnapshotError};

#[derive(Debug, thiserror::Error)]
pub enum HookError {
    #[error(transparent)]
    Barrier(#[from] BarrierError),
    #[error("cannot access the files saved for a tool call: {0}")]
    Spool(#[from] std::io::Error),
    #[error(transparent)]
    Snapshot(#[from] SnapshotError),
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    Journal(#[from] JournalError),
}
