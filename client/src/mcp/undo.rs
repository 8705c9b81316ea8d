//! The `undo` tool, which has the options of `belay undo`, `rewind` and `redo`.

use belay_proto::{
    ChangeId, RequestError,
    request::{UndoRequest, UndoTarget},
    write::ConflictMode,
};

use super::{
    arguments::{RawArguments, UndoArgs, parse_arguments},
    tools::{ToolOutput, format_revert_result, resolve_change},
};
use crate::{Result, args::path_filter::split_path_filter, daemon::Connection};

pub fn undo_changes(connection: &mut Connection, arguments: &RawArguments) -> Result<ToolOutput> {
    let arguments: UndoArgs = parse_arguments(arguments)?;
    let conflict_mode = select_conflict_mode(&arguments)?;
    let ids = arguments
        .change
        .iter()
        .chain(&arguments.changes.0)
        .map(|text| resolve_change(connection, text))
        .collect::<Result<_>>()?;
    let only = arguments.only.to_paths();
    let (path_filter, hunk_filter) = split_path_filter(&only, &connection.caller.cwd);

    let request = UndoRequest {
        target: select_target(&arguments, ids)?,
        path_filter,
        hunk_filter,
        excluded_paths: arguments.except.to_paths().iter().map(Into::into).collect(),
        conflict_mode,
        dry_run: arguments.dry_run,
        ..UndoRequest::default()
    };
    let response = connection
        .send_request(request)
        .map_err(replace_conflict_suggestion)?;
    Ok(format_revert_result(response))
}

fn select_target(arguments: &UndoArgs, ids: Vec<ChangeId>) -> Result<UndoTarget> {
    let message = match (arguments.rewind, arguments.redo, ids.as_slice()) {
        (false, false, []) => return Ok(UndoTarget::LastChange),
        (false, false, [id]) => return Ok(UndoTarget::Id(*id)),
        (false, false, _) => return Ok(UndoTarget::Ids(ids)),
        (true, false, [id]) => return Ok(UndoTarget::Rewind(*id)),
        (false, true, []) => return Ok(UndoTarget::Redo),
        (false, true, [id]) => return Ok(UndoTarget::RedoOf(*id)),
        (true, true, _) => "rewind and redo are mutually exclusive",
        (true, false, _) => "rewind needs exactly one turn in changes",
        (false, true, _) => "redo takes at most one number in changes",
    };
    Err(RequestError::invalid_request(message))
}

fn select_conflict_mode(arguments: &UndoArgs) -> Result<ConflictMode> {
    match (arguments.cascade, arguments.skip_conflicts, arguments.merge) {
        (false, false, false) => Ok(ConflictMode::Refuse),
        (true, false, false) => Ok(ConflictMode::Cascade),
        (false, true, false) => Ok(ConflictMode::Skip),
        (false, false, true) => Ok(ConflictMode::Markers),
        _ => Err(RequestError::invalid_request(
            "cascade, skip_conflicts and merge are mutually exclusive",
        )),
    }
}

/// Replaces the command lines in the suggestions of a conflict with the tool's arguments.
fn replace_conflict_suggestion(mut error: RequestError) -> RequestError {
    if error.details.conflicts.is_none() {
        return error;
    }
    for failure in error.details.failures.iter_mut().flatten() {
        failure.suggestion = None;
    }
    error.with_suggestion(
        "Repeat the call with one of these arguments. skip_conflicts: revert the other hunks. \
         merge: also write conflict markers. except: leave these files unchanged. \
         cascade: also revert the conflicting turns, unless a conflict is the user's edit.",
    )
}
