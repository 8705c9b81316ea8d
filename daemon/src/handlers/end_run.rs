//! The end of `belay run`: closes its attribution scope, and reports the change.

use belay_proto::{RequestError, request::EndRunRequest, response::EndRunResponse};

use super::{Call, errors::convert_journal_error};

pub fn handle_end_run(call: &Call, request: EndRunRequest) -> Result<EndRunResponse, RequestError> {
    let services = call.services;
    let mut response = EndRunResponse::default();
    let Some(scope) = services.scopes.get_scope(request.run_id) else {
        response.warnings.extend(call.flush_watcher());
        response.warnings.push("the daemon restarted while the command ran, so its writes may be split into several changes".into());
        return Ok(response);
    };
    services.barrier.close_scope(&scope)?;

    if let Some(id) = scope.change.get_id()
        && let Some(change) = services
            .journal
            .get_change(id)
            .map_err(convert_journal_error)?
    {
        response.change = Some(id);
        response.versions = change.version_count;
    }
    if scope.change.get_current_info().attribution.is_overlapped {
        response.warnings.push("another command ran here at the same time; the writes of both during the overlap belong to the later one".into());
    }
    Ok(response)
}
