//! Converts the errors of path resolution.

use belay_proto::{ErrorCode, RequestError};

use crate::workspace::{PathError, worktree::WorktreeError};

impl From<PathError> for RequestError {
    fn from(error: PathError) -> Self {
        let message = error.to_string();
        match error {
            PathError::NulByte
            | PathError::PathTooLong { .. }
            | PathError::FileNameTooLong { .. } => Self::invalid_request(message),
            PathError::SymlinkLoop { path } => Self::invalid_request(message).with_path(path),
            PathError::OutsideAllowedRoot { path, .. } => Self::new(
                ErrorCode::OutsideWorkspace,
                message,
            )
            .with_path(path)
            .with_suggestion(
                "Specify a path inside that directory, or run belay from the file's project.",
            ),
            PathError::InStateDirectory { path }
            | PathError::InVersionControlDirectory { path, .. } => {
                Self::new(ErrorCode::OutsideWorkspace, message).with_path(path)
            }
        }
    }
}

impl From<WorktreeError> for RequestError {
    fn from(error: WorktreeError) -> Self {
        let request_error = Self::new(ErrorCode::OutsideWorkspace, error.to_string());
        match error {
            WorktreeError::Ambiguous(..) => {
                request_error.with_suggestion("Repeat the call, or use your own tools.")
            }
            WorktreeError::MissingRoot(_) => request_error,
        }
    }
}
