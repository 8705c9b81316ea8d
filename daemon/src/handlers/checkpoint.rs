//! `belay checkpoint`.

use belay_journal::Checkpoint;
use belay_proto::{
    ChangeId, RequestError, request::CheckpointRequest, response::CheckpointResponse,
};

use super::{Call, errors::convert_journal_error};
use crate::watcher::BaselineLimit;

const MAX_NAME_BYTES: usize = 200;

pub fn handle_checkpoint(
    call: &Call,
    CheckpointRequest { name }: CheckpointRequest,
) -> Result<CheckpointResponse, RequestError> {
    if name.as_deref().is_some_and(|name| !is_valid_name(name)) {
        return Err(RequestError::invalid_request(format!(
            "invalid checkpoint name: expected 1 to {MAX_NAME_BYTES} bytes without control characters, and not a number"
        )));
    }

    // A checkpoint promises that the current state is recorded, so a failed barrier is an error here.
    let root = &call.paths.root;
    call.services.barrier.flush(root)?;
    let bulk = call.services.watcher.get_bulk_store();
    let pending_files = bulk.list_pending_files(root);
    bulk.store_pending_files(root, BaselineLimit::Unlimited)?;

    let journal = &call.services.journal;
    let change_id = call
        .get_history()
        .get_newest_change_id()
        .map_err(convert_journal_error)?;
    if let Some(name) = name.clone() {
        let checkpoint = Checkpoint {
            name,
            root: root.into(),
            change_id,
            revision: journal.get_current_revision(),
        };
        journal
            .name_checkpoint(&journal.pin(), checkpoint)
            .map_err(convert_journal_error)?;
        journal.sync().map_err(convert_journal_error)?;
    }

    let mut warnings = Vec::new();
    for (path, _) in pending_files {
        if journal
            .get_head(&path)
            .map_err(convert_journal_error)?
            .is_some_and(|head| !head.entry.state.is_tracked())
        {
            warnings.push(format!(
                "{} is not stored: it was unreadable, or was modified while it was read",
                call.paths.to_display_path(&path)
            ));
        }
    }
    for path in call.services.barrier.list_locked_databases(root) {
        warnings.push(format!(
            "{} is locked by a transaction, so the checkpoint has its previous version, if any",
            call.paths.to_display_path(&path)
        ));
    }
    if call.services.workspaces.is_watching(root) {
        warnings.extend(call.services.barrier.capture_repository(root));
    } else {
        warnings.push(format!(
            "{} is not watched, so only belay's own edits are recorded: run `belay watch`",
            root.display()
        ));
    }
    Ok(CheckpointResponse {
        change: change_id,
        name,
        warnings,
    })
}

fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && !name.contains(char::is_control)
        && name.parse::<ChangeId>().is_err()
}
