//! Makes files and directory entries survive a power failure.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

/// Above this many paths, one `syncfs` is faster than an `fsync` for each file and directory.
pub const MAX_PATHS_FOR_FSYNC: usize = 24;

pub fn sync_path(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Syncs `paths` and their ancestors up to and including `root`. All must be on the file system of `root`.
pub fn sync_paths_below(root: &Path, paths: &[PathBuf]) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if paths.len() > MAX_PATHS_FOR_FSYNC {
        return Ok(rustix::fs::syncfs(File::open(root)?)?);
    }
    let paths: BTreeSet<&Path> = paths
        .iter()
        .flat_map(|path| path.ancestors().take_while(|path| path.starts_with(root)))
        .collect();
    // A symlink cannot be opened, and is synced with its directory.
    paths
        .into_iter()
        .rev()
        .filter(|path| !path.is_symlink())
        .try_for_each(sync_path)
}

/// Replaces `path` through `temp_path`, so that a power failure leaves the old content or `content`.
///
/// The caller syncs the directory if the old content is not acceptable.
pub fn replace_file(path: &Path, temp_path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = File::create(temp_path)?;
    file.write_all(content)?;
    file.sync_data()?;
    fs::rename(temp_path, path)
}
