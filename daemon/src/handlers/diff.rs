//! `belay diff`. The diff is sent as output frames.

use belay_proto::{
    RequestError,
    request::{DiffRequest, DiffStatRequest},
    response::{DiffResponse, DiffStatResponse},
};

use super::Call;
use crate::history::{count_diff_lines, write_diff};

pub fn handle_diff(call: &Call, request: DiffRequest) -> Result<DiffResponse, RequestError> {
    Ok(write_diff(
        call.get_history(),
        &request,
        call.get_cancel_check(),
        |bytes| call.send_output(bytes),
    )?)
}

pub fn handle_diff_stat(
    call: &Call,
    request: DiffStatRequest,
) -> Result<DiffStatResponse, RequestError> {
    Ok(count_diff_lines(
        call.get_history(),
        &request,
        call.get_cancel_check(),
    )?)
}
