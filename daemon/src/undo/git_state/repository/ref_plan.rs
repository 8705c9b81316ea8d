//! Plans the refs, indexes and linked worktrees that the client reverts by running git.

use std::path::{Path, PathBuf};

use belay_proto::{
    FsPath,
    write::{GitMode, GitRepositoryPlan, GitStep, RemovedWorktree},
};

use super::RepositoryReverter;
use crate::{
    repository::{RepositoryError, RepositoryLocation, SnapshotId},
    undo::skipped::{SkipReason, SkippedPaths},
    workspace::git,
};

impl RepositoryReverter<'_> {
    /// Exports `snapshot_pairs`, and moves the lost reflogs from `skipped` to the plan.
    pub(super) fn plan_repositories(
        &self,
        snapshot_pairs: &[(SnapshotId, SnapshotId)],
        skipped: &mut SkippedPaths,
    ) -> Result<Vec<GitRepositoryPlan>, RepositoryError> {
        let Some((newest_snapshot, _)) = snapshot_pairs.first() else {
            return Ok(Vec::new());
        };
        let RepositoryLocation {
            git_directory,
            common_directory,
            ..
        } = &self.location;
        let storage = self.store.get_storage(common_directory);
        let storage = storage.lock();
        let exports = snapshot_pairs
            .iter()
            .map(|(before, after)| {
                Ok((
                    storage.export_snapshot(before)?,
                    storage.export_snapshot(after)?,
                ))
            })
            .collect::<Result<Vec<_>, RepositoryError>>()?;
        let own_directory = git_directory
            .strip_prefix(common_directory)
            .unwrap_or("".as_ref());
        let submodules = storage.list_submodules(newest_snapshot, own_directory)?;

        let mut plans = Vec::new();
        for (relative_common, relative_git) in [(Path::new(""), own_directory)]
            .into_iter()
            .chain(submodules.iter().map(|path| (&**path, &**path)))
        {
            let steps: Vec<_> = exports
                .iter()
                .map(|(before, after)| GitStep {
                    before: before.join(relative_git).into(),
                    after: after.join(relative_git).into(),
                })
                .filter(|step| step.before.exists() && step.after.exists())
                .collect();
            if steps.is_empty() {
                continue;
            }
            let directory: PathBuf = common_directory
                .join(relative_common)
                .components()
                .collect();
            if self.request.git_mode == GitMode::RevertAll && self.has_state_changes() {
                let index_path = common_directory.join(relative_git).join("index");
                skipped.remove_matching(|path, _| path == index_path);
            }
            let logs = directory.join("logs");
            let lost_paths = skipped.remove_matching(|path, reason| {
                self.has_state_changes()
                    && matches!(reason, SkipReason::NotStored(_))
                    && path.starts_with(logs.join("refs"))
            });
            let removed_worktrees = exports
                .iter()
                .rev()
                .flat_map(|(before, _)| {
                    self.extract_removed_worktrees(
                        &before.join(relative_common),
                        &directory,
                        skipped,
                    )
                })
                .collect();
            plans.push(GitRepositoryPlan {
                removed_worktrees,
                git_directory: common_directory.join(relative_git).into(),
                display_path: self.history.paths.to_display_path(&directory),
                object_directory: storage
                    .get_mirror_directory()
                    .join(relative_common)
                    .join("objects")
                    .into(),
                steps,
                lost_refs: lost_paths
                    .iter()
                    .map(|path| {
                        path.strip_prefix(&logs)
                            .unwrap_or(path)
                            .display()
                            .to_string()
                    })
                    .collect(),
            });
        }
        Ok(plans)
    }

    /// Returns the linked worktrees in `snapshot_directory` whose `.git` file is lost, and removes those files from `skipped`.
    fn extract_removed_worktrees(
        &self,
        snapshot_directory: &Path,
        common_directory: &Path,
        skipped: &mut SkippedPaths,
    ) -> Vec<RemovedWorktree> {
        let mut worktrees = Vec::new();
        // The file of a worktree that cannot be listed stays in `skipped`.
        for entry in snapshot_directory
            .join("worktrees")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
        {
            let git_directory = common_directory.join("worktrees").join(entry.file_name());
            let Some(git_file) = git::read_trimmed(&entry.path().join("gitdir"))
                .map(|path| FsPath::from(path).resolve_against(&git_directory))
            else {
                continue;
            };
            if git_file.symlink_metadata().is_err()
                && !skipped
                    .remove_matching(|path, reason| {
                        path == git_file && matches!(reason, SkipReason::NotStored(_))
                    })
                    .is_empty()
            {
                worktrees.push(RemovedWorktree {
                    display_path: self.history.paths.to_display_path(&git_file),
                    git_file: git_file.into(),
                    git_directory: git_directory.into(),
                    snapshot_directory: entry.path().into(),
                });
            }
        }
        worktrees
    }
}
