//! Directory snapshots for comparing the state of a workspace.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

/// Maps each relative path to its mode and its content or symlink target.
pub type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

/// Reads every entry below `root` without following symlinks. Skips entries that disappear.
pub fn read_tree(root: &Path) -> Tree {
    let mut tree = Tree::new();
    let mut pending_directories = vec![root.to_owned()];

    while let Some(directory) = pending_directories.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten() {
            let path = entry.unwrap().path();
            let Ok(metadata) = path.symlink_metadata() else {
                continue;
            };
            let content = if metadata.is_file() {
                fs::read(&path)
            } else {
                fs::read_link(&path).map(|target| target.into_os_string().into_vec())
            };

            tree.insert(
                path.strip_prefix(root).unwrap().into(),
                (metadata.permissions().mode(), content.unwrap_or_default()),
            );
            if metadata.is_dir() {
                pending_directories.push(path);
            }
        }
    }
    tree
}
