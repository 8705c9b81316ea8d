//! Reports the journal's position to a subscriber.

use belay_proto::{RequestError, request::WaitForJournalRequest, response::JournalPosition};

use super::Call;

/// Returns immediately: the server waits for the position to change before it dispatches this request.
pub fn handle_wait_for_journal(
    call: &Call,
    _request: WaitForJournalRequest,
) -> Result<JournalPosition, RequestError> {
    Ok(JournalPosition {
        position: call.services.journal.get_last_offset(),
    })
}
