//! `audit`: streams the patches of a CSV fix, and returns the fix's metadata.

use belay_proto::{
    RequestError,
    fix::{AuditRequest, AuditResponse, FixRequest, FixResponse, ListRunsRequest, RunEntry, RunId},
};

use super::Call;
use crate::editing::{list_runs, read_audit_log};

pub fn handle_audit(call: &Call, request: AuditRequest) -> Result<AuditResponse, RequestError> {
    Ok(read_audit_log(
        call.get_history(),
        request.run,
        |patch_lines| call.send_output(patch_lines),
    )?)
}

pub fn handle_list_runs(
    call: &Call,
    _request: ListRunsRequest,
) -> Result<Vec<RunEntry>, RequestError> {
    Ok(list_runs(call.get_history())?)
}

/// Runs the fix `handler`. If it records a change, adds the run ID and any warning about the eviction of audit logs.
pub fn with_audit_details(
    handler: impl FnOnce(&Call, FixRequest) -> Result<FixResponse, RequestError>,
) -> impl FnOnce(&Call, FixRequest) -> Result<FixResponse, RequestError> {
    |call, request| {
        let mut response = handler(call, request)?;
        if response.written.change.is_some() {
            response.run_id = Some(RunId(call.caller.request_id).to_string());
            // The fix is committed, so an error must not fail the request. `status` reports it.
            response.written.warnings.extend(
                call.services
                    .maintenance
                    .get_audit_log_warning()
                    .ok()
                    .flatten(),
            );
        }
        Ok(response)
    }
}
