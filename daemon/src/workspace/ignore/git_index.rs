//! Reads the paths that git tracks. No ignore pattern applies to them.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use belay_journal::FileStat;
use belay_platform::panics::catch_panic;
use gix_index::{File, decode::Options, hash::Kind};
use parking_lot::Mutex;

use crate::workspace::git::find_git_directories;

/// The index of one work tree. A query reads it again if git has replaced it.
pub struct GitIndex {
    work_tree: PathBuf,
    index_path: Option<PathBuf>,
    cache: Mutex<IndexCache>,
}

#[derive(Default)]
struct IndexCache {
    /// `None` until the index has been read.
    stat: Option<FileStat>,
    /// Sorted, and relative to the work tree.
    paths: Vec<Box<[u8]>>,
}

impl GitIndex {
    pub fn new(work_tree: &Path) -> Self {
        Self {
            work_tree: work_tree.into(),
            index_path: find_git_directories(work_tree)
                .map(|directories| directories.git_directory.join("index")),
            cache: Mutex::default(),
        }
    }

    /// Returns whether `path` is an entry of the index or, if `is_directory`, contains one.
    pub fn contains_path(&self, path: &Path, is_directory: bool) -> bool {
        let Ok(relative_path) = path.strip_prefix(&self.work_tree) else {
            return false;
        };
        let mut cache = self.cache.lock();
        // While the index is missing, as after the deletion of `.git`, its last entries still apply.
        if let Some(index_path) = &self.index_path
            && let Ok(stat) = rustix::fs::stat(index_path)
        {
            let stat = FileStat::from_stat(&stat);
            if cache
                .stat
                .is_none_or(|cached| !cached.has_same_metadata(&stat))
            {
                *cache = IndexCache {
                    stat: Some(stat),
                    paths: read_index_paths(index_path).unwrap_or_default(),
                };
            }
        }
        let paths = &cache.paths;
        let find_successor = |key: &[u8]| paths.get(paths.partition_point(|entry| **entry < *key));

        let key = relative_path.as_os_str().as_bytes();
        let prefix = [key, b"/"].concat();
        find_successor(key).is_some_and(|entry| **entry == *key)
            || is_directory
                && find_successor(&prefix).is_some_and(|entry| entry.starts_with(&prefix))
    }
}

/// Returns `None` if the index is unreadable or corrupt. The ignore patterns then apply to every path.
fn read_index_paths(index_path: &Path) -> Option<Vec<Box<[u8]>>> {
    if !index_path.is_file() {
        return None;
    }
    // The index does not name its hash function, but its checksum matches only one.
    let index = [Kind::Sha1, Kind::Sha256]
        .into_iter()
        .find_map(|hash_kind| {
            catch_panic(|| File::at(index_path, hash_kind, false, Options::default()).ok())
                .into_iter()
                .flatten()
                .next()
        })?;
    Some(
        index
            .entries()
            .iter()
            .map(|entry| entry.path(&index).to_vec().into())
            .collect(),
    )
}
