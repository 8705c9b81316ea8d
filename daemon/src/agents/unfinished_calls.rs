//! Handles the tool calls that wait for approval, are denied or never report their end, and what outlives a call.

use std::time::Duration;

use belay_journal::{Certainty, PendingChange};
use belay_proto::hook::CallReference;

use super::{HookError, HookSession, capture::Spool, protection::get_external_scope_id};
use crate::{
    editing::truncate_label,
    snapshot::{AttributionScope, ScopeOwner, ToolCallEvidence, ToolKind},
};

/// If a batch ends later than this after an edit, its other calls took that time, and not the edit's hooks.
const MAX_POST_EDIT_DURATION: Duration = Duration::from_secs(15);
/// Calls that start within this time are from one response of the model.
const PARALLEL_CALL_INTERVAL: Duration = Duration::from_millis(250);

impl HookSession<'_> {
    pub fn mark_call_waiting(&self, reference: Option<&CallReference>) {
        if let Some(scope) = self.find_referenced_call(reference)
            && let Some(call) = scope.get_tool_call()
        {
            call.state.lock().has_asked = true;
        }
    }

    pub fn discard_denied_call(&self, reference: Option<&CallReference>) -> Result<(), HookError> {
        self.find_referenced_call(reference)
            .map_or(Ok(()), |scope| self.discard_scope(&scope))
    }

    /// Attributes the writes of the agent's other hooks to its edits, and closes the calls that did not end.
    pub fn end_batch(&self) -> Result<(), HookError> {
        let scopes = self.committer.scopes;
        let is_recent_edit = |call: &ToolCallEvidence| {
            self.is_own_call(call)
                && call.kind == ToolKind::PostEditHooks
                && call.opened_at.elapsed() < MAX_POST_EDIT_DURATION
        };
        for scope in self.find_calls(is_recent_edit) {
            scopes.end_tool_call(&self.recorder.journal, &scope, Some(MAX_POST_EDIT_DURATION))?;
            self.barrier.close_scope(&scope)?;
        }
        self.close_unfinished_calls(|call| self.is_own_call(call))
    }

    /// Closes the calls of the request's agent or subagent.
    pub fn stop_agent(&self) -> Result<(), HookError> {
        self.sessions.remove_subagent(self.id, self.subagent_id);
        self.close_unfinished_calls(|call| self.is_own_call(call))?;
        self.remove_unused_spools()
    }

    pub fn end_session(&self) -> Result<(), HookError> {
        self.close_unfinished_calls(|_| true)?;
        self.remove_unused_spools()
    }

    /// Opens a scope for the files of the edit of `scope`, which the agent's other hooks can still rewrite.
    ///
    /// It claims their writes only if the agent reports the end of the batch.
    pub(super) fn open_post_edit_scope(&self, scope: &AttributionScope) {
        let evidence = self.build_evidence(ToolKind::PostEditHooks);
        evidence.state.lock().is_started = true;
        let mut info = scope.change.info.clone();
        info.attribution.certainty = evidence.get_certainty();
        info.description.label = info
            .description
            .label
            .map(|label| format!("hooks after {label}"));
        self.committer.scopes.add_scope(AttributionScope {
            id: self.compute_key(&format!("hooks after {:?}", scope.paths)),
            change: PendingChange::new(info).into(),
            owner: ScopeOwner::Agent(evidence.into()),
            paths: scope.paths.clone(),
        });
    }

    /// Removes the scopes that the edits of other turns left open on a file of the edit of `scope`.
    ///
    /// They would compete for its write, which would then be uncertain, and escape the checks after the edit.
    pub(super) fn remove_competing_post_edit_scopes(&self, scope: &AttributionScope) {
        let Some(paths) = &scope.paths else {
            return;
        };
        let scopes = self.committer.scopes;
        let is_competitor = |other: &AttributionScope| {
            other
                .get_tool_call()
                .is_some_and(|call| call.kind == ToolKind::PostEditHooks)
                && other.change.info.turn_id != scope.change.info.turn_id
                && other
                    .paths
                    .iter()
                    .flatten()
                    .any(|path| paths.contains(path))
        };
        for competitor in scopes.find_scopes(is_competitor) {
            scopes.remove_scope(competitor.id);
        }
    }

    /// Attributes the later writes of the processes that outlive the shell command of `scope` to its turn.
    pub(super) fn follow_background_jobs(&self, scope: &AttributionScope) {
        if let Some(call) = scope
            .get_tool_call()
            .filter(|call| call.kind == ToolKind::Shell && scope.paths.is_none())
        {
            self.committer
                .scopes
                .jobs
                .adopt_processes(scope.id, &scope.change.info, call);
        }
    }

    /// Treats the processes of the agent's open commands as background jobs, since it has gone on to another call.
    ///
    /// Codex reports no event when it stops waiting for a command. A command that still ends claims its writes then.
    pub(super) fn follow_yielded_commands(&self) {
        self.find_calls(|call| {
            self.is_own_call(call) && call.opened_at.elapsed() > PARALLEL_CALL_INTERVAL
        })
        .iter()
        .for_each(|scope| self.follow_background_jobs(scope));
    }

    /// Closes a call that reported no end. It keeps the writes that coincided with its processes.
    pub(super) fn close_unfinished_call(&self, scope: &AttributionScope) -> Result<(), HookError> {
        let scopes = self.committer.scopes;
        let Some(call) = scope
            .get_tool_call()
            .filter(|call| call.kind != ToolKind::PostEditHooks)
        else {
            scopes.remove_scope(scope.id);
            return Ok(());
        };

        self.barrier.flush(scope.get_root())?;
        if call.processes.is_none() && !call.state.lock().has_asked {
            scopes.claim_all_writes(&self.recorder.journal, scope)?;
        }
        if !call.has_seen_process() {
            // The call may have been denied, and then someone else changed its captured paths.
            scope
                .change
                .update_attribution(|attribution| attribution.certainty = Certainty::Uncertain);
        }
        self.follow_background_jobs(scope);
        self.close_scope(&self.committer, scope)?;
        Ok(self.get_spool(scope).remove_directory()?)
    }

    /// The hook that reported a call's end closes that call itself, even after it has timed out.
    fn close_unfinished_calls(
        &self,
        predicate: impl Fn(&ToolCallEvidence) -> bool,
    ) -> Result<(), HookError> {
        self.find_calls(|call| predicate(call) && !call.state.lock().is_ending)
            .iter()
            .try_for_each(|scope| self.close_unfinished_call(scope))
    }

    /// Removes the captures that an earlier daemon made for this session, unless a call is still open.
    fn remove_unused_spools(&self) -> Result<(), HookError> {
        self.sessions.recover_interrupted_calls(
            &self.committer,
            self.recorder,
            self.state_directory,
        );
        if self.find_calls(|_| true).is_empty() {
            Spool::remove_session_spools(self.state_directory, self.id)?;
        }
        Ok(())
    }

    fn find_referenced_call(&self, reference: Option<&CallReference>) -> Option<AttributionScope> {
        let mut scopes = self.find_calls(|call| call.kind != ToolKind::PostEditHooks);
        let Some(reference) = reference else {
            return scopes.into_iter().rfind(|scope| {
                scope
                    .get_tool_call()
                    .is_some_and(|call| self.is_own_call(call))
            });
        };
        let id = self.compute_key(&reference.id);
        let label = Some(truncate_label(&reference.label));
        let index = scopes.iter().position(|scope| scope.id == id).or_else(|| {
            scopes
                .iter()
                .rposition(|scope| scope.change.info.description.label == label)
        })?;
        Some(scopes.swap_remove(index))
    }

    /// Returns this session's calls that satisfy `predicate`, oldest first.
    fn find_calls(&self, predicate: impl Fn(&ToolCallEvidence) -> bool) -> Vec<AttributionScope> {
        let mut scopes = self.committer.scopes.find_scopes(|scope| {
            scope
                .get_tool_call()
                .is_some_and(|call| call.session_id == self.id && predicate(call))
        });
        // A call's scope for other workspaces follows its main scope.
        let mut external_ids = Vec::new();
        scopes.retain(|scope| {
            external_ids.push(get_external_scope_id(scope));
            !external_ids.contains(&scope.id)
        });
        scopes
    }

    fn is_own_call(&self, call: &ToolCallEvidence) -> bool {
        call.subagent_id == self.subagent_id
    }
}
