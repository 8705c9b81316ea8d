//! Reads the owner and the extended attributes of a path.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::unix::ffi::OsStringExt,
    path::Path,
    sync::LazyLock,
};

use belay_journal::FileMetadata;
use rustix::{fs::Stat, process};
use xattr::{FileExt, XAttrs};

/// The attributes that the system assigns to every file, or derives from its content.
const SYSTEM_ATTRIBUTES: [&str; 5] = [
    "security.selinux",
    "security.SMACK64",
    "security.ima",
    "security.evm",
    "com.apple.provenance",
];

/// The daemon's effective user ID and group ID.
pub static DEFAULT_OWNER: LazyLock<(u32, u32)> =
    LazyLock::new(|| (process::geteuid().as_raw(), process::getegid().as_raw()));

/// Returns the metadata of `file`, whose status is `stat`. A file without attributes costs one system call.
pub fn read_file_metadata(file: &File, stat: &Stat) -> FileMetadata {
    collect_metadata(stat, file.list_xattr(), |name| file.get_xattr(name))
}

/// Like [`read_file_metadata`], for a path that is not open. A symlink is not followed.
pub fn read_path_metadata(path: &Path, stat: &Stat) -> FileMetadata {
    collect_metadata(stat, xattr::list(path), |name| xattr::get(path, name))
}

/// Like [`read_path_metadata`], but reads the status too. The result is empty if `path` is inaccessible.
pub fn read_metadata(path: &Path) -> FileMetadata {
    rustix::fs::lstat(path)
        .map(|stat| read_path_metadata(path, &stat))
        .unwrap_or_default()
}

fn collect_metadata(
    stat: &Stat,
    names: io::Result<XAttrs>,
    read_value: impl Fn(&OsStr) -> io::Result<Option<Vec<u8>>>,
) -> FileMetadata {
    // Listing fails on a file system without attributes, and reading fails for an attribute that was just removed or
    // that the user may not read. In each case, there is nothing to store.
    let read_attribute = |name: OsString| {
        let value = read_value(&name).ok()??;
        Some((name.into_vec(), value))
    };
    let mut attributes: Vec<_> = names
        .into_iter()
        .flatten()
        .filter(|name| !SYSTEM_ATTRIBUTES.iter().any(|system| name == system))
        .filter_map(read_attribute)
        .collect();
    attributes.sort();
    FileMetadata {
        owner: Some((stat.st_uid, stat.st_gid)).filter(|owner| *owner != *DEFAULT_OWNER),
        attributes,
    }
}
