//! Expires the complete history of deleted paths and deleted workspaces.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use belay_platform::IoResultExt;
use belay_proto::{FsPath, Timestamp};

use super::expiry::AuditedVersions;
use crate::{
    LogOffset, MaintenanceGuard, PathState, Result,
    format::{decode_value, encode_value},
};

/// Deleted paths, with the offsets of their deletions.
pub type Deletions = HashMap<PathBuf, LogOffset>;

impl MaintenanceGuard<'_> {
    /// Expires the paths that were deleted at or before `cutoff_time`, and returns the number of expired versions.
    pub(super) fn expire_deleted_paths(&self, cutoff_time: Timestamp) -> Result<u64> {
        let mut deletions = Deletions::new();
        for row in self.journal.index.list_subtree_heads(Path::new("/")) {
            let (path, head) = row?;
            if head.entry.state == PathState::Absent && head.time <= cutoff_time {
                deletions.insert(path, head.offset);
            }
        }
        self.remove_deleted_paths(deletions, AuditedVersions::Retain)
    }

    /// Removes the history of `deletions`, and returns the number of removed versions. The caller must block renames.
    ///
    /// A path without versions counts as always absent. Each remaining directory therefore retains its newest deletion,
    /// without content, so that a restore to an earlier time reports that it is incomplete.
    pub(super) fn remove_deleted_paths(
        &self,
        mut deletions: Deletions,
        audited_versions: AuditedVersions,
    ) -> Result<u64> {
        if deletions.is_empty() {
            return Ok(0);
        }
        self.exclude_move_sources(&mut deletions)?;

        let mut newest_by_parent: HashMap<&Path, (LogOffset, &Path)> = HashMap::new();
        for (path, &offset) in &deletions {
            if let Some(parent) = path
                .parent()
                .filter(|parent| !deletions.contains_key(*parent))
            {
                let newest = newest_by_parent.entry(parent).or_insert((offset, path));
                *newest = (offset, path.as_path()).max(*newest);
            }
        }
        let mut expiry_cutoffs: BTreeMap<&Path, LogOffset> = deletions
            .iter()
            .map(|(path, offset)| (path.as_path(), *offset))
            .collect();
        for (parent, (offset, path)) in newest_by_parent {
            if self.journal.index.get_head(parent)?.is_some() {
                expiry_cutoffs.insert(path, offset - 1);
            }
        }
        self.journal.remove_versions(
            expiry_cutoffs
                .into_iter()
                .map(|(path, offset)| (path.into(), offset)),
            audited_versions,
        )
    }

    /// Expires the workspaces whose root has been missing for `max_age`, and returns the number of expired versions.
    ///
    /// `journal.missing` stores when each root was first found missing. Losing that file only delays the expiry.
    pub(super) fn expire_deleted_workspaces(&self, max_age: Duration) -> Result<u64> {
        let journal = self.journal;
        let state_path = journal.directory.with_extension("missing");
        let saved_bytes = fs::read(&state_path).unwrap_or_default();
        let saved_times: Vec<(FsPath, Timestamp)> = decode_value(&saved_bytes).unwrap_or_default();

        let mut missing_times = Vec::new();
        let mut expired_count = 0;
        for root in self.list_deleted_roots()? {
            let saved_time = saved_times
                .iter()
                .find(|(saved_root, _)| **saved_root == *root)
                .map(|(_, time)| *time);
            // A root that is only being renamed or recreated must survive, so the first observation expires nothing.
            let Some(missing_time) = saved_time else {
                missing_times.push((FsPath(root), journal.compute_cutoff(Duration::ZERO)));
                continue;
            };

            let heads = journal
                .index
                .list_subtree_heads(&root)
                .collect::<Result<Vec<_>>>()?;
            let last_time = heads
                .iter()
                .map(|(_, head)| head.time)
                .fold(missing_time, Timestamp::max);
            if last_time <= journal.compute_cutoff(max_age) && is_missing(&root) {
                expired_count += journal.remove_versions(
                    heads
                        .into_iter()
                        .map(|(path, head)| (FsPath(path), head.offset)),
                    AuditedVersions::Retain,
                )?;
            } else {
                missing_times.push((FsPath(root), missing_time));
            }
        }

        if missing_times != saved_times {
            // A full disk must not prevent the compaction that follows.
            if let Err(error) = fs::write(&state_path, encode_value(&missing_times))
                .with_path_context("write", &state_path)
            {
                tracing::warn!(%error, "cannot save the missing workspaces");
            }
        }
        Ok(expired_count)
    }

    /// Returns the outermost recorded directories that no longer exist, except workspaces on an unmounted file system.
    fn list_deleted_roots(&self) -> Result<Vec<PathBuf>> {
        let index = &self.journal.index;
        let workspaces = index.list_workspaces()?;
        let is_unmounted = |root: &Path| {
            let ancestor_device = root
                .ancestors()
                .find_map(|ancestor| fs::metadata(ancestor).ok())
                .map(|metadata| metadata.dev());
            workspaces.iter().any(|workspace| {
                *workspace.path == *root && Some(workspace.device) != ancestor_device
            })
        };

        let mut roots = Vec::new();
        for directory in index.list_directories(Path::new("/")) {
            if let Some(parent) = directory.parent()
                && index.get_head(parent)?.is_none()
                && index.get_head(&directory)?.is_some()
                && is_missing(&directory)
                && !is_unmounted(&directory)
            {
                roots.push(directory);
            }
        }
        Ok(roots)
    }

    /// Removes the former paths of retained files from `deletions`, because they contain those files' earlier history.
    fn exclude_move_sources(&self, deletions: &mut Deletions) -> Result<()> {
        let mut sources_by_target: HashMap<PathBuf, Vec<PathBuf>> = HashMap::new();
        for row in self.journal.index.list_subtree_versions(Path::new("/")) {
            let (path, version) = row?;
            if let Some(source) = version.entry.moved_from {
                sources_by_target.entry(path).or_default().push(source.0);
            }
        }

        let mut retained_paths: Vec<&PathBuf> = sources_by_target
            .keys()
            .filter(|target| !deletions.contains_key(*target))
            .collect();
        while let Some(path) = retained_paths.pop() {
            let sources = sources_by_target.get(path).into_iter().flatten();
            retained_paths.extend(sources.filter(|source| deletions.remove(*source).is_some()));
        }
        Ok(())
    }
}

fn is_missing(path: &Path) -> bool {
    fs::symlink_metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}
