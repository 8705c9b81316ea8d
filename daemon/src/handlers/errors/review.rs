//! Maps [`ReviewError`] to the wire.

use belay_proto::{ErrorCode, RequestError};

use super::convert_journal_error;
use crate::review::ReviewError;

const LIST_HUNKS_SUGGESTION: &str = "Nothing was changed. `belay review` lists the pending hunks.";

impl From<ReviewError> for RequestError {
    fn from(error: ReviewError) -> Self {
        let message = error.to_string();
        let build_error = |code| Self::new(code, message).with_suggestion(LIST_HUNKS_SUGGESTION);
        match error {
            ReviewError::Journal(source) => convert_journal_error(source),
            ReviewError::History(source) => source.into(),
            ReviewError::Write(source) => source.into(),
            ReviewError::Commit(source) => source.into(),
            ReviewError::UnknownHunk { .. } => build_error(ErrorCode::NotInHistory),
            ReviewError::UnknownPath { path } => build_error(ErrorCode::NotInHistory).with_path(path),
            ReviewError::NoSelector => build_error(ErrorCode::InvalidRequest),
            ReviewError::NothingPending => build_error(ErrorCode::AlreadyApplied),
            ReviewError::FileModified { path } => build_error(ErrorCode::ModifiedSince).with_path(path),
            ReviewError::PathOccupied { path } => build_error(ErrorCode::Conflict).with_path(path),
            ReviewError::SharedHunk { path, target_id, .. } => build_error(ErrorCode::Conflict)
                .with_suggestion(format!("`belay undo {target_id}` reverts only that part. To revert the whole hunk, reject it by its ID."))
                .with_path(path),
        }
    }
}
