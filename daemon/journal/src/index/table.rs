//! The typed rows whose keys start with one table id.

use std::{
    marker::PhantomData,
    ops::{Bound, RangeBounds},
    sync::Arc,
};

use serde::{Serialize, de::DeserializeOwned};
use sled::IVec;

use super::{
    database::Database,
    key_range::{KeyRange, build_prefix_range},
};
use crate::{
    LogOffset, Result,
    format::{decode_value, encode_value},
};

/// The first byte of a row's key. Changing the values requires a new [`super::SCHEMA_VERSION`].
#[derive(Clone, Copy)]
pub enum TableId {
    Directories = 1,
    Heads,
    HeadBatches,
    OlderVersions,
    UntrackedPaths,
    BlobsByHash,
    Changes,
    ChangeFrames,
    ChangesByRoot,
    Workspaces,
    Checkpoints,
    Events,
    GitHeads,
    Renames,
    ChangesByTurn,
    Acceptances,
}

pub struct Table<V> {
    database: Arc<Database>,
    id: TableId,
    value_type: PhantomData<V>,
}

/// An iterator over keys and decoded values, in key order.
pub trait RowIterator<V>: DoubleEndedIterator<Item = Result<(IVec, V)>> {}

impl<V, I: DoubleEndedIterator<Item = Result<(IVec, V)>>> RowIterator<V> for I {}

impl<V: Serialize + DeserializeOwned> Table<V> {
    pub fn new(database: &Arc<Database>, id: TableId) -> Self {
        Self {
            database: database.clone(),
            id,
            value_type: PhantomData,
        }
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<V>> {
        self.database
            .get_value(&self.add_id(key.as_ref()))?
            .map(|bytes| decode_value(&bytes))
            .transpose()
    }

    /// Returns the first row whose key is at least `key`.
    pub fn find_first_from(&self, key: &[u8]) -> Result<Option<(IVec, V)>> {
        self.scan_range(key.to_vec()..).next().transpose()
    }

    pub fn insert(&self, key: impl AsRef<[u8]>, value: &V) -> Result<()> {
        self.database
            .write_row(&self.add_id(key.as_ref()), Some(encode_value(value)))
    }

    pub fn remove(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.database.write_row(&self.add_id(key.as_ref()), None)
    }

    /// Passes every value to `modify`, and stores those for which it returns `true`.
    pub fn update_values(&self, mut modify: impl FnMut(&mut V) -> bool) -> Result<()> {
        for row in self.scan_all() {
            let (key, mut value) = row?;
            if modify(&mut value) {
                self.insert(key, &value)?;
            }
        }
        Ok(())
    }

    pub fn scan_all(&self) -> impl RowIterator<V> + use<V> {
        self.scan_prefix(b"")
    }

    pub fn scan_prefix(&self, prefix: &[u8]) -> impl RowIterator<V> + use<V> {
        self.decode_rows(build_prefix_range(&self.add_id(prefix)))
    }

    /// Returns whether any key starts with `prefix`.
    pub fn contains_prefix(&self, prefix: &[u8]) -> Result<bool> {
        Ok(self.scan_prefix(prefix).next().transpose()?.is_some())
    }

    pub fn scan_range<R: RangeBounds<Vec<u8>>>(&self, range: R) -> impl RowIterator<V> + use<V, R> {
        let (table_start, table_end) = build_prefix_range(&self.add_id(b""));
        let convert_bound = |bound: Bound<&Vec<u8>>, table_bound| match bound {
            Bound::Unbounded => table_bound,
            bound => bound.map(|key| self.add_id(key).into()),
        };
        self.decode_rows((
            convert_bound(range.start_bound(), table_start),
            convert_bound(range.end_bound(), table_end),
        ))
    }

    /// Iterates over the rows from `first_offset` on, in a table whose keys are log offsets.
    pub fn scan_from_offset(
        &self,
        first_offset: LogOffset,
    ) -> impl DoubleEndedIterator<Item = Result<(LogOffset, V)>> + use<V> {
        self.scan_range(encode_key(b"", first_offset)..)
            .map(|row| row.map(|(key, value)| (decode_key_suffix(&key), value)))
    }

    /// Removes the rows up to and including `last_offset`, in a table whose keys are log offsets.
    pub fn remove_through_offset(&self, last_offset: LogOffset) -> Result<()> {
        self.scan_range(..=encode_key(b"", last_offset))
            .try_for_each(|row| self.remove(row?.0))
    }

    fn add_id(&self, key: &[u8]) -> Vec<u8> {
        [&[self.id as u8], key].concat()
    }

    fn decode_rows(&self, range: KeyRange) -> impl RowIterator<V> + use<V> {
        self.database.scan_rows(range).map(|row| {
            let (key, value) = row?;
            Ok((key[1..].into(), decode_value(&value)?))
        })
    }
}

/// Returns a key that sorts by `prefix`, and then by `suffix`.
pub fn encode_key(prefix: &[u8], suffix: u64) -> Vec<u8> {
    [prefix, &suffix.to_be_bytes()].concat()
}

/// Returns the `suffix` of a key from [`encode_key`].
pub fn decode_key_suffix(key: &[u8]) -> u64 {
    key.last_chunk()
        .map_or(0, |bytes| u64::from_be_bytes(*bytes))
}
