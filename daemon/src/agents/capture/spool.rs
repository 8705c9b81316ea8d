//! The directory that holds one tool call's saved files. It is synced before the call, so it survives a power failure.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use belay_journal::{Attachments, ChangeInfo, FileStat, PathState};
use belay_platform::{
    allow_missing,
    durability::{replace_file, sync_path, sync_paths_below},
};
use belay_proto::FsPath;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::snapshot::{AttributionScope, Database, ReadLimits};

/// The parent of all spools, in the state directory.
const SPOOL_ROOT_NAME: &str = "captures";
const MANIFEST_NAME: &str = "manifest";
const CALL_NAME: &str = "call";
const TEMP_NAME: &str = "incomplete";
/// The age at which a spool is deleted even if its session never reported the end of the turn.
const MAX_SPOOL_AGE: Duration = Duration::from_hours(24);

pub struct Spool {
    directory: PathBuf,
}

/// Identifies the call of a spool, and describes its change if no hook ends it.
#[derive(Serialize, Deserialize)]
pub struct SpooledCall {
    pub scope_id: u64,
    pub change_info: ChangeInfo,
}

/// The paths that a tool call may change, each directory before its descendants.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    pub entries: Vec<CapturedEntry>,
}

#[derive(Serialize, Deserialize)]
pub struct CapturedEntry {
    pub path: FsPath,
    pub before: CapturedState,
    pub stat: Option<FileStat>,
    /// The attachments of the version in `before`.
    pub attachments: Attachments,
    pub is_ignored: bool,
    /// False if the content after the call must not be stored, since it is excluded or comes from an unstored path.
    pub can_store_result: bool,
    /// Whether the call can create a directory tree at this path.
    pub can_become_tree: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum CapturedState {
    /// A state that has no content, or whose content is in the journal.
    Known(PathState),
    /// The index of the copy in the spool.
    Spooled(usize),
}

impl Spool {
    /// Returns the spool of the call with `scope_id`. It need not exist.
    pub fn new(state_directory: &Path, session_id: u64, scope_id: u64) -> Self {
        Self {
            directory: state_directory.join(format!("{SPOOL_ROOT_NAME}/{session_id}-{scope_id}")),
        }
    }

    pub fn list_spools(state_directory: &Path) -> io::Result<Vec<Self>> {
        allow_missing(fs::read_dir(state_directory.join(SPOOL_ROOT_NAME)))?
            .into_iter()
            .flatten()
            .map(|entry| {
                Ok(Self {
                    directory: entry?.path(),
                })
            })
            .collect()
    }

    /// Deletes the spools of `session_id`, and the expired spools of all sessions.
    pub fn remove_session_spools(state_directory: &Path, session_id: u64) -> io::Result<()> {
        for spool in Self::list_spools(state_directory)? {
            let is_expired = || {
                spool
                    .directory
                    .metadata()
                    .and_then(|metadata| metadata.modified())
                    .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_SPOOL_AGE))
            };
            let name = spool.directory.file_name().unwrap_or_default();
            if name
                .to_string_lossy()
                .starts_with(&format!("{session_id}-"))
                || is_expired()
            {
                spool.remove_directory()?;
            }
        }
        Ok(())
    }

    pub fn get_copy_path(&self, index: usize) -> PathBuf {
        self.directory.join(index.to_string())
    }

    /// Copies the file or symlink at `path`, with its mode. A database is copied as its image.
    pub fn save_copy(&self, path: &Path, is_symlink: bool, index: usize) -> io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        if is_symlink {
            std::os::unix::fs::symlink(path.read_link()?, self.get_copy_path(index))
        } else if let Some(database) = Database::open_path(path) {
            let image = database.read_image(ReadLimits::STREAMING)?;
            let mut copy = fs::File::create(self.get_copy_path(index))?;
            image.content.copy_to(&mut copy)?;
            copy.set_permissions(path.metadata()?.permissions())
        } else {
            fs::copy(path, self.get_copy_path(index)).map(drop)
        }
    }

    /// Makes the spool durable and recoverable as that of `scope`, unless it is empty.
    pub fn commit_capture(&self, scope: &AttributionScope) -> io::Result<()> {
        if !self.directory.exists() {
            return Ok(());
        }
        let paths = fs::read_dir(&self.directory)?
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()?;
        let state_directory = self.directory.ancestors().nth(2);
        sync_paths_below(state_directory.unwrap_or(&self.directory), &paths)?;
        self.write_record(
            CALL_NAME,
            &SpooledCall {
                scope_id: scope.id,
                change_info: scope.change.info.clone(),
            },
        )?;
        sync_path(&self.directory)
    }

    /// Returns `None` if the spool was not committed, in which case its call has not started.
    pub fn read_call(&self) -> io::Result<Option<SpooledCall>> {
        self.read_record(CALL_NAME)
    }

    pub fn write_manifest(&self, manifest: &Manifest) -> io::Result<()> {
        if manifest.entries.is_empty() {
            return self.remove_directory();
        }
        fs::create_dir_all(&self.directory)?;
        self.write_record(MANIFEST_NAME, manifest)
    }

    /// Returns an empty manifest if nothing was captured.
    pub fn read_manifest(&self) -> io::Result<Manifest> {
        Ok(self.read_record(MANIFEST_NAME)?.unwrap_or_default())
    }

    /// Deletes the manifest first, and durably, so that no failure leaves one that lists deleted copies or recorded paths.
    pub fn remove_directory(&self) -> io::Result<()> {
        allow_missing(
            fs::remove_file(self.directory.join(MANIFEST_NAME))
                .and_then(|()| sync_path(&self.directory)),
        )?;
        allow_missing(fs::remove_dir_all(&self.directory)).map(drop)
    }

    fn write_record(&self, name: &str, record: &impl Serialize) -> io::Result<()> {
        replace_file(
            &self.directory.join(name),
            &self.directory.join(TEMP_NAME),
            &bincode::serde::encode_to_vec(record, bincode::config::standard())
                .map_err(io::Error::other)?,
        )
    }

    fn read_record<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        allow_missing(fs::read(self.directory.join(name)))?
            .map(|bytes| {
                bincode::serde::decode_from_slice(&bytes, bincode::config::standard())
                    .map(|(record, _)| record)
                    .map_err(io::Error::other)
            })
            .transpose()
    }
}
