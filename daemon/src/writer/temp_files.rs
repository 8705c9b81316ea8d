//! Names, creates and removes the temporary files of an intent.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use belay_journal::{Intent, WriteStep};
use belay_platform::{
    IoResultExt,
    directory_entry::{DirectoryEntry, is_not_found},
    failpoint::evaluate_failpoint,
    parallel,
};

use super::{Result, backup::is_excluded_step, staging::STEPS_PER_TASK};
use crate::snapshot::format_temp_name;

/// The purpose of a temporary file. The discriminant is the top two bits of the index in the file name.
#[derive(Clone, Copy)]
pub enum TempRole {
    /// The new file before the exchange, and the old one after it.
    Exchange = 0,
    /// A copy of an old version that the journal must not store.
    Backup = 1,
    /// The old version, staged again for a rollback on a file system without atomic exchange.
    Rollback = 2,
}

/// The occasion of a cleanup, which determines the temporary files that can exist.
#[derive(Clone, Copy, PartialEq)]
pub enum CleanupPhase {
    AfterExecution,
    /// Only a crash or a failed rollback leaves a [`TempRole::Rollback`] file behind.
    Recovery,
}

/// Returns the path of the temporary file with `role` for step `index` of `intent`.
pub fn get_temp_path(intent: &Intent, index: usize, role: TempRole) -> PathBuf {
    build_temp_path(intent.temp_name_nonce, index, &intent.steps[index], role)
}

/// Creates `path` with mode 0600 and the content `bytes`, and syncs it.
pub fn write_private_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = DirectoryEntry::open_parent(path)?.create_file()?;
    file.write_all(bytes)?;
    file.sync_all()
}

/// Removes the temporary files that were created with `nonce` for the steps of `intent`.
pub fn remove_temp_files(intent: &Intent, nonce: u64, phase: CleanupPhase) -> Result<()> {
    evaluate_failpoint("cleanup")
        .with_path_context("remove temporary files in", &intent.info.root)?;

    let steps: Vec<_> = intent.steps.iter().enumerate().collect();
    parallel::map_items_batched(&steps, STEPS_PER_TASK, |&(index, step)| -> Result<()> {
        let remove_temp_file = |role| remove_if_present(&build_temp_path(nonce, index, step, role));
        remove_temp_file(TempRole::Exchange)?;
        if is_excluded_step(step) {
            remove_temp_file(TempRole::Backup)?;
        }
        if phase == CleanupPhase::Recovery {
            remove_temp_file(TempRole::Rollback)?;
        }
        Ok(())
    })?;
    Ok(())
}

fn build_temp_path(nonce: u64, index: usize, step: &WriteStep, role: TempRole) -> PathBuf {
    let directory = step
        .path
        .ancestors()
        .nth(usize::from(step.temp_ancestor_depth) + 1)
        .unwrap_or(Path::new("/"));
    directory.join(format_temp_name(nonce, index as u32 | (role as u32) << 30))
}

fn remove_if_present(path: &Path) -> Result<()> {
    // On a read-only file system, unlinking fails even if the file does not exist, so existence is checked separately.
    let result = DirectoryEntry::open_parent(path).and_then(|entry| {
        entry
            .remove_file()
            .or_else(|error| entry.read_stat().and(Err(error)))
    });
    match result {
        Err(error) if is_not_found(&error) => Ok(()),
        result => Ok(result.with_path_context("remove", path)?),
    }
}

#[cfg(test)]
mod tests {
    use belay_journal::PathState;

    use super::*;

    #[test]
    fn build_temp_path_encodes_role_and_skips_new_ancestors() {
        let step = WriteStep {
            path: Path::new("/root/new/file").into(),
            before: PathState::Absent,
            after: PathState::Absent,
            moved_from: None,
            audit_log: None,
            temp_ancestor_depth: 1,
            is_in_place: false,
        };
        assert_eq!(
            build_temp_path(0xab, 3, &step, TempRole::Rollback),
            Path::new("/root/.belay-00000000000000ab80000003.tmp")
        );
    }
}
