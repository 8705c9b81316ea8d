//! `belay gc`.

use belay_journal::CompactionMode;
use belay_proto::{RequestError, request::GcRequest, response::GcResponse};

use super::{Call, errors::convert_journal_error};

pub fn handle_gc(call: &Call, _request: GcRequest) -> Result<GcResponse, RequestError> {
    let journal = &call.services.journal;
    let maintenance = &call.services.maintenance;
    let bytes_before = journal.get_disk_usage();
    // The journal's limit depends on what remains of git's state.
    call.services.repositories.collect_garbage()?;
    let versions_removed = maintenance
        .collect_garbage(CompactionMode::Full)
        .map_err(convert_journal_error)?;
    let losses = journal
        .lock_maintenance()
        .clear_losses()
        .map_err(convert_journal_error)?;

    let mut warnings: Vec<String> = losses
        .iter()
        .map(|message| format!("the journal was corrupt: {message}"))
        .collect();
    warnings.extend(maintenance.get_size_limit_warning());
    Ok(GcResponse {
        versions_removed,
        bytes_before,
        bytes_after: journal.get_disk_usage(),
        warnings,
    })
}
