//! Keeps the current turn of each session in a file, so that a restarted daemon continues it.
//!
//! The file has no prompts, which only the journal stores. It is not synced, because no turn outlives a power failure.

use std::{fs, path::Path};

use belay_proto::ChangeId;

const FILE_NAME: &str = "agent-turns";
const MAX_LINE_COUNT: usize = 256;

/// Makes `turn_id` the current turn of the session with `session_id`. Callers must be serialized.
///
/// A failure is only logged: after a restart, the session's next call then begins a new turn.
pub fn save_turn(state_directory: &Path, session_id: u64, turn_id: ChangeId) {
    let other_turns = read_turns(state_directory)
        .into_iter()
        .filter(|(id, _)| *id != session_id);
    let text = [(session_id, turn_id)]
        .into_iter()
        .chain(other_turns)
        .take(MAX_LINE_COUNT)
        .map(|(session_id, turn_id)| format!("{session_id} {turn_id}\n"))
        .collect::<String>();
    // Truncating the file would make ext4 flush it on close.
    let path = state_directory.join(FILE_NAME);
    let _ = fs::remove_file(&path);
    if let Err(error) = fs::write(path, text) {
        tracing::debug!(%error, "cannot save the current turns");
    }
}

pub fn find_turn(state_directory: &Path, session_id: u64) -> Option<ChangeId> {
    read_turns(state_directory)
        .into_iter()
        .find(|(id, _)| *id == session_id)
        .map(|(_, turn_id)| turn_id)
}

/// Returns pairs of a session id and a turn id, newest first.
fn read_turns(state_directory: &Path) -> Vec<(u64, ChangeId)> {
    let text = fs::read_to_string(state_directory.join(FILE_NAME)).unwrap_or_default();
    let parse_line = |line: &str| {
        let (session_id, turn_id) = line.split_once(' ')?;
        Some((session_id.parse().ok()?, turn_id.parse().ok()?))
    };
    text.lines().filter_map(parse_line).collect()
}
