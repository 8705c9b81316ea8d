//! The agent session that a hook request belongs to, and its turns.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use belay_proto::hook::{HOOK_TIMEOUT, HookRequest};

use super::{
    AgentSessions, HookError, post_edit_check::REVERT_AUTHOR, sessions::Turn,
    stable_key::compute_stable_key, turn_file,
};
use crate::{
    editing::{Committer, truncate_label},
    history::list_reverted_files,
    services::Barrier,
    snapshot::Recorder,
};

/// How long after a request's arrival its hook is certain to wait. The rest is for the hook's start and the response.
pub(super) const RESPONSE_TIMEOUT: Duration = HOOK_TIMEOUT.saturating_sub(Duration::from_secs(1));

pub struct HookSession<'a> {
    pub(super) id: u64,
    pub(super) subagent_id: u64,
    /// Whether this daemon has had no prompt and no tool call of the session before `request`.
    pub(super) is_new: bool,
    pub(super) request: &'a HookRequest,
    /// The arrival of `request`.
    pub(super) start_time: Instant,
    pub(super) sessions: &'a AgentSessions,
    pub(super) barrier: &'a Barrier,
    pub(super) recorder: &'a Recorder,
    pub(super) state_directory: &'a Path,
    /// The agent's home directory, resolved.
    pub(super) home: PathBuf,
    /// The committer for the agent's working directory.
    pub(super) committer: Committer<'a>,
}

impl<'a> HookSession<'a> {
    pub fn new(
        committer: Committer<'a>,
        sessions: &'a AgentSessions,
        barrier: &'a Barrier,
        recorder: &'a Recorder,
        state_directory: &'a Path,
        request: &'a HookRequest,
    ) -> Self {
        let id = compute_stable_key([&committer.caller.author, &request.session]);
        Self {
            id,
            is_new: !sessions.contains_session(id),
            subagent_id: compute_stable_key([&request.subagent_id]),
            request,
            start_time: Instant::now(),
            sessions,
            barrier,
            recorder,
            state_directory,
            home: request
                .home
                .canonicalize()
                .unwrap_or_else(|_| request.home.to_path_buf()),
            committer,
        }
    }

    /// Begins a turn for `prompt`, and closes the calls that the previous turn left open.
    ///
    /// Returns the files that were reverted since the previous turn began, except by a guard, which has told the model.
    pub fn begin_turn(&self, prompt: &str) -> Result<Vec<PathBuf>, HookError> {
        let history = self.committer.history;
        let journal = history.journal;
        let previous_turn_id = turn_file::find_turn(self.state_directory, self.id);
        if self.sessions.begin_turn(
            journal,
            self.state_directory,
            self.id,
            self.get_turn_key(),
            prompt,
        )? {
            self.stop_agent()?;
            if let Some(turn_id) = previous_turn_id {
                return Ok(list_reverted_files(history, turn_id, REVERT_AUTHOR)?);
            }
        }
        Ok(Vec::new())
    }

    /// Returns the turn to which the calls of the request's agent or subagent belong.
    pub(super) fn get_current_turn(&self) -> Result<Turn, HookError> {
        let turn = self.sessions.get_or_resume_turn(
            self.committer.history,
            self.state_directory,
            self.id,
            self.get_turn_key(),
        )?;
        Ok(match self.request.subagent_id.is_empty() {
            true => turn,
            false => self
                .sessions
                .get_subagent_turn(self.id, self.subagent_id, turn),
        })
    }

    /// Returns the agent's id for the session, if it has one.
    pub(super) fn get_session_name(&self) -> Option<String> {
        (!self.request.session.is_empty()).then(|| truncate_label(&self.request.session))
    }

    /// Returns whether the hook will still deliver feedback to the agent.
    pub(super) fn is_hook_waiting(&self) -> bool {
        self.start_time.elapsed() < RESPONSE_TIMEOUT && !(self.committer.is_cancelled)()
    }

    /// Returns the key for an `identifier` that is unique only within this session.
    pub(super) fn compute_key(&self, identifier: &str) -> u64 {
        Self::compute_key_in_session(self.id, identifier)
    }

    /// Like [`Self::compute_key`], for the session with `session_id`.
    pub fn compute_key_in_session(session_id: u64, identifier: &str) -> u64 {
        compute_stable_key([&session_id.to_le_bytes(), identifier.as_bytes()])
    }

    fn get_turn_key(&self) -> Option<u64> {
        self.request
            .turn
            .as_deref()
            .map(|turn| self.compute_key(turn))
    }
}
