//! Finds the paths that a commit of turns can affect.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use belay_journal::{Change, PathState};
use belay_proto::commit::{CommitPathsRequest, CommitPathsResponse};

use super::{CommitError, owners::ChangeOwners, timeline::MAX_OLD_VERSION_COUNT};
use crate::{
    history::{History, VisibilityFilter},
    workspace::git::find_work_tree,
};

/// Lists the files that the selected turns changed after the base's time, or that are dirty and that they ever changed.
///
/// Leaves out ignored, excluded and external files, and names the other repositories that the turns changed.
pub fn list_commit_paths(
    history: History,
    request: &CommitPathsRequest,
) -> Result<CommitPathsResponse, CommitError> {
    let (journal, scope) = (history.journal, &request.scope);
    let mut owners = ChangeOwners::new(history, &scope.ids);
    let mut changes: Vec<Change> = Vec::new();
    for id in &scope.ids {
        changes.extend(history.get_change_or_turn(*id)?);
    }
    if scope.ids.is_empty() {
        for change in history.list_changes()? {
            let change = change?;
            if change.time < scope.base_time {
                break;
            } else if owners.get_owner(Some(change.id))?.is_some() {
                changes.push(change);
            }
        }
    }

    let dirty_paths: BTreeSet<PathBuf> = request
        .dirty_paths
        .iter()
        .map(|path| scope.work_tree.join(&**path))
        .collect();
    let mut candidates = BTreeSet::new();
    for change in &changes {
        for row in journal.list_change_versions(change) {
            let (path, version) = row?;
            let state = version.entry.state;
            if state.has_content() || state == PathState::Absent || dirty_paths.contains(&path) {
                candidates.insert(path);
            }
        }
    }
    for path in dirty_paths.iter().filter(|_| scope.ids.is_empty()) {
        for version in journal.list_versions(path).take(MAX_OLD_VERSION_COUNT) {
            if owners.get_owner(version?.change_id)?.is_some() {
                candidates.insert(path.clone());
                break;
            }
        }
    }

    let submodules: Vec<PathBuf> = request
        .submodules
        .iter()
        .map(|path| scope.work_tree.join(&**path))
        .collect();
    let mut visibility = VisibilityFilter::new(history);
    let mut other_repositories: BTreeSet<&Path> = BTreeSet::new();
    let mut response = CommitPathsResponse::default();
    for path in &candidates {
        if !path.starts_with(&history.paths.root) || visibility.is_path_hidden(path) {
            continue;
        }
        let submodule = submodules
            .iter()
            .find(|submodule| path.starts_with(submodule));
        match submodule
            .map(PathBuf::as_path)
            .or_else(|| find_work_tree(path))
        {
            Some(work_tree) if work_tree != &*scope.work_tree => {
                other_repositories.insert(work_tree);
            }
            _ => response.paths.extend(
                path.strip_prefix(&*scope.work_tree)
                    .ok()
                    .filter(|path| *path != Path::new(""))
                    .map(Into::into),
            ),
        }
    }
    response
        .warnings
        .extend(other_repositories.into_iter().map(|path| {
            format!(
                "{} is another repository, so its files are left out; run `belay commit` there",
                history.paths.to_display_path(path)
            )
        }));
    Ok(response)
}
