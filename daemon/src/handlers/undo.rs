//! `belay undo` and `belay redo`, and the rollback after a failed `--check`.

use belay_proto::{
    ChangeId, ErrorCode, RequestError,
    event::{Event, EventKind, RevertStage},
    request::{UndoRequest, UndoTarget},
    response::{UnrevertedPath, WriteResponse},
    write::{ConflictMode, GitMode},
};

use super::{Call, errors::convert_journal_error};
use crate::{
    editing::CommitEvents,
    repository::RepositoryLocation,
    undo::{Reverter, UndoError},
};

/// Reports git's state as not reverted if an earlier daemon committed the undo, and died before it sent the git plan.
pub fn with_resent_git_check(
    handler: impl FnOnce(&Call, UndoRequest) -> Result<WriteResponse, RequestError>,
) -> impl FnOnce(&Call, UndoRequest) -> Result<WriteResponse, RequestError> {
    |call, request| {
        let committed_id = match request.git_mode {
            GitMode::Unchanged => None,
            _ => call
                .get_committer()
                .find_committed_result()?
                .and_then(|result| result.change),
        };
        let mut response = handler(call, request)?;
        if let Some(undo_id) = committed_id {
            response
                .incomplete
                .extend(find_unreverted_repository(call, undo_id)?);
        }
        Ok(response)
    }
}

/// Returns the caller's repository if a change that `undo_id` reverted has also changed git's state.
fn find_unreverted_repository(
    call: &Call,
    undo_id: ChangeId,
) -> Result<Option<UnrevertedPath>, RequestError> {
    let undo = call
        .services
        .journal
        .get_change(undo_id)
        .map_err(convert_journal_error)?;
    let reverted_ids = undo
        .map(|undo| undo.info.reverted_changes)
        .unwrap_or_default();
    let directory = RepositoryLocation::from_workspace(&call.paths.root).common_directory;
    let storage = call.services.repositories.get_storage(&directory);
    let state_changes = storage.lock().list_changes().map_err(UndoError::from)?;
    let target_id = state_changes.iter().find_map(|change| {
        let change_id = change.change_id.filter(|id| reverted_ids.contains(id))?;
        Some(
            change
                .turn_id
                .filter(|_| reverted_ids.len() > 1)
                .unwrap_or(change_id),
        )
    });
    Ok(target_id.map(|target_id| UnrevertedPath {
        path: call.paths.to_display_path(&directory),
        reason: format!(
            "the daemon terminated during the request: run `belay undo {target_id} --git`"
        ),
    }))
}

pub fn handle_undo(call: &Call, request: UndoRequest) -> Result<WriteResponse, RequestError> {
    let committer = call.get_committer();
    let event = match request.target {
        UndoTarget::FailedCheck(_) => Event {
            stage: Some(RevertStage::Disk),
            error_code: Some(ErrorCode::CheckFailed),
            ..committer.build_event(EventKind::AutoRevert)
        },
        _ => committer.build_event(EventKind::Rollback),
    };
    let events = CommitEvents {
        request_events: Vec::new(),
        per_file_event: Some(event),
    };
    Reverter { committer }
        .undo_with_git_state(&request, events, Some(&call.services.repositories))
        .map_err(|error| explain_cascade_conflict(error.into(), request.conflict_mode))
}

/// Adds to the message of a conflict why [`ConflictMode::Cascade`] did not resolve it.
fn explain_cascade_conflict(mut error: RequestError, conflict_mode: ConflictMode) -> RequestError {
    if error.error_code == ErrorCode::Conflict && conflict_mode == ConflictMode::Cascade {
        let explanation = "; a cascade reverts only later turns, and never your own edits";
        error.message += explanation;
        // The text output prints `failures` instead of `message`.
        for failure in error.details.failures.iter_mut().flatten().take(1) {
            failure.message += explanation;
        }
    }
    error
}
