//! Rollback data for files that `.belayignore` excludes.
//!
//! The journal must not hold their content, so their steps have blobs with a hash but no address. For the duration
//! of the write, the old content is in a backup file in the same directory.

use belay_journal::{Intent, PathState, WriteStep};
use belay_platform::IoResultExt;

use super::{
    Result, WriteError,
    durability::sync_directories,
    temp_files::{TempRole, get_temp_path, write_private_file},
};
use crate::snapshot::{Content, ReadLimits, read_snapshot_with_limits};

/// Returns whether `state` has content that is not in the journal.
pub fn is_unstored(state: &PathState) -> bool {
    state.get_blob().is_some_and(|blob| !blob.is_stored())
}

pub fn is_excluded_step(step: &WriteStep) -> bool {
    is_unstored(&step.before) || is_unstored(&step.after)
}

/// Durably copies each unstored `before` version of `intent` to its backup file, with mode 0600.
pub fn write_backups(intent: &Intent) -> Result<()> {
    let mut has_backups = false;
    for (index, step) in intent
        .steps
        .iter()
        .enumerate()
        .filter(|(_, step)| is_unstored(&step.before))
    {
        let snapshot = read_snapshot_with_limits(&step.path, ReadLimits::IN_MEMORY)
            .with_path_context("read", &step.path)?;
        let Some(bytes) = snapshot
            .content
            .as_bytes()
            .filter(|_| snapshot.state == step.before)
        else {
            return Err(WriteError::from_concurrent_write(&step.path));
        };

        write_private_file(&get_temp_path(intent, index, TempRole::Backup), bytes)
            .with_path_context("write a temporary backup of", &step.path)?;
        has_backups = true;
    }
    if has_backups {
        sync_directories(intent)
    } else {
        Ok(())
    }
}

/// Returns the location of the content of `state`, which is a version of step `index`.
///
/// An unstored version is loaded from the step's temporary files. Returns `None` if they do not contain it.
pub fn find_step_content(
    intent: &Intent,
    index: usize,
    state: &PathState,
) -> Result<Option<Content>> {
    if !is_unstored(state) {
        return Ok(Some(Content::Stored));
    }
    for role in [TempRole::Backup, TempRole::Exchange] {
        let path = get_temp_path(intent, index, role);
        let snapshot = read_snapshot_with_limits(&path, ReadLimits::IN_MEMORY)
            .with_path_context("read", &path)?;
        if snapshot.state.get_blob() == state.get_blob() {
            return Ok(Some(snapshot.content));
        }
    }
    Ok(None)
}

/// Returns the location of the `before` version of step `index`. Fails if its backup is missing.
pub fn get_rollback_content(intent: &Intent, index: usize) -> Result<Content> {
    let step = &intent.steps[index];
    find_step_content(intent, index, &step.before)?.ok_or_else(|| WriteError::BackupMissing {
        path: step.path.to_path_buf(),
    })
}
