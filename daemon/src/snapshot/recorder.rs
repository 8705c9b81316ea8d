//! Records external writes in the journal, and attributes each one to a change.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
};

use belay_journal::{
    BlobRef, BlockPacking, ChangeInfo, CompactionPin, Journal, JournalError, PathState,
    PendingChange, VersionEntry,
};
use belay_proto::{FsPath, response::ChangeKind};
use parking_lot::Mutex;

use super::{
    AttributionScopes, Observation, PathSnapshot, SnapshotError,
    path_locks::{PathLockGuard, PathLocks},
};

/// The author of a change that belongs to no request and no attribution scope.
pub const EXTERNAL_AUTHOR: &str = "outside";
/// The number of recent versions of a path that are searched for a delta base.
const MAX_DELTA_BASE_DISTANCE: usize = 8;

/// Locks paths and records their snapshots. All clones share one lock table.
#[derive(Clone)]
pub struct Recorder {
    pub journal: Arc<Journal>,
    pub scopes: Arc<AttributionScopes>,
    /// The databases whose head is outdated, since a transaction kept their last scan from reading them.
    pub locked_databases: Arc<Mutex<BTreeSet<PathBuf>>>,
    /// Set when a tool call has recorded paths outside its workspace, until maintenance measures them.
    pub has_new_external_content: Arc<AtomicBool>,
    path_locks: Arc<PathLocks>,
}

/// Holds a set of path locks, and prevents compaction from removing blobs that are stored but not yet recorded.
pub struct LockedPaths<'a> {
    pin: CompactionPin<'a>,
    _guard: PathLockGuard<'a>,
}

/// Consecutive versions that belong to the same change.
struct VersionGroup {
    /// The change of their attribution scope, if they are in one.
    scope_change: Option<Arc<PendingChange>>,
    entries: Vec<(FsPath, VersionEntry)>,
}

/// Creates a change of `kind` for writes by other programs in the workspace at `root`.
pub fn create_external_change(kind: ChangeKind, root: &Path) -> PendingChange {
    PendingChange::new(ChangeInfo::new(kind, EXTERNAL_AUTHOR, root))
}

impl<'a> LockedPaths<'a> {
    pub fn get_pin(&self) -> &CompactionPin<'a> {
        &self.pin
    }
}

impl Recorder {
    pub fn new(journal: Arc<Journal>, scopes: Arc<AttributionScopes>) -> Self {
        Self {
            journal,
            scopes,
            locked_databases: Arc::default(),
            has_new_external_content: Arc::new(true.into()),
            path_locks: Arc::default(),
        }
    }

    /// Blocks until all `paths` can be locked at once. The caller must not hold other path locks.
    pub fn lock_paths<'p>(&self, paths: impl IntoIterator<Item = &'p Path>) -> LockedPaths<'_> {
        let guard = self.path_locks.lock_paths(paths);
        LockedPaths {
            pin: self.journal.pin(),
            _guard: guard,
        }
    }

    /// Records each observation that differs from its head, and sets the blob address in every snapshot.
    ///
    /// If `change` is a save, a path in an attribution scope is recorded in that scope's change instead. This does not
    /// sync the journal.
    pub fn record_observations(
        &self,
        locked_paths: &LockedPaths,
        observations: &mut [Observation],
        change: &PendingChange,
        packing: BlockPacking,
    ) -> Result<(), SnapshotError> {
        self.store_contents(
            locked_paths.get_pin(),
            observations,
            |observation| self.needs_version(observation, change),
            packing,
        )?;
        self.record_versions(locked_paths.get_pin(), observations, change)
    }

    /// Like [`Self::record_observations`], but the versions belong to no change.
    pub fn record_baselines(
        &self,
        locked_paths: &LockedPaths,
        observations: &mut [Observation],
        packing: BlockPacking,
    ) -> Result<(), SnapshotError> {
        let pin = locked_paths.get_pin();
        self.store_contents(pin, observations, Observation::supersedes_head, packing)?;
        let entries = observations
            .iter()
            .filter(|observation| observation.supersedes_head())
            .map(|observation| (FsPath::from(&observation.path), observation.to_entry()));
        Ok(self.journal.record_versions(pin, None, entries.collect())?)
    }

    /// Durably records `snapshot`, which need not be the current version of `path`, and returns its stored state.
    pub fn record_displaced_version(
        &self,
        locked_paths: &LockedPaths,
        path: &Path,
        snapshot: PathSnapshot,
        change: &PendingChange,
    ) -> Result<PathState, SnapshotError> {
        let head = self.journal.get_head(path)?;
        let is_ignored = head.as_ref().is_some_and(|head| head.entry.is_ignored);
        let mut observation = Observation {
            path: path.into(),
            snapshot,
            head,
            is_parent_tracked: true,
            is_ignored,
            moved_from: None,
        };

        self.record_observations(
            locked_paths,
            std::slice::from_mut(&mut observation),
            change,
            BlockPacking::PerFile,
        )?;
        self.journal.sync()?;
        Ok(observation.snapshot.state)
    }

    /// Returns the newest stored content of `path`, as the delta base for a path whose head is untracked.
    pub fn find_last_blob(&self, path: &Path) -> Result<Option<BlobRef>, JournalError> {
        let versions = self
            .journal
            .list_versions(path)
            .take(MAX_DELTA_BASE_DISTANCE);
        versions
            .map(|version| Ok(version?.entry.state.get_blob().copied()))
            .find_map(Result::transpose)
            .transpose()
    }

    /// Stores the content of each new version, and refreshes the cached stat of each unchanged path.
    fn store_contents(
        &self,
        pin: &CompactionPin,
        observations: &mut [Observation],
        needs_version: impl Fn(&Observation) -> bool,
        packing: BlockPacking,
    ) -> Result<(), SnapshotError> {
        let mut blob_inputs = Vec::new();
        for observation in observations {
            let needs_version = needs_version(observation);
            let previous_blob = match observation.get_previous_state() {
                PathState::Untracked(_)
                    if needs_version
                        && observation.head.is_some()
                        && observation.snapshot.state.has_content() =>
                {
                    self.find_last_blob(&observation.path)?
                }
                state => state.get_blob().copied(),
            };
            let Observation {
                path,
                snapshot,
                head,
                is_ignored,
                moved_from,
                ..
            } = observation;

            // Equal states differ only in the blob address.
            if let Some(head) = head
                .as_ref()
                .filter(|head| head.entry.state == snapshot.state)
            {
                snapshot.state = head.entry.state;
            }
            if needs_version {
                let delta_base = moved_from.as_ref().map(|(_, blob)| *blob).or(previous_blob);
                blob_inputs.extend(snapshot.store_content(&self.journal, pin, path, delta_base)?);
            } else if let Some(head) = head {
                let is_stat_cacheable = !snapshot.state.is_directory()
                    && snapshot
                        .stat
                        .is_some_and(|stat| !stat.is_racy || !snapshot.state.is_tracked());
                if is_stat_cacheable && head.entry.stat != snapshot.stat
                    || head.entry.is_ignored != *is_ignored
                {
                    self.journal
                        .update_cached_stat(pin, path, snapshot.stat, *is_ignored)?;
                }
            }
        }
        Ok(self.journal.store_blobs(pin, blob_inputs, packing)?)
    }

    fn record_versions(
        &self,
        pin: &CompactionPin,
        observations: &[Observation],
        change: &PendingChange,
    ) -> Result<(), SnapshotError> {
        // That a path became untracked is recorded too, but outside any change, since no file was modified.
        let mut tracking_entries = Vec::new();
        let mut groups: Vec<VersionGroup> = Vec::new();
        for observation in observations
            .iter()
            .filter(|observation| self.needs_version(observation, change))
        {
            let entry = observation.to_entry();
            let path = FsPath::from(&observation.path);
            if !self.is_modification(observation, change) {
                tracking_entries.push((path, entry));
                continue;
            }

            let scope_change = self.find_scope_change(&observation.path, change);
            match groups.last_mut() {
                Some(group)
                    if group.scope_change.as_ref().map(Arc::as_ptr)
                        == scope_change.as_ref().map(Arc::as_ptr) =>
                {
                    group.entries.push((path, entry))
                }
                _ => groups.push(VersionGroup {
                    scope_change,
                    entries: vec![(path, entry)],
                }),
            }
        }

        self.journal.record_versions(pin, None, tracking_entries)?;
        for group in groups {
            let change = group.scope_change.as_deref().unwrap_or(change);
            self.journal
                .record_versions(pin, Some(change), group.entries)?;
        }
        Ok(())
    }

    fn needs_version(&self, observation: &Observation, change: &PendingChange) -> bool {
        observation.supersedes_head()
            || !observation.snapshot.state.is_tracked() && self.is_modification(observation, change)
    }

    fn is_modification(&self, observation: &Observation, change: &PendingChange) -> bool {
        observation.is_modification(|| {
            change.info.kind == ChangeKind::Save && self.scopes.is_in_scope(&observation.path)
        })
    }

    /// Returns the change of the attribution scope that contains `path`. Only a save is attributed to a scope.
    fn find_scope_change(&self, path: &Path, change: &PendingChange) -> Option<Arc<PendingChange>> {
        if change.info.kind == ChangeKind::Save {
            self.scopes.attribute_write(path)
        } else {
            None
        }
    }
}
