//! `belay unwatch`.

use belay_proto::{RequestError, request::UnwatchRequest, response::UnwatchResponse};

use super::Call;

pub fn handle_unwatch(
    call: &Call,
    request: UnwatchRequest,
) -> Result<UnwatchResponse, RequestError> {
    let services = call.services;
    let root = match request.directory {
        Some(directory) => call.paths.resolve_unconfined(&directory)?,
        None => call.paths.root.clone(),
    };
    if !services.workspaces.is_root(&root) {
        let suggestion = match services.workspaces.find_enclosing_workspace(&root) {
            Some(workspace) => format!("The enclosing workspace is {}.", workspace.root.display()),
            None => "`belay status` lists the workspaces.".into(),
        };
        return Err(RequestError::invalid_request(format!(
            "{} is not a workspace",
            root.display()
        ))
        .with_suggestion(suggestion));
    }

    services.barrier.flush(&root)?;
    services.watcher.unwatch_directory(&root)?;
    Ok(UnwatchResponse { root: root.into() })
}
