//! Reverts changes: `undo` and `redo` by a three-way merge, `rollback` byte for byte, and `restore` to a revision.
//!
//! An undo has three steps: `select` finds the changes, `revertible` removes what must stay as it is, and `plan` merges
//! the reverse of the rest into the current files. Callers run the barrier and hold a compaction pin.

mod attachments;
mod background;
mod cascade;
mod command_line;
mod deletion;
mod error;
mod git_state;
mod imported;
mod incidental;
mod moves;
mod plan;
mod restore;
mod restore_bulk;
mod restore_plan;
mod revert_tracker;
mod reverter;
mod revertible;
mod rollback;
mod select;
mod skipped;
mod turn_notes;
mod uncertain;

pub use self::{
    error::UndoError,
    plan::UndoConflict,
    restore::restore_paths,
    reverter::{NO_REVERTED_PATH, Reverter},
    rollback::{prewrite_original, roll_back_change},
};
