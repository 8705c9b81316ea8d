//! `belay review`.

use belay_proto::{
    RequestError,
    event::EventKind,
    response::WriteResponse,
    review::{
        AcceptHunksRequest, AcceptHunksResponse, RejectHunksRequest, ReviewRequest, ReviewResponse,
    },
};

use super::Call;
use crate::{editing::CommitEvents, review::Reviewer};

pub fn handle_review(call: &Call, request: ReviewRequest) -> Result<ReviewResponse, RequestError> {
    Ok(create_reviewer(call).list_hunks(&request)?)
}

pub fn handle_accept_hunks(
    call: &Call,
    request: AcceptHunksRequest,
) -> Result<AcceptHunksResponse, RequestError> {
    Ok(create_reviewer(call).accept_hunks(&request)?)
}

pub fn handle_reject_hunks(
    call: &Call,
    request: RejectHunksRequest,
) -> Result<WriteResponse, RequestError> {
    let reviewer = create_reviewer(call);
    let events = CommitEvents {
        request_events: Vec::new(),
        per_file_event: Some(reviewer.committer.build_event(EventKind::Rollback)),
    };
    Ok(reviewer.reject_hunks(&request, events)?)
}

fn create_reviewer<'a>(call: &'a Call) -> Reviewer<'a> {
    Reviewer {
        committer: call.get_committer(),
        cache: &call.state.reviews,
    }
}
