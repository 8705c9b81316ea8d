//! Deletes the snapshots that are older than `keep_days`, exceed the budget, or are purged.

use std::{
    collections::HashSet,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use belay_platform::IoResultExt;
use belay_proto::Timestamp;

use super::{
    RepositoryLocation, RepositoryStorage, RepositoryStore, Result, SnapshotId, allow_missing,
    capture::CaptureCache, list_directory, remove_directory, scopes::ScopeFile,
};
use crate::health::{HealthWarnings, MaintenanceSignal};

const INITIAL_DELAY: Duration = Duration::from_mins(5);
const RETENTION_INTERVAL: Duration = Duration::from_hours(6);
/// The minimum time between two measurements of the captures.
const MEASUREMENT_INTERVAL: Duration = Duration::from_secs(2);
const EXPORT_LIFETIME: Duration = Duration::from_hours(1);

impl RepositoryStore {
    /// Starts the thread that measures the captures after they change, and runs retention.
    pub fn spawn_retention_thread(
        self: &Arc<Self>,
        health: Arc<HealthWarnings>,
        maintenance_signal: Arc<MaintenanceSignal>,
    ) -> io::Result<()> {
        let store = self.clone();
        let run_loop = move || {
            let mut deadline = Instant::now() + INITIAL_DELAY;
            loop {
                let is_due = Instant::now() >= deadline;
                if is_due {
                    deadline = Instant::now() + RETENTION_INTERVAL;
                }
                let result = store.measure_usage().and_then(|size_bytes| {
                    if is_due || size_bytes > store.budget.get_repository_limit() {
                        store.collect_garbage()?;
                    }
                    if size_bytes > 0 {
                        maintenance_signal.request_maintenance();
                    }
                    Ok(())
                });
                health.update_warning("retention of git's state", result);

                thread::sleep(MEASUREMENT_INTERVAL);
                store.retention_signal.wait_until(deadline);
                store.retention_signal.take_request();
            }
        };
        thread::Builder::new()
            .name("git-retention".into())
            .spawn(run_loop)
            .map(drop)
    }

    /// Applies `keep_days`. Then evicts the oldest snapshots of the largest repository, until all fit the budget.
    pub fn collect_garbage(&self) -> Result<()> {
        let min_time = Timestamp::now()
            .saturating_sub(self.config.get_current().get_retention_policy().max_age)
            .0;
        let mut usages = Vec::new();
        for storage in self.list_storages()? {
            let size_bytes = self.expire_snapshots(&mut storage.lock(), min_time)?;
            usages.push((size_bytes, storage));
        }

        while usages.iter().map(|(size_bytes, _)| size_bytes).sum::<u64>()
            > self.budget.get_repository_limit()
        {
            usages.sort_by_key(|(size_bytes, _)| *size_bytes);
            let Some((_, storage)) = usages.pop() else {
                break;
            };
            let mut locked = storage.lock();
            let changes = locked.list_changes()?;
            let min_time = changes
                .get(changes.len().saturating_sub(1) / 2)
                .map_or(i64::MAX, |change| change.time + 1);
            let size_bytes = self.expire_snapshots(&mut locked, min_time)?;
            drop(locked);
            if !changes.is_empty() {
                usages.push((size_bytes, storage));
            }
        }
        self.measure_usage().map(drop)
    }

    /// Updates the budget with the size of all captures, and returns that size.
    fn measure_usage(&self) -> Result<u64> {
        let size_bytes = measure_unshared_bytes(&self.directory)?;
        self.budget.set_repository_bytes(size_bytes);
        Ok(size_bytes)
    }

    /// Deletes the snapshots of the repositories at or below `path`, unless `is_dry_run`. Returns their number.
    ///
    /// `root` is the caller's workspace.
    pub fn purge_snapshots(&self, path: &Path, root: &Path, is_dry_run: bool) -> Result<u64> {
        let roots = self
            .workspaces
            .list_workspaces()
            .into_iter()
            .map(|workspace| workspace.root.clone())
            .chain([root.into()])
            .chain(self.workspaces.list_work_trees(root))
            .chain(path.parent().map(Path::to_owned));
        let mut snapshots = HashSet::new();
        for root in roots.filter(|root| root.join(".git").starts_with(path)) {
            let location = RepositoryLocation::from_work_tree(&root);
            let storage = self.get_storage(&location.common_directory);
            let mut storage = storage.lock();
            snapshots.extend(
                storage
                    .list_changes()?
                    .into_iter()
                    .flat_map(|change| [change.before, change.after])
                    .flatten(),
            );
            snapshots.extend(storage.find_latest_snapshot()?.map(|latest| latest.id));
            if !is_dry_run {
                for starts in self.open_scopes.lock().values_mut() {
                    starts.retain(|start| {
                        start.location.common_directory != location.common_directory
                    });
                }
                storage.delete_all()?;
            }
        }
        self.retention_signal.request_maintenance();
        Ok(snapshots.len() as u64)
    }

    /// Returns whether the repository of the workspace at `root` has snapshots.
    pub fn has_snapshots(&self, root: &Path) -> bool {
        [
            RepositoryLocation::from_work_tree(root),
            RepositoryLocation::from_workspace(root),
        ]
        .iter()
        .any(|location| {
            self.get_storage(&location.common_directory)
                .lock()
                .directory
                .exists()
        })
    }

    /// Deletes what was captured before `min_time` and is not in use. Returns the bytes that count against the budget.
    fn expire_snapshots(&self, storage: &mut RepositoryStorage, min_time: i64) -> Result<u64> {
        let mut changes = storage.list_changes()?;
        changes.retain(|change| change.time >= min_time);
        let latest = storage.find_latest_snapshot()?;
        let is_in_use = self
            .open_scopes
            .lock()
            .values()
            .flatten()
            .any(|start| self.is_storage_of(storage, &start.location));
        let latest =
            latest.filter(|latest| latest.time >= min_time || is_in_use || !changes.is_empty());
        if latest.is_none() && changes.is_empty() {
            return storage.delete_all().map(|()| 0);
        }

        storage.replace_records("changes", &changes)?;
        let mut snapshots: HashSet<SnapshotId> = changes
            .into_iter()
            .flat_map(|change| [change.before, change.after])
            .flatten()
            .chain(latest.map(|latest| latest.id))
            .collect();
        snapshots.extend(
            self.open_scopes
                .lock()
                .values()
                .flatten()
                .filter(|start| self.is_storage_of(storage, &start.location))
                .filter_map(|start| start.snapshot.clone()),
        );
        storage.delete_unreferenced_files(&snapshots)
    }

    fn is_storage_of(&self, storage: &RepositoryStorage, location: &RepositoryLocation) -> bool {
        storage.directory == self.get_storage_directory(&location.common_directory)
    }
}

impl RepositoryStorage {
    fn delete_all(&mut self) -> Result<()> {
        self.cache = CaptureCache::default();
        Ok(remove_directory(&self.directory)?)
    }

    /// Deletes the files that `snapshots` do not need. Returns the size of the rest, without the objects that git shares.
    fn delete_unreferenced_files(&mut self, snapshots: &HashSet<SnapshotId>) -> Result<u64> {
        self.cache = CaptureCache::default();
        let mirror = self.get_mirror_directory();
        let mut referenced: HashSet<PathBuf> = HashSet::new();
        for id in snapshots {
            // A snapshot with an unreadable manifest cannot be restored, so it needs no files.
            let Ok(manifest) = self.read_manifest(id) else {
                continue;
            };
            referenced.extend(
                manifest
                    .entries
                    .values()
                    .filter_map(|entry| entry.get_blob_key())
                    .chain([id.as_str()])
                    .map(|key| self.get_blob_path(key)),
            );
            if referenced.insert(self.get_blob_path(&manifest.object_list))
                && let Ok(objects) = self.read_object_list(&manifest.object_list)
            {
                referenced.extend(objects.iter().map(|object| mirror.join(&object.0)));
            }
        }

        // The daemon leaves the file of a scope if it restarts and no hook ends the call.
        for path in list_directory(&self.get_scope_directory())? {
            if !ScopeFile::from_path(&path).is_some_and(|file| snapshots.contains(&file.snapshot)) {
                fs::remove_file(&path).with_path_context("delete", &path)?;
            }
        }

        for export in list_directory(&self.directory.join("exports"))? {
            let modified = export
                .metadata()
                .and_then(|metadata| metadata.modified())
                .with_path_context("read", &export)?;
            if modified.elapsed().is_ok_and(|age| age > EXPORT_LIFETIME) {
                remove_directory(&export)?;
            }
        }

        let mut pending = [
            list_directory(&mirror)?,
            list_directory(&self.get_blob_path(""))?,
        ]
        .concat();
        while let Some(path) = pending.pop() {
            let metadata = path.symlink_metadata().with_path_context("read", &path)?;
            if metadata.is_dir() {
                pending.extend(list_directory(&path)?);
            } else if !referenced.contains(&path) {
                fs::remove_file(&path).with_path_context("delete", &path)?;
            }
        }
        measure_unshared_bytes(&self.directory)
    }
}

/// Returns the size of the files below `directory` that have no other hard link. Concurrent deletions are allowed.
fn measure_unshared_bytes(directory: &Path) -> Result<u64> {
    let mut size_bytes = 0;
    for path in list_directory(directory)? {
        size_bytes +=
            match allow_missing(path.symlink_metadata()).with_path_context("read", &path)? {
                Some(metadata) if metadata.is_dir() => measure_unshared_bytes(&path)?,
                Some(metadata) if metadata.nlink() == 1 => metadata.len(),
                _ => 0,
            };
    }
    Ok(size_bytes)
}
