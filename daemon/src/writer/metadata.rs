//! Gives a restored path its stored owner and extended attributes, as far as the daemon's user is permitted to.

use std::{
    ffi::OsStr,
    fs::{File, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, fchown},
    },
    path::Path,
};

use belay_journal::{FileMetadata, PathState};
use belay_platform::directory_entry::DirectoryEntry;
use rustix::fs::{OFlags, fstat};
use xattr::FileExt;

use crate::snapshot::{DEFAULT_OWNER, read_file_metadata, read_metadata};

const OWNER_WRITE_BIT: u32 = 0o200;

/// Gives `file` the permission bits `mode`, and each part of `metadata` that the system permits.
///
/// The other parts are skipped. [`describe_missing_metadata`] names them afterwards.
pub fn set_file_metadata(file: &File, metadata: &FileMetadata, mode: u32) -> io::Result<()> {
    let current = read_file_metadata(file, &fstat(file)?);
    // A change of owner clears the setuid bit and the capabilities, so it comes first.
    if current.owner != metadata.owner {
        let (user_id, group_id) = metadata.owner.unwrap_or(*DEFAULT_OWNER);
        _ = fchown(file, Some(user_id), Some(group_id))
            .or_else(|_| fchown(file, None, Some(group_id)));
    }

    // Setting a `user.` attribute requires write permission, which an ACL can remove. Reverse order sets ACLs later.
    _ = file.set_permissions(Permissions::from_mode(mode | OWNER_WRITE_BIT));
    for (name, _) in &current.attributes {
        if !metadata
            .attributes
            .iter()
            .any(|(expected, _)| expected == name)
        {
            _ = file.remove_xattr(OsStr::from_bytes(name));
        }
    }
    for (name, value) in metadata.attributes.iter().rev() {
        _ = file.set_xattr(OsStr::from_bytes(name), value);
    }
    file.set_permissions(Permissions::from_mode(mode))
}

/// Gives `path`, which has `state`, the `expected` metadata unless staging already has. Returns its actual metadata.
pub fn complete_metadata(
    path: &Path,
    state: PathState,
    expected: Option<&FileMetadata>,
) -> FileMetadata {
    let actual = read_metadata(path);
    let Some(expected) = expected.filter(|expected| **expected != actual) else {
        return actual;
    };
    // The caller reports a failure, by comparing the result with `expected`.
    _ = set_path_metadata(path, state, expected);
    read_metadata(path)
}

/// Names the parts of `expected` that `actual` lacks, or returns `None` if there are none.
pub fn describe_missing_metadata(expected: &FileMetadata, actual: &FileMetadata) -> Option<String> {
    let (user_id, group_id) = expected.owner.unwrap_or(*DEFAULT_OWNER);
    let owner = (expected.owner != actual.owner).then(|| format!("owner {user_id}:{group_id}"));
    let attributes = expected
        .attributes
        .iter()
        .filter(|attribute| !actual.attributes.contains(attribute))
        .map(|(name, _)| format!("attribute {}", name.escape_ascii()));
    let parts: Vec<String> = owner.into_iter().chain(attributes).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

fn set_path_metadata(path: &Path, state: PathState, metadata: &FileMetadata) -> io::Result<()> {
    let entry = DirectoryEntry::open_parent(path)?;
    let (PathState::File { mode, .. } | PathState::Directory { mode }) = state else {
        let (user_id, group_id) = metadata.owner.unwrap_or(*DEFAULT_OWNER);
        return entry.set_owner(user_id, group_id);
    };
    let file = entry.open_file(OFlags::RDONLY)?;
    set_file_metadata(&file, metadata, mode)?;
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn describe_missing_metadata_names_owner_and_attributes() {
        let expected = FileMetadata {
            owner: Some((12, 34)),
            attributes: vec![("trusted.a".into(), vec![1]), ("user.b".into(), vec![2])],
        };
        let actual = FileMetadata {
            owner: None,
            attributes: expected.attributes[1..].into(),
        };
        assert_eq!(describe_missing_metadata(&expected, &expected), None);
        assert_eq!(
            describe_missing_metadata(&expected, &actual).unwrap(),
            "owner 12:34, attribute trusted.a"
        );
    }
}
