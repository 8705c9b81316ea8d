//! Schedules the scans of one workspace, and updates its state when its root disappears or a scan
//! fails.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use belay_platform::failpoint::evaluate_failpoint;
use belay_proto::response::WorkspaceState;
use parking_lot::Mutex;

use super::{
    ProgressCallback, WatchError, WatcherParts,
    batch_recorder::ScanTrigger,
    debounce::{DebounceQueue, DirtyPath, MIN_SCAN_INTERVAL, ScanDepth},
    scanner::Scanner,
    scheduler::NextRun,
};
use crate::workspace::{Workspace, WorkspaceStatus, has_identity, read_identity};

/// The time between full scans, which find writes that cause no event, such as those through a
/// memory map.
const FULL_SCAN_INTERVAL: Duration = Duration::from_mins(15);
/// The time between full scans while events are unavailable, the root's volume is unmounted, or the last scan
/// failed.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Serializes the scans of one workspace, which the scheduler and requests both start.
pub struct WorkspaceMonitor {
    pub workspace: Arc<Workspace>,
    parts: Arc<WatcherParts>,
    pub queue: Arc<DebounceQueue>,
    scanner: Mutex<Scanner>,
    last_full_scan: Mutex<Instant>,
    /// Whether the root is missing, and an event will report its creation.
    is_awaiting_root: AtomicBool,
}

struct ScanRequest<'a> {
    dirty_paths: Vec<DirtyPath>,
    /// Whether to scan the whole workspace in addition to `dirty_paths`.
    is_full_scan: bool,
    trigger: ScanTrigger<'a>,
}

#[derive(PartialEq)]
enum RootStatus {
    Unchanged,
    /// A different directory now has the root's path.
    Replaced,
    /// The root was deleted, renamed or unmounted. This alone does not prove that its files were
    /// deleted.
    Missing,
}

impl WorkspaceMonitor {
    pub fn new(parts: Arc<WatcherParts>, workspace: Arc<Workspace>, scanner: Scanner) -> Self {
        Self {
            workspace,
            parts,
            queue: scanner.queue.clone(),
            scanner: Mutex::new(scanner),
            last_full_scan: Mutex::new(Instant::now()),
            is_awaiting_root: false.into(),
        }
    }

    /// Makes the running scan fail at its next batch, and ends the background scans.
    pub fn interrupt_scan(&self) {
        self.queue.close();
    }

    /// Like [`Self::interrupt_scan`], but blocks until no scan is running.
    pub fn stop_scanning(&self) {
        self.interrupt_scan();
        drop(self.scanner.lock());
        self.parts.bulk.remove_workspace(&self.workspace.root);
    }

    /// Queues a recursive scan of `directory`.
    pub fn request_rescan(&self, directory: &Path) {
        self.queue.push_path(directory.into(), ScanDepth::Recursive);
    }

    /// Records every write that preceded the call, without the debounce delay. Does not sync the
    /// journal.
    pub fn flush_events(&self, progress: ProgressCallback) -> Result<(), WatchError> {
        let mut scanner = self.scanner.lock();
        let is_full_scan = !self.workspace.is_healthy() || !scanner.event_source.wait_for_cookie();
        let request = ScanRequest {
            dirty_paths: self.queue.take_all(),
            is_full_scan,
            trigger: ScanTrigger::Barrier(progress),
        };

        let result = self.scan_and_update_status(&mut scanner, request);
        scanner.end_burst();
        result
    }

    /// Runs the background scan if it is due, and returns the time of the next one.
    ///
    /// If the root is missing, calls `on_root_missing` after the scan, with no lock held.
    pub fn run_due_scan(&self, on_root_missing: impl Fn()) -> NextRun {
        let is_due = self
            .get_next_scan_time()
            .is_some_and(|time| time <= Instant::now());
        if is_due && !self.queue.is_closed() {
            self.scan_ready_paths();
            if self.workspace.get_state() == WorkspaceState::Missing {
                on_root_missing();
            }
        }

        match self.get_next_scan_time() {
            _ if self.queue.is_closed() => NextRun::Never,
            Some(time) => NextRun::At(time.max(Instant::now() + MIN_SCAN_INTERVAL)),
            None => NextRun::OnRequest,
        }
    }

    fn scan_ready_paths(&self) {
        if self.workspace.is_healthy() {
            // Tests only pause the thread at this failpoint.
            _ = evaluate_failpoint("debounced");
        }
        let mut scanner = self.scanner.lock();
        let is_full_scan = self
            .get_next_full_scan_time()
            .is_some_and(|time| time <= Instant::now());
        let dirty_paths = self.queue.take_ready();

        // Wait for belay's own writes to these paths. A concurrent scan would only slow them down.
        drop(
            self.parts
                .recorder
                .lock_paths(dirty_paths.iter().map(|dirty| dirty.path.as_path())),
        );

        // After a failed scan, the next full scan covers the dirty paths.
        if is_full_scan || !dirty_paths.is_empty() && self.workspace.get_error().is_none() {
            let request = ScanRequest {
                dirty_paths,
                is_full_scan,
                trigger: ScanTrigger::Debounce,
            };
            // The workspace's status reports the error.
            _ = self.scan_and_update_status(&mut scanner, request);
        }
        if is_full_scan {
            *self.last_full_scan.lock() = Instant::now();
        }
    }

    fn get_next_scan_time(&self) -> Option<Instant> {
        let times = [
            self.queue.get_next_deadline(),
            self.get_next_full_scan_time(),
        ];
        times.into_iter().flatten().min()
    }

    fn get_next_full_scan_time(&self) -> Option<Instant> {
        let interval = match self.workspace.get_state() {
            _ if self.workspace.get_error().is_some() => POLL_INTERVAL,
            WorkspaceState::Watching => FULL_SCAN_INTERVAL,
            WorkspaceState::Scanning => Duration::ZERO,
            WorkspaceState::Missing if self.is_awaiting_root.load(SeqCst) => return None,
            _ => POLL_INTERVAL,
        };
        Some(*self.last_full_scan.lock() + interval)
    }

    /// Watches the nearest existing ancestor of the missing root. Returns whether the root's return will cause an event.
    fn watch_for_root(&self, scanner: &mut Scanner) -> bool {
        let root = self.workspace.root.as_path();
        let find_ancestor = || root.ancestors().find(|ancestor| ancestor.exists());
        let device = self.workspace.get_identity().device;
        // Mounting a volume causes no event.
        let ancestor = find_ancestor().filter(|ancestor| {
            *ancestor != root
                && read_identity(ancestor).is_ok_and(|identity| identity.device == device)
        });
        // The second search detects a directory that was created before the watch.
        scanner.event_source.set_ancestor_watch(ancestor) && find_ancestor() == ancestor
    }

    fn scan_and_update_status(
        &self,
        scanner: &mut Scanner,
        request: ScanRequest,
    ) -> Result<(), WatchError> {
        let workspace = &self.workspace;
        let was_healthy = workspace.is_healthy();
        let previous_state = workspace.get_state();

        let trigger = request.trigger;
        let result = self.scan_workspace(scanner, request);
        let state = *result.as_ref().unwrap_or(&previous_state);
        let error = result.as_ref().err().map(ToString::to_string);
        workspace.set_status(WorkspaceStatus { state, error });

        if state == WorkspaceState::Missing {
            self.is_awaiting_root
                .store(self.watch_for_root(scanner), SeqCst);
        } else {
            scanner.event_source.set_ancestor_watch(None);
        }
        if let Some(time) = self
            .get_next_full_scan_time()
            .filter(|_| matches!(trigger, ScanTrigger::Barrier(_)))
        {
            self.queue.schedule_scan(time);
        }

        if (was_healthy || state != previous_state) && !workspace.is_healthy() {
            tracing::warn!(root = ?workspace.root, ?state, error = workspace.get_error(), "workspace monitoring is degraded");
            // The background scan also searches for a renamed root.
            self.request_rescan(&workspace.root);
        }
        result.map(drop)
    }

    /// Runs one scan, and returns the workspace's new state.
    fn scan_workspace(
        &self,
        scanner: &mut Scanner,
        request: ScanRequest,
    ) -> Result<WorkspaceState, WatchError> {
        let ScanRequest {
            mut dirty_paths,
            is_full_scan,
            trigger,
        } = request;
        let root = &self.workspace.root;
        let was_missing = self.workspace.get_state() == WorkspaceState::Missing;

        let root_status = self.check_root_identity()?;
        if root_status == RootStatus::Missing {
            if !was_missing && !root.exists() {
                scanner.record_root_deletion(trigger)?;
                self.parts.maintenance_signal.request_maintenance();
            }
            return Ok(WorkspaceState::Missing);
        }

        if is_full_scan || was_missing || root_status == RootStatus::Replaced {
            dirty_paths.push(DirtyPath::from_subtree(root));
        }
        scanner.scan_paths(dirty_paths, trigger)?;
        // The maintenance thread syncs the journal shortly, once for many scans.
        self.parts.maintenance_signal.request_maintenance();

        Ok(if scanner.event_source.needs_polling() {
            WorkspaceState::Polling
        } else {
            WorkspaceState::Watching
        })
    }

    /// Compares the directory at the root's path with the recorded identity, and records a
    /// replacement.
    fn check_root_identity(&self) -> Result<RootStatus, WatchError> {
        let root = &self.workspace.root;
        let Ok(actual) = read_identity(root) else {
            return Ok(RootStatus::Missing);
        };
        let recorded = self.workspace.get_identity();
        if actual == recorded {
            return Ok(RootStatus::Unchanged);
        }

        let is_empty_mount_point =
            actual.device != recorded.device && root.read_dir()?.next().is_none();
        // The workspace can have moved up, so that one of its subdirectories now has its former
        // path.
        if is_empty_mount_point
            || root
                .ancestors()
                .skip(1)
                .any(|ancestor| has_identity(ancestor, &recorded))
        {
            return Ok(RootStatus::Missing);
        }

        let journal = &self.parts.recorder.journal;
        journal.add_workspace(&journal.pin(), actual.clone())?;
        self.workspace.set_identity(actual);
        Ok(RootStatus::Replaced)
    }
}
