//! `belay show`. The content is sent as output frames.

use belay_proto::{RequestError, request::ShowRequest, response::ShowResponse};

use super::Call;
use crate::history::{HistoryError, check_cancellation};

pub fn handle_show(call: &Call, request: ShowRequest) -> Result<ShowResponse, RequestError> {
    let history = call.get_history();
    let revision = history.resolve_optional_revision(request.at.as_ref())?;
    let path = history.resolve_history_path(&request.path, revision.as_ref())?;
    let version = history.get_existing_version(&path, revision.as_ref())?;
    let Some(blob) = version.entry.state.get_blob() else {
        return Err(HistoryError::IsDirectory { path }.into());
    };

    let send_chunk = |bytes: &[u8]| -> Result<(), HistoryError> {
        check_cancellation(call.get_cancel_check())?;
        Ok(call.send_output(bytes)?)
    };
    history
        .journal
        .create_reader()
        .stream_blob(blob, send_chunk)
        .map_err(|error| RequestError::from(error).with_path(&path))?;

    Ok(ShowResponse {
        path: call.paths.to_display_path(&path),
        change: version.change_id.unwrap_or(0),
        kind: version.entry.state.get_file_kind(),
        content_hash: blob.hash,
        size: blob.size,
        warnings: Vec::new(),
    })
}
