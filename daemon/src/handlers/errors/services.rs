//! Maps the errors of the services and the settings to the wire.

use belay_proto::{ErrorCode, RequestError};

use super::{convert_io_error, convert_journal_error};
use crate::{
    config::ConfigError,
    services::{BarrierError, ServiceError},
};

impl From<ServiceError> for RequestError {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::Config(source) => source.into(),
            ServiceError::Journal(source) => convert_journal_error(source),
            ServiceError::Watch(source) => source.into(),
            ServiceError::Barrier(source) => source.into(),
            ServiceError::SpawnThread(_) => Self::new(ErrorCode::DiskFailed, error.to_string()),
            ServiceError::ContainsUserHome { .. } => Self::invalid_request(error.to_string())
                .with_suggestion(
                    "Work in a project directory, or run `belay watch --force` to watch it anyway.",
                ),
        }
    }
}

impl From<BarrierError> for RequestError {
    fn from(error: BarrierError) -> Self {
        match error {
            BarrierError::Watch(source) => source.into(),
            BarrierError::LateWrite(source) => source.into(),
            BarrierError::Sync(source) => convert_journal_error(source),
        }
    }
}

impl From<ConfigError> for RequestError {
    fn from(error: ConfigError) -> Self {
        match error {
            ConfigError::Read(source) => convert_io_error(source),
            ConfigError::Parse { .. } => Self::new(ErrorCode::DaemonFailed, error.to_string()),
        }
    }
}
