//! An attribution scope: a `belay run` command or a tool call that has started and not ended.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_journal::PendingChange;

use super::{ToolCallEvidence, provisional::ClaimStrength};

#[derive(Clone)]
pub struct AttributionScope {
    pub id: u64,
    pub change: Arc<PendingChange>,
    pub owner: ScopeOwner,
    /// The files that an edit tool names, or `None` for a command, which can also change git's state.
    pub paths: Option<Vec<PathBuf>>,
}

#[derive(Clone)]
pub enum ScopeOwner {
    /// A `belay run` command. The scope is closed when the connection with this id closes, at the latest.
    Connection(u64),
    /// A tool call of an agent.
    Agent(Arc<ToolCallEvidence>),
}

impl AttributionScope {
    /// Returns the root of the scope's workspace.
    pub fn get_root(&self) -> &Path {
        &self.change.info.root
    }

    pub fn get_tool_call(&self) -> Option<&Arc<ToolCallEvidence>> {
        match &self.owner {
            ScopeOwner::Agent(call) => Some(call),
            ScopeOwner::Connection(_) => None,
        }
    }

    /// Returns whether this is a tool call that has been open for long without any sign that it runs.
    pub fn is_idle(&self) -> bool {
        self.get_tool_call().is_some_and(|call| call.is_idle())
    }

    pub(super) fn can_write(&self, path: &Path) -> bool {
        let is_covered = match &self.paths {
            Some(paths) => paths
                .iter()
                .any(|listed_path| listed_path.starts_with(path)),
            None => path.starts_with(self.get_root()),
        };
        is_covered && self.get_tool_call().is_none_or(|call| call.can_write(path))
    }

    pub(super) fn get_strength(&self) -> ClaimStrength {
        match self.paths.is_some()
            || self
                .get_tool_call()
                .is_some_and(|call| call.write_set.is_some())
        {
            true => ClaimStrength::Path,
            false => ClaimStrength::Interval,
        }
    }

    /// Orders the scopes that can write a path. A command in a nested worktree is a likelier author than one outside.
    pub(super) fn get_rank(&self) -> (ClaimStrength, usize) {
        (self.get_strength(), self.get_root().as_os_str().len())
    }

    /// Returns whether `change` is this scope's, or belongs to its turn.
    pub(super) fn shares_turn_with(&self, change: &Arc<PendingChange>) -> bool {
        let turn_id = self.change.info.turn_id;
        Arc::ptr_eq(&self.change, change)
            || turn_id.is_some() && turn_id == change.get_current_info().turn_id
    }
}
