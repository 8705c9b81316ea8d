//! Communication with the daemon, and control of its process.

mod connection;
pub mod process;
pub mod service;
mod spool;
mod subscription;

use belay_proto::{ErrorCode, RequestError, request::TypedRequest};

pub use self::{
    connection::{Connection, RUN_ID_ENV, StreamEvent},
    spool::OutputSpool,
    subscription::JournalSubscription,
};
use crate::Result;

/// Sends `request` on a new connection, starting the daemon if necessary.
pub fn send_request<R: TypedRequest>(request: R) -> Result<R::Response> {
    Connection::open()?.send_request(request)
}

/// Builds an error with the code `daemon_failed`.
pub fn build_daemon_error(message: impl Into<String>) -> RequestError {
    RequestError::new(ErrorCode::DaemonFailed, message)
}
