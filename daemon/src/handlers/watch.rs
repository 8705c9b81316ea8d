//! `belay watch`.

use belay_proto::{
    ErrorCode, RequestError,
    request::{Caller, WatchRequest},
    response::WatchResponse,
};

use super::{Call, errors::convert_journal_error};
use crate::services::HomePolicy;

pub fn handle_watch(call: &Call, request: WatchRequest) -> Result<WatchResponse, RequestError> {
    let root = call.paths.resolve_unconfined(&request.directory)?;
    if !root.is_dir() {
        return Err(
            RequestError::new(ErrorCode::FileNotFound, "no such directory")
                .with_path(request.directory),
        );
    }
    let home_policy = if request.force {
        HomePolicy::Allow
    } else {
        HomePolicy::Reject
    };
    call.services
        .get_watch_starter()
        .start_watching(&root, home_policy, &|done, total| {
            call.send_progress(done, total)
        })?;

    let bulk = call.services.watcher.get_bulk_store();
    let protection = bulk
        .summarize_protection(&root)
        .map_err(convert_journal_error)?;
    let call_in_root = call.with_caller(Caller {
        cwd: (&root).into(),
        ..call.caller.clone()
    });
    Ok(WatchResponse {
        files: protection.files,
        bytes: protection.bytes,
        unprotected: bulk
            .list_unprotected_paths(&root)
            .map_err(convert_journal_error)?
            .len(),
        protection,
        change: call_in_root
            .get_history()
            .get_newest_change_id()
            .map_err(convert_journal_error)?,
        root: root.into(),
    })
}
