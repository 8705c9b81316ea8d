//! Tracks the current turn of each agent session, and the edits and commands that were rejected in it.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    path::Path,
    sync::OnceLock,
};

use belay_journal::Journal;
use belay_proto::ChangeId;
use parking_lot::Mutex;

use super::{HookError, broken_files::BrokenFiles, seen_files::SeenFiles, turn_file};
use crate::{editing::truncate_label, history::History};

const MAX_SESSIONS: usize = 256;
/// The number of recent changes that are searched for a turn's prompt after a restart.
const TURN_LOOKBACK_COUNT: usize = 200;

/// The [`MAX_SESSIONS`] sessions whose turns began most recently.
#[derive(Default)]
pub struct AgentSessions {
    /// Set once the calls of earlier daemons have been recovered.
    pub(super) recovery: OnceLock<()>,
    pub(super) broken_files: BrokenFiles,
    pub(super) seen_files: SeenFiles,
    /// Ordered by the start of the current turn, oldest first.
    sessions: Mutex<VecDeque<Session>>,
}

struct Session {
    id: u64,
    turn: Turn,
    /// The turn in which each subagent first made a call. A background subagent works on after the next prompt.
    subagent_turns: HashMap<u64, Turn>,
    /// The keys of the edits that were reverted or repaired, and of the denied commands and blocked stops.
    rejected_keys: HashSet<u64>,
}

#[derive(Clone)]
pub(super) struct Turn {
    pub id: ChangeId,
    /// Derived from the agent's own identifier for the turn, if it has one.
    pub key: Option<u64>,
    pub prompt: Option<String>,
}

impl AgentSessions {
    /// Begins a turn for `prompt`. Returns `false` if `turn_key` is already current: an agent can run a hook twice.
    pub(super) fn begin_turn(
        &self,
        journal: &Journal,
        state_directory: &Path,
        session_id: u64,
        turn_key: Option<u64>,
        prompt: &str,
    ) -> Result<bool, HookError> {
        let mut sessions = self.sessions.lock();
        if turn_key.is_some()
            && sessions
                .iter()
                .any(|session| session.id == session_id && session.turn.key == turn_key)
        {
            return Ok(false);
        }

        let turn = Turn {
            id: journal.allocate_id(&journal.pin())?,
            key: turn_key,
            prompt: Some(truncate_label(prompt)),
        };
        turn_file::save_turn(state_directory, session_id, turn.id);
        set_turn(&mut sessions, session_id, turn);
        Ok(true)
    }

    /// Returns the session's current turn. For an unknown session, resumes an earlier daemon's turn or begins one.
    ///
    /// A known session ignores `turn_key`: a subagent reports its own key, but still works on the session's prompt.
    pub(super) fn get_or_resume_turn(
        &self,
        history: History,
        state_directory: &Path,
        session_id: u64,
        turn_key: Option<u64>,
    ) -> Result<Turn, HookError> {
        let mut sessions = self.sessions.lock();
        if let Some(session) = sessions.iter().find(|session| session.id == session_id) {
            return Ok(session.turn.clone());
        }

        let journal = history.journal;
        let saved_id = turn_file::find_turn(state_directory, session_id)
            .filter(|id| *id <= journal.get_last_change_id());
        let id = saved_id.map_or_else(|| journal.allocate_id(&journal.pin()), Ok)?;
        let turn = Turn {
            id,
            key: turn_key,
            prompt: find_prompt(history, id)?,
        };
        turn_file::save_turn(state_directory, session_id, id);
        set_turn(&mut sessions, session_id, turn.clone());
        Ok(turn)
    }

    pub(super) fn contains_session(&self, session_id: u64) -> bool {
        self.sessions
            .lock()
            .iter()
            .any(|session| session.id == session_id)
    }

    /// Returns the turn of the subagent with `subagent_id`, which is `current_turn` for a new one.
    pub(super) fn get_subagent_turn(
        &self,
        session_id: u64,
        subagent_id: u64,
        current_turn: Turn,
    ) -> Turn {
        let mut sessions = self.sessions.lock();
        match sessions.iter_mut().find(|session| session.id == session_id) {
            Some(session) => session
                .subagent_turns
                .entry(subagent_id)
                .or_insert(current_turn)
                .clone(),
            None => current_turn,
        }
    }

    /// Ends the subagent's membership in its turn, since the agent can resume it for a later prompt.
    pub(super) fn remove_subagent(&self, session_id: u64, subagent_id: u64) {
        let mut sessions = self.sessions.lock();
        if let Some(session) = sessions.iter_mut().find(|session| session.id == session_id) {
            session.subagent_turns.remove(&subagent_id);
        }
    }

    /// Records that the edit or command with `key` is being rejected. Returns `false` if it was rejected before.
    pub(super) fn register_rejection(&self, session_id: u64, key: u64) -> bool {
        let mut sessions = self.sessions.lock();
        let session = sessions.iter_mut().find(|session| session.id == session_id);
        session.is_none_or(|session| session.rejected_keys.insert(key))
    }
}

/// Returns the prompt of the turn with `turn_id`, if one of the recent changes has it.
fn find_prompt(history: History, turn_id: ChangeId) -> Result<Option<String>, HookError> {
    for change in history.list_changes()?.take(TURN_LOOKBACK_COUNT) {
        let change = change?;
        if change.info.turn_id == Some(turn_id) {
            return Ok(history.journal.load_description(&change).prompt);
        }
    }
    Ok(None)
}

/// Makes `turn` current in the session, moves the session to the back, and evicts the oldest session if needed.
fn set_turn(sessions: &mut VecDeque<Session>, session_id: u64, turn: Turn) {
    let previous = sessions
        .iter()
        .position(|session| session.id == session_id)
        .and_then(|index| sessions.remove(index));
    let (rejected_keys, subagent_turns) =
        previous.map_or_default(|session| (session.rejected_keys, session.subagent_turns));

    sessions.push_back(Session {
        id: session_id,
        turn,
        subagent_turns,
        rejected_keys,
    });
    if sessions.len() > MAX_SESSIONS {
        sessions.pop_front();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn begin_test_turn(sessions: &AgentSessions, session_id: u64) {
        set_turn(
            &mut sessions.sessions.lock(),
            session_id,
            Turn {
                id: 1,
                key: None,
                prompt: None,
            },
        );
    }

    #[test]
    fn register_rejection_remembers_edit_across_turns_of_one_session() {
        let sessions = AgentSessions::default();
        begin_test_turn(&sessions, 1);
        assert!(sessions.register_rejection(1, 7));

        begin_test_turn(&sessions, 1);
        begin_test_turn(&sessions, 2);
        assert!(!sessions.register_rejection(1, 7));
        assert!(sessions.register_rejection(2, 7));
    }

    #[test]
    fn set_turn_evicts_session_with_oldest_turn() {
        let sessions = AgentSessions::default();
        for session_id in (0..MAX_SESSIONS as u64).chain([0, 1000]) {
            begin_test_turn(&sessions, session_id);
        }
        let session_ids: Vec<u64> = sessions
            .sessions
            .lock()
            .iter()
            .map(|session| session.id)
            .collect();
        assert!(session_ids.contains(&0));
        assert!(!session_ids.contains(&1));
    }
}
