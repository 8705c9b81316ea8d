//! The wire form of the errors of [`crate::agents`].

use belay_proto::{ErrorCode, RequestError};

use super::convert_journal_error;
use crate::agents::HookError;

impl From<HookError> for RequestError {
    fn from(error: HookError) -> Self {
        match error {
            HookError::Barrier(error) => error.into(),
            HookError::Spool(_) => Self::new(ErrorCode::DaemonFailed, error.to_string()),
            HookError::Snapshot(error) => error.into(),
            HookError::History(error) => error.into(),
            HookError::Journal(error) => convert_journal_error(error),
        }
    }
}
