//! Maps a directory to another worktree of its git repository.

use std::path::{Path, PathBuf};

use super::git;

#[derive(Debug, thiserror::Error)]
pub enum WorktreeError {
    #[error("the agent has open tool calls in both {} and {}", .0.display(), .1.display())]
    Ambiguous(PathBuf, PathBuf),
    #[error("{} is not a directory of the agent's worktree", .0.display())]
    MissingRoot(PathBuf),
}

/// Returns the directory that corresponds to an MCP server's `root` in the worktree that contains `agent_directories`.
///
/// Returns `root` unless that is another worktree of the same repository.
pub fn map_root_to_worktree<'a>(
    root: &'a Path,
    agent_directories: impl Iterator<Item = &'a Path>,
) -> Result<PathBuf, WorktreeError> {
    let Some(server_work_tree) = git::find_work_tree(root) else {
        return Ok(root.into());
    };
    let mut work_trees = agent_directories.map(|directory| {
        git::find_work_tree(directory)
            .filter(|work_tree| {
                *work_tree != server_work_tree
                    && git::is_same_repository(work_tree, server_work_tree)
            })
            .unwrap_or(server_work_tree)
    });
    let work_tree = work_trees.next().unwrap_or(server_work_tree);
    if let Some(other) = work_trees.find(|other| *other != work_tree) {
        return Err(WorktreeError::Ambiguous(work_tree.into(), other.into()));
    }
    if work_tree == server_work_tree {
        return Ok(root.into());
    }

    let mut agent_root = work_tree.to_owned();
    agent_root.extend(root.iter().skip(server_work_tree.iter().count()));
    // On the worktree's branch, the subdirectory can be a symlink to any other directory.
    match agent_root.canonicalize() {
        Ok(resolved_root) if resolved_root == agent_root => Ok(agent_root),
        _ => Err(WorktreeError::MissingRoot(agent_root)),
    }
}
