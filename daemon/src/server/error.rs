//! The reasons for which `belayd` fails to start or stops itself.

use std::{io, path::PathBuf};

use belay_journal::JournalError;
use belay_platform::IoError;
use belay_proto::{ErrorCode, RequestError};

use crate::{config::ConfigError, handlers::errors::convert_journal_error, services::ServiceError};

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("a daemon is already running in {}", state_directory.display())]
    AlreadyRunning { state_directory: PathBuf },
    #[error("{description}")]
    UncaughtPanic { description: String },
    #[error("{} was deleted or replaced", path.display())]
    FileReplaced { path: PathBuf },
    #[error("the journal could not be written")]
    JournalPoisoned,
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error(transparent)]
    File(#[from] IoError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Adds the path and the suggestion that `belayd` prints with the message.
impl From<ServerError> for RequestError {
    fn from(error: ServerError) -> Self {
        match error {
            ServerError::Journal(error) => convert_journal_error(error),
            ServerError::Service(error) => error.into(),
            error => Self::new(ErrorCode::DaemonFailed, error.to_string()),
        }
    }
}
