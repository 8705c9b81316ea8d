//! Assigns ids to directories, and builds path keys from them.
//!
//! sled rewrites its keys many times, so they must be short. A path key is the id of the parent directory, the file
//! name, and a NUL byte that prevents one name from being a prefix of another.

use std::{
    collections::HashMap,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use belay_platform::path_map::{PathMap, join_file_name};
use belay_proto::FsPath;
use parking_lot::RwLock;

use super::table::Table;
use crate::Result;

pub const DIRECTORY_ID_BYTES: usize = 4;

pub type DirectoryId = [u8; DIRECTORY_ID_BYTES];

pub struct DirectoryTable {
    table: Table<FsPath>,
    cache: RwLock<DirectoryCache>,
}

/// All rows of the table, indexed in both directions.
#[derive(Default)]
struct DirectoryCache {
    ids: PathMap<DirectoryId>,
    paths: HashMap<DirectoryId, PathBuf>,
    next_id: u32,
}

impl DirectoryTable {
    pub fn from_table(table: Table<FsPath>) -> Result<Self> {
        let mut cache = DirectoryCache::default();
        for row in table.scan_all() {
            let (key, directory) = row?;
            // Pruning leaves gaps between the ids.
            cache.next_id = key
                .first_chunk()
                .copied()
                .map_or(cache.next_id, u32::from_be_bytes);
            cache.allocate_id(&directory);
        }
        Ok(Self {
            table,
            cache: cache.into(),
        })
    }

    pub fn get_id(&self, directory: &Path) -> Option<DirectoryId> {
        self.cache.read().ids.get(directory).copied()
    }

    /// Returns the id of `directory`, and allocates one if necessary. Only the thread that applies records may call it.
    pub fn get_or_create_id(&self, directory: &Path) -> Result<DirectoryId> {
        if let Some(id) = self.get_id(directory) {
            return Ok(id);
        }

        let id = self.cache.write().allocate_id(directory);
        self.table.insert(id, &directory.into())?;
        Ok(id)
    }

    /// Returns the key of `path`, or `None` if its parent directory has no id.
    pub fn get_path_key(&self, path: &Path) -> Option<Vec<u8>> {
        Some(encode_path_key(
            self.get_id(path.parent().unwrap_or(path))?,
            path,
        ))
    }

    /// Returns the key of a `path` that is about to receive a version.
    pub fn get_or_create_path_key(&self, path: &Path) -> Result<Vec<u8>> {
        Ok(encode_path_key(
            self.get_or_create_id(path.parent().unwrap_or(path))?,
            path,
        ))
    }

    /// Transfers the id of `from` to `to`. Returns `false`, and changes nothing, if `from` has no id or `to` has one.
    pub fn try_rename(&self, from: &Path, to: &Path) -> Result<bool> {
        let mut cache = self.cache.write();
        if cache.ids.get(to).is_some() {
            return Ok(false);
        }
        let Some(id) = cache.ids.remove(from) else {
            return Ok(false);
        };

        cache.insert(id, to);
        self.table.insert(id, &to.into())?;
        Ok(true)
    }

    /// Removes the directory with `id`, which no key may contain. Writers must be excluded.
    pub fn remove_id(&self, id: &DirectoryId) -> Result<()> {
        let mut cache = self.cache.write();
        if let Some(directory) = cache.paths.remove(id) {
            cache.ids.remove(&directory);
        }
        self.table.remove(id)
    }

    /// Returns the directory whose id is the prefix of `key`.
    pub fn get_directory(&self, key: &[u8]) -> PathBuf {
        key.first_chunk()
            .and_then(|id| self.cache.read().paths.get(id).cloned())
            .unwrap_or_default()
    }

    /// Returns the directories in the subtree of `root` that have an id.
    pub fn list_subtree(&self, root: &Path) -> Vec<(PathBuf, DirectoryId)> {
        self.cache
            .read()
            .ids
            .iter_subtree(root)
            .map(|(path, id)| (path.into(), *id))
            .collect()
    }
}

impl DirectoryCache {
    fn allocate_id(&mut self, directory: &Path) -> DirectoryId {
        let id = self.next_id.to_be_bytes();
        self.next_id += 1;
        self.insert(id, directory);
        id
    }

    fn insert(&mut self, id: DirectoryId, directory: &Path) {
        self.ids.insert(directory, id);
        self.paths.insert(id, directory.into());
    }
}

/// Returns the path for `key`, whose directory id belongs to `directory`.
pub fn decode_path_key(directory: &Path, key: &[u8]) -> PathBuf {
    join_file_name(
        directory,
        OsStr::from_bytes(&key[DIRECTORY_ID_BYTES..key.len() - 1]),
    )
}

fn encode_path_key(directory_id: DirectoryId, path: &Path) -> Vec<u8> {
    [
        &directory_id,
        path.file_name().unwrap_or_default().as_bytes(),
        b"\0",
    ]
    .concat()
}
