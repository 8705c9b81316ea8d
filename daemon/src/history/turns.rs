//! Groups a workspace's changes by turn, and resolves `@N`.

use std::{cmp::Reverse, iter, num::NonZeroUsize};

use belay_journal::{Change, JournalError, TurnIndex};
use belay_proto::ChangeId;

use super::{History, HistoryError};

/// A turn that changed something.
pub struct Turn {
    pub id: ChangeId,
    /// Newest first. There is at least one.
    pub changes: Vec<Change>,
}

/// The turns that changed something in the caller's root.
pub(super) struct WorkspaceTurns<'a> {
    history: History<'a>,
    index: TurnIndex<'a>,
}

impl<'a> WorkspaceTurns<'a> {
    pub fn open(history: History<'a>) -> Result<Self, JournalError> {
        let index = history.journal.open_turn_index(&history.paths.root)?;
        Ok(Self { history, index })
    }

    /// Iterates over the turns' numbers, highest first, which is the order of `@N`.
    pub fn list_ids(&self) -> impl Iterator<Item = Result<ChangeId, JournalError>> {
        let mut before_id = ChangeId::MAX;
        iter::from_fn(move || self.take_previous_id(&mut before_id).transpose())
    }

    /// Returns `None` if the turn `id` has no change in the caller's root.
    pub fn load_turn(&self, id: ChangeId) -> Result<Option<Turn>, JournalError> {
        let mut changes = self.list_changes(id).collect::<Result<Vec<_>, _>>()?;
        changes.sort_by_key(|change| Reverse(change.id));
        Ok((!changes.is_empty()).then_some(Turn { id, changes }))
    }

    /// Lowers `before_id` to the number of the preceding turn, and returns that number.
    fn take_previous_id(&self, before_id: &mut ChangeId) -> Result<Option<ChangeId>, JournalError> {
        while let Some(id) = self.index.find_previous_turn_id(*before_id)? {
            *before_id = id;
            if self.list_changes(id).next().transpose()?.is_some() {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    fn list_changes(&self, id: ChangeId) -> impl Iterator<Item = Result<Change, JournalError>> {
        self.history
            .retain_changes_in_root(self.index.list_changes(id))
    }
}

/// Lists the turns in the caller's root, the last to start first.
pub fn list_turns(
    history: History,
) -> Result<impl Iterator<Item = Result<Turn, JournalError>>, JournalError> {
    let turns = WorkspaceTurns::open(history)?;
    let mut before_id = ChangeId::MAX;
    let mut load_next_turn = move || {
        while let Some(id) = turns.take_previous_id(&mut before_id)? {
            if let Some(turn) = turns.load_turn(id)? {
                return Ok(Some(turn));
            }
        }
        Ok(None)
    };
    Ok(iter::from_fn(move || load_next_turn().transpose()))
}

/// Returns the number of the turn `@ordinal`.
pub fn resolve_recent_turn(
    history: History,
    ordinal: NonZeroUsize,
) -> Result<ChangeId, HistoryError> {
    let mut turn_count = 0;
    for id in WorkspaceTurns::open(history)?.list_ids() {
        let id = id?;
        turn_count += 1;
        if turn_count == ordinal.get() {
            return Ok(id);
        }
    }
    Err(HistoryError::UnknownTurn {
        ordinal,
        turn_count,
    })
}
