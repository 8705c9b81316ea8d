//! Captures git's state around commands, so that an undo can revert it.
//!
//! A snapshot is a copy of a repository's common directory, with those of its submodules and linked worktrees. The daemon
//! restores a deleted `.git` from one. For all else it exports snapshots, which the client compares by running git.

mod capture;
mod deleted_files;
mod export;
mod manifest;
mod markers;
mod retention;
mod scopes;
mod storage;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_journal::{JournalError, PendingChange};
use belay_platform::{IoError, IoResultExt, allow_missing};
use belay_proto::Timestamp;
use parking_lot::Mutex;

pub use self::{
    markers::{RefMarker, record_marker},
    storage::{RepositoryStorage, SnapshotId, StateChange},
};
use crate::{
    budget::StoreBudget,
    config::SharedConfig,
    health::MaintenanceSignal,
    snapshot::{AttributionScope, Recorder},
    workspace::{Exclusions, WorkspaceRegistry, git},
};

/// The captured state of all repositories.
pub struct RepositoryStore {
    directory: PathBuf,
    config: Arc<SharedConfig>,
    budget: Arc<StoreBudget>,
    recorder: Recorder,
    workspaces: Arc<WorkspaceRegistry>,
    /// By storage directory.
    storages: Mutex<HashMap<PathBuf, Arc<Mutex<RepositoryStorage>>>>,
    /// By scope ID. Never locked before a storage.
    open_scopes: Mutex<HashMap<u64, Vec<ScopeStart>>>,
    /// The workspaces whose interrupted commands have been recorded. Locked before a storage.
    recovered_roots: Mutex<HashSet<PathBuf>>,
    retention_signal: MaintenanceSignal,
}

/// The directories of one work tree. They need not exist.
#[derive(Clone)]
pub struct RepositoryLocation {
    pub work_tree: PathBuf,
    pub git_directory: PathBuf,
    pub common_directory: PathBuf,
}

#[derive(Clone)]
struct ScopeStart {
    location: RepositoryLocation,
    snapshot: Option<SnapshotId>,
    /// Whether the capture failed, so that the earlier state is unknown.
    has_failed: bool,
    /// Whether the command began under an earlier daemon. It has no open scope, but can still report its end.
    is_recovered: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum RepositoryError {
    #[error(transparent)]
    Io(#[from] IoError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("{} is not stored, because a copy would exceed half of max_store", path.display())]
    OverBudget { path: PathBuf },
    #[error("{} is corrupt", path.display())]
    Corrupt { path: PathBuf },
}

type Result<T, E = RepositoryError> = std::result::Result<T, E>;

impl RepositoryLocation {
    /// Locates the repository of `work_tree`, or the `.git` that it would have.
    pub fn from_work_tree(work_tree: &Path) -> Self {
        let default_path = work_tree.join(git::GIT_DIRECTORY_NAME);
        let resolve_directories = |found: git::GitDirectories| {
            Some((
                found.git_directory.canonicalize().ok()?,
                found.common_directory.canonicalize().ok()?,
            ))
        };
        let (git_directory, common_directory) = git::find_git_directories(work_tree)
            .and_then(resolve_directories)
            .unwrap_or_else(|| (default_path.clone(), default_path));
        Self {
            work_tree: work_tree.into(),
            git_directory,
            common_directory,
        }
    }

    pub fn from_workspace(root: &Path) -> Self {
        Self::from_work_tree(git::find_work_tree(root).unwrap_or(root))
    }
}

impl RepositoryStore {
    pub fn new(
        state_directory: &Path,
        config: Arc<SharedConfig>,
        budget: Arc<StoreBudget>,
        recorder: Recorder,
        workspaces: Arc<WorkspaceRegistry>,
    ) -> Self {
        Self {
            directory: state_directory.join("git"),
            config,
            budget,
            recorder,
            workspaces,
            storages: Mutex::default(),
            open_scopes: Mutex::default(),
            recovered_roots: Mutex::default(),
            retention_signal: MaintenanceSignal::default(),
        }
    }

    /// Captures the repositories of the workspace at `root`.
    pub fn capture_workspace(&self, root: &Path) -> Result<()> {
        try_each(self.list_locations(root), |location| {
            self.capture_snapshot(&location).map(drop)
        })
    }

    /// Returns the repository of the workspace at `root`, followed by those nested in it that are not submodules.
    pub fn list_locations(&self, root: &Path) -> Vec<RepositoryLocation> {
        let own = RepositoryLocation::from_workspace(root);
        let mut locations: Vec<_> = self
            .workspaces
            .list_work_trees(root)
            .iter()
            .map(|work_tree| RepositoryLocation::from_work_tree(work_tree))
            .filter(|nested| nested.common_directory != own.common_directory)
            .collect();
        locations.insert(0, own);
        locations
    }

    /// Captures the state before the command of `scope`. An edit tool's scope is skipped, since it runs no git.
    pub fn begin_scope(&self, scope: &AttributionScope) -> Result<()> {
        let closed_ids: Vec<u64> = self
            .open_scopes
            .lock()
            .iter()
            .filter(|(id, starts)| {
                **id == scope.id
                    || self.recorder.scopes.get_scope(**id).is_none()
                        && !starts.iter().any(|start| start.is_recovered)
            })
            .map(|(id, _)| *id)
            .collect();
        let cleanup_result = try_each(closed_ids, |id| self.discard_scope(id));
        if scope.paths.is_some() {
            return cleanup_result;
        }
        try_each(self.list_locations(scope.get_root()), |location| {
            let source = location.common_directory.clone();
            let storage = self.get_storage(&location.common_directory);
            let result = self.capture_snapshot(&location);
            let start = ScopeStart {
                location,
                snapshot: result.as_ref().ok().cloned().flatten(),
                has_failed: result.is_err(),
                is_recovered: false,
            };
            self.open_scopes
                .lock()
                .entry(scope.id)
                .or_default()
                .push(start);
            if let Some(snapshot) = result? {
                storage.lock().save_scope_start(scope, &snapshot, &source)?;
            }
            Ok(())
        })
        .and(cleanup_result)
    }

    /// Captures the state after the command of `scope`, and records it if it differs. The watcher must have been flushed.
    pub fn end_scope(&self, scope: &AttributionScope) -> Result<()> {
        if scope.paths.is_some() {
            return Ok(());
        }
        // Until the changes are recorded, the entry keeps retention from deleting the earlier snapshots.
        let result = try_each(self.list_scope_starts(scope)?, |start| {
            let storage = self.get_storage(&start.location.common_directory);
            let result = self.record_state_change(&scope.change, start);
            storage.lock().remove_scope_start(scope.id)?;
            result
        });
        self.open_scopes.lock().remove(&scope.id);
        result
    }

    /// Returns the known states before the command of `scope`, also of the nested repositories that it created.
    fn list_scope_starts(&self, scope: &AttributionScope) -> Result<Vec<ScopeStart>> {
        let Some(mut starts) = self.open_scopes.lock().get(&scope.id).cloned() else {
            return self.resume_scope(scope);
        };
        for location in self.list_locations(scope.get_root()).into_iter().skip(1) {
            let is_known =
                |start: &ScopeStart| start.location.common_directory == location.common_directory;
            if !starts.iter().any(is_known) {
                starts.push(ScopeStart {
                    location,
                    snapshot: None,
                    has_failed: false,
                    is_recovered: false,
                });
            }
        }
        starts.retain(|start| !start.has_failed);
        Ok(starts)
    }

    /// Returns the states before the command of `scope` that an earlier daemon saved.
    fn resume_scope(&self, scope: &AttributionScope) -> Result<Vec<ScopeStart>> {
        let mut starts = Vec::new();
        for location in self.list_locations(scope.get_root()) {
            let storage = self.get_storage(&location.common_directory);
            let storage = storage.lock();
            if let Some(snapshot) = storage.find_scope_start(scope.id)? {
                starts.push(ScopeStart {
                    location,
                    snapshot: Some(snapshot),
                    has_failed: false,
                    is_recovered: false,
                });
                self.open_scopes.lock().insert(scope.id, starts.clone());
            }
        }
        Ok(starts)
    }

    fn record_state_change(
        &self,
        change: &PendingChange,
        ScopeStart {
            location,
            snapshot: before,
            ..
        }: ScopeStart,
    ) -> Result<()> {
        let after = self.capture_snapshot(&location)?;
        if before == after {
            return Ok(());
        }
        // The objects that git has deleted now count against the budget.
        self.retention_signal.request_maintenance();

        let storage = self.get_storage(&location.common_directory);
        if let Some(before) = &before
            && markers::needs_marker(&self.recorder.journal, change)?
        {
            let marker = match &after {
                Some(after) => {
                    RefMarker::compare_snapshots(&storage.lock(), &location, before, after)?
                }
                None => Some(RefMarker::Deleted),
            };
            if let Some(marker) = marker {
                record_marker(&self.recorder, change, marker)?;
            }
        }
        let change = StateChange {
            time: Timestamp::now().0,
            change_id: change.get_id(),
            turn_id: change.info.turn_id,
            before,
            after,
        };
        if change.change_id.or(change.turn_id).is_some() {
            storage.lock().append_changes(&[change])?;
        }
        Ok(())
    }

    /// Returns the storage of the repository at `common_directory`. It is empty if nothing was captured.
    pub fn get_storage(&self, common_directory: &Path) -> Arc<Mutex<RepositoryStorage>> {
        self.open_storage(self.get_storage_directory(common_directory))
    }

    fn get_storage_directory(&self, common_directory: &Path) -> PathBuf {
        self.directory.join(storage::compute_key(
            common_directory.as_os_str().as_encoded_bytes(),
        ))
    }

    pub fn get_recorder(&self) -> &Recorder {
        &self.recorder
    }

    fn open_storage(&self, directory: PathBuf) -> Arc<Mutex<RepositoryStorage>> {
        self.storages
            .lock()
            .entry(directory.clone())
            .or_insert_with(|| Arc::new(RepositoryStorage::new(directory).into()))
            .clone()
    }

    fn list_storages(&self) -> Result<Vec<Arc<Mutex<RepositoryStorage>>>> {
        Ok(list_directory(&self.directory)?
            .into_iter()
            .map(|directory| self.open_storage(directory))
            .collect())
    }

    /// Returns `None` if there is no valid repository at `location`, or if `.belayignore` excludes it.
    fn capture_snapshot(&self, location: &RepositoryLocation) -> Result<Option<SnapshotId>> {
        let source = &location.common_directory;
        let is_valid = ["HEAD", "objects", "refs"]
            .iter()
            .all(|name| source.join(name).exists());
        if !is_valid || Exclusions::new(&self.workspaces).is_excluded(&source.join("HEAD")) {
            return Ok(None);
        }

        let budget_bytes = self.budget.get_repository_limit();
        let (snapshot, added_bytes) = self
            .get_storage(source)
            .lock()
            .capture_directory(source, budget_bytes)?;
        if added_bytes > 0 {
            self.retention_signal.request_maintenance();
        }
        Ok(Some(snapshot))
    }
}

/// Calls `action` for all `items`, also after a failure, and returns the first error.
fn try_each<T>(items: Vec<T>, action: impl FnMut(T) -> Result<()>) -> Result<()> {
    let results: Vec<_> = items.into_iter().map(action).collect();
    results.into_iter().collect()
}

/// Returns the paths in `directory`, or none if it does not exist.
fn list_directory(directory: &Path) -> Result<Vec<PathBuf>, IoError> {
    let paths = directory
        .read_dir()
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    Ok(allow_missing(paths)
        .with_path_context("list", directory)?
        .unwrap_or_default())
}

fn remove_directory(directory: &Path) -> Result<(), IoError> {
    allow_missing(std::fs::remove_dir_all(directory))
        .map(drop)
        .with_path_context("delete", directory)
}
