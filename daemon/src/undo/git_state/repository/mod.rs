//! The part of an undo that concerns one repository: selects what to restore, and builds the client's [`GitPlan`].

mod ref_plan;
mod repair;

use std::path::{Path, PathBuf};

use belay_proto::{
    ChangeId, Timestamp,
    response::{ChangeKind, UnrevertedPath, WriteResponse},
    write::{GitMode, GitPlan, UndoRequest, format_target_ids},
};

use crate::{
    history::History,
    repository::{RefMarker, RepositoryError, RepositoryLocation, RepositoryStore, StateChange},
    undo::{
        select::{TargetName, UndoSelection},
        skipped::{SkipReason, SkippedPaths},
    },
    workspace::git,
};

/// What the target of an undo did to one repository.
pub struct RepositoryReverter<'a> {
    history: History<'a>,
    store: &'a RepositoryStore,
    request: &'a UndoRequest,
    location: RepositoryLocation,
    name: TargetName,
    target_ids: Vec<ChangeId>,
    is_redo: bool,
    /// The time of the newest change to revert.
    end_time: Timestamp,
    /// Oldest first. Empty if `--only` or the caller's root leaves the repository out.
    state_changes: Vec<StateChange>,
}

impl<'a> RepositoryReverter<'a> {
    /// Loads the state changes of `selection`.
    pub fn load_target(
        history: History<'a>,
        store: &'a RepositoryStore,
        request: &'a UndoRequest,
        selection: &UndoSelection,
        path_filter: &[PathBuf],
        location: RepositoryLocation,
    ) -> Result<Self, RepositoryError> {
        let newest = selection.changes.first().map(|selected| &selected.change);
        let target_ids = selection.list_member_ids();
        let git_path = location.work_tree.join(git::GIT_DIRECTORY_NAME);
        let mut state_changes = Vec::new();
        if path_filter.is_empty() || path_filter.iter().any(|path| git_path.starts_with(path)) {
            state_changes = store
                .get_storage(&location.common_directory)
                .lock()
                .list_changes()?;
            state_changes.retain(|change| {
                let mut ids = [change.change_id, change.turn_id].into_iter().flatten();
                ids.any(|id| target_ids.contains(&id))
            });
        }
        let is_redo = target_ids.len() == 1
            && newest.is_some_and(|change| change.info.kind == ChangeKind::Undo);
        Ok(Self {
            history,
            store,
            request,
            location,
            name: selection.name,
            target_ids,
            is_redo,
            end_time: newest.map_or_else(Timestamp::now, |change| change.time),
            state_changes,
        })
    }

    pub fn has_state_changes(&self) -> bool {
        !self.state_changes.is_empty()
    }

    /// Reverts git's state as far as the request allows, and removes the paths that this covers from `skipped`.
    ///
    /// The files have been committed by now, so a failure is added to `response`.
    pub fn revert_state(&self, skipped: &mut SkippedPaths, response: &mut WriteResponse) {
        let result = if self.request.git_mode == GitMode::Unchanged {
            self.report_unchanged_state(skipped, response)
        } else {
            self.try_revert_state(skipped, response)
        };
        if let Err(error) = result {
            self.report_incomplete(error.to_string(), response);
        }
    }

    /// Records the reverse of the target as the state changes of the undo `change_id`, for a redo.
    pub fn record_undo(&self, change_id: ChangeId) -> Result<(), RepositoryError> {
        let reverse_change = |change: &StateChange| StateChange {
            time: Timestamp::now().0,
            change_id: Some(change_id),
            turn_id: None,
            before: change.after.clone(),
            after: change.before.clone(),
        };
        let changes: Vec<_> = self
            .state_changes
            .iter()
            .rev()
            .map(reverse_change)
            .collect();
        if changes.is_empty() || self.request.git_mode == GitMode::Unchanged {
            return Ok(());
        }
        self.store
            .get_storage(&self.location.common_directory)
            .lock()
            .append_changes(&changes)
    }

    /// Reports the refs that only the command line can revert, unless `skipped` already names a loss among them.
    fn report_unchanged_state(
        &self,
        skipped: &SkippedPaths,
        response: &mut WriteResponse,
    ) -> Result<(), RepositoryError> {
        let has_marker = skipped
            .iter()
            .any(|(_, reason)| reason == SkipReason::GitRefs);
        let reason = format!(
            "only the command line changes git's state: run `belay undo {} --git`",
            format_target_ids(&self.target_ids)
        );
        if self.has_state_changes() && has_loss_below(skipped, &self.location.common_directory) {
            response.notes.push(reason);
        } else if has_marker && response.files.is_empty() || self.has_deletions()? {
            self.report_incomplete(reason, response);
        }
        Ok(())
    }

    /// Returns whether the target may have deleted a ref or a stash.
    fn has_deletions(&self) -> Result<bool, RepositoryError> {
        let storage = self.store.get_storage(&self.location.common_directory);
        for (before, after) in list_snapshot_pairs(&join_state_changes(&self.state_changes)) {
            if RefMarker::compare_snapshots(&storage.lock(), &self.location, before, after)?
                == Some(RefMarker::Deleted)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn try_revert_state(
        &self,
        skipped: &mut SkippedPaths,
        response: &mut WriteResponse,
    ) -> Result<(), RepositoryError> {
        let git_path = self.location.work_tree.join(git::GIT_DIRECTORY_NAME);
        let mut changes = &self.state_changes[..];
        let is_missing = git_path.symlink_metadata().is_err();
        let has_loss = has_loss_below(skipped, &git_path);
        let deletion_index = changes.iter().position(|change| change.after.is_none());
        let mut has_restored_repository = false;
        let mut repair = None;
        let is_created_by_target = changes
            .first()
            .is_some_and(|change| change.before.is_none());
        if is_missing && is_created_by_target && !self.is_redo {
            skipped.remove_matching(|path, _| path.starts_with(&git_path));
            changes = &[];
        } else if is_missing && (has_loss || deletion_index.is_some()) {
            let index = deletion_index.unwrap_or(0);
            let snapshot = changes.get(index).and_then(|change| change.before.clone());
            if !self.restore_repository(snapshot, &git_path, response)? {
                return Ok(());
            }
            skipped.remove_matching(|path, _| path.starts_with(&git_path));
            changes = if self.request.dry_run {
                &[]
            } else {
                &changes[..index]
            };
            has_restored_repository = true;
        } else if is_missing {
            changes = &[];
        } else {
            // A `.git` that was deleted whole and created again is another repository.
            let damage_index = self
                .find_damage_index()?
                .filter(|_| skipped.get(&git_path).is_none());
            repair = self.plan_repair(damage_index, skipped)?;
            has_restored_repository = repair
                .as_ref()
                .is_some_and(|repair| !repair.files.is_empty());
            if let Some(index) = damage_index {
                changes = if self.request.dry_run {
                    &[]
                } else {
                    &changes[..index]
                };
            }
        }

        let steps = join_state_changes(changes);
        if self.is_redo && steps.first().is_some_and(|step| step.before.is_none()) {
            self.report_incomplete("belay does not delete a repository".into(), response);
        }
        let mut snapshot_pairs: Vec<_> = steps
            .into_iter()
            .rev()
            .filter_map(|step| step.before.zip(step.after))
            .collect();
        // `rm -rf` of a linked worktree leaves the repository unchanged, so the latest snapshot describes that worktree.
        if snapshot_pairs.is_empty()
            && !is_missing
            && skipped
                .iter()
                .any(|(path, _)| path.ends_with(git::GIT_DIRECTORY_NAME))
        {
            let latest = self
                .store
                .get_storage(&self.location.common_directory)
                .lock()
                .find_latest_snapshot()?;
            snapshot_pairs.extend(latest.map(|latest| (latest.id.clone(), latest.id)));
        }
        if !snapshot_pairs.is_empty() || repair.is_some() {
            let has_deletions = self.has_deletions()?;
            let repositories = self.plan_repositories(&snapshot_pairs, skipped)?;
            let plan = response.git_plan.get_or_insert_with(|| {
                Box::new(GitPlan {
                    target_ids: self.target_ids.clone(),
                    is_redo: self.is_redo,
                    has_deletions: false,
                    has_restored_repository: false,
                    incomplete_summary: format!("reverted a part of {}", self.name),
                    repairs: Vec::new(),
                    repositories: Vec::new(),
                })
            });
            plan.has_deletions |= has_deletions;
            plan.has_restored_repository |= has_restored_repository;
            plan.repairs.extend(repair);
            plan.repositories.extend(repositories);
        } else if !self.has_state_changes()
            && skipped
                .iter()
                .any(|(_, reason)| reason == SkipReason::GitRefs)
        {
            self.report_incomplete("git's earlier state is no longer stored".into(), response);
        }
        skipped.remove_matching(|_, reason| reason == SkipReason::GitRefs);
        Ok(())
    }

    fn report_incomplete(&self, reason: String, response: &mut WriteResponse) {
        response.incomplete.push(UnrevertedPath {
            path: self
                .history
                .paths
                .to_display_path(&self.location.common_directory),
            reason,
        });
    }
}

fn has_loss_below(skipped: &SkippedPaths, directory: &Path) -> bool {
    skipped.iter().any(|(path, reason)| {
        path.starts_with(directory) && matches!(reason, SkipReason::NotStored(_))
    })
}

/// Returns the snapshots before and after each of `changes` that has both.
fn list_snapshot_pairs(changes: &[StateChange]) -> impl Iterator<Item = (&str, &str)> {
    changes
        .iter()
        .filter_map(|change| change.before.as_deref().zip(change.after.as_deref()))
}

/// Joins each run of `changes` between which nothing else changed the repository.
fn join_state_changes(changes: &[StateChange]) -> Vec<StateChange> {
    changes
        .chunk_by(|earlier, later| earlier.after == later.before)
        .map(|run| StateChange {
            after: run[run.len() - 1].after.clone(),
            ..run[0].clone()
        })
        .collect()
}
