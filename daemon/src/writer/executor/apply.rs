//! Moves the staged files into place, and verifies that each displaced file is the step's pre-image.

use std::{fs::File, io};

use belay_journal::{PathState, WriteStep};
use belay_platform::{IoResultExt, directory_entry::replace_directory_mode, parallel};
use parking_lot::Mutex;

use super::{
    CompletedAction, IntentExecutor, StepOutcome, overwrite_in_place, try_exchange, with_step_entry,
};
use crate::{
    snapshot::{PathSnapshot, read_open_file, read_snapshot, reread_entry},
    writer::{
        Result, WriteError,
        backup::{is_excluded_step, write_backups},
        staging::{STEPS_PER_TASK, stage_intent},
    },
};

/// Serializes in-place writes, since path locks do not cover the other hard links of a file.
static IN_PLACE_WRITE_LOCK: Mutex<()> = Mutex::new(());

impl IntentExecutor<'_> {
    pub(super) fn apply_steps(&self) -> Result<Vec<StepOutcome>> {
        self.evaluate_failpoint("stage")?;
        stage_intent(&self.writer.recorder.journal, self.intent, self.inputs)?;
        write_backups(self.intent)?;

        self.evaluate_failpoint("exchange")?;
        let steps = &self.intent.steps;
        let mut outcomes = vec![StepOutcome::Applied; steps.len()];
        for (index, step) in steps.iter().enumerate().rev() {
            outcomes[index] = self.remove_old_entry(index, step)?;
        }

        let install_entry = |&index: &usize| {
            self.install_new_entry(index, &steps[index])?;
            self.evaluate_failpoint("exchanged")
        };
        let (directory_indexes, other_indexes): (Vec<_>, Vec<_>) =
            (0..steps.len()).partition(|&index| steps[index].after.is_directory());
        directory_indexes.iter().try_for_each(install_entry)?;
        parallel::map_items_batched(&other_indexes, STEPS_PER_TASK, install_entry)?;

        // Modes are set last, since the mode of a directory can forbid writing into it.
        for (index, step) in steps.iter().enumerate().rev() {
            if let PathState::Directory { mode } = step.after {
                let previous_mode = replace_directory_mode(&step.path, mode)
                    .with_path_context("set the mode of", &step.path)?;
                self.push_action(index, CompletedAction::ChangedMode { previous_mode });
            }
        }
        Ok(outcomes)
    }

    /// Removes the old entry of `step` if it cannot be exchanged with the new one.
    fn remove_old_entry(&self, index: usize, step: &WriteStep) -> Result<StepOutcome> {
        if step.before.has_content() && !step.after.has_content() {
            let temp_path = self.get_exchange_path(index);
            let temp_entry = with_step_entry(step, |entry| {
                let temp_entry = entry.open_sibling(&temp_path)?;
                entry.rename_no_replace(&temp_entry)?;
                Ok(temp_entry)
            })?;
            self.push_action(index, CompletedAction::MovedToTemp);
            self.verify_displaced_file(
                step,
                reread_entry(&temp_entry, self.inputs[index].fingerprint),
            )?;
        } else if let PathState::Directory { mode } = step.before
            && !step.after.is_directory()
        {
            let is_removed = with_step_entry(step, |entry| entry.remove_empty_directory())?;
            if is_removed {
                self.push_action(index, CompletedAction::RemovedDirectory { mode });
            } else if step.after.exists() {
                return Err(WriteError::DirectoryNotEmpty {
                    path: step.path.to_path_buf(),
                });
            } else {
                return Ok(StepOutcome::Skipped);
            }
        }
        Ok(StepOutcome::Applied)
    }

    fn install_new_entry(&self, index: usize, step: &WriteStep) -> Result<()> {
        if step.after.is_directory() && !step.before.is_directory() {
            with_step_entry(step, |entry| entry.create_directory())?;
            self.push_action(index, CompletedAction::CreatedDirectory);
        } else if step.is_in_place {
            self.overwrite_file(index, step)?;
        } else if step.after.has_content() && !step.before.has_content() {
            let temp_path = self.get_exchange_path(index);
            with_step_entry(step, |entry| {
                entry.open_sibling(&temp_path)?.rename_no_replace(entry)
            })?;
            self.push_action(index, CompletedAction::Created);
        } else if step.after.has_content() {
            self.replace_file(index, step)?;
        }
        Ok(())
    }

    /// Exchanges the staged file with the old one. Without atomic exchange, verifies the old file and renames over it.
    fn replace_file(&self, index: usize, step: &WriteStep) -> Result<()> {
        let temp_path = self.get_exchange_path(index);
        let (is_exchanged, temp_entry) = with_step_entry(step, |entry| {
            let temp_entry = entry.open_sibling(&temp_path)?;
            Ok((try_exchange(&temp_entry, entry)?, temp_entry))
        })?;

        if is_exchanged {
            self.push_action(index, CompletedAction::Exchanged);
            self.verify_displaced_file(
                step,
                reread_entry(&temp_entry, self.inputs[index].fingerprint),
            )?;
        } else {
            self.verify_displaced_file(step, read_snapshot(&step.path))?;
            with_step_entry(step, |entry| temp_entry.rename_to(entry))?;
            self.push_action(index, CompletedAction::Renamed);
        }
        Ok(())
    }

    fn overwrite_file(&self, index: usize, step: &WriteStep) -> Result<()> {
        let journal = &self.writer.recorder.journal;
        let bytes = self.inputs[index]
            .content
            .load_bytes(&mut journal.create_reader(), &step.after)?;

        let _guard = IN_PLACE_WRITE_LOCK.lock();
        let file = with_step_entry(step, |entry| entry.open_for_overwrite())?;
        let snapshot = read_open_file(file).with_path_context("read", &step.path)?;
        let Some(file) = snapshot
            .get_file()
            .map(File::try_clone)
            .transpose()
            .with_path_context("open", &step.path)?
        else {
            return Err(WriteError::from_concurrent_write(&step.path));
        };

        // An earlier step may have written the same content through another hard link.
        if snapshot.state != step.after {
            self.verify_displaced_file(step, Ok(snapshot))?;
            self.push_action(index, CompletedAction::Overwritten);
            overwrite_in_place(&file, &bytes, &step.after)
                .with_path_context("write", &step.path)?;
        }
        Ok(())
    }

    /// Fails if the displaced file in `read_result` differs from `step.before`, after recording it in the journal.
    fn verify_displaced_file(
        &self,
        step: &WriteStep,
        read_result: io::Result<PathSnapshot>,
    ) -> Result<()> {
        let snapshot = read_result.with_path_context("read", &step.path)?;
        if snapshot.state != step.before {
            let current_hash = snapshot.state.get_hash();
            self.record_concurrent_write(step, snapshot)?;
            return Err(WriteError::ConcurrentWrite {
                path: step.path.to_path_buf(),
                current_hash,
            });
        }

        // If the inode stays linked at any path, a later write to it is an ordinary save at that path.
        if !step.is_in_place && !snapshot.has_hard_links() && !is_excluded_step(step) {
            self.writer
                .late_writes
                .monitor_file(&step.path, &self.intent.info.root, snapshot)?;
        }
        Ok(())
    }

    fn push_action(&self, index: usize, action: CompletedAction) {
        self.completed_actions.lock().push((index, action));
    }
}
