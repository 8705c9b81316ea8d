//! The errors of recording a snapshot.

use std::path::PathBuf;

use belay_journal::JournalError;

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("cannot store {}: its content was not read", path.display())]
    ContentNotLoaded { path: PathBuf },
}
