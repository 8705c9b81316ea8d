//! A map and fast operations for absolute, resolved paths.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    ops::{Bound, Index},
    path::{Path, PathBuf},
};

/// Returns whether `a` and `b` are equal, or one is an ancestor of the other.
pub fn paths_overlap(a: &Path, b: &Path) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

/// A map from paths that finds a subtree quickly. It compares bytes, which is several times faster than components.
pub struct PathMap<V>(BTreeMap<Box<OsStr>, V>);

impl<V> Default for PathMap<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<V> Index<&Path> for PathMap<V> {
    type Output = V;

    fn index(&self, path: &Path) -> &V {
        &self.0[path.as_os_str()]
    }
}

impl<V> PathMap<V> {
    pub fn get(&self, path: &Path) -> Option<&V> {
        self.0.get(path.as_os_str())
    }

    pub fn get_mut(&mut self, path: &Path) -> Option<&mut V> {
        self.0.get_mut(path.as_os_str())
    }

    pub fn insert(&mut self, path: &Path, value: V) {
        self.0.insert(path.as_os_str().into(), value);
    }

    pub fn remove(&mut self, path: &Path) -> Option<V> {
        self.0.remove(path.as_os_str())
    }

    /// Iterates over `root` and its descendants.
    pub fn iter_subtree<'a>(
        &'a self,
        root: &Path,
    ) -> impl Iterator<Item = (&'a Path, &'a V)> + use<'a, V> {
        let prefix = root.join("").into_os_string();
        let root_entry = self.0.get_key_value(root.as_os_str());
        let descendants = self
            .0
            .range::<OsStr, _>((Bound::Excluded(prefix.as_os_str()), Bound::Unbounded));
        let descendants = descendants.take_while(move |(path, _)| {
            path.as_encoded_bytes()
                .starts_with(prefix.as_encoded_bytes())
        });
        root_entry
            .into_iter()
            .chain(descendants)
            .map(|(path, value)| (Path::new(path), value))
    }

    /// Removes `root` and its descendants, and returns their paths.
    pub fn remove_subtree(&mut self, root: &Path) -> Vec<PathBuf> {
        let paths: Vec<PathBuf> = self
            .iter_subtree(root)
            .map(|(path, _)| path.into())
            .collect();
        paths.iter().for_each(|path| drop(self.remove(path)));
        paths
    }
}

/// Appends `name` to `directory` with one allocation, where [`Path::join`] needs two.
pub fn join_file_name(directory: &Path, name: &OsStr) -> PathBuf {
    let mut path = PathBuf::with_capacity(directory.as_os_str().len() + 1 + name.len());
    path.extend([directory.as_os_str(), name]);
    path
}

/// Returns the directory with its trailing slash, and the file name. This is many times faster than [`Path::parent`].
pub fn split_file_name(path: &Path) -> (&[u8], &[u8]) {
    let bytes = path.as_os_str().as_encoded_bytes();
    bytes.split_at(memchr::memrchr(b'/', bytes).map_or(0, |slash| slash + 1))
}
