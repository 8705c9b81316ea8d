//! `belay bisect`. The content of a state's files is sent as output frames.

use belay_proto::{
    RequestError,
    bisect::{ExportStateRequest, ExportStateResponse, ListStatesRequest, ListStatesResponse},
};

use super::Call;
use crate::history::{export_state, list_states};

pub fn handle_list_states(
    call: &Call,
    request: ListStatesRequest,
) -> Result<ListStatesResponse, RequestError> {
    Ok(list_states(call.get_history(), &request)?)
}

pub fn handle_export_state(
    call: &Call,
    request: ExportStateRequest,
) -> Result<ExportStateResponse, RequestError> {
    Ok(export_state(
        call.get_history(),
        &request,
        call.get_cancel_check(),
        |bytes| call.send_output(bytes),
    )?)
}
