//! `events`: lists the recorded outcomes of edits.

use belay_proto::{RequestError, request::EventsRequest, response::EventsResponse};

use super::Call;
use crate::telemetry::list_events;

pub fn handle_events(call: &Call, request: EventsRequest) -> Result<EventsResponse, RequestError> {
    Ok(EventsResponse {
        events: list_events(call.get_history(), &request)?,
    })
}
