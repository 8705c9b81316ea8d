//! Determines which turn a change belongs to.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use belay_journal::{Change, JournalError};
use belay_proto::{ChangeId, response::ChangeKind};

use crate::history::History;

/// Caches changes, so use it for one request only.
pub struct ChangeOwners<'a> {
    pub history: History<'a>,
    selected_ids: &'a [ChangeId],
    changes: HashMap<ChangeId, Option<Change>>,
    /// The destination of each source.
    moves: HashMap<ChangeId, HashMap<PathBuf, PathBuf>>,
}

impl<'a> ChangeOwners<'a> {
    pub fn new(history: History<'a>, selected_ids: &'a [ChangeId]) -> Self {
        Self {
            history,
            selected_ids,
            changes: HashMap::new(),
            moves: HashMap::new(),
        }
    }

    pub fn get_change(&mut self, id: Option<ChangeId>) -> Result<Option<&Change>, JournalError> {
        let Some(id) = id else { return Ok(None) };
        if !self.changes.contains_key(&id) {
            self.changes
                .insert(id, self.history.journal.get_change(id)?);
        }
        Ok(self.changes[&id].as_ref())
    }

    /// Returns the turn of change `id`, or `id` if it is selected itself. The user's changes and reverts have no owner.
    pub fn get_owner(&mut self, id: Option<ChangeId>) -> Result<Option<ChangeId>, JournalError> {
        if id.is_some_and(|id| self.selected_ids.contains(&id)) {
            return Ok(id);
        }
        let is_authored = |change: &&Change| {
            change.info.reverted_changes.is_empty()
                && !matches!(change.info.kind, ChangeKind::Watch | ChangeKind::Found)
        };
        Ok(self
            .get_change(id)?
            .filter(is_authored)
            .and_then(|change| change.info.turn_id))
    }

    pub fn is_selected(&self, owner: ChangeId) -> bool {
        self.selected_ids.is_empty() || self.selected_ids.contains(&owner)
    }

    /// Returns the path to which change `id` moved the file at `path`, other than by reverting a move.
    pub fn find_move_destination(
        &mut self,
        id: Option<ChangeId>,
        path: &Path,
    ) -> Result<Option<PathBuf>, JournalError> {
        let Some(id) = id else { return Ok(None) };
        if !self.moves.contains_key(&id) {
            let journal = self.history.journal;
            let mut destinations = HashMap::new();
            if let Some(change) = self
                .get_change(Some(id))?
                .filter(|change| change.info.reverted_changes.is_empty())
            {
                for row in journal.list_change_versions(change) {
                    let (destination, version) = row?;
                    destinations.extend(
                        version
                            .entry
                            .moved_from
                            .map(|source| (source.0, destination)),
                    );
                }
            }
            self.moves.insert(id, destinations);
        }
        Ok(self.moves[&id].get(path).cloned())
    }
}
