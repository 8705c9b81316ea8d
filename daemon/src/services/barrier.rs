//! The barrier: makes every earlier write to a directory durable in the journal.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_journal::JournalError;

use crate::{
    health::HealthWarnings,
    repository::RepositoryStore,
    snapshot::{AttributionScope, Recorder},
    watcher::{BaselineLimit, WatchError, Watcher},
    writer::{WriteError, Writer},
};

/// Names the barrier in a warning about its failure.
pub const FLUSH_OPERATION: &str = "recording pending writes";

const CAPTURE_OPERATION: &str = "capturing git's state";

#[derive(Clone)]
pub struct Barrier {
    pub(super) watcher: Arc<Watcher>,
    pub(super) writer: Arc<Writer>,
    pub(super) repositories: Arc<RepositoryStore>,
    pub(super) recorder: Recorder,
    pub(super) health: Arc<HealthWarnings>,
}

#[derive(Debug, thiserror::Error)]
pub enum BarrierError {
    #[error(transparent)]
    Watch(#[from] WatchError),
    #[error(transparent)]
    LateWrite(#[from] WriteError),
    #[error(transparent)]
    Sync(#[from] JournalError),
}

impl Barrier {
    /// Returns when all earlier writes to the workspaces that overlap `directory` are durable in the journal.
    ///
    /// The caller must hold no path locks.
    pub fn flush(&self, directory: &Path) -> Result<(), BarrierError> {
        self.watcher.flush_events(directory)?;
        self.writer.record_late_writes()?;
        Ok(self.recorder.journal.sync()?)
    }

    /// Like [`Barrier::flush`], but returns a failure as a warning, which `status` shows too.
    pub fn flush_or_warn(&self, directory: &Path) -> Option<String> {
        self.health
            .update_warning(FLUSH_OPERATION, self.flush(directory))
    }

    /// Returns the databases under `directory` that the last flush could not read.
    pub fn list_locked_databases(&self, directory: &Path) -> Vec<PathBuf> {
        let paths = self.recorder.locked_databases.lock();
        paths
            .iter()
            .filter(|path| path.starts_with(directory))
            .cloned()
            .collect()
    }

    /// Captures git's state in the workspace at `root`. Returns a failure as a warning, which `status` shows too.
    pub fn capture_repository(&self, root: &Path) -> Option<String> {
        self.health
            .update_warning(CAPTURE_OPERATION, self.repositories.capture_workspace(root))
    }

    /// Opens the scope of a `belay run`. Writes made before this call are not attributed to it.
    pub fn open_scope(&self, scope: AttributionScope) -> Result<(), BarrierError> {
        self.record_earlier_writes(&scope)?;
        self.recorder.scopes.add_scope(scope.clone());
        self.capture_initial_repository(&scope);
        Ok(())
    }

    /// Stores the current state of the paths that `scope` can write, including ignored files.
    pub fn record_earlier_writes(&self, scope: &AttributionScope) -> Result<(), BarrierError> {
        self.flush(&scope.change.info.root)?;
        for path in scope.paths.as_deref().unwrap_or(&[scope.get_root().into()]) {
            self.watcher
                .get_bulk_store()
                .store_pending_files(path, BaselineLimit::Interactive)?;
        }
        Ok(())
    }

    /// Captures git's state before the command of `scope`, which must be open.
    pub fn capture_initial_repository(&self, scope: &AttributionScope) {
        self.recover_repositories(scope.get_root());
        self.health
            .update_warning(CAPTURE_OPERATION, self.repositories.begin_scope(scope));
    }

    /// Records what the commands that an earlier daemon left open deleted in the repositories at `root`.
    pub fn recover_repositories(&self, root: &Path) {
        if let Err(error) = self.repositories.recover_interrupted_scopes(root) {
            self.health
                .update_warning("recording an interrupted command", Err::<(), _>(error));
        }
    }

    /// Removes `scope`, whose command has not run.
    pub fn discard_scope(&self, scope: &AttributionScope) {
        self.recorder.scopes.remove_scope(scope.id);
        if let Err(error) = self.repositories.discard_scope(scope.id) {
            self.health
                .update_warning(CAPTURE_OPERATION, Err::<(), _>(error));
        }
    }

    /// Closes `scope`, even if the barrier fails. Writes made before this call are attributed to it.
    pub fn close_scope(&self, scope: &AttributionScope) -> Result<(), BarrierError> {
        let result = self.flush(&scope.change.info.root);
        if let Err(error) = self.repositories.end_scope(scope) {
            self.health
                .update_warning(CAPTURE_OPERATION, Err::<(), _>(error));
        }
        self.recorder.scopes.remove_scope(scope.id);
        result
    }
}
