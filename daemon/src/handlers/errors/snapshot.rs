//! Assigns error codes to snapshot errors.

use belay_proto::{ErrorCode, RequestError};

use super::convert_journal_error;
use crate::snapshot::SnapshotError;

impl From<SnapshotError> for RequestError {
    fn from(error: SnapshotError) -> Self {
        match error {
            SnapshotError::Journal(error) => convert_journal_error(error),
            SnapshotError::ContentNotLoaded { .. } => {
                Self::new(ErrorCode::DaemonFailed, error.to_string())
            }
        }
    }
}
