//! Identifies the running daemon.

use belay_proto::{RequestError, request::PingRequest, response::DaemonInfo};

use super::Call;

pub fn handle_ping(call: &Call, _request: PingRequest) -> Result<DaemonInfo, RequestError> {
    Ok(call.services.get_daemon_info())
}
