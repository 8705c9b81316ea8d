//! `belay purge`.

use belay_proto::{RequestError, request::PurgeRequest, response::PurgeResponse};

use super::{Call, errors::convert_journal_error};
use crate::{
    history::{HistoryError, PurgeMarker, Purger},
    workspace::git::GIT_DIRECTORY_NAME,
};

pub fn handle_purge(call: &Call, request: PurgeRequest) -> Result<PurgeResponse, RequestError> {
    let repositories = &call.services.repositories;
    let path = request.path.resolve_against(&call.paths.cwd);
    let purge_snapshots = || repositories.purge_snapshots(&path, &call.paths.root, request.dry_run);
    if path.ends_with(GIT_DIRECTORY_NAME) {
        return match purge_snapshots()? {
            0 => Err(HistoryError::NoHistory { path }.into()),
            versions_removed => Ok(PurgeResponse {
                dry_run: request.dry_run,
                paths: 1,
                versions_removed,
                warnings: Vec::new(),
            }),
        };
    }

    let marker = PurgeMarker::new(&call.services.state_directory.path);
    let purger = Purger {
        history: call.get_history(),
        recorder: &call.services.recorder,
        marker: &marker,
        is_retry: call.caller.is_retry,
    };
    let mut response = purger.purge_path(&request)?;
    let has_purged_snapshots = purge_snapshots()? > 0;
    if !has_purged_snapshots && repositories.has_snapshots(&call.paths.root) {
        response.warnings.push("belay also stores git's objects, which hold this content if it was ever staged or committed: `belay purge .git` drops them".into());
    }
    if !request.dry_run {
        // A rejected edit or a pending hunk can quote the purged content.
        call.state.rejected_edits.clear_edits();
        call.state.reviews.clear_workspaces();
        call.services
            .journal
            .lock_maintenance()
            .rewrite_index()
            .map_err(convert_journal_error)?;
        marker.remove_file().map_err(HistoryError::from)?;
    }
    Ok(response)
}
