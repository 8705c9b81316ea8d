//! The files that hold one repository's snapshots.
//!
//! | Path | Content |
//! |---|---|
//! | `blobs/KEY` | Manifests, object lists, and git's mutable files, by SHA-256 |
//! | `mirror/` | git's objects, at their paths in the common directory |
//! | `changes` | One [`StateChange`] for each line, oldest first |
//! | `latest` | The [`LatestSnapshot`] |
//! | `scopes/` | One name for each running command, with the snapshot from before it |
//! | `exports/KEY/` | The snapshots that a client is reading |

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use belay_platform::{
    IoResultExt,
    durability::{replace_file, sync_path, sync_paths_below},
};
use belay_proto::ChangeId;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::{
    RepositoryError, Result, allow_missing,
    capture::CaptureCache,
    manifest::{Manifest, RelativePath},
};

/// The blob key of a manifest.
pub type SnapshotId = String;

pub struct RepositoryStorage {
    pub(super) directory: PathBuf,
    pub(super) cache: CaptureCache,
}

/// What one command or one undo did to a repository. A snapshot is `None` if there was no repository.
#[derive(Clone, Serialize, Deserialize)]
pub struct StateChange {
    /// Microseconds since the Unix epoch.
    pub time: i64,
    pub change_id: Option<ChangeId>,
    pub turn_id: Option<ChangeId>,
    pub before: Option<SnapshotId>,
    pub after: Option<SnapshotId>,
}

#[derive(Serialize, Deserialize)]
pub struct LatestSnapshot {
    /// Microseconds since the Unix epoch.
    pub time: i64,
    pub id: SnapshotId,
}

impl RepositoryStorage {
    pub(super) fn new(directory: PathBuf) -> Self {
        Self {
            directory,
            cache: CaptureCache::default(),
        }
    }

    /// Returns the directory that holds the objects of all snapshots.
    pub fn get_mirror_directory(&self) -> PathBuf {
        self.directory.join("mirror")
    }

    /// Returns the changes, oldest first.
    pub fn list_changes(&self) -> Result<Vec<StateChange>> {
        self.read_records("changes")
    }

    /// Appends `changes` durably.
    pub fn append_changes(&self, changes: &[StateChange]) -> Result<()> {
        let path = self.directory.join("changes");
        let result = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .and_then(|mut file| {
                file.write_all(&encode_records(changes))?;
                file.sync_data()
            })
            .and_then(|()| sync_path(&self.directory));
        Ok(result.with_path_context("write", &path)?)
    }

    pub fn find_latest_snapshot(&self) -> Result<Option<LatestSnapshot>> {
        Ok(self.read_records("latest")?.pop())
    }

    /// Replaces the file `name` durably.
    pub(super) fn replace_records(&self, name: &str, records: &[impl Serialize]) -> Result<()> {
        let path = self.directory.join(name);
        let result = replace_file(
            &path,
            &self.directory.join("incomplete"),
            &encode_records(records),
        )
        .and_then(|()| sync_path(&self.directory));
        Ok(result.with_path_context("write", &path)?)
    }

    /// Syncs `paths`, which are in this storage, and their ancestors up to the state directory.
    pub(super) fn sync_files(&self, paths: &[PathBuf]) -> Result<()> {
        let state_directory = self.directory.ancestors().nth(2).unwrap_or(&self.directory);
        Ok(sync_paths_below(state_directory, paths).with_path_context("sync", &self.directory)?)
    }

    pub(super) fn get_blob_path(&self, key: &str) -> PathBuf {
        self.directory.join("blobs").join(key)
    }

    /// Stores `content` without syncing it, and returns its key. Adds its size to `added_bytes` if it is new.
    pub(super) fn write_blob(&self, content: &[u8], added_bytes: &mut u64) -> Result<String> {
        let key = compute_key(content);
        let path = self.get_blob_path(&key);
        // A power failure can leave a truncated blob.
        if !path
            .metadata()
            .is_ok_and(|metadata| metadata.len() == content.len() as u64)
        {
            self.write_atomically(&path, content)?;
            *added_bytes += content.len() as u64;
        }
        Ok(key)
    }

    pub(super) fn read_blob(&self, key: &str) -> Result<Vec<u8>> {
        let path = self.get_blob_path(key);
        let content = fs::read(&path).with_path_context("read", &path)?;
        if compute_key(&content) == key {
            Ok(content)
        } else {
            Err(RepositoryError::Corrupt { path })
        }
    }

    pub(super) fn read_manifest(&self, id: &str) -> Result<Manifest> {
        self.read_json_blob(id)
    }

    pub(super) fn read_object_list(&self, key: &str) -> Result<Vec<RelativePath>> {
        self.read_json_blob(key)
    }

    fn read_json_blob<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        serde_json::from_slice(&self.read_blob(key)?).map_err(|_| RepositoryError::Corrupt {
            path: self.get_blob_path(key),
        })
    }

    fn read_records<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>> {
        let path = self.directory.join(name);
        let content = allow_missing(fs::read(&path))
            .with_path_context("read", &path)?
            .unwrap_or_default();
        // A line that a crash truncated is skipped. Its loss is still an entry in the journal, which an undo reports.
        Ok(content
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect())
    }

    fn write_atomically(&self, path: &Path, content: &[u8]) -> Result<()> {
        let temp_path = self.get_temp_path();
        let result = allow_missing(fs::remove_file(&temp_path))
            .and_then(|_| fs::write(&temp_path, content))
            .and_then(|()| fs::rename(&temp_path, path));
        Ok(result.with_path_context("write", path)?)
    }

    pub(super) fn get_temp_path(&self) -> PathBuf {
        self.get_blob_path("incomplete")
    }
}

pub fn compute_key(content: &[u8]) -> String {
    Sha256::digest(content)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn encode_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the stored types have only string keys")
}

/// Each record starts with a newline, which ends a truncated previous line.
fn encode_records(records: &[impl Serialize]) -> Vec<u8> {
    records
        .iter()
        .flat_map(|record| [b"\n".to_vec(), encode_json(record)])
        .flatten()
        .collect()
}
