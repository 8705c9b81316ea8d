//! Returns the request that caused an `edit_rejected` event.

use belay_proto::{
    ErrorCode, RequestError, request::GetRejectedEditRequest, response::RejectedEdit,
};

use super::Call;

pub fn handle_get_rejected_edit(
    call: &Call,
    request: GetRejectedEditRequest,
) -> Result<RejectedEdit, RequestError> {
    call.state
        .rejected_edits
        .get_edit(request.event)
        .ok_or_else(|| {
            RequestError::new(
                ErrorCode::NotInHistory,
                format!("the request of event {} is no longer cached", request.event),
            )
        })
}
