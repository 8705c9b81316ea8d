//! Looks up versions. The methods of the same names on [`crate::Journal`] document the results.

use std::{
    iter,
    path::{Path, PathBuf},
};

use belay_platform::parallel;
use belay_proto::response::UntrackedReason;

use super::{
    Index,
    directories::{DirectoryId, decode_path_key},
    table::encode_key,
};
use crate::{LogOffset, Result, Version};

/// The number of index lookups that take about one millisecond, which is worth a parallel task.
pub const LOOKUPS_PER_TASK: usize = 128;

impl Index {
    pub fn get_head(&self, path: &Path) -> Result<Option<Version>> {
        self.directories
            .get_path_key(path)
            .map_or(Ok(None), |key| self.heads.get(&key))
    }

    pub fn get_version(&self, path: &Path, offset: LogOffset) -> Result<Option<Version>> {
        let Some(key) = self.directories.get_path_key(path) else {
            return Ok(None);
        };
        match self.heads.get(&key)? {
            Some(head) if head.offset != offset => {
                self.older_versions.get(encode_key(&key, offset))
            }
            head => Ok(head),
        }
    }

    pub fn get_predecessor(&self, path: &Path, offset: LogOffset) -> Result<Option<Version>> {
        self.list_versions_before(path, offset).next().transpose()
    }

    pub fn list_versions(&self, path: &Path) -> impl Iterator<Item = Result<Version>> + use<> {
        self.list_versions_through(path, LogOffset::MAX)
    }

    pub fn list_versions_through(
        &self,
        path: &Path,
        last_offset: LogOffset,
    ) -> impl Iterator<Item = Result<Version>> + use<> {
        let head = self.get_head(path).transpose();
        let older_versions = match &head {
            // A concurrent write can move this head to `older_versions`, so its offset bounds the scan.
            Some(Ok(head)) => Some(
                self.list_versions_before(path, head.offset.min(last_offset.saturating_add(1))),
            ),
            _ => None,
        };

        let head = head.filter(|head| !head.as_ref().is_ok_and(|head| head.offset > last_offset));
        head.into_iter().chain(older_versions.into_iter().flatten())
    }

    pub fn list_older_versions(
        &self,
        path: &Path,
    ) -> impl Iterator<Item = Result<Version>> + use<> {
        let rows = self
            .directories
            .get_path_key(path)
            .map(|key| self.older_versions.scan_prefix(&key));
        rows.into_iter().flatten().map(|row| Ok(row?.1))
    }

    pub fn list_children(&self, directory: &Path) -> Result<Vec<(PathBuf, Version)>> {
        let Some(directory_id) = self.directories.get_id(directory) else {
            return Ok(Vec::new());
        };
        let rows = self.heads.list_children(&directory_id)?;
        Ok(rows
            .into_iter()
            .map(|(key, head)| (decode_path_key(directory, &key), head))
            .collect())
    }

    pub fn list_directories(&self, root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        self.directories
            .list_subtree(root)
            .into_iter()
            .map(|(directory, _)| directory)
    }

    pub fn list_subtree_heads(
        &self,
        root: &Path,
    ) -> impl Iterator<Item = Result<(PathBuf, Version)>> + use<'_> {
        let root_head = self
            .get_head(root)
            .transpose()
            .map(|head| Ok((root.to_owned(), head?)));
        let descendant_heads = self.list_directories(root).flat_map(|directory| {
            match self.list_children(&directory) {
                Ok(heads) => heads.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        });
        root_head.into_iter().chain(descendant_heads)
    }

    pub fn filter_map_heads<T: Send>(
        &self,
        root: &Path,
        map_head: impl Fn(&dyn Fn() -> PathBuf, Version) -> Option<T> + Sync,
    ) -> Result<Vec<T>> {
        let map_children = |(directory, directory_id): &(PathBuf, DirectoryId)| -> Result<Vec<T>> {
            let rows = self.heads.list_children(directory_id)?.into_iter();
            Ok(rows
                .filter_map(|(key, head)| map_head(&|| decode_path_key(directory, &key), head))
                .collect())
        };
        let descendant_values = parallel::map_items_batched(
            &self.directories.list_subtree(root),
            LOOKUPS_PER_TASK,
            map_children,
        )?;

        let root_value = self
            .get_head(root)?
            .and_then(|head| map_head(&|| root.into(), head));
        Ok(root_value
            .into_iter()
            .chain(descendant_values.into_iter().flatten())
            .collect())
    }

    pub fn list_subtree_versions(
        &self,
        root: &Path,
    ) -> impl Iterator<Item = Result<(PathBuf, Version)>> + use<'_> {
        let heads = self.list_subtree_heads(root);

        // The older versions are read after all heads, so a head that is replaced concurrently is not missed.
        let root = root.to_owned();
        let older_versions = iter::once_with(move || self.list_subtree_older_versions(&root));
        heads.chain(older_versions.flatten())
    }

    pub fn list_untracked(&self, root: &Path) -> Result<Vec<(PathBuf, UntrackedReason)>> {
        let mut untracked_paths = Vec::new();
        for row in self.untracked_paths.scan_all() {
            let (key, reason) = row?;
            let path = decode_path_key(&self.directories.get_directory(&key), &key);
            if path.starts_with(root) {
                untracked_paths.push((path, reason.into()));
            }
        }

        untracked_paths.sort();
        Ok(untracked_paths)
    }

    /// Iterates over the versions of `path` before `end_offset`, newest first. The head is never included.
    fn list_versions_before(
        &self,
        path: &Path,
        end_offset: LogOffset,
    ) -> impl Iterator<Item = Result<Version>> + use<> {
        let rows = self.directories.get_path_key(path).map(|key| {
            self.older_versions
                .scan_range(encode_key(&key, 0)..encode_key(&key, end_offset))
        });
        rows.into_iter().flatten().rev().map(|row| Ok(row?.1))
    }

    fn list_subtree_older_versions(
        &self,
        root: &Path,
    ) -> impl Iterator<Item = Result<(PathBuf, Version)>> + use<'_> {
        let root_versions: Vec<_> = self
            .list_older_versions(root)
            .map(|version| Ok((root.to_owned(), version?)))
            .collect();
        let descendant_versions = self.directories.list_subtree(root).into_iter().flat_map(
            |(directory, directory_id)| {
                self.older_versions
                    .scan_prefix(&directory_id)
                    .map(move |row| {
                        let (key, version) = row?;
                        let path_key = &key[..key.len() - size_of::<LogOffset>()];
                        Ok((decode_path_key(&directory, path_key), version))
                    })
            },
        );
        root_versions.into_iter().chain(descendant_versions)
    }
}
