//! Stores bulk content within a budget: ignored directories, ignored binaries and large files.
//!
//! A scan records only the metadata of a bulk file, unless a command or a tool call wrote it. The
//! `catalog` orders these files by size, and `baseline` stores those that fit the budget.

mod baseline;
mod catalog;
mod protected_paths;
mod scan_policy;
mod summary;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use belay_journal::JournalError;
use parking_lot::{Condvar, Mutex};

use self::catalog::{BulkFile, Catalog};
pub use self::{
    baseline::BaselineLimit, protected_paths::ProtectedPaths, scan_policy::BulkScanPolicy,
};
use crate::{
    budget::StoreBudget, config::SharedConfig, snapshot::Recorder, workspace::WorkspaceRegistry,
};

/// The bulk files of all workspaces. They share one budget and one background thread.
pub struct BulkStore {
    pub protected_paths: ProtectedPaths,
    recorder: Recorder,
    workspaces: Arc<WorkspaceRegistry>,
    config: Arc<SharedConfig>,
    budget: Arc<StoreBudget>,
    catalog: Mutex<Catalog>,
    catalog_changed: Condvar,
}

impl BulkStore {
    pub fn new(
        recorder: Recorder,
        workspaces: Arc<WorkspaceRegistry>,
        config: Arc<SharedConfig>,
        budget: Arc<StoreBudget>,
        state_directory: &Path,
    ) -> Self {
        Self {
            protected_paths: ProtectedPaths::new(state_directory),
            recorder,
            workspaces,
            config,
            budget,
            catalog: Mutex::default(),
            catalog_changed: Condvar::new(),
        }
    }

    /// Returns the path and size of each file under `directory` that fits the budget and is not stored yet.
    pub fn list_pending_files(&self, directory: &Path) -> Vec<(PathBuf, u64)> {
        self.catalog
            .lock()
            .list_pending_files(self.get_budget(), |path, _| path.starts_with(directory))
    }

    /// Updates the catalog from the heads of `paths`, which are in the workspace at `root`.
    ///
    /// Unless `is_initial_scan`, the background thread delays a file that was just written.
    pub(super) fn refresh_files<'a>(
        &self,
        root: &Arc<Path>,
        paths: impl IntoIterator<Item = &'a Path>,
        is_initial_scan: bool,
    ) -> Result<(), JournalError> {
        let mut has_pending_file = false;
        for path in paths {
            // The lock covers the lookup, so that an older head cannot replace a newer one.
            let mut catalog = self.catalog.lock();
            let head = self.recorder.journal.get_head(path)?;
            let file = head.and_then(|head| {
                BulkFile::from_head(
                    root,
                    path,
                    &head.entry,
                    self.protected_paths.covers_path(path),
                )
            });
            has_pending_file |= file.as_ref().is_some_and(|file| !file.is_stored);
            catalog.update_file(path, file, (!is_initial_scan).then(Instant::now));
        }
        if has_pending_file {
            self.catalog_changed.notify_all();
        }
        Ok(())
    }

    pub(super) fn contains_file(&self, path: &Path) -> bool {
        self.catalog.lock().get_file(path).is_some()
    }

    pub(super) fn count_files(&self, root: &Path) -> usize {
        self.catalog.lock().list_workspace_paths(root).count()
    }

    /// Removes the files of the workspace at `root` from the catalog, which releases their share of the budget.
    pub(super) fn remove_workspace(&self, root: &Path) {
        let mut catalog = self.catalog.lock();
        let paths: Vec<PathBuf> = catalog
            .list_workspace_paths(root)
            .map(Path::to_owned)
            .collect();
        for path in paths {
            catalog.update_file(&path, None, None);
        }
        self.catalog_changed.notify_all();
    }

    fn get_budget(&self) -> u64 {
        self.budget.get_bulk_limit()
    }
}
