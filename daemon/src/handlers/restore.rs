//! `belay restore`.

use belay_proto::{RequestError, request::RestoreRequest, response::WriteResponse};

use super::Call;
use crate::{editing::find_visible_version, undo::restore_paths};

pub fn handle_restore(call: &Call, request: RestoreRequest) -> Result<WriteResponse, RequestError> {
    if call.paths.is_mcp_caller() {
        check_mcp_access(call, &request)?;
    }
    Ok(restore_paths(&call.get_committer(), &request)?)
}

/// Limits an MCP server to the versions that it may read, since it could read any file that it restores.
fn check_mcp_access(call: &Call, request: &RestoreRequest) -> Result<(), RequestError> {
    let (Some(revision), None) = (&request.at, &request.output_directory) else {
        return Err(RequestError::invalid_request(
            "a restore through MCP needs a revision, and takes no output directory",
        ));
    };
    for path in &request.paths {
        find_visible_version(call.get_history(), path, revision)
            .map_err(|error| RequestError::from(error).with_path(&**path))?;
    }
    Ok(())
}
