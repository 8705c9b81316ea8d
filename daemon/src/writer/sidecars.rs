//! Deletes the sidecar files of each SQLite database that a transaction writes, since they belong to its old content.

use std::path::PathBuf;

use belay_journal::PathState;

use super::{Result, Transaction};
use crate::{
    snapshot::is_stored_database,
    workspace::file_class::{DATABASE_SIDECAR_SUFFIXES, get_sidecar_path},
};

impl Transaction<'_> {
    /// Plans those deletions. The lock of a database's path covers its sidecar files.
    pub(super) fn plan_sidecar_deletions(&mut self) -> Result<()> {
        let mut reader = self.writer.recorder.journal.create_reader();
        let sidecar_paths: Vec<PathBuf> = self
            .list_writes()
            .filter(|(_, pre_image, write)| {
                pre_image.is_database || is_stored_database(&mut reader, &write.state)
            })
            .flat_map(|(path, ..)| {
                DATABASE_SIDECAR_SUFFIXES.map(|suffix| get_sidecar_path(path, suffix))
            })
            .filter(|path| !self.planned_writes.contains_key(path) && path.is_file())
            .collect();

        for path in sidecar_paths {
            self.read_state(&path)?;
            self.planned_writes
                .insert(path, Box::new(PathState::Absent.into()));
        }
        Ok(())
    }
}
