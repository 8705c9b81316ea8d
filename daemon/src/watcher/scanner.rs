//! Runs the scans of one workspace, and groups their versions into changes.

use std::{
    collections::BTreeSet,
    mem,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use belay_journal::{Change, Journal, PathState, PendingChange};
use belay_platform::path_map::PathMap;
use belay_proto::response::ChangeKind;

use super::{
    WatchError, WatcherParts,
    batch_recorder::{BatchRecorder, ScanTrigger},
    bulk::BulkScanPolicy,
    candidate::ScanCandidates,
    debounce::{DebounceQueue, DirtyPath},
    event_source::EventSource,
    git_head::GitHeadTracker,
    rename_detection::RenameDetector,
    tree_walker::TreeWalker,
    unstored::{InventoryUpdate, UnstoredInventory},
};
use crate::{
    snapshot::create_external_change,
    workspace::git::GIT_DIRECTORY_NAME,
    workspace::ignore::{BELAYIGNORE_FILE_NAME, IgnoreRules},
};

/// Scan passes with a shorter gap between them form one burst, which is recorded as one change.
const MAX_BURST_GAP: Duration = Duration::from_millis(150);

/// The state that one workspace keeps between scans.
pub struct Scanner {
    pub queue: Arc<DebounceQueue>,
    pub event_source: EventSource,
    parts: Arc<WatcherParts>,
    root: Arc<Path>,
    /// The bulk paths that a running command wrote. The next barrier scans them.
    deferred_paths: BTreeSet<PathBuf>,
    watched_directories: PathMap<IgnoreRules>,
    /// True until the first scan of a new workspace has finished.
    is_initial_scan: bool,
    burst: Option<Burst>,
    git_head: GitHeadTracker,
    unstored_inventory: UnstoredInventory,
}

/// Consecutive scan passes that share one change.
struct Burst {
    change: PendingChange,
    rename_detector: RenameDetector,
    last_pass_end: Instant,
}

struct ScanPassOutcome {
    /// Whether a file with several hard links changed. Its other paths get no event.
    has_changed_hard_link: bool,
    /// Whether a `.belayignore` was modified or deleted. The recorded author decides whether its earlier rules still apply.
    has_changed_belayignore: bool,
}

impl Scanner {
    pub fn new(parts: Arc<WatcherParts>, root: &Path, is_initial_scan: bool) -> Self {
        let queue = Arc::new(DebounceQueue::default());
        Self {
            event_source: EventSource::new(&parts.state_directory, root, queue.clone()),
            queue,
            parts,
            root: root.into(),
            deferred_paths: BTreeSet::new(),
            watched_directories: PathMap::default(),
            is_initial_scan,
            burst: None,
            git_head: GitHeadTracker::default(),
            unstored_inventory: UnstoredInventory::default(),
        }
    }

    /// Records the changes at `dirty_paths`, and then any change of git's `HEAD`.
    pub fn scan_paths(
        &mut self,
        mut dirty_paths: Vec<DirtyPath>,
        trigger: ScanTrigger,
    ) -> Result<(), WatchError> {
        let is_full_scan = dirty_paths.iter().any(|dirty| dirty.is_subtree(&self.root));
        if is_full_scan {
            self.event_source.prepare_full_scan();
        }

        if matches!(trigger, ScanTrigger::Barrier(_)) {
            dirty_paths.extend(
                mem::take(&mut self.deferred_paths)
                    .iter()
                    .map(|path| DirtyPath::from_subtree(path)),
            );
        }

        let outcome = self.run_scan_pass(&dirty_paths, trigger)?;
        if outcome.has_changed_hard_link && !is_full_scan || outcome.has_changed_belayignore {
            self.run_scan_pass(&[DirtyPath::from_subtree(&self.root)], trigger)?;
        }
        if mem::take(&mut self.is_initial_scan) {
            self.end_burst();
        }

        // Writes to ignored and unstored paths, such as git's own, do not indicate the time of a checkout.
        dirty_paths.retain(|dirty| {
            let parent_rules = dirty
                .path
                .parent()
                .and_then(|parent| self.watched_directories.get(parent));
            !self.unstored_inventory.contains_path(&dirty.path)
                && parent_rules.is_none_or(|rules| rules.get_inherited_reason().is_none())
        });
        Ok(self.git_head.record_head_change(
            &self.parts.recorder.journal,
            &self.root,
            &dirty_paths,
        )?)
    }

    /// Records the deletion of the whole workspace, if the events show that its missing root was
    /// deleted.
    ///
    /// A renamed or unmounted root causes no events for its entries, so nothing is recorded for it.
    pub fn record_root_deletion(&mut self, trigger: ScanTrigger) -> Result<(), WatchError> {
        let deleted_entries = self.event_source.get_deleted_root_entries();
        if deleted_entries.is_empty() {
            return Ok(());
        }

        let children = self.parts.recorder.journal.list_children(&self.root)?;
        if children.iter().all(|(path, head)| {
            head.entry.state == PathState::Absent || deleted_entries.contains(path)
        }) {
            self.scan_paths(vec![DirtyPath::from_subtree(&self.root)], trigger)?;
        }
        Ok(())
    }

    /// Makes the next scan pass start a new change.
    pub fn end_burst(&mut self) {
        self.burst = None;
    }

    fn run_scan_pass(
        &mut self,
        dirty_paths: &[DirtyPath],
        trigger: ScanTrigger,
    ) -> Result<ScanPassOutcome, WatchError> {
        let WatcherParts {
            recorder,
            workspaces,
            state_directory,
            bulk,
            ..
        } = &*self.parts;
        let walker = TreeWalker {
            journal: &recorder.journal,
            workspaces,
            state_directory: &state_directory.path,
            root: &self.root,
            event_source: &mut self.event_source,
            watched_directories: &mut self.watched_directories,
            is_initial_scan: self.is_initial_scan,
            bulk,
            defers_ignored_directories: matches!(trigger, ScanTrigger::Debounce)
                && !self.is_initial_scan
                && !recorder
                    .scopes
                    .find_scopes(|scope| {
                        scope.paths.is_none()
                            && !scope.is_idle()
                            && self.root.starts_with(scope.get_root())
                    })
                    .is_empty(),
            remaining_entry_count: None,
            candidates: ScanCandidates::default(),
        };
        let candidates = walker.find_candidates(dirty_paths, &self.queue)?;

        let change_kind = if self.is_initial_scan {
            ChangeKind::Watch
        } else {
            ChangeKind::Save
        };
        self.burst
            .take_if(|burst| !burst.can_extend(&recorder.journal, &candidates));
        let burst = self
            .burst
            .get_or_insert_with(|| Burst::new(change_kind, &self.root));
        let bulk_policy = BulkScanPolicy::new(bulk);
        let batch_recorder = BatchRecorder {
            bulk_policy: &bulk_policy,
            recorder,
            change: &burst.change,
            rename_detector: &burst.rename_detector,
            queue: &self.queue,
            trigger,
            has_changed_hard_link: false.into(),
        };
        batch_recorder.record_candidates(&candidates)?;
        let has_changed_hard_link = batch_recorder.has_changed_hard_link.into_inner();
        burst.last_pass_end = Instant::now();

        self.deferred_paths
            .extend(bulk_policy.into_deferred_paths());
        self.deferred_paths.extend(candidates.deferred_directories);
        let former_bulk_files = candidates
            .removed
            .iter()
            .chain(&candidates.files)
            .map(|candidate| candidate.path.as_path())
            .filter(|path| bulk.contains_file(path));
        let bulk_files: BTreeSet<&Path> = candidates
            .bulk_files
            .iter()
            .map(PathBuf::as_path)
            .chain(former_bulk_files)
            .collect();
        bulk.refresh_files(&self.root, bulk_files, self.is_initial_scan)?;

        for directory in &candidates.unstored_directories {
            if let Some(work_tree) = directory
                .parent()
                .filter(|_| directory.ends_with(GIT_DIRECTORY_NAME))
            {
                workspaces.add_work_tree(work_tree);
            }
        }
        let update = InventoryUpdate {
            inventory: &mut self.unstored_inventory,
            recorder,
            workspaces,
            state_directory: &state_directory.path,
            event_source: &mut self.event_source,
        };
        update.run(dirty_paths, candidates.unstored_directories, |path| {
            self.watched_directories.get(path).is_some()
        })?;
        Ok(ScanPassOutcome {
            has_changed_belayignore: !self.is_initial_scan
                && candidates
                    .removed
                    .iter()
                    .chain(&candidates.files)
                    .any(|candidate| candidate.path.ends_with(BELAYIGNORE_FILE_NAME)),
            has_changed_hard_link,
        })
    }
}

impl Burst {
    fn new(change_kind: ChangeKind, root: &Path) -> Self {
        Self {
            change: create_external_change(change_kind, root),
            rename_detector: RenameDetector::default(),
            last_pass_end: Instant::now(),
        }
    }

    /// Returns whether `candidates` can be recorded in this burst's change.
    ///
    /// A second content for a path starts a new change, so that each version has its own change ID.
    /// A file that was briefly absent or empty does not, since git writes a file by deleting and
    /// creating it.
    fn can_extend(&self, journal: &Journal, candidates: &ScanCandidates) -> bool {
        if self.last_pass_end.elapsed() >= MAX_BURST_GAP {
            return false;
        }
        let Some(change_id) = self.change.get_id() else {
            return true;
        };

        // A tool call that outlived the previous daemon can have claimed the change.
        let is_amended = |change: Change| change.info.kind != self.change.info.kind;
        change_id == journal.get_last_change_id()
            && journal
                .get_change(change_id)
                .is_ok_and(|change| !change.is_some_and(is_amended))
            && candidates
                .removed
                .iter()
                .chain(&candidates.files)
                .all(|candidate| candidate.content_change_id != Some(change_id))
    }
}
