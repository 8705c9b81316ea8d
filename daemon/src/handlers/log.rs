//! `belay log`.

use belay_proto::{
    RequestError,
    request::{LogRequest, TimelineRequest},
    response::LogResponse,
    turn::TimelineResponse,
};

use super::Call;
use crate::history::{build_timeline, list_log_entries};

pub fn handle_log(call: &Call, request: LogRequest) -> Result<LogResponse, RequestError> {
    Ok(list_log_entries(
        call.get_history(),
        &request,
        call.get_cancel_check(),
    )?)
}

pub fn handle_timeline(
    call: &Call,
    request: TimelineRequest,
) -> Result<TimelineResponse, RequestError> {
    Ok(build_timeline(
        call.get_history(),
        &request.filter,
        call.get_cancel_check(),
    )?)
}
