//! Rejects a change to the content of a file that has no write permission bit.

use std::path::{Path, PathBuf};

use belay_journal::PathState;
use belay_proto::GuardKind;

use crate::writer::Transaction;

const WRITE_PERMISSION_BITS: u32 = 0o222;

#[derive(Debug, thiserror::Error)]
#[error("the file is read-only (mode {mode:04o})")]
pub struct ReadOnlyError {
    pub path: PathBuf,
    pub mode: u32,
}

/// Fails if `state` is a read-only file, unless `bypassed_guards` contains [`GuardKind::ReadOnly`].
pub(super) fn check_writable(
    path: &Path,
    state: PathState,
    bypassed_guards: &[GuardKind],
) -> Result<(), ReadOnlyError> {
    match state {
        PathState::File { mode, .. }
            if mode & WRITE_PERMISSION_BITS == 0
                && !bypassed_guards.contains(&GuardKind::ReadOnly) =>
        {
            Err(ReadOnlyError {
                path: path.into(),
                mode,
            })
        }
        _ => Ok(()),
    }
}

/// Returns an error for each read-only file whose content `transaction` changes. Deleting or moving one is allowed.
pub(super) fn find_read_only_files(
    transaction: &Transaction,
    bypassed_guards: &[GuardKind],
) -> Vec<ReadOnlyError> {
    let mut errors = Vec::new();
    for (path, _, write) in transaction.list_writes() {
        let source_path = write.moved_from.as_deref().unwrap_or(path);
        let old_state = transaction.get_pre_image(source_path).state;
        if write.state.has_content() && write.state.get_hash() != old_state.get_hash() {
            errors.extend(check_writable(source_path, old_state, bypassed_guards).err());
        }
    }
    errors
}
