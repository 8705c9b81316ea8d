//! Protects the targets of a tool call: saves them before it runs, and decides whether the user must confirm it.

use std::path::{Path, PathBuf};

use belay_platform::path_map::paths_overlap;
use belay_proto::hook::ToolCall;
use belay_syntax::shell::{Selection, Target};

use super::{
    HookError, HookSession,
    capture::{CapturePlanner, ExpectedLoss, Spool, record_changed_entries},
    stable_key::compute_stable_key,
};
use crate::{editing::Committer, snapshot::AttributionScope, workspace::ignore::CredentialStores};

/// A command that would destroy content that cannot be restored.
pub struct RiskyCommand {
    /// Largest first.
    pub losses: Vec<ExpectedLoss>,
    /// True if the agent cannot ask the user, so that the call does not run.
    pub is_denied: bool,
}

impl HookSession<'_> {
    /// Returns the paths of the edit tool of `scope` that are not in the project.
    pub(super) fn list_edit_targets(
        &self,
        committer: &Committer,
        scope: &AttributionScope,
    ) -> Vec<Target> {
        let paths = scope
            .paths
            .iter()
            .flatten()
            .filter(|path| self.is_captured_path(committer, path));
        paths
            .map(|path| Target {
                path: path.clone(),
                selection: Selection::Content,
                is_destructive: false,
                source: None,
            })
            .collect()
    }

    /// Returns whether an edit of `path` is captured, as opposed to recorded as a file of the project.
    pub(super) fn is_captured_path(&self, committer: &Committer, path: &Path) -> bool {
        let history = committer.history;
        !path.starts_with(&history.paths.root)
            || history.workspaces.find_enclosing_workspace(path).is_none()
                && CredentialStores::new(&self.home).contains_path(path)
    }

    /// Saves the content of `targets`, and returns the risk that the hook must report, if any.
    pub(super) fn protect_targets(
        &self,
        committer: &Committer,
        tool_call: &ToolCall,
        scope: &AttributionScope,
        targets: &[Target],
    ) -> Result<Option<RiskyCommand>, HookError> {
        let workspaces = committer.history.workspaces.list_workspaces();
        let other_roots: Vec<&Path> = workspaces
            .iter()
            .map(|workspace| workspace.root.as_path())
            .filter(|root| {
                !paths_overlap(root, scope.get_root())
                    && targets
                        .iter()
                        .any(|target| paths_overlap(root, &target.path))
            })
            .collect();
        for root in &other_roots {
            self.barrier.flush_or_warn(root);
        }

        let spool = self.get_spool(scope);
        spool.remove_directory()?;
        let credentials = CredentialStores::new(&self.home);
        let (paths, losses) = CapturePlanner::new(
            committer,
            self.recorder,
            &spool,
            &credentials,
            self.start_time,
        )
        .capture_targets(targets)?;
        self.recorder.journal.sync()?;
        spool.commit_capture(scope)?;
        // The watcher of another workspace can record a write before the call ends.
        let watched_paths: Vec<PathBuf> = paths
            .into_iter()
            .filter(|path| other_roots.iter().any(|root| path.starts_with(root)))
            .collect();
        if !watched_paths.is_empty() {
            committer.scopes.add_scope(AttributionScope {
                id: get_external_scope_id(scope),
                paths: Some(watched_paths),
                ..scope.clone()
            });
        }

        let Some(command) = tool_call
            .command
            .as_ref()
            .filter(|_| committer.config.ask_first && !losses.is_empty())
        else {
            return Ok(None);
        };
        let is_denied = !command.can_ask;
        if is_denied
            && !self
                .sessions
                .register_rejection(self.id, compute_stable_key([&command.script]))
        {
            return Ok(None);
        }
        Ok(Some(RiskyCommand { losses, is_denied }))
    }

    /// Records the captured paths that have changed, and closes `scope` even if that fails.
    pub(super) fn close_scope(
        &self,
        committer: &Committer,
        scope: &AttributionScope,
    ) -> Result<(), HookError> {
        let result = record_changed_entries(
            committer,
            self.recorder,
            &self.get_spool(scope),
            &scope.change,
        );
        committer.scopes.remove_scope(get_external_scope_id(scope));
        self.barrier.close_scope(scope)?;
        result
    }

    /// Closes the scope of a call that did not run, and drops its captures.
    pub(super) fn discard_scope(&self, scope: &AttributionScope) -> Result<(), HookError> {
        self.barrier.discard_scope(scope);
        self.recorder
            .scopes
            .remove_scope(get_external_scope_id(scope));
        Ok(self.get_spool(scope).remove_directory()?)
    }

    pub(super) fn get_spool(&self, scope: &AttributionScope) -> Spool {
        Spool::new(self.state_directory, self.id, scope.id)
    }
}

/// Returns the ID of the scope that covers the targets of `scope` in other workspaces.
pub(super) fn get_external_scope_id(scope: &AttributionScope) -> u64 {
    !scope.id
}
