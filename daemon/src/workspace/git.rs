//! Finds git work trees and their git directories by reading files. The daemon never runs git.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

/// The entry that marks the root of a git work tree.
pub const GIT_DIRECTORY_NAME: &str = ".git";
const VERSION_CONTROL_NAMES: [&str; 7] = [
    GIT_DIRECTORY_NAME,
    ".hg",
    ".svn",
    ".jj",
    ".bzr",
    ".sl",
    "_darcs",
];

/// The directories that hold the metadata of one work tree. They differ only for a linked worktree.
pub struct GitDirectories {
    /// Holds the work tree's `HEAD` and index.
    pub git_directory: PathBuf,
    /// Holds the refs and the configuration that all work trees of the repository share.
    pub common_directory: PathBuf,
}

/// Returns the root of the innermost git work tree that contains `path`, which can be `path`
/// itself.
pub fn find_work_tree(path: &Path) -> Option<&Path> {
    path.ancestors()
        .find(|ancestor| is_work_tree_root(ancestor))
}

/// Returns the git directories of `work_tree`, or `None` if it is not the root of a work tree.
pub fn find_git_directories(work_tree: &Path) -> Option<GitDirectories> {
    if !is_work_tree_root(work_tree) {
        return None;
    }

    // In a linked worktree or a submodule, `.git` is a file that contains the git directory's path.
    let git_entry = work_tree.join(GIT_DIRECTORY_NAME);
    let git_directory = read_trimmed(&git_entry)
        .and_then(|text| Some(work_tree.join(text.strip_prefix("gitdir: ")?)))
        .unwrap_or(git_entry);
    let common_path = read_trimmed(&git_directory.join("commondir")).unwrap_or_default();
    Some(GitDirectories {
        common_directory: git_directory.join(common_path),
        git_directory,
    })
}

/// Returns whether `directory` is the root of a worktree that `git worktree add` created. A
/// submodule is not one.
pub fn is_linked_worktree(directory: &Path) -> bool {
    find_git_directories(directory)
        .is_some_and(|directories| directories.git_directory.join("commondir").exists())
}

/// Returns whether `left` and `right` are both registered work trees of one repository.
pub fn is_same_repository(left: &Path, right: &Path) -> bool {
    find_owning_repository(left)
        .is_some_and(|repository| Some(repository) == find_owning_repository(right))
}

/// Returns the resolved common directory of `work_tree`, if that repository refers back to `work_tree`.
///
/// A `.git` file alone proves nothing: a copy of a worktree has one too.
fn find_owning_repository(work_tree: &Path) -> Option<PathBuf> {
    let directories = find_git_directories(work_tree)?;
    let common_directory = directories.common_directory.canonicalize().ok()?;
    let git_entry = work_tree.join(GIT_DIRECTORY_NAME);
    if common_directory == git_entry {
        return Some(common_directory);
    }

    let git_directory = directories.git_directory.canonicalize().ok()?;
    let registered_entry = git_directory.join(read_trimmed(&git_directory.join("gitdir"))?);
    let is_registered = git_directory.starts_with(&common_directory)
        && registered_entry.canonicalize().ok()? == git_entry;
    is_registered.then_some(common_directory)
}

/// Returns whether `name` is the metadata directory of a version control system, ignoring case.
pub fn is_version_control_name(name: &OsStr) -> bool {
    VERSION_CONTROL_NAMES
        .iter()
        .any(|known_name| name.eq_ignore_ascii_case(known_name))
}

/// Reads a git metadata file and trims its whitespace. Returns `None` unless `path` is a readable
/// regular UTF-8 file.
pub fn read_trimmed(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

fn is_work_tree_root(directory: &Path) -> bool {
    directory.join(GIT_DIRECTORY_NAME).exists()
}
