//! Finds the files that a command deleted from a `.git` that still exists. The client recreates them.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use belay_proto::write::DeletedGitFile;

use super::{
    RepositoryLocation, RepositoryStorage, Result,
    manifest::{Manifest, RelativePath},
};

/// The mode with which git creates objects.
const OBJECT_MODE: u32 = 0o444;

impl RepositoryStorage {
    /// Returns the entries of the snapshot `before` that are missing at `location`, without the objects. Parents come first.
    ///
    /// With `after`, these are only the entries that it lacks and that git itself would not have deleted.
    pub fn list_deleted_files(
        &self,
        location: &RepositoryLocation,
        before: &str,
        after: Option<&str>,
    ) -> Result<Vec<DeletedGitFile>> {
        let manifest = self.read_manifest(before)?;
        let after = after.map(|id| self.read_manifest(id)).transpose()?;
        let mut files = Vec::new();
        for path in list_lost_paths(location, &manifest, after.as_ref()) {
            let destination = location.common_directory.join(&path.0);
            if destination.symlink_metadata().is_err() {
                files.push(DeletedGitFile {
                    source: self.export_snapshot(before)?.join(&path.0).into(),
                    destination: destination.into(),
                    mode: manifest.entries[path].mode,
                });
            }
        }
        Ok(files)
    }

    /// Returns the objects of the snapshot `before` that are neither in `after` nor at `location`.
    pub fn list_deleted_objects(
        &self,
        location: &RepositoryLocation,
        before: &str,
        after: Option<&str>,
    ) -> Result<Vec<DeletedGitFile>> {
        let remaining_objects = after
            .map(|id| self.read_objects(id))
            .transpose()?
            .unwrap_or_default();
        let mirror = self.get_mirror_directory();
        Ok(self
            .read_objects(before)?
            .difference(&remaining_objects)
            .map(|path| DeletedGitFile {
                source: mirror.join(path).into(),
                destination: location.common_directory.join(path).into(),
                mode: OBJECT_MODE,
            })
            .filter(|file| !file.destination.exists())
            .collect())
    }

    /// Returns whether `after` lacks files of `before` for a reason other than git's own maintenance, which adds a pack.
    pub(super) fn has_lost_files(
        &self,
        location: &RepositoryLocation,
        before: &str,
        after: &str,
    ) -> Result<bool> {
        let (old, new) = (self.read_manifest(before)?, self.read_manifest(after)?);
        Ok(!list_lost_paths(location, &old, Some(&new)).is_empty()
            || old.object_list != new.object_list
                && self
                    .read_objects(after)?
                    .is_subset(&self.read_objects(before)?))
    }

    /// Returns whether git can read no repository in the snapshot `after`, although it can in `before`.
    pub fn is_damaged(&self, before: &str, after: &str) -> Result<bool> {
        let (before, after) = (self.read_manifest(before)?, self.read_manifest(after)?);
        Ok(["config", "reftable/tables.list"]
            .into_iter()
            .map(|path| RelativePath(path.into()))
            .any(|path| before.entries.contains_key(&path) && !after.entries.contains_key(&path)))
    }

    fn read_objects(&self, id: &str) -> Result<BTreeSet<PathBuf>> {
        let objects = self.read_object_list(&self.read_manifest(id)?.object_list)?;
        Ok(objects.into_iter().map(|path| path.0).collect())
    }
}

/// Returns the entries of `before` that `after` has lost, or all if there is no `after`.
///
/// Refs and their reflogs are omitted if git could have deleted them, since the client restores those by running git.
fn list_lost_paths<'a>(
    location: &RepositoryLocation,
    before: &'a Manifest,
    after: Option<&Manifest>,
) -> Vec<&'a RelativePath> {
    let Some(after) = after else {
        return before.entries.keys().collect();
    };
    let is_deleted = |path: &Path| {
        let path = RelativePath(path.into());
        before.entries.contains_key(&path) && !after.entries.contains_key(&path)
    };
    let own_directory = location
        .git_directory
        .strip_prefix(&location.common_directory)
        .unwrap_or("".as_ref());
    // git never deletes one of these. If one is deleted, so are the entries below it that `after` lacks.
    let mut lost_roots: Vec<PathBuf> = [
        "config",
        "info",
        "logs",
        "reftable",
        "modules",
        "refs/heads",
    ]
    .into_iter()
    .map(PathBuf::from)
    .chain([own_directory.join("index")])
    .filter(|path| is_deleted(path))
    .collect();
    lost_roots.push("hooks".into());

    let is_lost = |path: &&RelativePath| {
        lost_roots.iter().any(|root| path.0.starts_with(root)) && is_deleted(&path.0)
    };
    before.entries.keys().filter(is_lost).collect()
}
