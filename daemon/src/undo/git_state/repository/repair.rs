//! Restores a deleted `.git`, and plans the repair of a partly deleted one.

use std::{collections::HashSet, path::Path};

use belay_proto::{Timestamp, response::WriteResponse, write::GitRepair};

use super::{RepositoryReverter, join_state_changes, list_snapshot_pairs};
use crate::{
    repository::{RepositoryError, SnapshotId},
    undo::skipped::SkippedPaths,
};

impl RepositoryReverter<'_> {
    /// Returns the index of the first state change that left no valid repository.
    pub(super) fn find_damage_index(&self) -> Result<Option<usize>, RepositoryError> {
        let storage = self.store.get_storage(&self.location.common_directory);
        for (index, change) in self.state_changes.iter().enumerate() {
            let is_damaged = match (&change.before, &change.after) {
                (Some(before), Some(after)) => storage.lock().is_damaged(before, after)?,
                (_, after) => after.is_none(),
            };
            if is_damaged {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Lists what the target deleted from the existing `.git`, and removes those paths from `skipped`.
    ///
    /// `damage_index` is the index of the state change that left no valid repository, if any.
    pub(super) fn plan_repair(
        &self,
        damage_index: Option<usize>,
        skipped: &mut SkippedPaths,
    ) -> Result<Option<GitRepair>, RepositoryError> {
        let location = &self.location;
        let storage = self.store.get_storage(&location.common_directory);
        let storage = storage.lock();
        let (valid_changes, later_changes) = self
            .state_changes
            .split_at(damage_index.unwrap_or(self.state_changes.len()));
        let (mut files, mut objects) = (Vec::new(), Vec::new());
        if let Some(before) = later_changes
            .first()
            .and_then(|change| change.before.as_ref())
        {
            files = storage.list_deleted_files(location, before, None)?;
            objects = storage.list_deleted_objects(location, before, None)?;
        }
        for (before, after) in list_snapshot_pairs(&join_state_changes(valid_changes)) {
            files.extend(storage.list_deleted_files(location, before, Some(after))?);
        }
        // The refs can still need an object that the target both created and deleted.
        for (before, after) in list_snapshot_pairs(valid_changes) {
            objects.extend(storage.list_deleted_objects(location, before, Some(after))?);
        }

        let restored_paths: HashSet<&Path> = files.iter().map(|file| &*file.destination).collect();
        skipped.remove_matching(|path, _| restored_paths.contains(path));
        Ok(
            (!files.is_empty() || !objects.is_empty()).then(|| GitRepair {
                git_directory: (&location.git_directory).into(),
                display_path: self
                    .history
                    .paths
                    .to_display_path(&location.common_directory),
                files,
                objects,
            }),
        )
    }

    /// Restores `snapshot`, or else the last one from before the deletion. Returns false if there is neither.
    pub(super) fn restore_repository(
        &self,
        snapshot: Option<SnapshotId>,
        git_path: &Path,
        response: &mut WriteResponse,
    ) -> Result<bool, RepositoryError> {
        let storage = self.store.get_storage(&self.location.common_directory);
        let storage = storage.lock();
        let display_path = self.history.paths.to_display_path(git_path);
        let id = match (snapshot, storage.find_latest_snapshot()?) {
            (Some(id), _) => id,
            (None, Some(latest)) if latest.time <= self.end_time.0 => {
                response.warnings.push(format!("{display_path} was last captured at {:.0}, and lacks what git wrote after that", Timestamp(latest.time)));
                latest.id
            }
            _ => return Ok(false),
        };
        if !self.request.dry_run {
            storage.restore_snapshot(&id, git_path)?;
        }
        response.notes.push(format!(
            "{} {display_path}",
            if self.request.dry_run {
                "would restore"
            } else {
                "restored"
            }
        ));
        Ok(true)
    }
}
