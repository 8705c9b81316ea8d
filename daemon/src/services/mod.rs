//! Owns the daemon's long-lived parts, and starts and stops them in order.
//!
//! Only `handlers` and `server` see [`Services`]. Every other layer is given the parts that it uses.

mod barrier;
mod watch_starter;

use std::{io, path::PathBuf, sync::Arc};

use belay_journal::{Journal, JournalError};
use belay_platform::panics::take_uncaught_panic;
use belay_proto::{StateDirectory, Timestamp, response::DaemonInfo};

pub use self::{
    barrier::{Barrier, BarrierError, FLUSH_OPERATION},
    watch_starter::{HomePolicy, WatchStarter, WatchStatus},
};
use crate::{
    budget::StoreBudget,
    config::{ConfigError, SharedConfig},
    health::{HealthWarnings, MaintenanceSignal},
    maintenance::{Maintenance, MaintenanceParts},
    repository::RepositoryStore,
    snapshot::{AttributionScopes, Recorder},
    watcher::{BulkStore, WatchError, Watcher, WatcherParts},
    workspace::WorkspaceRegistry,
    writer::{Writer, WriterParts},
};

pub struct Services {
    pub state_directory: StateDirectory,
    start_time: Timestamp,
    pub config: Arc<SharedConfig>,
    pub health: Arc<HealthWarnings>,
    pub maintenance_signal: Arc<MaintenanceSignal>,
    pub journal: Arc<Journal>,
    pub workspaces: Arc<WorkspaceRegistry>,
    pub scopes: Arc<AttributionScopes>,
    pub recorder: Recorder,
    pub writer: Arc<Writer>,
    pub watcher: Arc<Watcher>,
    pub repositories: Arc<RepositoryStore>,
    pub barrier: Barrier,
    pub maintenance: Arc<Maintenance>,
}

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Watch(#[from] WatchError),
    #[error(transparent)]
    Barrier(#[from] BarrierError),
    #[error("cannot start the maintenance thread: {0}")]
    SpawnThread(#[source] io::Error),
    #[error("{} contains your whole home directory, with its caches and credentials", root.display())]
    ContainsUserHome { root: PathBuf },
}

impl Services {
    /// Opens the journal, recovers interrupted writes, and then starts the watcher and the maintenance thread.
    pub fn start_services(state_directory: StateDirectory) -> Result<Arc<Self>, ServiceError> {
        let services = Arc::new(Self::assemble_parts(state_directory)?);
        // sled's threads can panic on a corrupt index, which has been rebuilt by now.
        take_uncaught_panic();

        services
            .health
            .update_warning("recovery", services.writer.recover_intents());
        services.watcher.resume_workspaces()?;
        services
            .maintenance
            .spawn_thread()
            .map_err(ServiceError::SpawnThread)?;
        services
            .repositories
            .spawn_retention_thread(services.health.clone(), services.maintenance_signal.clone())
            .map_err(ServiceError::SpawnThread)?;
        Ok(services)
    }

    /// Records what is still pending, and closes the journal.
    pub fn stop_services(&self) -> Result<(), ServiceError> {
        // With a poisoned journal, a final scan could record nothing, and would create files in a state directory
        // that may belong to another daemon.
        if !self.journal.is_poisoned() {
            self.watcher.stop_watching();
        }
        Ok(self.journal.close()?)
    }

    /// If the file is invalid, the previous settings stay in effect, and `status` warns.
    pub fn reload_config(&self) {
        let result = self.config.reload_file();
        tracing::info!(ok = result.is_ok(), "reloading the settings");
        self.health.update_warning("reloading the settings", result);
        self.maintenance_signal.request_maintenance();
    }

    pub fn get_daemon_info(&self) -> DaemonInfo {
        DaemonInfo {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            started: self.start_time,
            home: (&self.state_directory.path).into(),
        }
    }

    pub fn get_watch_starter(&self) -> WatchStarter<'_> {
        WatchStarter {
            watcher: &self.watcher,
            workspaces: &self.workspaces,
            barrier: &self.barrier,
        }
    }

    fn assemble_parts(state_directory: StateDirectory) -> Result<Self, ServiceError> {
        let start_time = Timestamp::now();
        let config = Arc::new(SharedConfig::from_file(&state_directory.config_path)?);
        let budget = Arc::new(StoreBudget::new(config.clone()));
        let journal = Arc::new(Journal::open(&state_directory.path.join("journal"))?);
        let health = Arc::new(HealthWarnings::default());
        let maintenance_signal = Arc::new(MaintenanceSignal::default());
        let workspaces = Arc::new(WorkspaceRegistry::new(journal.clone()));
        let scopes = Arc::new(AttributionScopes::default());
        scopes.jobs.resume_jobs(&state_directory.path);
        let recorder = Recorder::new(journal.clone(), scopes.clone());

        let writer = Arc::new(Writer::new(WriterParts {
            recorder: recorder.clone(),
            workspaces: workspaces.clone(),
            health: health.clone(),
            maintenance_signal: maintenance_signal.clone(),
        }));
        let watcher = Watcher::new(WatcherParts {
            recorder: recorder.clone(),
            workspaces: workspaces.clone(),
            health: health.clone(),
            maintenance_signal: maintenance_signal.clone(),
            state_directory: state_directory.clone(),
            bulk: BulkStore::new(
                recorder.clone(),
                workspaces.clone(),
                config.clone(),
                budget.clone(),
                &state_directory.path,
            ),
        });
        let repositories = Arc::new(RepositoryStore::new(
            &state_directory.path,
            config.clone(),
            budget.clone(),
            recorder.clone(),
            workspaces.clone(),
        ));
        let barrier = Barrier {
            repositories: repositories.clone(),
            watcher: watcher.clone(),
            writer: writer.clone(),
            recorder: recorder.clone(),
            health: health.clone(),
        };
        let maintenance = Maintenance::new(MaintenanceParts {
            journal: journal.clone(),
            recorder: recorder.clone(),
            workspaces: workspaces.clone(),
            writer: writer.clone(),
            watcher: watcher.clone(),
            budget,
            config: config.clone(),
            health: health.clone(),
            signal: maintenance_signal.clone(),
        });

        Ok(Self {
            state_directory,
            start_time,
            config,
            health,
            maintenance_signal,
            journal,
            workspaces,
            scopes,
            recorder,
            writer,
            watcher,
            repositories,
            barrier,
            maintenance,
        })
    }
}
