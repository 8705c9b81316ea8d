//! `belay log --turns`, and the resolution of `@N`.

use belay_proto::{
    RequestError,
    turn::{ResolveTurnRequest, ResolveTurnResponse, TurnLogRequest, TurnLogResponse},
};

use super::Call;
use crate::history::{list_turn_entries, resolve_recent_turn};

pub fn handle_turn_log(
    call: &Call,
    request: TurnLogRequest,
) -> Result<TurnLogResponse, RequestError> {
    Ok(list_turn_entries(
        call.get_history(),
        &request,
        call.get_cancel_check(),
    )?)
}

pub fn handle_resolve_turn(
    call: &Call,
    request: ResolveTurnRequest,
) -> Result<ResolveTurnResponse, RequestError> {
    Ok(ResolveTurnResponse {
        turn_id: resolve_recent_turn(call.get_history(), request.ordinal)?,
        warnings: Vec::new(),
    })
}
