//! The notes that tell the user which turns an undo selected.

use belay_journal::{Change, JournalError};
use belay_proto::request::{UndoRequest, UndoTarget};

use super::select::{TargetName, UndoSelection};
use crate::history::{History, SessionList, SessionName};

/// Returns the notes that identify the turns of `selection`, and each member if it has several.
pub fn format_turn_notes(
    history: History,
    request: &UndoRequest,
    selection: &UndoSelection,
) -> Result<Vec<String>, JournalError> {
    let mut notes = Vec::new();
    for &member in &selection.members {
        let id = member.get_id();
        let mut changes = selection.changes.iter().map(|selected| &selected.change);
        let oldest = changes.rfind(|change| change.id == id || change.info.turn_id == Some(id));
        let prompt_note = oldest
            .filter(|change| change.id != id)
            .and_then(|change| format_prompt_note(history, change));
        notes.extend(match (oldest, prompt_note) {
            (_, prompt_note) if selection.members.len() == 1 => prompt_note,
            (_, Some(prompt_note)) => Some(format!("{member}, {prompt_note}")),
            (Some(change), None) => Some(format!("{member}, by {}", change.info.author)),
            (None, None) if matches!(selection.name, TargetName::TurnsFrom(_)) => None,
            (None, None) => Some(format!("{member} has nothing left to revert")),
        });
        if let Some(change) = oldest
            && request.target == UndoTarget::LastTurn
            && request.session.is_none()
        {
            notes.extend(format_session_note(history, change)?);
        }
    }
    Ok(notes)
}

/// Returns the agent and the prompt of the turn that contains `change`, if it has a prompt.
fn format_prompt_note(history: History, change: &Change) -> Option<String> {
    let prompt = history.journal.load_description(change).prompt?;
    (!prompt.is_empty()).then(|| format!("prompt to {}: {prompt}", change.info.author))
}

/// Names the session of `change` and the other active sessions. Returns `None` if no other is active.
fn format_session_note(history: History, change: &Change) -> Result<Option<String>, JournalError> {
    let sessions = SessionList::find_active(history)?;
    let own_session = SessionName::from_change(change);
    let own_id = own_session.as_ref().map(|session| &session.id);
    let Some(other_names) = sessions.format_matching(|session| Some(&session.id) != own_id) else {
        return Ok(None);
    };
    let owner = match &own_session {
        Some(session) => format!("session {}", sessions.format_session(session)),
        None => change.info.author.clone(),
    };
    Ok(Some(format!(
        "this turn is from {owner}; `belay undo --turn --session ID` selects another active session: {other_names}"
    )))
}
