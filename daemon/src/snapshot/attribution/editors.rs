//! What editors have reported about their files.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

/// An editor that crashes never reports that it closed its files.
const MAX_OPEN_PATH_COUNT: usize = 10_000;

#[derive(Default)]
pub struct EditorFiles {
    open_paths: Mutex<HashSet<PathBuf>>,
    /// The paths whose current content is a save that is being recorded.
    saved_paths: Mutex<Vec<PathBuf>>,
}

impl EditorFiles {
    pub fn set_open(&self, path: &Path, is_open: bool) {
        let mut open_paths = self.open_paths.lock();
        if !is_open {
            open_paths.remove(path);
            return;
        }
        if open_paths.len() == MAX_OPEN_PATH_COUNT {
            open_paths.clear();
        }
        open_paths.insert(path.into());
    }

    /// Calls `record_writes`, during which a write to `path` is the user's.
    pub fn run_with_saved_path<T>(&self, path: &Path, record_writes: impl FnOnce() -> T) -> T {
        self.saved_paths.lock().push(path.into());
        let result = record_writes();
        self.saved_paths
            .lock()
            .retain(|saved_path| saved_path != path);
        result
    }

    pub(super) fn is_open(&self, path: &Path) -> bool {
        self.open_paths.lock().contains(path)
    }

    pub(super) fn is_saved(&self, path: &Path) -> bool {
        self.saved_paths
            .lock()
            .iter()
            .any(|saved_path| saved_path == path)
    }
}
