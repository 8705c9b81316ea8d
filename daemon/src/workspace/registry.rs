//! The set of workspaces and their states. The watcher updates it, and the other layers query it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_journal::{Journal, JournalError, WorkspaceIdentity};
use belay_proto::response::WorkspaceState;
use parking_lot::{Mutex, RwLock, RwLockWriteGuard};

use super::git::GIT_DIRECTORY_NAME;

/// Workspaces by their root path.
pub type WorkspaceMap = BTreeMap<PathBuf, Arc<Workspace>>;

/// All workspaces of the daemon. Workspaces can be nested.
pub struct WorkspaceRegistry {
    pub(super) journal: Arc<Journal>,
    workspaces: RwLock<WorkspaceMap>,
    /// The directories in which a scan has found a `.git` directory.
    work_trees: Mutex<BTreeSet<PathBuf>>,
}

/// A watched directory tree.
pub struct Workspace {
    pub root: PathBuf,
    identity: Mutex<WorkspaceIdentity>,
    status: Mutex<WorkspaceStatus>,
}

/// The outcome of a workspace's last scan.
#[derive(Clone)]
pub struct WorkspaceStatus {
    pub state: WorkspaceState,
    /// The error message, if the scan failed.
    pub error: Option<String>,
}

impl WorkspaceRegistry {
    /// Creates an empty registry.
    pub fn new(journal: Arc<Journal>) -> Self {
        Self {
            journal,
            workspaces: RwLock::default(),
            work_trees: Mutex::default(),
        }
    }

    /// Lists the workspaces in the order of their root paths.
    pub fn list_workspaces(&self) -> Vec<Arc<Workspace>> {
        self.workspaces.read().values().cloned().collect()
    }

    /// Returns the innermost workspace whose root is `path` or an ancestor of `path`.
    pub fn find_enclosing_workspace(&self, path: &Path) -> Option<Arc<Workspace>> {
        let workspaces = self.workspaces.read();
        path.ancestors()
            .find_map(|ancestor| workspaces.get(ancestor))
            .cloned()
    }

    /// Returns whether `path` is the root of a workspace.
    pub fn is_root(&self, path: &Path) -> bool {
        self.workspaces.read().contains_key(path)
    }

    /// Returns whether `path` is in a workspace whose root exists and whose startup scan has
    /// finished.
    pub fn is_watching(&self, path: &Path) -> bool {
        self.find_enclosing_workspace(path)
            .is_some_and(|workspace| workspace.is_watching())
    }

    /// Returns whether the watcher records changes to `path`. A workspace root is not tracked.
    pub fn is_path_tracked(&self, path: &Path) -> Result<bool, JournalError> {
        match path.parent() {
            Some(parent) if !self.is_root(path) => self.is_directory_tracked(parent),
            _ => Ok(false),
        }
    }

    /// Returns whether the watcher records changes to the direct children of `directory`.
    pub fn is_directory_tracked(&self, directory: &Path) -> Result<bool, JournalError> {
        let Some(workspace) = self
            .find_enclosing_workspace(directory)
            .filter(|workspace| workspace.is_watching())
        else {
            return Ok(false);
        };

        for ancestor in directory
            .ancestors()
            .take_while(|ancestor| ancestor.starts_with(&workspace.root))
        {
            if let Some(head) = self.journal.get_head(ancestor)? {
                return Ok(head.entry.state.is_tracked());
            }
        }
        Ok(false)
    }

    /// Records that `directory` has a `.git` directory.
    pub fn add_work_tree(&self, directory: &Path) {
        self.work_trees.lock().insert(directory.into());
    }

    /// Lists the scanned directories at or below `root` that still have a `.git` directory.
    pub fn list_work_trees(&self, root: &Path) -> Vec<PathBuf> {
        let mut work_trees = self.work_trees.lock();
        work_trees.retain(|path| !path.starts_with(root) || path.join(GIT_DIRECTORY_NAME).is_dir());
        work_trees
            .iter()
            .filter(|path| path.starts_with(root))
            .cloned()
            .collect()
    }

    /// Locks the registry, so that the watcher can update it and the journal atomically.
    ///
    /// Every query blocks until the guard is dropped.
    pub fn lock_for_update(&self) -> RwLockWriteGuard<'_, WorkspaceMap> {
        self.workspaces.write()
    }
}

impl Workspace {
    /// Creates a workspace at `identity.path`, in the state [`WorkspaceState::Scanning`].
    pub fn new(identity: WorkspaceIdentity) -> Self {
        Self {
            root: identity.path.to_path_buf(),
            identity: Mutex::new(identity),
            status: Mutex::new(WorkspaceStatus {
                state: WorkspaceState::Scanning,
                error: None,
            }),
        }
    }

    pub fn get_state(&self) -> WorkspaceState {
        self.status.lock().state
    }

    /// Returns the error message of the last scan, if that scan failed.
    pub fn get_error(&self) -> Option<String> {
        self.status.lock().error.clone()
    }

    pub fn set_status(&self, status: WorkspaceStatus) {
        *self.status.lock() = status;
    }

    /// Returns the identity that the root directory had at the last scan.
    pub fn get_identity(&self) -> WorkspaceIdentity {
        self.identity.lock().clone()
    }

    pub fn set_identity(&self, identity: WorkspaceIdentity) {
        *self.identity.lock() = identity;
    }

    /// Returns whether file events alone keep the journal up to date, without full scans.
    pub fn is_healthy(&self) -> bool {
        let status = self.status.lock();
        status.state == WorkspaceState::Watching && status.error.is_none()
    }

    fn is_watching(&self) -> bool {
        matches!(
            self.get_state(),
            WorkspaceState::Watching | WorkspaceState::Polling
        )
    }
}
