//! Identifies a directory by its device, inode and birth time, which a rename does not change.

use std::{fs::Metadata, io, os::unix::fs::MetadataExt, path::Path, time::UNIX_EPOCH};

use belay_journal::WorkspaceIdentity;
use belay_proto::Timestamp;

/// Reads the identity of the directory at `path`. Fails for any other file type, including a
/// symlink.
pub fn read_identity(path: &Path) -> io::Result<WorkspaceIdentity> {
    let metadata = path.symlink_metadata()?;
    if !metadata.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }

    Ok(WorkspaceIdentity {
        path: path.into(),
        device: metadata.dev(),
        inode: metadata.ino(),
        birth_time: get_birth_time(&metadata),
    })
}

/// Returns whether `path` is the directory that `identity` describes, whatever `identity.path` is.
pub fn has_identity(path: &Path, identity: &WorkspaceIdentity) -> bool {
    read_identity(path).is_ok_and(|actual| {
        actual.device == identity.device
            && actual.inode == identity.inode
            && actual.birth_time == identity.birth_time
    })
}

/// Returns the creation time in `metadata`, or `None` if the file system does not store one.
pub fn get_birth_time(metadata: &Metadata) -> Option<Timestamp> {
    let since_epoch = metadata.created().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(Timestamp(since_epoch.as_micros() as i64))
}
