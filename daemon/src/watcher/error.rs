//! The watcher's error type.

use std::io;

use belay_journal::JournalError;
use belay_platform::IoError;

use crate::snapshot::SnapshotError;

/// The reason why a scan, or an update of the set of workspaces, failed.
#[derive(Debug, thiserror::Error)]
pub enum WatchError {
    #[error("scan was interrupted because the workspace is no longer watched")]
    Interrupted,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    PathIo(#[from] IoError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Snapshot(#[from] SnapshotError),
}
