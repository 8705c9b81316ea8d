//! Executes the steps of an intent, verifies each file that they displace, and rolls back if any step fails.

mod apply;
mod rollback;

use std::{
    fs::{File, Permissions},
    io,
    os::unix::fs::{FileExt, PermissionsExt},
    path::PathBuf,
};

use belay_journal::{Intent, PathState, WriteStep};
use belay_platform::{
    IoResultExt,
    directory_entry::{DirectoryEntry, get_permission_bits, is_not_found},
    failpoint::evaluate_failpoint,
};
use belay_proto::response::ChangeKind;
use parking_lot::Mutex;

use super::{
    Result, WriteError, Writer,
    backup::is_excluded_step,
    durability::sync_directories,
    staging::StepInput,
    temp_files::{CleanupPhase, TempRole, get_temp_path, remove_temp_files},
};
use crate::snapshot::{LockedPaths, PathSnapshot, create_external_change};

#[derive(Clone, Copy, PartialEq)]
pub enum StepOutcome {
    Applied,
    /// The step was to remove a directory that is not empty.
    Skipped,
}

pub enum ExecutionFailure {
    /// Every path has its previous state.
    RolledBack(WriteError),
    /// The rollback or the cleanup failed, so the intent must stay open for recovery.
    Unresolved(WriteError),
}

/// A file system operation that was performed for a step, which determines how to roll it back.
#[derive(Clone, Copy)]
enum CompletedAction {
    /// The old file was renamed to the temporary path.
    MovedToTemp,
    /// The new file was renamed to a path that did not exist.
    Created,
    Exchanged,
    /// The new file was renamed over the old one, which now exists only in the journal or as a backup.
    Renamed,
    Overwritten,
    RemovedDirectory {
        mode: u32,
    },
    CreatedDirectory,
    ChangedMode {
        previous_mode: u32,
    },
}

struct IntentExecutor<'a> {
    writer: &'a Writer,
    locked_paths: &'a LockedPaths<'a>,
    intent: &'a Intent,
    inputs: &'a [StepInput<'a>],
    /// Each action with the index of its step, in order of completion.
    completed_actions: Mutex<Vec<(usize, CompletedAction)>>,
}

/// Durably applies the steps of `intent`, and returns the outcome of each. `inputs` has one item for each step.
pub fn execute_intent(
    writer: &Writer,
    locked_paths: &LockedPaths,
    intent: &Intent,
    inputs: &[StepInput],
) -> Result<Vec<StepOutcome>, ExecutionFailure> {
    let executor = IntentExecutor {
        writer,
        locked_paths,
        intent,
        inputs,
        completed_actions: Mutex::default(),
    };
    let clean_up = || {
        remove_temp_files(intent, intent.temp_name_nonce, CleanupPhase::AfterExecution)?;
        sync_directories(intent)
    };

    let write_error = match executor.apply_steps() {
        Ok(outcomes) => {
            clean_up().map_err(|error| {
                ExecutionFailure::Unresolved(WriteError::CleanupFailed {
                    source: error.into(),
                })
            })?;
            return Ok(outcomes);
        }
        Err(error) => error,
    };

    if let Err(rollback_error) = executor.roll_back_steps() {
        return Err(ExecutionFailure::Unresolved(WriteError::RollbackFailed {
            write_error: write_error.into(),
            source: rollback_error.into(),
        }));
    }
    match clean_up() {
        Ok(()) => Err(ExecutionFailure::RolledBack(write_error)),
        // Recovery repeats the cleanup, and reports its error if it persists.
        Err(_) => Err(ExecutionFailure::Unresolved(write_error)),
    }
}

impl ExecutionFailure {
    pub fn into_error(self) -> WriteError {
        match self {
            Self::RolledBack(error) | Self::Unresolved(error) => error,
        }
    }
}

impl IntentExecutor<'_> {
    /// Durably records `snapshot`, which another program wrote to the path of `step`.
    fn record_concurrent_write(&self, step: &WriteStep, snapshot: PathSnapshot) -> Result<()> {
        if snapshot.state.has_content() && !is_excluded_step(step) {
            let change = create_external_change(ChangeKind::Save, &self.intent.info.root);
            self.writer
                .record_unless_excluded(self.locked_paths, &step.path, snapshot, &change)?;
        }
        Ok(())
    }

    fn get_exchange_path(&self, index: usize) -> PathBuf {
        get_temp_path(self.intent, index, TempRole::Exchange)
    }

    fn evaluate_failpoint(&self, name: &str) -> Result<()> {
        Ok(evaluate_failpoint(name).with_path_context("write in", &self.intent.info.root)?)
    }
}

/// Runs `operation` on the path of `step`. A missing or unexpected entry is reported as a concurrent write.
fn with_step_entry<T>(
    step: &WriteStep,
    operation: impl FnOnce(&DirectoryEntry) -> io::Result<T>,
) -> Result<T> {
    match DirectoryEntry::open_parent(&step.path).and_then(|entry| operation(&entry)) {
        Err(error) if is_not_found(&error) || error.kind() == io::ErrorKind::AlreadyExists => {
            Err(WriteError::from_concurrent_write(&step.path))
        }
        result => Ok(result.with_path_context("write", &step.path)?),
    }
}

/// Atomically exchanges two entries. Returns `false` if the file system does not support that.
fn try_exchange(temp_entry: &DirectoryEntry, entry: &DirectoryEntry) -> io::Result<bool> {
    if evaluate_failpoint("no_exchange").is_err() {
        return Ok(false);
    }
    // inotify reports the first entry as removed and then added. In the other order, VS Code's watcher discards both events.
    entry.try_exchange(temp_entry)
}

/// Durably replaces the content of `file` with `bytes`, and its mode with that of `state`.
fn overwrite_in_place(file: &File, bytes: &[u8], state: &PathState) -> io::Result<()> {
    file.write_all_at(bytes, 0)?;
    evaluate_failpoint("overwrite")?;
    file.set_len(bytes.len() as u64)?;

    if let PathState::File { mode, .. } = *state
        && get_permission_bits(&rustix::fs::fstat(file)?) != mode
    {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    file.sync_all()
}
