//! Reverts a step's change of the owner and the extended attributes, and preserves later changes to them.

use std::{collections::BTreeMap, path::PathBuf};

use belay_journal::FileMetadata;

use super::{UndoPlanner, path_states::StepError, steps::RevertStep};
use crate::snapshot::DEFAULT_OWNER;

impl UndoPlanner<'_, '_> {
    /// Reverts all of `step`, including its metadata.
    pub(super) fn plan_step(&mut self, step: &RevertStep) -> Result<(), StepError> {
        let reverted_metadata = self.compute_reverted_metadata(step);
        if !step.is_metadata_only() {
            self.plan_path_states(step)?;
        }
        self.plan.planned_metadata.extend(reverted_metadata);
        Ok(())
    }

    /// Returns the path on disk of the file of `step`, and its new metadata.
    ///
    /// Returns `None` if the step or a later one moved, created or deleted the file: it then gets a version's metadata.
    fn compute_reverted_metadata(&self, step: &RevertStep) -> Option<(PathBuf, FileMetadata)> {
        let transition = &step.transition;
        let [before, after] = transition.metadata.as_deref()?;
        let path = self.find_disk_path(&self.find_current_path(step));
        let pre_image = self.plan.transaction.get_pre_image(&path);
        let is_same_file = step.source.is_none()
            && [transition.before, transition.after, pre_image.state]
                .iter()
                .all(|state| {
                    state.is_tracked()
                        && state.exists()
                        && state.get_file_kind() == pre_image.state.get_file_kind()
                });
        let current = self
            .plan
            .planned_metadata
            .get(&path)
            .unwrap_or(&pre_image.metadata);
        is_same_file.then(|| (path, revert_metadata(before, after, current)))
    }
}

/// Returns `current`, with the value from `before` for each ID and attribute that is still as in `after`.
fn revert_metadata(
    before: &FileMetadata,
    after: &FileMetadata,
    current: &FileMetadata,
) -> FileMetadata {
    fn revert_value<T: PartialEq>([before, after, current]: [T; 3]) -> T {
        if current == after { before } else { current }
    }

    let versions = [before, after, current];
    let owners = versions.map(|metadata| metadata.owner.unwrap_or(*DEFAULT_OWNER));
    let owner = (
        revert_value(owners.map(|owner| owner.0)),
        revert_value(owners.map(|owner| owner.1)),
    );
    let attributes: BTreeMap<_, _> = before
        .attributes
        .iter()
        .chain(&current.attributes)
        .filter_map(|(name, _)| {
            revert_value(versions.map(|metadata| {
                metadata
                    .attributes
                    .iter()
                    .find(|(other_name, _)| other_name == name)
            }))
            .cloned()
        })
        .collect();
    FileMetadata {
        owner: Some(owner).filter(|owner| *owner != *DEFAULT_OWNER),
        attributes: attributes.into_iter().collect(),
    }
}
