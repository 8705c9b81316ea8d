//! `belay commit`. The content of the planned files is sent as output frames.

use belay_proto::{
    RequestError,
    commit::{CommitPathsRequest, CommitPathsResponse, PlanCommitsRequest, PlanCommitsResponse},
};

use super::Call;
use crate::commit::{list_commit_paths, plan_commits};

pub fn handle_commit_paths(
    call: &Call,
    request: CommitPathsRequest,
) -> Result<CommitPathsResponse, RequestError> {
    Ok(list_commit_paths(call.get_history(), &request)?)
}

pub fn handle_plan_commits(
    call: &Call,
    request: PlanCommitsRequest,
) -> Result<PlanCommitsResponse, RequestError> {
    Ok(plan_commits(
        call.get_history(),
        &request,
        call.get_cancel_check(),
        |bytes| call.send_output(bytes),
    )?)
}
