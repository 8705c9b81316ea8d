//! The part of an undo that concerns git's state: finds the repositories that the target changed, and reverts each.

mod repository;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use belay_proto::{ChangeId, response::WriteResponse, write::UndoRequest};

use self::repository::RepositoryReverter;
use super::{select::UndoSelection, skipped::SkippedPaths};
use crate::{
    history::History,
    repository::{RepositoryError, RepositoryLocation, RepositoryStore},
    workspace::git::{GIT_DIRECTORY_NAME, find_work_tree},
};

/// What the target of an undo did to the caller's repository and to those nested in the workspace.
pub struct GitReverter<'a>(Vec<RepositoryReverter<'a>>);

impl<'a> GitReverter<'a> {
    /// Loads the state changes of `selection`.
    pub fn load_target(
        history: History<'a>,
        store: &'a RepositoryStore,
        request: &'a UndoRequest,
        selection: &UndoSelection,
        path_filter: &[PathBuf],
    ) -> Result<Self, RepositoryError> {
        let deleted_work_trees: BTreeSet<&Path> = selection
            .changes
            .iter()
            .flat_map(|selected| &selected.steps)
            .filter(|step| {
                step.path.ends_with(GIT_DIRECTORY_NAME) && step.path.symlink_metadata().is_err()
            })
            .filter_map(|step| step.path.parent())
            .collect();
        let root = history.paths.root.as_path();
        let is_captured = |work_tree: &Path| {
            let storage = store.get_storage(&work_tree.join(GIT_DIRECTORY_NAME));
            storage
                .lock()
                .find_latest_snapshot()
                .map(|latest| latest.is_some())
        };
        let own_work_tree = if is_captured(root)? {
            root
        } else {
            find_work_tree(root).unwrap_or(root)
        };
        let load_repository = |work_tree: &Path| {
            let location = RepositoryLocation::from_work_tree(work_tree);
            RepositoryReverter::load_target(
                history,
                store,
                request,
                selection,
                path_filter,
                location,
            )
        };

        let existing_work_trees = history.workspaces.list_work_trees(root);
        let mut reverters = Vec::new();
        for work_tree in existing_work_trees
            .iter()
            .map(PathBuf::as_path)
            .chain(deleted_work_trees.iter().copied())
        {
            if work_tree != own_work_tree && is_captured(work_tree)? {
                let reverter = load_repository(work_tree)?;
                if reverter.has_state_changes() || deleted_work_trees.contains(work_tree) {
                    reverters.push(reverter);
                }
            }
        }
        // The caller's repository is last, since it reports a ref marker that no other one accounts for.
        reverters.push(load_repository(own_work_tree)?);
        Ok(Self(reverters))
    }

    pub fn has_state_changes(&self) -> bool {
        self.0.iter().any(RepositoryReverter::has_state_changes)
    }

    /// See [`RepositoryReverter::revert_state`].
    pub fn revert_state(&self, skipped: &mut SkippedPaths, response: &mut WriteResponse) {
        for reverter in &self.0 {
            reverter.revert_state(skipped, response);
        }
    }

    /// See [`RepositoryReverter::record_undo`].
    pub fn record_undo(&self, change_id: ChangeId) -> Result<(), RepositoryError> {
        self.0
            .iter()
            .try_for_each(|reverter| reverter.record_undo(change_id))
    }
}
