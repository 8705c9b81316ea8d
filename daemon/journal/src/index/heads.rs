//! The head, which is the newest version, of each path.
//!
//! Inserting a sled row takes longer than reading and hashing a small file, so new paths that are added to a directory
//! together share one row: a batch. A path's next version creates an individual row, which shadows its batch entry.

use std::sync::Arc;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sled::IVec;

use super::{
    database::Database,
    directories::{DIRECTORY_ID_BYTES, DirectoryId},
    table::{Table, TableId},
};
use crate::{
    Result, Version,
    format::{decode_value, encode_value},
};

/// sled stores 16 rows in a page, and moves a page of more than 128 KiB to a separate file.
pub const HEAD_BATCH_SIZE: usize = 16;

/// A path key and a version of that path.
pub type VersionRow = (IVec, Version);

pub struct HeadTable {
    /// By path key. `None` is a tombstone for a path that is in a batch and has no versions left.
    individual: Table<Option<Version>>,
    /// By last path key. The key ranges of batches do not overlap.
    batches: Table<HeadBatch>,
    /// Write-locked while a batch is pruned, which modifies both tables.
    prune_lock: RwLock<()>,
}

#[derive(Serialize, Deserialize)]
struct HeadBatch {
    /// The sorted path keys, concatenated.
    keys: ByteBuf,
    /// Decoded on demand, because most lookups need only the keys.
    encoded_heads: ByteBuf,
}

impl HeadTable {
    pub fn new(database: &Arc<Database>) -> Self {
        Self {
            individual: Table::new(database, TableId::Heads),
            batches: Table::new(database, TableId::HeadBatches),
            prune_lock: RwLock::default(),
        }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Version>> {
        let _prune_guard = self.prune_lock.read();
        match self.individual.get(key)? {
            Some(head) => Ok(head),
            None => self.find_in_batch(key),
        }
    }

    /// Returns the heads of the children of a directory, in key order.
    pub fn list_children(&self, directory_id: &DirectoryId) -> Result<Vec<VersionRow>> {
        let _prune_guard = self.prune_lock.read();
        let individual_rows = self
            .individual
            .scan_prefix(directory_id)
            .collect::<Result<Vec<_>>>()?;
        let is_shadowed = |key: &[u8]| {
            individual_rows
                .binary_search_by(|(row_key, _)| (**row_key).cmp(key))
                .is_ok()
        };

        let mut rows: Vec<VersionRow> = Vec::new();
        for row in self.batches.scan_prefix(directory_id) {
            let (_, batch) = row?;
            let batch_rows = batch.iter_keys().zip(batch.decode_heads()?);
            rows.extend(
                batch_rows
                    .filter(|(key, _)| !is_shadowed(key))
                    .map(|(key, head)| (key.into(), head)),
            );
        }

        rows.extend(
            individual_rows
                .into_iter()
                .filter_map(|(key, head)| Some((key, head?))),
        );
        rows.sort_by(|(left_key, _), (right_key, _)| left_key.cmp(right_key));
        Ok(rows)
    }

    pub fn insert(&self, key: &[u8], head: &Version) -> Result<()> {
        self.individual.insert(key, &Some(head.clone()))
    }

    /// Stores `rows`, which belong to one directory and are sorted by key, as a batch.
    ///
    /// Returns `false`, and stores nothing, if there are fewer than two rows or their key range contains a known path.
    pub fn try_insert_batch<'a>(&self, rows: impl Iterator<Item = &'a VersionRow>) -> Result<bool> {
        let (keys, heads): (Vec<&[u8]>, Vec<&Version>) =
            rows.map(|(key, head)| (&**key, head)).unzip();
        let [first_key, .., last_key] = keys[..] else {
            return Ok(false);
        };

        let is_range_unused = self
            .individual
            .find_first_from(first_key)?
            .is_none_or(|(key, _)| *key > *last_key)
            && self
                .batches
                .find_first_from(first_key)?
                .is_none_or(|(_, batch)| batch.iter_keys().next() > Some(last_key));
        if is_range_unused {
            self.batches
                .insert(last_key, &HeadBatch::new(&keys, &heads))?;
        }
        Ok(is_range_unused)
    }

    pub fn remove(&self, key: &[u8]) -> Result<()> {
        match self.find_in_batch(key)? {
            Some(_) => self.individual.insert(key, &None),
            None => self.individual.remove(key),
        }
    }

    /// Returns whether a child of the directory has a row.
    pub fn has_children(&self, directory_id: &DirectoryId) -> Result<bool> {
        Ok(self.batches.contains_prefix(directory_id)?
            || self.individual.contains_prefix(directory_id)?)
    }

    pub fn list_batch_keys(&self) -> Result<Vec<IVec>> {
        self.batches.scan_all().map(|row| Ok(row?.0)).collect()
    }

    /// Removes the shadowed entries of the batch at `batch_key`, and their tombstones. Writers must be excluded.
    pub fn prune_batch(&self, batch_key: &[u8]) -> Result<()> {
        let Some(batch) = self.batches.get(batch_key)? else {
            return Ok(());
        };
        let first_key = batch.iter_keys().next().unwrap_or(batch_key);
        let individual_rows = self
            .individual
            .scan_range(first_key.to_vec()..=batch_key.to_vec())
            .collect::<Result<Vec<_>>>()?;
        let is_shadowed = |key: &[u8]| {
            individual_rows
                .binary_search_by(|(row_key, _)| (**row_key).cmp(key))
                .is_ok()
        };
        if !batch.iter_keys().any(is_shadowed) {
            return Ok(());
        }

        let all_heads = batch.decode_heads()?;
        let (keys, heads): (Vec<&[u8]>, Vec<&Version>) = batch
            .iter_keys()
            .zip(&all_heads)
            .filter(|(key, _)| !is_shadowed(key))
            .unzip();
        let _prune_guard = self.prune_lock.write();
        self.batches.remove(batch_key)?;
        if let Some(last_key) = keys.last() {
            self.batches
                .insert(last_key, &HeadBatch::new(&keys, &heads))?;
        }
        individual_rows
            .iter()
            .filter(|(_, head)| head.is_none())
            .try_for_each(|(key, _)| self.individual.remove(key))
    }

    fn find_in_batch(&self, key: &[u8]) -> Result<Option<Version>> {
        let Some((_, batch)) = self.batches.find_first_from(key)? else {
            return Ok(None);
        };
        let Some(index) = batch.iter_keys().position(|batch_key| batch_key == key) else {
            return Ok(None);
        };
        Ok(batch.decode_heads()?.into_iter().nth(index))
    }
}

impl HeadBatch {
    fn new(keys: &[&[u8]], heads: &[&Version]) -> Self {
        Self {
            keys: keys.concat().into(),
            encoded_heads: encode_value(&heads).into(),
        }
    }

    /// Splits `keys`. Each key ends with the first NUL byte after its directory id.
    fn iter_keys(&self) -> impl Iterator<Item = &[u8]> {
        let mut remaining = &self.keys[..];
        std::iter::from_fn(move || {
            let name_len = memchr::memchr(0, remaining.get(DIRECTORY_ID_BYTES..)?)?;
            remaining.split_off(..=DIRECTORY_ID_BYTES + name_len)
        })
    }

    fn decode_heads(&self) -> Result<Vec<Version>> {
        decode_value(&self.encoded_heads)
    }
}
