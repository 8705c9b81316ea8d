//! Recognizes the writes that a background job makes after its turn was undone.
//!
//! An undo without a number passes over them. Otherwise a job that keeps writing would be its target every time.

use std::collections::{HashMap, hash_map::Entry};

use belay_journal::{Change, JournalError};
use belay_proto::ChangeId;

use super::revert_tracker::RevertTracker;
use crate::history::History;

/// Caches, for each examined turn, the oldest undo of it that is still in effect.
#[derive(Default)]
pub struct UndoneTurns(HashMap<ChangeId, Option<ChangeId>>);

impl UndoneTurns {
    /// Returns whether a background job made `change` after an undo of its turn.
    pub fn is_write_after_undo(
        &mut self,
        history: History,
        change: &Change,
    ) -> Result<bool, JournalError> {
        let Some(turn_id) = get_background_turn(change) else {
            return Ok(false);
        };
        let undo_id = match self.0.entry(turn_id) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => *entry.insert(find_oldest_undo(history, turn_id)?),
        };
        Ok(undo_id.is_some_and(|undo_id| undo_id < change.id))
    }
}

/// Returns the turn whose background job made `change`.
pub fn get_background_turn(change: &Change) -> Option<ChangeId> {
    let info = &change.info;
    info.turn_id.filter(|_| info.attribution.is_background)
}

fn find_oldest_undo(history: History, turn_id: ChangeId) -> Result<Option<ChangeId>, JournalError> {
    let mut tracker = RevertTracker::default();
    let mut undo_ids = Vec::new();
    for change in history.list_changes()? {
        let change = change?;
        if change.id <= turn_id {
            break;
        }
        let reverts = tracker.visit_change(change.id, &change.info);
        if change.info.turn_id == Some(turn_id) {
            undo_ids.extend(reverts.list_effective_ids());
        }
    }
    Ok(undo_ids.into_iter().min())
}
