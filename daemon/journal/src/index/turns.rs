//! The rows that map turns to their changes.

use std::path::Path;

use belay_proto::ChangeId;

use super::{
    Index,
    table::{decode_key_suffix, encode_key},
};
use crate::{Change, Result};

/// The turns of the roots that overlap one directory. Its queries read no change outside a turn.
pub struct TurnIndex<'a> {
    index: &'a Index,
    root_ids: Vec<Vec<u8>>,
}

impl<'a> TurnIndex<'a> {
    pub(crate) fn new(index: &'a Index, directory: &Path) -> Result<Self> {
        Ok(Self {
            index,
            root_ids: index.list_overlapping_root_ids(directory)?,
        })
    }

    /// Returns the highest turn id below `before_id`.
    pub fn find_previous_turn_id(&self, before_id: ChangeId) -> Result<Option<ChangeId>> {
        let mut turn_id = None;
        for root_id in &self.root_ids {
            let mut rows = self
                .index
                .changes_by_turn
                .scan_range(root_id.clone()..encode_key(root_id, before_id));
            if let Some((key, ())) = rows.next_back().transpose()? {
                turn_id = turn_id.max(Some(decode_key_suffix(
                    &key[..key.len() - size_of::<ChangeId>()],
                )));
            }
        }
        Ok(turn_id)
    }

    /// Iterates over the changes of the turn `turn_id`, in no particular order.
    pub fn list_changes(&self, turn_id: ChangeId) -> impl Iterator<Item = Result<Change>> {
        self.root_ids
            .iter()
            .flat_map(move |root_id| {
                self.index
                    .changes_by_turn
                    .scan_prefix(&encode_key(root_id, turn_id))
            })
            .filter_map(|row| {
                row.and_then(|(key, ())| self.index.get_change(decode_key_suffix(&key)))
                    .transpose()
            })
    }
}

impl Index {
    pub(super) fn insert_turn_row(&self, change: &Change) -> Result<()> {
        self.build_turn_key(change)?
            .map_or(Ok(()), |key| self.changes_by_turn.insert(key, &()))
    }

    pub(super) fn remove_turn_row(&self, change: &Change) -> Result<()> {
        self.build_turn_key(change)?
            .map_or(Ok(()), |key| self.changes_by_turn.remove(key))
    }

    /// Moves the row of a change if `updated` has another turn than `existing`.
    pub(super) fn update_turn_row(&self, existing: &Change, updated: &Change) -> Result<()> {
        if existing.info.turn_id == updated.info.turn_id {
            return Ok(());
        }
        self.remove_turn_row(existing)?;
        self.insert_turn_row(updated)
    }

    /// Returns `None` if `change` has no turn.
    fn build_turn_key(&self, change: &Change) -> Result<Option<Vec<u8>>> {
        let Some(turn_id) = change.info.turn_id else {
            return Ok(None);
        };
        let root_id = self.directories.get_or_create_id(&change.info.root)?;
        Ok(Some(encode_key(&encode_key(&root_id, turn_id), change.id)))
    }
}
