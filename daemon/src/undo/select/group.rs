//! Selects several changes and turns as one target.

use std::collections::BTreeSet;

use belay_journal::Change;
use belay_proto::ChangeId;

use super::{SelectedChange, TargetName, UndoSelection, UndoSelector, is_undoable};
use crate::{
    history::{HistoryError, list_turns},
    undo::UndoError,
};

impl UndoSelector<'_> {
    /// Selects what is still in effect of the changes and turns `ids`.
    pub(super) fn select_by_ids(&self, ids: &[ChangeId]) -> Result<UndoSelection, UndoError> {
        let ids: BTreeSet<ChangeId> = ids.iter().copied().collect();
        let mut members = Vec::new();
        let mut member_changes = Vec::new();
        for &id in &ids {
            let changes = self.history.get_change_or_turn(id)?;
            members.push(TargetName::from_changes(id, &changes));
            member_changes.extend(changes);
        }
        let name = match members[..] {
            [] => return Err(HistoryError::UnknownChange { id: 0 }.into()),
            [member] => return self.select_by_id(member.get_id()),
            [oldest, ..] => TargetName::Group {
                oldest_id: oldest.get_id(),
                is_oldest_turn: matches!(oldest, TargetName::Turn(_)),
                later_count: members.len() - 1,
            },
        };
        self.check_path_filter(name, &member_changes)?;

        let changes = self.collect_unreverted_changes(name, |change| {
            ids.contains(&change.id)
                || change.info.turn_id.is_some_and(|id| ids.contains(&id))
                    && is_reverted_with_turn(change, name.get_id())
        })?;
        Ok(UndoSelection {
            members,
            ..UndoSelection::new(name, changes)
        })
    }

    /// Selects what is still in effect of the turn `first_id` and of all turns that started after it.
    pub(super) fn select_turns_from(&self, first_id: ChangeId) -> Result<UndoSelection, UndoError> {
        if self.history.get_change_or_turn(first_id)?[0].id == first_id {
            return Err(HistoryError::NotTurn { id: first_id }.into());
        }
        let mut members = Vec::new();
        let mut member_changes = Vec::new();
        for turn in list_turns(self.history)? {
            let turn = turn?;
            members.push(TargetName::Turn(turn.id));
            member_changes.extend(turn.changes);
            if turn.id <= first_id {
                break;
            }
        }
        members.reverse();
        let name = match members[..] {
            [member] => member,
            _ => TargetName::TurnsFrom(first_id),
        };
        self.check_path_filter(name, &member_changes)?;

        let changes = self.collect_unreverted_changes(name, |change| {
            change.info.turn_id >= Some(first_id) && is_reverted_with_turn(change, first_id)
        })?;
        Ok(UndoSelection {
            members,
            ..UndoSelection::new(name, changes)
        })
    }

    /// Returns the unreverted changes that match `predicate`, newest first and back to the number of `name`.
    pub(super) fn collect_unreverted_changes(
        &self,
        name: TargetName,
        predicate: impl Fn(&Change) -> bool,
    ) -> Result<Vec<SelectedChange>, UndoError> {
        let changes = self.list_unreverted_changes(name.get_id(), predicate)?;
        Ok(changes.collect::<Result<_, _>>()?)
    }
}

/// Returns whether `change` is reverted with its turn, in a target whose lowest number is `oldest_id`.
///
/// That includes an agent's undo of work from before the target.
fn is_reverted_with_turn(change: &Change, oldest_id: ChangeId) -> bool {
    let newest_reverted_id = change.info.reverted_changes.iter().max();
    is_undoable(change) || newest_reverted_id.is_some_and(|id| *id < oldest_id)
}
