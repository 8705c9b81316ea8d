//! Reverts the kind, mode and name of one path. `file_merge` merges its content.

use std::path::{Path, PathBuf};

use belay_journal::{BlobRef, MAX_IN_MEMORY_BYTES, PathState};
use belay_text::encoding::is_text;

use super::{
    UndoPlanner,
    conflict::{ConflictKind, FileConflict},
    steps::RevertStep,
};
use crate::{snapshot::Content, undo::UndoError, writer::PlannedWrite};

/// Why a step cannot be reverted at all.
pub enum StepError {
    Conflict(Box<FileConflict>),
    Failed(UndoError),
}

impl UndoPlanner<'_, '_> {
    pub(super) fn plan_path_states(&mut self, step: &RevertStep) -> Result<(), StepError> {
        let transition = &step.transition;
        let current_path = self.find_current_path(step);
        let Some(source) = step.source else {
            return self.revert_path(step, &current_path, transition.after, transition.before);
        };

        if source.path != current_path {
            match self.plan.get_state(&source.path) {
                state if state == source.before => {
                    return self.revert_path(
                        step,
                        &current_path,
                        transition.after,
                        transition.before,
                    );
                }
                PathState::Absent => {}
                _ => {
                    return Err(self.build_file_conflict(
                        step,
                        &source.path,
                        ConflictKind::SourceOccupied,
                    ));
                }
            }
        }
        self.revert_path(step, &current_path, transition.after, source.before)?;
        // The two are equal if the file has been moved back already.
        if source.path != current_path {
            self.plan_move(current_path, &source.path);
        }
        // The move may have replaced a file.
        self.revert_path(step, &transition.path, PathState::Absent, transition.before)
    }

    fn plan_move(&mut self, source: PathBuf, destination: &Path) {
        let disk_state = self.plan.transaction.get_pre_image(&source).state;
        let write = self
            .plan
            .remove(&source)
            .unwrap_or_else(|| disk_state.into());
        self.plan.insert(&source, PathState::Absent.into());
        let moved_from = write
            .moved_from
            .or(disk_state.has_content().then_some(source));
        self.plan.insert(
            destination,
            PlannedWrite {
                moved_from,
                ..write
            },
        );
    }

    /// Applies the difference between the states `from` and `to` to the planned state of `path`.
    fn revert_path(
        &mut self,
        step: &RevertStep,
        path: &Path,
        from: PathState,
        to: PathState,
    ) -> Result<(), StepError> {
        use PathState::{Absent, Directory, File};

        let current = self.plan.get_state(path);
        let state = match (from, to, current) {
            _ if current == to => return Ok(()),
            (Absent, File { .. }, Absent) => {
                self.report_stale_names(step, path, to)?;
                to
            }
            _ if current == from => to,
            (_, Directory { .. }, Directory { .. }) | (Directory { .. }, Directory { .. }, _) => {
                return Ok(());
            }
            (Directory { .. }, _, Directory { .. }) => to,
            (
                File {
                    mode: from_mode,
                    blob: from_blob,
                },
                File {
                    mode: to_mode,
                    blob: to_blob,
                },
                File { mode, blob },
            ) => {
                let mode = if mode == from_mode { to_mode } else { mode };
                if blob != from_blob {
                    let merged = self.merge_content(step, path, [&from_blob, &to_blob])?;
                    self.plan_content(path, mode, merged.bytes);
                    return Ok(());
                }
                File {
                    mode,
                    blob: to_blob,
                }
            }
            _ => {
                let kind = match (from, to, current) {
                    (_, _, Absent) => ConflictKind::Deleted,
                    (Absent, ..) => ConflictKind::Recreated(to),
                    (_, Absent, _) if self.can_overwrite(path, from)? => {
                        self.plan_write(path, to.into());
                        return Ok(());
                    }
                    (_, Absent, _) => ConflictKind::EditedAfterCreation(from),
                    _ => ConflictKind::Replaced,
                };
                return Err(self.build_file_conflict(step, path, kind));
            }
        };
        self.plan_write(path, state.into());
        Ok(())
    }

    pub(super) fn plan_content(&mut self, path: &Path, mode: u32, bytes: Vec<u8>) {
        let state = PathState::File {
            mode,
            blob: BlobRef::from_bytes(&bytes),
        };
        self.plan_write(
            path,
            PlannedWrite {
                content: Content::Memory(bytes),
                ..state.into()
            },
        );
    }

    /// Replaces the planned write of `path`, which stays the destination of a planned move.
    fn plan_write(&mut self, path: &Path, write: PlannedWrite) {
        let moved_from = self
            .plan
            .remove(path)
            .and_then(|earlier| earlier.moved_from)
            .filter(|_| write.state.has_content());
        self.plan.insert(
            path,
            PlannedWrite {
                moved_from,
                ..write
            },
        );
    }

    /// Returns whether the policy permits discarding the difference between `state` and the planned content of `path`.
    fn can_overwrite(&self, path: &Path, state: PathState) -> Result<bool, UndoError> {
        Ok(
            self.options.reformat_policy == super::ReformatPolicy::Overwrite
                && (self.load_text(state)?.zip(self.load_planned_text(path)?)).is_some_and(
                    |(old, current)| self.options.reformat_policy.can_overwrite(&old, &current),
                ),
        )
    }

    /// Returns the stored content of `state`, if it is text that fits in memory.
    pub(super) fn load_text(&self, state: PathState) -> Result<Option<Vec<u8>>, UndoError> {
        let blob = state
            .get_blob()
            .filter(|blob| blob.size <= MAX_IN_MEMORY_BYTES);
        let bytes = blob
            .map(|blob| self.history.journal.load_blob(blob))
            .transpose()?;
        Ok(bytes.filter(|bytes| is_text(bytes)))
    }

    /// Returns the planned content of `path`, if it is text that fits in memory.
    pub(super) fn load_planned_text(&self, path: &Path) -> Result<Option<Vec<u8>>, UndoError> {
        let state = self.plan.get_state(path);
        if state
            .get_blob()
            .is_none_or(|blob| blob.size > MAX_IN_MEMORY_BYTES)
        {
            return Ok(None);
        }
        Ok(Some(self.plan.load_content(path)?.into_owned()).filter(|bytes| is_text(bytes)))
    }

    /// Follows the path of `step` through later renames to the name under which its file now exists.
    pub(super) fn find_current_path(&self, step: &RevertStep) -> PathBuf {
        let path = step.transition.path.as_path();
        self.later_moves
            .list_names(path)
            .take_while(|_| step.transition.after.has_content())
            .find(|name| self.plan.get_state(name) != PathState::Absent)
            .unwrap_or(path)
            .into()
    }

    /// Returns the name on disk of the file that is planned for `path`.
    pub(super) fn find_disk_path(&self, path: &Path) -> PathBuf {
        let write = self.plan.get_planned(path);
        write
            .and_then(|write| write.moved_from.as_deref())
            .unwrap_or(path)
            .into()
    }
}

impl<E: Into<UndoError>> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
