//! The paths that `belay protect` exempts from the bulk budget.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use parking_lot::RwLock;
use tempfile::NamedTempFile;

/// The file in the state directory. It contains absolute paths, each followed by a NUL byte.
const FILE_NAME: &str = "protected-paths";

pub struct ProtectedPaths {
    state_directory: PathBuf,
    paths: RwLock<BTreeSet<PathBuf>>,
}

impl ProtectedPaths {
    pub(super) fn new(state_directory: &Path) -> Self {
        Self {
            state_directory: state_directory.into(),
            paths: RwLock::default(),
        }
    }

    /// Loads the list from the state directory. A missing file is an empty list.
    pub fn load_file(&self) -> io::Result<()> {
        let content = match fs::read(self.state_directory.join(FILE_NAME)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            result => result?,
        };
        *self.paths.write() = content
            .split(|byte| *byte == 0)
            .filter(|path| !path.is_empty())
            .map(|path| OsStr::from_bytes(path).into())
            .collect();
        Ok(())
    }

    /// Applies `update` to the list, and saves the result durably. After an error, the list is unchanged.
    pub fn update_paths(&self, update: impl FnOnce(&mut BTreeSet<PathBuf>)) -> io::Result<()> {
        let mut paths = self.paths.write();
        let mut updated_paths = paths.clone();
        update(&mut updated_paths);

        let mut file = NamedTempFile::new_in(&self.state_directory)?;
        for path in &updated_paths {
            file.write_all(&[path.as_os_str().as_bytes(), b"\0"].concat())?;
        }
        file.as_file().sync_all()?;
        file.persist(self.state_directory.join(FILE_NAME))?;
        *paths = updated_paths;
        File::open(&self.state_directory)?.sync_all()
    }

    /// Replaces the prefix `old_root` of each listed path with `new_root`.
    pub fn move_paths(&self, old_root: &Path, new_root: &Path) -> io::Result<()> {
        if self.list_paths(old_root).is_empty() {
            return Ok(());
        }
        let move_path = |path: &PathBuf| match path.strip_prefix(old_root) {
            Ok(relative_path) => new_root.iter().chain(relative_path).collect(),
            Err(_) => path.clone(),
        };
        self.update_paths(|paths| *paths = paths.iter().map(move_path).collect())
    }

    /// Returns the listed paths that are `directory` or its descendants.
    pub fn list_paths(&self, directory: &Path) -> Vec<PathBuf> {
        self.paths
            .read()
            .iter()
            .filter(|path| path.starts_with(directory))
            .cloned()
            .collect()
    }

    /// Returns whether `path` or one of its ancestors is listed.
    pub fn covers_path(&self, path: &Path) -> bool {
        let paths = self.paths.read();
        !paths.is_empty() && path.ancestors().any(|ancestor| paths.contains(ancestor))
    }
}
