//! Reverts the completed actions of a failed intent, without losing concurrent writes.

use std::{io, path::Path};

use belay_journal::WriteStep;
use belay_platform::{IoResultExt, directory_entry::replace_directory_mode};

use super::{CompletedAction, IntentExecutor, overwrite_in_place, try_exchange, with_step_entry};
use crate::{
    snapshot::read_snapshot,
    writer::{
        Result,
        backup::get_rollback_content,
        staging::{SyncMode, stage_file},
        temp_files::{TempRole, get_temp_path},
    },
};

impl IntentExecutor<'_> {
    /// Reverts the completed actions, newest first.
    pub(super) fn roll_back_steps(&self) -> Result<()> {
        for (index, action) in self.completed_actions.lock().drain(..).rev() {
            self.evaluate_failpoint("rollback")?;
            self.roll_back_action(index, action)?;
        }
        Ok(())
    }

    fn roll_back_action(&self, index: usize, action: CompletedAction) -> Result<()> {
        let step = &self.intent.steps[index];
        let temp_path = self.get_exchange_path(index);

        match action {
            CompletedAction::MovedToTemp => with_step_entry(step, |entry| {
                match entry.open_sibling(&temp_path)?.rename_no_replace(entry) {
                    // A file that another program created at the path is retained. The old one is in the journal.
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
                    result => result,
                }
            }),
            CompletedAction::Created => {
                with_step_entry(step, |entry| {
                    entry.rename_no_replace(&entry.open_sibling(&temp_path)?)
                })?;
                self.record_if_modified(step, &temp_path)
            }
            CompletedAction::Exchanged => {
                with_step_entry(step, |entry| {
                    try_exchange(&entry.open_sibling(&temp_path)?, entry)
                })?;
                self.record_if_modified(step, &temp_path)
            }
            CompletedAction::Renamed => self.roll_back_rename(index, step),
            CompletedAction::Overwritten => {
                let content = get_rollback_content(self.intent, index)?;
                let bytes = content.load_bytes(
                    &mut self.writer.recorder.journal.create_reader(),
                    &step.before,
                )?;
                with_step_entry(step, |entry| {
                    overwrite_in_place(&entry.open_for_overwrite()?, &bytes, &step.before)
                })
            }
            CompletedAction::RemovedDirectory { mode } => with_step_entry(step, |entry| {
                entry.create_directory()?;
                replace_directory_mode(&step.path, mode).map(drop)
            }),
            CompletedAction::ChangedMode { previous_mode } => {
                replace_directory_mode(&step.path, previous_mode)
                    .with_path_context("set the mode of", &step.path)?;
                Ok(())
            }
            CompletedAction::CreatedDirectory => {
                // The directory is retained if it cannot be removed, as when another program created a file in it.
                _ = with_step_entry(step, |entry| entry.remove_empty_directory());
                Ok(())
            }
        }
    }

    /// Stages the old version again and renames it into place, which works for any file type and mode.
    fn roll_back_rename(&self, index: usize, step: &WriteStep) -> Result<()> {
        let content = get_rollback_content(self.intent, index)?;
        let reverse_step = WriteStep {
            before: step.after,
            after: step.before,
            moved_from: None,
            ..step.clone()
        };
        let temp_path = get_temp_path(self.intent, index, TempRole::Rollback);
        let mut reader = self.writer.recorder.journal.create_reader();
        stage_file(
            &mut reader,
            &reverse_step,
            &temp_path,
            (&content).into(),
            SyncMode::Fsync,
        )?;

        self.record_if_modified(step, &step.path)?;
        with_step_entry(step, |entry| {
            entry.open_sibling(&temp_path)?.rename_to(entry)
        })
    }

    /// Records the new file of `step`, now at `current_path`, if another program modified it while it was in place.
    fn record_if_modified(&self, step: &WriteStep, current_path: &Path) -> Result<()> {
        let snapshot = read_snapshot(current_path).with_path_context("read", current_path)?;
        if snapshot.state == step.after {
            Ok(())
        } else {
            self.record_concurrent_write(step, snapshot)
        }
    }
}
