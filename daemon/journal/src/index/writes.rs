//! Inserts and removes versions, and maintains the tables that are derived from them.

use std::path::Path;

use belay_proto::{ContentHash, response::UntrackedReason};

use super::{
    Index,
    directories::DirectoryId,
    heads::{HEAD_BATCH_SIZE, VersionRow},
    table::encode_key,
};
use crate::{BlobRef, FileStat, LogOffset, PathState, PreviousPresence, Result, Version};

/// A new file of at least this size can be found by its hash from any path. A smaller one is not worth a row.
pub const MIN_DEDUP_BYTES: u64 = 16 << 10;
/// Short keys keep sled small. The row contains the complete hash.
const HASH_KEY_BYTES: usize = 8;

impl Index {
    /// Returns a stored blob whose hash has the same prefix as `hash`. The caller must compare the complete hashes.
    pub fn find_blob_by_hash(&self, hash: &ContentHash) -> Result<Option<BlobRef>> {
        self.blobs_by_hash.get(get_hash_key(hash))
    }

    pub fn update_cached_stat(
        &self,
        path: &Path,
        stat: Option<FileStat>,
        is_ignored: bool,
    ) -> Result<()> {
        let Some(key) = self.directories.get_path_key(path) else {
            return Ok(());
        };
        let Some(mut head) = self.heads.get(&key)? else {
            return Ok(());
        };

        head.entry.stat = stat;
        head.entry.is_ignored = is_ignored;
        self.heads.insert(&key, &head)
    }

    /// Overwrites the version of `path` at `version.offset`.
    pub(super) fn replace_version(&self, path: &Path, version: &Version) -> Result<()> {
        let key = self.directories.get_or_create_path_key(path)?;
        if self
            .heads
            .get(&key)?
            .is_some_and(|head| head.offset == version.offset)
        {
            self.heads.insert(&key, version)
        } else {
            self.older_versions
                .insert(encode_key(&key, version.offset), version)
        }
    }

    /// Inserts `rows`. The rows of each path must be in log order, and newer than its indexed versions.
    pub(super) fn insert_versions(&self, mut rows: Vec<VersionRow>) -> Result<()> {
        rows.sort_by(|(left_key, _), (right_key, _)| left_key.cmp(right_key));
        let rows_by_path: Vec<&[VersionRow]> = rows
            .chunk_by(|(left_key, _), (right_key, _)| left_key == right_key)
            .collect();
        let groups = rows_by_path.chunk_by(|left, right| {
            get_directory_if_new(left).is_some_and(|id| Some(id) == get_directory_if_new(right))
        });

        for batch in groups.flat_map(|group| group.chunks(HEAD_BATCH_SIZE)) {
            let is_batched = self
                .heads
                .try_insert_batch(batch.iter().filter_map(|path_rows| path_rows.last()))?;
            for path_rows in batch {
                if is_batched {
                    self.insert_older_versions(path_rows, None)?;
                } else {
                    self.insert_path_versions(path_rows)?;
                }
            }
        }
        Ok(())
    }

    /// Removes and returns the versions of `path` up to and including `last_offset`.
    pub(super) fn remove_versions_through(
        &self,
        path: &Path,
        last_offset: LogOffset,
    ) -> Result<Vec<Version>> {
        let Some(key) = self.directories.get_path_key(path) else {
            return Ok(Vec::new());
        };

        let removed_versions = self
            .list_versions_through(path, last_offset)
            .collect::<Result<Vec<_>>>()?;
        for version in &removed_versions {
            self.older_versions
                .remove(encode_key(&key, version.offset))?;
            self.remove_derived_rows(path, version)?;
        }

        if self
            .heads
            .get(&key)?
            .is_some_and(|head| head.offset <= last_offset)
        {
            self.heads.remove(&key)?;
            self.untracked_paths.remove(&key)?;
        }
        Ok(removed_versions)
    }

    /// Replaces the versions of `path` from `first_offset` through `last_offset` with a tombstone, and returns them.
    pub(super) fn replace_with_tombstone(
        &self,
        path: &Path,
        first_offset: LogOffset,
        last_offset: LogOffset,
    ) -> Result<Vec<Version>> {
        let Some(key) = self.directories.get_path_key(path) else {
            return Ok(Vec::new());
        };
        let mut versions = self
            .list_versions_through(path, last_offset)
            .collect::<Result<Vec<_>>>()?;
        versions.retain(|version| version.offset >= first_offset);

        // The tombstone is written first, so that a concurrent reader never finds a gap without one.
        for version in versions.iter().rev() {
            if version.offset == first_offset {
                self.replace_version(
                    path,
                    &Version {
                        change_id: None,
                        entry: version.entry.to_tombstone(),
                        ..*version
                    },
                )?;
            } else {
                self.older_versions
                    .remove(encode_key(&key, version.offset))?;
            }
            self.remove_derived_rows(path, version)?;
        }
        Ok(versions)
    }

    /// Removes the rows that refer to `version` of `path`.
    fn remove_derived_rows(&self, path: &Path, version: &Version) -> Result<()> {
        self.remove_acceptance(path, version.offset)?;
        match version.entry.state.get_blob() {
            Some(blob) if blob.size >= MIN_DEDUP_BYTES => {
                self.blobs_by_hash.remove(get_hash_key(&blob.hash))
            }
            _ => Ok(()),
        }
    }

    /// Inserts the rows of one path. The head is written last, so that a concurrent reader misses no version.
    fn insert_path_versions(&self, path_rows: &[VersionRow]) -> Result<()> {
        let (key, new_head) = &path_rows[path_rows.len() - 1];
        self.insert_older_versions(path_rows, self.heads.get(key)?.as_ref())?;
        self.heads.insert(key, new_head)
    }

    /// Updates every table except `heads` for the rows of one path, whose head was `old_head`.
    fn insert_older_versions(
        &self,
        path_rows: &[VersionRow],
        old_head: Option<&Version>,
    ) -> Result<()> {
        let mut previous_version = old_head;
        for (key, version) in path_rows {
            if let Some(previous_version) = previous_version {
                self.older_versions
                    .insert(encode_key(key, previous_version.offset), previous_version)?;
            }

            match (
                previous_version.map(|previous| previous.entry.state),
                version.entry.state,
            ) {
                (_, PathState::Untracked(reason)) if reason != UntrackedReason::NotWatched => {
                    self.untracked_paths.insert(key, &reason.into())?
                }
                (Some(PathState::Untracked(_)), _) => self.untracked_paths.remove(key)?,
                (None, PathState::File { blob, .. }) if blob.size >= MIN_DEDUP_BYTES => {
                    self.blobs_by_hash.insert(get_hash_key(&blob.hash), &blob)?
                }
                _ => {}
            }
            previous_version = Some(version);
        }
        Ok(())
    }
}

/// Returns the directory id of the path of `path_rows`, unless that path is known to have existed before them.
fn get_directory_if_new(path_rows: &[VersionRow]) -> Option<DirectoryId> {
    let (key, first_version) = &path_rows[0];
    let is_new = first_version.entry.previous_presence != PreviousPresence::Present;
    key.first_chunk().copied().filter(|_| is_new)
}

fn get_hash_key(hash: &ContentHash) -> &[u8] {
    &hash.0[..HASH_KEY_BYTES]
}
