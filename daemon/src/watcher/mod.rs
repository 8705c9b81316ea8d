//! Records the changes that other programs make in workspaces.
//!
//! File events are only hints: every version is read from the file system. Each workspace has a
//! [`WorkspaceMonitor`], which `scheduler` runs on a shared thread. Its pipeline is:
//!
//! 1. `event_source` turns events into dirty paths.
//! 2. `debounce` delays each path until its writes pause.
//! 3. `tree_walker` compares metadata with the journal, and returns the candidates.
//! 4. `batch_recorder` reads the candidates, and records those that changed.
//!
//! `bulk` stores the content of ignored and large files afterwards, within a budget.

mod batch_recorder;
mod bulk;
mod candidate;
mod debounce;
mod error;
mod event_source;
mod git_head;
mod listing;
mod monitor;
mod rename_detection;
mod scanner;
mod scheduler;
mod tree_walker;
mod unstored;
mod workspace_rename;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use belay_journal::{Journal, WorkspaceIdentity};
use belay_platform::path_map::paths_overlap;
use belay_proto::{StateDirectory, response::WorkspaceState};
use parking_lot::{Mutex, RwLock};

pub use self::{
    bulk::{BaselineLimit, BulkStore},
    error::WatchError,
    event_source::watch_state_directory,
    git_head::read_git_head,
};
use self::{monitor::WorkspaceMonitor, scanner::Scanner, scheduler::Scheduler};
use crate::{
    health::{HealthWarnings, MaintenanceSignal},
    snapshot::Recorder,
    workspace::{Workspace, WorkspaceMap, WorkspaceRegistry, read_identity},
};

/// Receives the number of bytes that a scan has read, and the total number that it will read.
pub type ProgressCallback<'a> = &'a (dyn Fn(u64, u64) + Sync);

type MonitorMap = BTreeMap<PathBuf, Arc<WorkspaceMonitor>>;

/// The lower layers that the watcher uses.
pub struct WatcherParts {
    pub recorder: Recorder,
    pub workspaces: Arc<WorkspaceRegistry>,
    pub health: Arc<HealthWarnings>,
    pub maintenance_signal: Arc<MaintenanceSignal>,
    pub state_directory: StateDirectory,
    pub bulk: BulkStore,
}

/// Starts, flushes and stops the monitors of all workspaces.
pub struct Watcher {
    parts: Arc<WatcherParts>,
    /// Has the same keys as the registry. An update locks this map first, and then the registry.
    monitors: RwLock<MonitorMap>,
    /// Serializes the searches for renamed workspaces.
    rename_search_lock: Mutex<()>,
    scheduler: Arc<Scheduler>,
}

impl Watcher {
    pub fn new(parts: WatcherParts) -> Arc<Self> {
        Arc::new(Self {
            parts: Arc::new(parts),
            monitors: RwLock::default(),
            rename_search_lock: Mutex::default(),
            scheduler: Arc::default(),
        })
    }

    /// Starts to watch the workspaces in the journal. Their startup scans run in the background.
    pub fn resume_workspaces(self: &Arc<Self>) -> Result<(), WatchError> {
        event_source::remove_stale_cookies(&self.parts.state_directory)?;
        self.parts.bulk.protected_paths.load_file()?;
        self.spawn_baseline_thread()?;

        let mut monitors = self.monitors.write();
        self.start_missing_workspaces(&mut monitors, &mut self.parts.workspaces.lock_for_update())
    }

    /// Makes `root` a workspace, unless it is one, and blocks until its whole tree is durable in
    /// the journal.
    pub fn watch_directory(
        self: &Arc<Self>,
        root: &Path,
        progress: ProgressCallback,
    ) -> Result<(), WatchError> {
        self.follow_renamed_workspaces(Some(root));

        let mut monitors = self.monitors.write();
        if let Some(monitor) = monitors.get(root).cloned() {
            drop(monitors);
            return self.flush_and_sync(&monitor, progress);
        }

        let monitor = self.add_workspace(root)?;
        monitors.insert(root.into(), monitor.clone());
        drop(monitors);

        // The background scans start even if the initial scan fails, since they retry it.
        let scan_result = self.flush_and_sync(&monitor, progress);
        self.start_background_scans(monitor)?;
        scan_result
    }

    /// Removes the workspace at `root`, and retains its history. The caller must first flush its
    /// pending events.
    pub fn unwatch_directory(&self, root: &Path) -> Result<(), WatchError> {
        let journal = self.get_journal();
        journal.remove_workspace(&journal.pin(), root)?;

        let mut monitors = self.monitors.write();
        self.parts.workspaces.lock_for_update().remove(root);
        let removed_monitor = monitors.remove(root);
        let enclosing_monitor = root
            .ancestors()
            .find_map(|ancestor| monitors.get(ancestor))
            .cloned();
        drop(monitors);

        if let Some(monitor) = removed_monitor {
            monitor.stop_scanning();
        }
        // An enclosing workspace has skipped this subtree until now.
        if let Some(monitor) = enclosing_monitor {
            monitor.request_rescan(root);
        }
        Ok(journal.sync()?)
    }

    /// Records every earlier write in the workspaces that overlap `directory`. Does not sync the
    /// journal.
    pub fn flush_events(&self, directory: &Path) -> Result<(), WatchError> {
        for monitor in self.list_monitors() {
            if paths_overlap(&monitor.workspace.root, directory) {
                monitor.flush_events(&|_, _| {})?;
            }
        }
        Ok(())
    }

    /// Interrupts startup scans, so that a shutdown need not wait for them. They resume at the next
    /// start.
    pub fn interrupt_scans(&self) {
        for monitor in self.list_monitors() {
            if monitor.workspace.get_state() == WorkspaceState::Scanning {
                monitor.interrupt_scan();
            }
        }
    }

    /// Records the pending events of every workspace, and stops its monitor.
    pub fn stop_watching(&self) {
        for monitor in self.list_monitors() {
            if monitor.workspace.get_state() != WorkspaceState::Scanning
                && let Err(error) = self.flush_and_sync(&monitor, &|_, _| {})
            {
                tracing::warn!(%error, "final scan failed");
            }
            monitor.stop_scanning();
        }
    }

    pub fn get_bulk_store(&self) -> &BulkStore {
        &self.parts.bulk
    }

    /// Makes the next flush classify `path` and its ancestors again.
    pub fn request_rescan(&self, path: &Path) {
        for monitor in self.list_monitors() {
            if paths_overlap(&monitor.workspace.root, path) {
                monitor.request_rescan(&monitor.workspace.root);
            }
        }
    }

    fn spawn_baseline_thread(&self) -> Result<(), WatchError> {
        let parts = self.parts.clone();
        thread::Builder::new()
            .name("baseline".into())
            .spawn(move || {
                parts.bulk.run_baseline_loop(|result| {
                    parts
                        .health
                        .update_warning("storing ignored and large files", result);
                    parts.maintenance_signal.request_maintenance();
                })
            })?;
        Ok(())
    }

    fn get_journal(&self) -> &Journal {
        &self.parts.recorder.journal
    }

    fn list_monitors(&self) -> Vec<Arc<WorkspaceMonitor>> {
        self.monitors.read().values().cloned().collect()
    }

    fn flush_and_sync(
        &self,
        monitor: &WorkspaceMonitor,
        progress: ProgressCallback,
    ) -> Result<(), WatchError> {
        monitor.flush_events(progress)?;
        Ok(self.get_journal().sync()?)
    }

    /// Adds `root` to the journal and the registry, and returns its monitor, which is not scheduled
    /// yet.
    fn add_workspace(&self, root: &Path) -> Result<Arc<WorkspaceMonitor>, WatchError> {
        let mut workspaces = self.parts.workspaces.lock_for_update();
        let identity = read_identity(root)?;
        let journal = self.get_journal();
        journal.add_workspace(&journal.pin(), identity.clone())?;

        let is_initial_scan = true;
        Ok(self.register_workspace(&mut workspaces, identity, is_initial_scan))
    }

    /// Registers and starts each workspace of the journal that is not in `monitors`.
    fn start_missing_workspaces(
        self: &Arc<Self>,
        monitors: &mut MonitorMap,
        workspaces: &mut WorkspaceMap,
    ) -> Result<(), WatchError> {
        let journal = self.get_journal();
        for identity in journal.list_workspaces()? {
            let root = identity.path.to_path_buf();
            if monitors.contains_key(&root) {
                continue;
            }

            // A scan records the root last, so a root without a head means an interrupted initial
            // scan. If the lookup fails, the startup scan repeats it and reports the error.
            let is_initial_scan = matches!(journal.get_head(&root), Ok(None));
            let monitor = self.register_workspace(workspaces, identity, is_initial_scan);
            monitors.insert(root, monitor.clone());
            self.start_background_scans(monitor)?;
        }
        Ok(())
    }

    fn register_workspace(
        &self,
        workspaces: &mut WorkspaceMap,
        identity: WorkspaceIdentity,
        is_initial_scan: bool,
    ) -> Arc<WorkspaceMonitor> {
        let workspace = Arc::new(Workspace::new(identity));
        workspaces.insert(workspace.root.clone(), workspace.clone());

        let scanner = Scanner::new(self.parts.clone(), &workspace.root, is_initial_scan);
        Arc::new(WorkspaceMonitor::new(
            self.parts.clone(),
            workspace,
            scanner,
        ))
    }

    fn start_background_scans(
        self: &Arc<Self>,
        monitor: Arc<WorkspaceMonitor>,
    ) -> Result<(), WatchError> {
        let watcher = self.clone();
        let queue = monitor.queue.clone();
        let task_id = self.scheduler.add_task(move || {
            monitor.run_due_scan(|| watcher.follow_renamed_workspace(&monitor.workspace, None))
        })?;
        queue.set_scan_task(self.scheduler.clone(), task_id);
        Ok(())
    }
}
