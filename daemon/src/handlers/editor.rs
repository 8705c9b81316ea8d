//! An editor's report that it opened, saved or closed a file. A reported save is the user's, even during a tool call.

use belay_proto::{
    RequestError,
    hook::{EditorEvent, EditorRequest},
};

use super::{Call, errors::convert_journal_error};
use crate::snapshot::read_snapshot;

pub fn handle_editor(call: &Call, request: EditorRequest) -> Result<(), RequestError> {
    let services = call.services;
    let path = call.paths.resolve_unconfined(&request.path)?;
    let Some(workspace) = services.workspaces.find_enclosing_workspace(&path) else {
        return Ok(());
    };
    let editors = &services.scopes.editors;
    editors.set_open(&path, !matches!(request.event, EditorEvent::Close));

    let EditorEvent::Save(saved_hash) = request.event else {
        return Ok(());
    };
    let read_hash = || read_snapshot(&path).ok()?.state.get_hash();
    if saved_hash.is_some() && saved_hash != read_hash() {
        return Ok(());
    }
    editors.run_with_saved_path(&path, || services.barrier.flush(&workspace.root))?;
    // The watcher can have recorded the save before the report arrived.
    services
        .scopes
        .attribute_to_user(&services.journal, &path)
        .map_err(convert_journal_error)
}
