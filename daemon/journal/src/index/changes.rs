//! The rows for changes.

use std::{collections::BinaryHeap, iter, path::Path};

use belay_platform::path_map::paths_overlap;
use belay_proto::ChangeId;

use super::{
    Index,
    table::{decode_key_suffix, encode_key},
};
use crate::{Change, ChangeDescription, ChangeInfo, LogOffset, Result};

impl Index {
    pub fn get_change(&self, id: ChangeId) -> Result<Option<Change>> {
        self.changes.get(id.to_be_bytes())
    }

    /// Iterates over the changes of all roots, newest first.
    pub fn list_all_changes(&self) -> impl Iterator<Item = Result<Change>> + use<> {
        self.changes.scan_all().rev().map(|row| Ok(row?.1))
    }

    /// Merges the changes before `before_id` of all roots that overlap `directory`, newest first.
    pub fn list_overlapping_changes(
        &self,
        directory: &Path,
        before_id: ChangeId,
    ) -> Result<impl Iterator<Item = Result<Change>> + use<'_>> {
        // The heap contains the newest remaining change id of each root.
        let mut heap = BinaryHeap::new();
        for root_id in self.list_overlapping_root_ids(directory)? {
            if let Some(id) = self.find_previous_change_id(&root_id, before_id)? {
                heap.push((id, root_id));
            }
        }

        let mut pop_change = move || -> Result<Option<Change>> {
            while let Some((id, root_id)) = heap.pop() {
                if let Some(previous_id) = self.find_previous_change_id(&root_id, id)? {
                    heap.push((previous_id, root_id));
                }
                if let Some(change) = self.get_change(id)? {
                    return Ok(Some(change));
                }
            }
            Ok(None)
        };
        Ok(iter::from_fn(move || pop_change().transpose()))
    }

    /// Iterates over the offsets of the records of `change`, oldest first.
    pub fn list_change_frames(
        &self,
        change: &Change,
    ) -> impl Iterator<Item = Result<LogOffset>> + use<> {
        let later_rows = (change.last_offset != change.first_offset)
            .then(|| self.change_frames.scan_prefix(&change.id.to_be_bytes()));
        let later_offsets = later_rows
            .into_iter()
            .flatten()
            .map(|row| Ok(decode_key_suffix(&row?.0)));
        iter::once(Ok(change.first_offset)).chain(later_offsets)
    }

    /// Removes the changes that have no versions.
    ///
    /// A rebuild can create them: one pack can still mention a change whose last versions were dropped from another.
    pub fn remove_empty_changes(&self) -> Result<()> {
        let mut empty_changes = Vec::new();
        for row in self.changes.scan_all() {
            let (_, change) = row?;
            if change.version_count == 0 {
                empty_changes.push(change);
            }
        }
        empty_changes
            .iter()
            .try_for_each(|change| self.remove_change(change))
    }

    /// Inserts `change`, which describes a single record, or merges it into the existing change with its id.
    pub(super) fn extend_change(&self, mut change: Change) -> Result<()> {
        let key = change.id.to_be_bytes();
        change.info.description = ChangeDescription::default();

        match self.get_change(change.id)? {
            Some(existing) => {
                self.change_frames
                    .insert(encode_key(&key, change.last_offset), &())?;
                change.first_offset = existing.first_offset;
                change.description_offset = existing.description_offset;
                change.version_count += existing.version_count;
                change.expired_count += existing.expired_count;
                self.update_turn_row(&existing, &change)?;
            }
            None => self.insert_root_rows(&change)?,
        }
        self.changes.insert(key, &change)
    }

    /// Replaces the metadata of the change with `id`, if it exists, with `info` from the frame at `offset`.
    pub(super) fn amend_change(
        &self,
        id: ChangeId,
        info: ChangeInfo,
        offset: LogOffset,
    ) -> Result<()> {
        let Some(mut change) = self.get_change(id)? else {
            return Ok(());
        };
        let existing = change.clone();
        change.info = ChangeInfo {
            root: change.info.root,
            description: ChangeDescription::default(),
            ..info
        };
        change.description_offset = offset;
        self.update_turn_row(&existing, &change)?;
        self.changes.insert(id.to_be_bytes(), &change)
    }

    /// Counts `removed_count` versions of a change as expired, and removes the change if none remains.
    pub(super) fn decrement_version_count(&self, id: ChangeId, removed_count: u64) -> Result<()> {
        let Some(mut change) = self.get_change(id)? else {
            return Ok(());
        };
        change.version_count = change.version_count.saturating_sub(removed_count);
        change.expired_count += removed_count;

        if change.version_count == 0 {
            return self.remove_change(&change);
        }
        self.changes.insert(id.to_be_bytes(), &change)
    }

    /// Returns the directory ids of the roots that have changes and overlap `directory`.
    pub(super) fn list_overlapping_root_ids(&self, directory: &Path) -> Result<Vec<Vec<u8>>> {
        let mut root_ids = Vec::new();
        let mut next_row = self.changes_by_root.scan_all().next_back();
        while let Some((key, ())) = next_row.transpose()? {
            let root_id = key[..key.len() - size_of::<ChangeId>()].to_vec();
            next_row = self
                .changes_by_root
                .scan_range(..root_id.clone())
                .next_back();
            if paths_overlap(&self.directories.get_directory(&root_id), directory) {
                root_ids.push(root_id);
            }
        }
        Ok(root_ids)
    }

    /// Inserts the rows whose keys start with the root of `change`.
    pub(super) fn insert_root_rows(&self, change: &Change) -> Result<()> {
        self.changes_by_root
            .insert(self.build_root_key(change)?, &())?;
        self.insert_turn_row(change)
    }

    /// Removes the rows that [`Index::insert_root_rows`] inserted.
    pub(super) fn remove_root_rows(&self, change: &Change) -> Result<()> {
        self.remove_turn_row(change)?;
        self.changes_by_root.remove(self.build_root_key(change)?)
    }

    /// Returns the key of `change` in `changes_by_root`.
    fn build_root_key(&self, change: &Change) -> Result<Vec<u8>> {
        Ok(encode_key(
            &self.directories.get_or_create_id(&change.info.root)?,
            change.id,
        ))
    }

    fn remove_change(&self, change: &Change) -> Result<()> {
        let key = change.id.to_be_bytes();
        for row in self.change_frames.scan_prefix(&key) {
            self.change_frames.remove(row?.0)?;
        }
        self.remove_root_rows(change)?;
        self.changes.remove(key)
    }

    /// Returns the highest id before `before_id` among the changes whose root has the directory id `root_id`.
    fn find_previous_change_id(
        &self,
        root_id: &[u8],
        before_id: ChangeId,
    ) -> Result<Option<ChangeId>> {
        let row = self
            .changes_by_root
            .scan_range(root_id.to_vec()..encode_key(root_id, before_id))
            .next_back()
            .transpose()?;
        Ok(row.map(|(key, ())| decode_key_suffix(&key)))
    }
}
