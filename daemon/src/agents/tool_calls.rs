//! Opens and closes the attribution scope of a tool call when its hooks report its start and its end.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use belay_journal::{PathState, PendingChange};
use belay_proto::{
    Timestamp,
    hook::{HOOK_TIMEOUT, ToolCall},
    response::{ChangeKind, WorkspaceState},
};
use belay_syntax::shell::{ScriptAnalysis, WritablePath};

use super::{
    ConcurrentEdit, EditFeedback, EditOutcome, HookError, HookSession, RiskyCommand,
    capture::analyze_command,
    concurrent_edits::find_concurrent_edits,
    edit_review::{EditNotice, EditReview},
    hook_session::RESPONSE_TIMEOUT,
    post_edit_check::check_tool_edit,
    protection::get_external_scope_id,
    sessions::Turn,
};
use crate::{
    editing::Committer,
    snapshot::{AgentProcesses, AttributionScope, ScopeOwner, ToolCallEvidence, ToolKind},
};

/// How long a call with targets waits for the first scan of its workspace.
const SCAN_TIMEOUT: Duration = Duration::from_millis(1500);
const SCAN_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// A tool call with its paths and its turn resolved.
pub struct ResolvedToolCall<'a> {
    /// A directory in the project that owns the call's change. An agent outside all workspaces can edit any of them.
    pub project_directory: PathBuf,
    tool_call: &'a ToolCall,
    /// The paths that an edit tool names, or `None` for any other tool.
    edited_paths: Option<Vec<PathBuf>>,
    turn: Turn,
}

/// What the hook reports after a tool call.
#[derive(Default)]
pub struct ToolCallOutcome {
    pub edit_feedback: Option<EditFeedback>,
    pub edit_notices: Vec<EditNotice>,
    pub concurrent_edits: Vec<ConcurrentEdit>,
    /// The agent's hook settings, if the call deleted them.
    pub deleted_settings_path: Option<PathBuf>,
}

impl HookSession<'_> {
    pub fn resolve_tool_call<'c>(
        &self,
        tool_call: &'c ToolCall,
    ) -> Result<ResolvedToolCall<'c>, HookError> {
        let history = self.committer.history;
        // The tool cannot write to an invalid path. If all of its paths are invalid, its scope claims no write.
        let edited_paths: Option<Vec<PathBuf>> = tool_call.edited_paths.as_ref().map(|paths| {
            paths
                .iter()
                .filter_map(|path| history.paths.resolve_unconfined(path).ok())
                .collect()
        });

        let external_path = edited_paths.iter().flatten().next().filter(|path| {
            let is_in_workspace =
                |path| history.workspaces.find_enclosing_workspace(path).is_some();
            !path.starts_with(&history.paths.root)
                && !is_in_workspace(&history.paths.root)
                && is_in_workspace(path)
        });
        let project_directory = external_path
            .and_then(|path| path.parent())
            .unwrap_or(&history.paths.cwd)
            .into();
        let turn = self.get_current_turn()?;
        Ok(ResolvedToolCall {
            project_directory,
            tool_call,
            edited_paths,
            turn,
        })
    }

    /// Opens the scope of `call` and saves its targets, unless the scope is open already or the call is read-only.
    ///
    /// `committer` must be for `call.project_directory`.
    pub fn start_tool_call(
        &self,
        committer: &Committer,
        call: ResolvedToolCall,
    ) -> Result<Option<RiskyCommand>, HookError> {
        let tool_call = call.tool_call;
        let scopes = committer.scopes;
        let existing_scope = scopes.get_scope(self.compute_key(&tool_call.id));
        if let Some(scope) = &existing_scope {
            // An agent can run a hook twice. Without call ids, it can also repeat a call that was denied.
            if scope
                .get_tool_call()
                .is_some_and(|call| call.opened_at.elapsed() < HOOK_TIMEOUT)
            {
                return Ok(None);
            }
            self.close_unfinished_call(scope)?;
        }

        self.follow_yielded_commands();
        let analysis = tool_call
            .command
            .as_ref()
            .map_or_default(|command| analyze_command(committer.history, command, &self.home));
        if analysis.is_read_only() {
            return Ok(None);
        }
        let ScriptAnalysis {
            mut targets,
            write_set,
        } = analysis;
        let (scope, evidence) = self.build_scope(committer, call, write_set);
        targets.extend(self.list_edit_targets(committer, &scope));

        // The scope is added first, so that it gets the tool's writes even if the barrier outlasts the hook.
        scopes.add_scope(scope.clone());
        self.record_tool_paths(committer, &scope);
        // During a long scan, the hook would time out in the barrier without protecting the targets.
        let can_flush =
            targets.is_empty() || wait_for_scan(committer, self.start_time + SCAN_TIMEOUT);
        let result = match can_flush {
            true => self.barrier.record_earlier_writes(&scope),
            false => Ok(()),
        };
        self.remove_competing_post_edit_scopes(&scope);
        evidence.state.lock().is_started = true;
        self.barrier.capture_initial_repository(&scope);
        result?;
        if targets.is_empty() {
            return Ok(None);
        }

        let risk = self.protect_targets(committer, tool_call, &scope, &targets)?;
        if risk.as_ref().is_some_and(|risk| risk.is_denied) {
            self.discard_scope(&scope)?;
        } else if risk.is_some() {
            evidence.state.lock().has_asked = true;
        }
        Ok(risk)
    }

    /// Closes the scope of `call`, and checks the change of an edit tool.
    ///
    /// `committer` must be for `call.project_directory`.
    pub fn end_tool_call(
        &self,
        committer: &Committer,
        call: ResolvedToolCall,
    ) -> Result<ToolCallOutcome, HookError> {
        let tool_call = call.tool_call;
        let scopes = committer.scopes;
        let scope = match scopes.get_scope(self.compute_key(&tool_call.id)) {
            Some(scope) => scope,
            None => self.reopen_scope(committer, call)?,
        };

        let journal = &self.recorder.journal;
        for scope in
            scopes.find_scopes(|open| [scope.id, get_external_scope_id(&scope)].contains(&open.id))
        {
            scopes.end_tool_call(journal, &scope, tool_call.duration)?;
            self.follow_background_jobs(&scope);
        }
        self.record_tool_paths(committer, &scope);
        self.close_scope(committer, &scope)?;
        self.get_spool(&scope).remove_directory()?;

        let mut outcome = ToolCallOutcome::default();
        let Some(change_id) = scopes.find_last_change_id(&scope) else {
            return Ok(outcome);
        };
        let open_duration = scope
            .get_tool_call()
            .map_or_default(|call| call.opened_at.elapsed());
        for path in &tool_call.settings_paths {
            let path = scope.get_root().join(&**path);
            if journal.get_head(&path)?.is_some_and(|head| {
                head.entry.state == PathState::Absent
                    && head.change_id.is_some()
                    && Timestamp::now().duration_since(head.time) <= open_duration
            }) {
                outcome.deleted_settings_path = Some(path);
            }
        }
        if let Some(paths) = &scope.paths {
            outcome.edit_feedback = check_tool_edit(self, committer, change_id)?;
            let feedback = outcome.edit_feedback.as_ref();
            if feedback.is_none_or(|feedback| matches!(feedback.outcome, EditOutcome::Kept)) {
                let review = EditReview {
                    session: self,
                    committer,
                    change: &scope.change,
                    change_id,
                    is_overwrite: tool_call.is_overwrite,
                };
                outcome.edit_notices = review.review_files()?;
            }
            outcome.concurrent_edits = find_concurrent_edits(committer, paths, change_id)?;
            self.open_post_edit_scope(&scope);
        }
        Ok(outcome)
    }

    /// Returns the evidence for a call of `kind` that starts now.
    pub(super) fn build_evidence(&self, kind: ToolKind) -> ToolCallEvidence {
        ToolCallEvidence {
            session_id: self.id,
            subagent_id: self.subagent_id,
            kind,
            write_set: None,
            processes: None,
            mentions_belay: false,
            hook_deadline: SystemTime::now() + RESPONSE_TIMEOUT - self.start_time.elapsed(),
            opened_at: Instant::now(),
            state: Default::default(),
        }
    }

    /// Builds the scope of a call that ends without one: it is read-only, or its start was not reported to this daemon.
    fn reopen_scope(
        &self,
        committer: &Committer,
        call: ResolvedToolCall,
    ) -> Result<AttributionScope, HookError> {
        let tool_call = call.tool_call;
        let (scope, evidence) = self.build_scope(committer, call, None);
        evidence.state.lock().is_started = true;

        let can_write =
            |command| !analyze_command(committer.history, command, &self.home).is_read_only();
        if scope.paths.is_some() {
            // An edit tool's paths still identify its writes.
            committer.scopes.add_scope(scope.clone());
        } else if self.is_new && tool_call.command.as_ref().is_some_and(can_write) {
            self.claim_saves_since_restart(committer, &scope, tool_call.duration)?;
        }
        Ok(scope)
    }

    /// `write_set` has the paths that the call's shell command can write, if they are known.
    fn build_scope(
        &self,
        committer: &Committer,
        call: ResolvedToolCall,
        write_set: Option<Vec<WritablePath>>,
    ) -> (AttributionScope, Arc<ToolCallEvidence>) {
        let ResolvedToolCall {
            tool_call,
            edited_paths,
            turn,
            ..
        } = call;
        let script = tool_call.command.as_ref().map(|command| &command.script);
        let to_writable = |path: &PathBuf| WritablePath {
            path: path.clone(),
            includes_descendants: false,
        };
        let edit_write_set = edited_paths
            .as_ref()
            .map(|paths| paths.iter().map(to_writable).collect());
        let find_processes =
            |pid| AgentProcesses::from_hook(pid, self.request.marker_variables.clone());
        let evidence = Arc::new(ToolCallEvidence {
            write_set: write_set.or(edit_write_set),
            processes: committer.caller.pid.and_then(find_processes),
            mentions_belay: script.unwrap_or(&tool_call.label).contains("belay"),
            ..self.build_evidence(if script.is_some() {
                ToolKind::Shell
            } else {
                ToolKind::InProcess
            })
        });

        let mut info = committer.build_change_info(ChangeKind::Tool, Some(&tool_call.label));
        info.turn_id = Some(turn.id);
        info.description.prompt = turn.prompt;
        info.request_id = None;
        info.attribution.certainty = evidence.get_certainty();
        info.attribution.session = self.get_session_name();

        let scope = AttributionScope {
            id: self.compute_key(&tool_call.id),
            change: PendingChange::new(info).into(),
            owner: ScopeOwner::Agent(evidence.clone()),
            paths: edited_paths,
        };
        (scope, evidence)
    }

    /// Records the current state of each project path of `scope` that the watcher does not track.
    fn record_tool_paths(&self, committer: &Committer, scope: &AttributionScope) {
        for path in scope
            .paths
            .iter()
            .flatten()
            .filter(|path| !self.is_captured_path(committer, path))
        {
            // If the lookup fails, the path is recorded, which is harmless for a tracked path.
            if matches!(committer.history.workspaces.is_path_tracked(path), Ok(true)) {
                continue;
            }
            // A path that cannot be recorded, such as a special file, must not prevent attributing the other paths.
            if let Err(error) = committer
                .begin_transaction([path.as_path()])
                .record_baseline(path)
            {
                tracing::debug!(%error, "cannot record a path of a tool call");
            }
        }
    }
}

/// Returns false if the caller's workspace is still in its first scan at `deadline`.
fn wait_for_scan(committer: &Committer, deadline: Instant) -> bool {
    let history = committer.history;
    let workspace = history
        .workspaces
        .find_enclosing_workspace(&history.paths.root);
    while workspace
        .as_ref()
        .is_some_and(|workspace| workspace.get_state() == WorkspaceState::Scanning)
    {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(SCAN_POLL_INTERVAL);
    }
    true
}
