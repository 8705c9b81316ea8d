//! An overlay of planned states on a transaction, for operations whose steps build on each other.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use belay_journal::{FileMetadata, JournalError, PathState};

use super::{PlannedWrite, Transaction};
use crate::snapshot::Content;

/// The state of each path after the steps planned so far.
///
/// The methods that take a `path` panic if it has no planned write and `transaction` has not read it.
pub struct WritePlan<'a> {
    pub transaction: Transaction<'a>,
    planned_writes: BTreeMap<PathBuf, PlannedWrite>,
    /// By the current path of each file, which follows a planned move.
    pub planned_metadata: BTreeMap<PathBuf, FileMetadata>,
}

impl<'a> WritePlan<'a> {
    pub fn new(transaction: Transaction<'a>) -> Self {
        Self {
            transaction,
            planned_writes: BTreeMap::new(),
            planned_metadata: BTreeMap::new(),
        }
    }

    /// Returns the planned state of `path`, or its current state if no write is planned.
    pub fn get_state(&self, path: &Path) -> PathState {
        match self.get_planned(path) {
            Some(write) => write.state,
            None => self.transaction.get_pre_image(path).state,
        }
    }

    /// Returns the location of the content of [`Self::get_state`], without loading it.
    pub fn get_content(&self, path: &Path) -> &Content {
        match self.get_planned(path) {
            Some(write) => &write.content,
            None => &self.transaction.get_pre_image(path).content,
        }
    }

    /// Returns the content of [`Self::get_state`]. It is read from the journal unless it is in memory.
    pub fn load_content(&self, path: &Path) -> Result<Cow<'_, [u8]>, JournalError> {
        let mut reader = self.transaction.writer.recorder.journal.create_reader();
        self.get_content(path)
            .load_bytes(&mut reader, &self.get_state(path))
    }

    pub fn get_planned(&self, path: &Path) -> Option<&PlannedWrite> {
        self.planned_writes.get(path)
    }

    /// Returns whether a planned write changes `directory` or a path in it.
    pub fn has_writes_below(&self, directory: &Path) -> bool {
        (self.planned_writes.range(directory.to_path_buf()..))
            .take_while(|(path, _)| path.starts_with(directory))
            .any(|(path, write)| self.transaction.get_pre_image(path).state != write.state)
    }

    pub fn get_path_count(&self) -> usize {
        self.planned_writes.len()
    }

    /// Plans `write` for `path`, and returns the write that it supersedes.
    pub fn insert(&mut self, path: &Path, write: PlannedWrite) -> Option<PlannedWrite> {
        self.planned_writes.insert(path.into(), write)
    }

    pub fn remove(&mut self, path: &Path) -> Option<PlannedWrite> {
        self.planned_writes.remove(path)
    }

    /// Adds the planned writes to the transaction. A file that was moved back to its own path is not a rename.
    pub fn into_transaction(mut self) -> Transaction<'a> {
        let mut moved_metadata = Vec::new();
        for (path, write) in &self.planned_writes {
            if let Some(source) = &write.moved_from
                && let Some(metadata) = self.planned_metadata.remove(source)
            {
                moved_metadata.push((path.clone(), metadata));
            }
        }
        self.planned_metadata.retain(|path, metadata| {
            *metadata != self.transaction.get_pre_image(path).metadata
                && self
                    .planned_writes
                    .get(path)
                    .is_none_or(|write| write.state.exists() && write.moved_from.is_none())
        });

        for (path, mut write) in self.planned_writes {
            write.moved_from.take_if(|source| *source == path);
            self.transaction.plan_write(&path, write);
        }
        for (path, metadata) in moved_metadata.into_iter().chain(self.planned_metadata) {
            self.transaction.plan_metadata(&path, metadata);
        }
        self.transaction
    }
}
