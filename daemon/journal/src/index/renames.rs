//! Moves the rows of a renamed workspace. The records in the log keep their original paths.

use std::path::{Path, PathBuf};

use belay_proto::{ChangeId, FsPath};

use super::Index;
use crate::{LogOffset, Result, format::WorkspaceRename};

impl WorkspaceRename {
    /// Replaces the prefix `from` of `path` with `to`, and returns whether `path` had that prefix.
    fn rewrite_path(&self, path: &mut FsPath) -> bool {
        let Ok(relative_path) = path.strip_prefix(&*self.from) else {
            return false;
        };
        path.0 = self.to.iter().chain(relative_path).collect();
        true
    }

    fn get_new_path(&self, old_path: &Path) -> PathBuf {
        let mut path = old_path.into();
        self.rewrite_path(&mut path);
        path.0
    }

    fn to_inverse(&self) -> Self {
        Self {
            from: self.to.clone(),
            to: self.from.clone(),
        }
    }
}

impl Index {
    /// Returns the current path for `recorded_path`, which is from the record at `offset`.
    pub fn translate_renamed_path(&self, recorded_path: &Path, offset: LogOffset) -> PathBuf {
        let mut path = recorded_path.into();
        for (rename_offset, rename) in self.cached_renames.read().iter() {
            if *rename_offset > offset {
                rename.rewrite_path(&mut path);
            }
        }
        path.0
    }

    /// The inverse of [`Index::translate_renamed_path`].
    pub fn get_recorded_path(&self, current_path: &Path, offset: LogOffset) -> FsPath {
        let mut path = current_path.into();
        for (rename_offset, rename) in self.cached_renames.read().iter().rev() {
            if *rename_offset > offset {
                rename.to_inverse().rewrite_path(&mut path);
            }
        }
        path
    }

    /// Returns the number of workspace renames. A cached path is valid only while this count is unchanged.
    pub fn count_renames(&self) -> usize {
        self.cached_renames.read().len()
    }

    /// Rewrites the paths in all tables for `rename`, which is recorded at `offset`.
    pub(super) fn apply_rename(&self, offset: LogOffset, rename: WorkspaceRename) -> Result<()> {
        // Moving the versions reassigns directory ids, so the old root keys must be removed first.
        let mut changes = self
            .list_overlapping_changes(&rename.from, ChangeId::MAX)?
            .collect::<Result<Vec<_>>>()?;
        changes.retain(|change| change.info.root.starts_with(&*rename.from));
        for change in &changes {
            self.remove_root_rows(change)?;
        }

        self.move_subtree_versions(&rename)?;
        for mut change in changes {
            rename.rewrite_path(&mut change.info.root);
            self.insert_root_rows(&change)?;
            self.changes.insert(change.id.to_be_bytes(), &change)?;
        }
        self.move_metadata(&rename)?;

        self.renames.insert(offset.to_be_bytes(), &rename)?;
        self.cached_renames.write().push((offset, rename));
        Ok(())
    }

    /// Rewrites the paths of workspaces, checkpoints, git heads and events.
    fn move_metadata(&self, rename: &WorkspaceRename) -> Result<()> {
        for (key, mut identity) in self.workspaces.scan_all().collect::<Result<Vec<_>>>()? {
            if rename.rewrite_path(&mut identity.path) {
                self.workspaces.remove(key)?;
                self.insert_workspace(&identity)?;
            }
        }

        for (key, mut checkpoint) in self.checkpoints.scan_all().collect::<Result<Vec<_>>>()? {
            if rename.rewrite_path(&mut checkpoint.root) {
                self.checkpoints.remove(key)?;
                self.insert_checkpoint(&checkpoint)?;
            }
        }

        self.git_heads
            .update_values(|git_head| rename.rewrite_path(&mut git_head.root))?;
        self.events.update_values(|request| {
            let mut is_modified = rename.rewrite_path(&mut request.root);
            for path in request
                .events
                .iter_mut()
                .filter_map(|event| event.path.as_mut())
            {
                is_modified |= rename.rewrite_path(path);
            }
            is_modified
        })
    }

    fn move_subtree_versions(&self, rename: &WorkspaceRename) -> Result<()> {
        for row in self.list_subtree_versions(&rename.from) {
            let (path, mut version) = row?;
            if let Some(moved_from) = &mut version.entry.moved_from
                && rename.rewrite_path(moved_from)
            {
                self.replace_version(&path, &version)?;
            }
        }

        // `from` can be a descendant of `to`. In this order, each path is vacated before it is reused.
        self.move_path_versions(&rename.from, rename)?;
        self.list_directories(&rename.from)
            .try_for_each(|directory| self.move_children(&directory, rename))
    }

    /// Transfers the id of `directory` to its new path, or moves each child if the new path already has an id.
    fn move_children(&self, directory: &Path, rename: &WorkspaceRename) -> Result<()> {
        if self
            .directories
            .try_rename(directory, &rename.get_new_path(directory))?
        {
            return Ok(());
        }
        self.list_children(directory)?
            .iter()
            .try_for_each(|(path, _)| self.move_path_versions(path, rename))
    }

    /// Merges the versions of `old_path` with those of its new path.
    fn move_path_versions(&self, old_path: &Path, rename: &WorkspaceRename) -> Result<()> {
        let new_path = rename.get_new_path(old_path);
        let mut versions = self.remove_versions_through(old_path, LogOffset::MAX)?;
        versions.extend(self.remove_versions_through(&new_path, LogOffset::MAX)?);
        versions.sort_by_key(|version| version.offset);

        let key = self.directories.get_or_create_path_key(&new_path)?;
        self.insert_versions(
            versions
                .into_iter()
                .map(|version| (key.clone().into(), version))
                .collect(),
        )
    }
}
