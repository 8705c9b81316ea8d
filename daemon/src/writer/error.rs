//! The errors of reading, writing and recovering files in a transaction.

use std::path::{Path, PathBuf};

use belay_journal::{JournalError, MAX_IN_MEMORY_BYTES};
use belay_platform::IoError;
use belay_proto::{ContentHash, response::UntrackedReason};

use crate::snapshot::{MAX_FILE_BYTES, SnapshotError};

/// The message of a variant with a `path` field omits that path: see [`WriteError::format_with_path`].
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Io(#[from] IoError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Snapshot(#[from] SnapshotError),
    #[error("file size exceeds the limit of {} MiB for edits, or {} GiB for other writes", MAX_IN_MEMORY_BYTES >> 20, MAX_FILE_BYTES >> 30)]
    FileTooLarge { path: PathBuf },
    #[error("expected a regular file, but the path is {reason}")]
    UnsupportedFileType {
        path: PathBuf,
        reason: UntrackedReason,
    },
    #[error("the file is excluded by .belayignore, and {violation}")]
    Excluded {
        path: PathBuf,
        violation: ExclusionViolation,
    },
    #[error("cannot create the parent directory: {} exists and is not a directory", ancestor.display())]
    AncestorNotDirectory { path: PathBuf, ancestor: PathBuf },
    #[error("cannot replace the directory: it contains files that are not part of this change")]
    DirectoryNotEmpty { path: PathBuf },
    #[error("another program modified the file during the write; its version was preserved")]
    ConcurrentWrite {
        path: PathBuf,
        current_hash: Option<ContentHash>,
    },
    #[error("more than {limit} of the files to replace are open for writing in other processes")]
    TooManyOpenWriters { limit: usize },
    #[error("the temporary backup of the file is missing")]
    BackupMissing { path: PathBuf },
    #[error("{source}")]
    StagingFailed { path: PathBuf, source: Box<Self> },
    #[error("{}; the rollback also failed: {}", write_error.format_with_path(), source.format_with_path())]
    RollbackFailed {
        write_error: Box<Self>,
        source: Box<Self>,
    },
    #[error("the files were written, but cleanup failed: {}", source.format_with_path())]
    CleanupFailed { source: Box<Self> },
    #[error("{}", source.format_with_path())]
    RecoveryFailed { source: Box<Self> },
    #[error(
        "an earlier write to these files failed and cannot be recovered yet; `belay status` shows the cause"
    )]
    UnresolvedIntent,
}

/// The reason why an operation on a file that `.belayignore` excludes is rejected.
#[derive(Debug, thiserror::Error)]
pub enum ExclusionViolation {
    #[error("a fix would store its values in the audit log")]
    StoredInAuditLog,
    #[error("its current content would be lost")]
    ContentLost,
    #[error("its content would be stored under the new name")]
    StoredUnderNewName,
}

impl WriteError {
    /// Returns the path that the error is about, if its message omits it.
    pub fn get_path(&self) -> Option<&Path> {
        match self {
            Self::FileTooLarge { path }
            | Self::UnsupportedFileType { path, .. }
            | Self::Excluded { path, .. }
            | Self::AncestorNotDirectory { path, .. }
            | Self::DirectoryNotEmpty { path }
            | Self::ConcurrentWrite { path, .. }
            | Self::BackupMissing { path }
            | Self::StagingFailed { path, .. } => Some(path),
            _ => None,
        }
    }

    /// Returns the message, prefixed with the result of [`Self::get_path`].
    pub fn format_with_path(&self) -> String {
        match self.get_path() {
            Some(path) => format!("{}: {self}", path.display()),
            None => self.to_string(),
        }
    }

    pub(super) fn from_concurrent_write(path: &Path) -> Self {
        Self::ConcurrentWrite {
            path: path.into(),
            current_hash: None,
        }
    }
}
