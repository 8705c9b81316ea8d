//! `belay blame`.

use belay_proto::{RequestError, request::BlameRequest, response::BlameResponse};

use super::Call;
use crate::history::blame_file;

pub fn handle_blame(call: &Call, request: BlameRequest) -> Result<BlameResponse, RequestError> {
    Ok(blame_file(
        call.get_history(),
        &request,
        call.get_cancel_check(),
    )?)
}
