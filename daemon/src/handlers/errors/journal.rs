//! Assigns error codes and suggestions to the journal's errors.

use std::{borrow::Borrow, io};

use belay_journal::JournalError;
use belay_platform::IoError;
use belay_proto::{ErrorCode, RequestError};

/// Converts an owned, borrowed or shared [`JournalError`].
pub fn convert_journal_error(error: impl Borrow<JournalError>) -> RequestError {
    let error = error.borrow();
    let request_error = RequestError::new(get_error_code(error), error.to_string());

    match error {
        JournalError::UnsupportedFormat { .. } => {
            request_error.with_suggestion("Install a newer belay. The journal was not modified.")
        }
        _ => request_error,
    }
}

fn get_error_code(error: &JournalError) -> ErrorCode {
    match error {
        JournalError::Io(source) | JournalError::PathIo(IoError { source, .. }) => {
            RequestError::from(io::Error::from(source.kind())).error_code
        }
        JournalError::Corrupt(_) => ErrorCode::JournalCorrupt,
        JournalError::BlobTooLarge { .. } => ErrorCode::TooLarge,
        JournalError::Index(_) | JournalError::Poisoned | JournalError::CloseFailed => {
            ErrorCode::DiskFailed
        }
        JournalError::IndexPanicked
        | JournalError::UnsupportedFormat { .. }
        | JournalError::Cancelled => ErrorCode::DaemonFailed,
    }
}
