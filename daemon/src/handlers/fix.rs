//! `fix`: repairs a CSV file, and stores an audit log of the patches.

use std::path::{Path, PathBuf};

use belay_proto::{
    RequestError,
    fix::{Destination, FixRequest, FixResponse, PreviewAuditRequest, PreviewAuditResponse},
};

use super::Call;
use crate::{
    editing::{fix_file, preview_audit_log},
    workspace::PathError,
};

pub fn handle_fix(call: &Call, request: FixRequest) -> Result<FixResponse, RequestError> {
    let input_path = resolve_fix_path(call, &request.path)?;
    let output_path = match &request.destination {
        Destination::InPlace => input_path.clone(),
        Destination::File(path) | Destination::Spool(path) => resolve_fix_path(call, path)?,
    };
    fix_file(&call.get_committer(), &input_path, &output_path, &request).map_err(|error| {
        let error = RequestError::from(error);
        match error.path {
            Some(_) => error,
            None if request.is_stdin => error.with_path(Path::new("-")),
            None => error.with_path(input_path),
        }
    })
}

pub fn handle_preview_audit(
    call: &Call,
    PreviewAuditRequest(request): PreviewAuditRequest,
) -> Result<PreviewAuditResponse, RequestError> {
    let path = resolve_fix_path(call, &request.path)?;
    preview_audit_log(&call.get_committer(), &path, request, |entries| {
        call.send_output(entries)
    })
    .map_err(|error| RequestError::from(error).with_path(path))
}

/// A path on the command line may be anywhere, but an MCP server is confined to its root.
fn resolve_fix_path(call: &Call, path: &Path) -> Result<PathBuf, PathError> {
    if call.paths.is_mcp_caller() {
        call.paths.resolve_path(path)
    } else {
        call.paths.resolve_unconfined(path)
    }
}
