//! The start of `belay run`: opens an attribution scope that lasts until its end or the end of the connection.

use belay_journal::{ChangeInfo, PendingChange};
use belay_proto::{
    RequestError,
    request::BeginRunRequest,
    response::{BeginRunResponse, ChangeKind},
};

use super::Call;
use crate::{
    services::WatchStatus,
    snapshot::{AttributionScope, ScopeOwner},
};

pub fn handle_begin_run(
    call: &Call,
    request: BeginRunRequest,
) -> Result<BeginRunResponse, RequestError> {
    let services = call.services;
    let root = &call.paths.root;
    let watch_status = services
        .get_watch_starter()
        .ensure_watched(root, &|done, total| call.send_progress(done, total))?;

    // A command inside another command or a tool call is part of that one's change.
    let committer = call.get_committer();
    let change = match committer.find_enclosing_run().or_else(|| {
        services
            .scopes
            .find_calling_tool_call(root, call.caller.pid)
    }) {
        Some(outer_scope) => outer_scope.change,
        None => PendingChange::new(ChangeInfo {
            request_id: None,
            ..committer.build_change_info(ChangeKind::Run, Some(&request.command))
        })
        .into(),
    };

    let run_id = fastrand::u64(..);
    let owner = ScopeOwner::Connection(call.response_writer.get_connection_id());
    services.barrier.open_scope(AttributionScope {
        id: run_id,
        change,
        owner,
        paths: None,
    })?;
    Ok(BeginRunResponse {
        run_id,
        now_watching: (watch_status == WatchStatus::Started).then(|| root.into()),
    })
}
