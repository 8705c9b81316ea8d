//! Assigns error codes, paths and suggestions to write errors.

use belay_proto::{ErrorCode, RequestError};

use super::{convert_io_error, convert_journal_error};
use crate::writer::WriteError;

const RECOVERY_SUGGESTION: &str =
    "Fix the cause. The next command that uses these files recovers the write first.";

impl From<WriteError> for RequestError {
    fn from(error: WriteError) -> Self {
        let message = error.to_string();
        let path = error.get_path().map(Into::into);
        let build_error = |error_code| Self {
            path,
            ..Self::new(error_code, message)
        };

        match error {
            WriteError::Io(error) => convert_io_error(error),
            WriteError::Journal(error) => convert_journal_error(error),
            WriteError::Snapshot(error) => error.into(),
            WriteError::StagingFailed { path, source } => Self::from(*source).with_path(path),
            WriteError::RecoveryFailed { source } => Self::from(*source),
            WriteError::FileTooLarge { .. } => build_error(ErrorCode::TooLarge),
            WriteError::UnsupportedFileType { .. } => build_error(ErrorCode::InvalidRequest),
            WriteError::Excluded { .. } => build_error(ErrorCode::InvalidRequest)
                .with_suggestion("Omit this file, or remove its pattern from .belayignore."),
            WriteError::AncestorNotDirectory { .. } | WriteError::DirectoryNotEmpty { .. } => {
                build_error(ErrorCode::FileExists)
            }
            WriteError::ConcurrentWrite { current_hash, .. } => {
                build_error(ErrorCode::HashMismatch)
                    .with_suggestion("Read the file again, then retry the request.")
                    .with_details(|details| details.content_hash = current_hash)
            }
            WriteError::TooManyOpenWriters { .. } => build_error(ErrorCode::TooLarge)
                .with_suggestion("Stop those processes, or specify fewer files."),
            WriteError::BackupMissing { .. } => build_error(ErrorCode::DiskFailed),
            WriteError::RollbackFailed { .. }
            | WriteError::CleanupFailed { .. }
            | WriteError::UnresolvedIntent => {
                build_error(ErrorCode::DiskFailed).with_suggestion(RECOVERY_SUGGESTION)
            }
        }
    }
}
