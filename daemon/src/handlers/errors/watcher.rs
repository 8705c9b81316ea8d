//! Converts the watcher's errors.

use belay_proto::{ErrorCode, RequestError};

use super::{convert_io_error, convert_journal_error};
use crate::watcher::WatchError;

impl From<WatchError> for RequestError {
    fn from(error: WatchError) -> Self {
        match error {
            WatchError::Interrupted => Self::new(ErrorCode::DaemonFailed, error.to_string()),
            WatchError::Io(error) => error.into(),
            WatchError::PathIo(error) => convert_io_error(error),
            WatchError::Journal(error) => convert_journal_error(error),
            WatchError::Snapshot(error) => error.into(),
        }
    }
}
