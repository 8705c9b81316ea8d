//! Decides whether a directory may and must become a workspace.

use std::{path::Path, sync::Arc};

use belay_proto::contains_user_home;

use super::{Barrier, ServiceError};
use crate::{
    watcher::{ProgressCallback, Watcher},
    workspace::WorkspaceRegistry,
};

pub struct WatchStarter<'a> {
    pub(super) watcher: &'a Arc<Watcher>,
    pub(super) workspaces: &'a WorkspaceRegistry,
    pub(super) barrier: &'a Barrier,
}

/// Whether the user's home directory, or an ancestor of it, may be watched.
#[derive(Clone, Copy, PartialEq)]
pub enum HomePolicy {
    Reject,
    Allow,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WatchStatus {
    AlreadyWatched,
    Started,
}

impl WatchStarter<'_> {
    /// Starts watching `root`, unless it is a workspace, or a linked worktree that an enclosing workspace tracks.
    pub fn ensure_watched(
        &self,
        root: &Path,
        progress: ProgressCallback,
    ) -> Result<WatchStatus, ServiceError> {
        if self.workspaces.is_root(root) {
            return Ok(WatchStatus::AlreadyWatched);
        }
        // The worktree may be new, or the enclosing workspace may be in its initial scan.
        self.barrier.flush(root)?;
        if self.workspaces.is_directory_tracked(root)? {
            return Ok(WatchStatus::AlreadyWatched);
        }
        self.start_watching(root, HomePolicy::Reject, progress)?;
        Ok(WatchStatus::Started)
    }

    /// Makes `root` a workspace, and returns when its whole tree is in the journal.
    pub fn start_watching(
        &self,
        root: &Path,
        home_policy: HomePolicy,
        progress: ProgressCallback,
    ) -> Result<(), ServiceError> {
        if home_policy == HomePolicy::Reject && contains_user_home(root) {
            return Err(ServiceError::ContainsUserHome { root: root.into() });
        }
        Ok(self.watcher.watch_directory(root, progress)?)
    }
}
