//! Resolves the paths in a request, and confines them to the caller's project.

use std::{
    ffi::OsString,
    path::{Component, Path, PathBuf},
};

use belay_proto::{FsPath, StateDirectory, request::Caller};

use super::{WorkspaceRegistry, git};

const MAX_SYMLINK_COUNT: usize = 40;
const MAX_PATH_BYTES: usize = 4096;
const MAX_FILE_NAME_BYTES: usize = 255;

/// The reason why a request's path is rejected. Each `path` is spelled as in the request.
#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("path contains a NUL byte")]
    NulByte,
    #[error("path length {length} bytes exceeds the limit of {MAX_PATH_BYTES} bytes")]
    PathTooLong { length: usize },
    #[error("file name length {length} bytes exceeds the limit of {MAX_FILE_NAME_BYTES} bytes")]
    FileNameTooLong { length: usize },
    #[error("path contains a symlink loop")]
    SymlinkLoop { path: PathBuf },
    #[error("path resolves to {}, which is outside {}", resolved_path.display(), allowed_root.display())]
    OutsideAllowedRoot {
        path: PathBuf,
        resolved_path: PathBuf,
        allowed_root: PathBuf,
    },
    #[error("path is inside belay's state directory")]
    InStateDirectory { path: PathBuf },
    #[error("path is inside the version control directory {}", directory_name.display())]
    InVersionControlDirectory {
        path: PathBuf,
        directory_name: OsString,
    },
}

/// Converts between the paths of one caller and absolute paths without symlinks.
pub struct PathResolver {
    /// The caller's working directory, resolved.
    pub cwd: PathBuf,
    /// The root of the caller's project: see [`find_project_root`].
    pub root: PathBuf,
    /// The directory that must contain every path: `root`, or `cwd` for an MCP server.
    pub allowed_root: PathBuf,
    /// Whether the caller may read and revert what tool calls changed outside `root`. An MCP server may not.
    pub can_access_external: bool,
    state_directory: PathBuf,
}

impl PathResolver {
    pub fn new(
        workspaces: &WorkspaceRegistry,
        state_directory: &StateDirectory,
        caller: &Caller,
    ) -> Self {
        let cwd = Self::resolve_cwd(caller);
        let root = find_project_root(workspaces, &cwd);
        let allowed_root = if caller.mcp_client_id.is_some() {
            cwd.clone()
        } else {
            root.clone()
        };
        Self {
            cwd,
            root,
            allowed_root,
            can_access_external: caller.mcp_client_id.is_none(),
            state_directory: state_directory.path.clone(),
        }
    }

    /// Returns whether the caller is an MCP server, which may not see the history of ignored or excluded files.
    pub fn is_mcp_caller(&self) -> bool {
        !self.can_access_external
    }

    /// Returns the absolute working directory of `caller`, with its symlinks resolved.
    pub fn resolve_cwd(caller: &Caller) -> PathBuf {
        let cwd = Path::new("/").join(&*caller.cwd);
        canonicalize_allowing_missing(&cwd).unwrap_or(cwd)
    }

    /// Resolves `path`, which need not exist, and requires the result to be in `self.allowed_root`.
    pub fn resolve_path(&self, path: &Path) -> Result<PathBuf, PathError> {
        self.check_inside_root(path, self.resolve_unconfined(path)?)
    }

    /// Like [`Self::resolve_path`], but does not follow a symlink in the last component of `path`.
    pub fn resolve_without_following(&self, path: &Path) -> Result<PathBuf, PathError> {
        let (Some(parent), Some(file_name)) = (path.parent(), path.file_name()) else {
            return self.resolve_path(path);
        };

        validate_path(path)?;
        self.check_inside_root(path, self.resolve_unconfined(parent)?.join(file_name))
    }

    /// Like [`Self::resolve_path`], but accepts a result outside `self.allowed_root`.
    ///
    /// Use it only for a directory that the user specifies explicitly.
    pub fn resolve_unconfined(&self, path: &Path) -> Result<PathBuf, PathError> {
        validate_path(path)?;
        let resolved_path = canonicalize_allowing_missing(&self.cwd.join(path))
            .ok_or_else(|| PathError::SymlinkLoop { path: path.into() })?;
        self.reject_protected_path(path, &resolved_path)?;
        Ok(resolved_path)
    }

    /// Returns the resolved `path` relative to `self.cwd` if it is in `self.root`, and unchanged
    /// otherwise.
    pub fn to_display_path(&self, path: &Path) -> FsPath {
        match pathdiff::diff_paths(path, &self.cwd).filter(|_| path.starts_with(&self.root)) {
            Some(relative_path) if relative_path.as_os_str().is_empty() => ".".into(),
            Some(relative_path) => relative_path.into(),
            None => path.into(),
        }
    }

    /// Returns `path` relative to `self.root`, or unchanged if it is outside.
    pub fn strip_root<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    fn check_inside_root(&self, path: &Path, resolved_path: PathBuf) -> Result<PathBuf, PathError> {
        if !resolved_path.starts_with(&self.allowed_root) {
            return Err(PathError::OutsideAllowedRoot {
                path: path.into(),
                resolved_path,
                allowed_root: self.allowed_root.clone(),
            });
        }

        self.reject_protected_path(path, &resolved_path)?;
        Ok(resolved_path)
    }

    fn reject_protected_path(&self, path: &Path, resolved_path: &Path) -> Result<(), PathError> {
        if resolved_path.starts_with(&self.state_directory) {
            return Err(PathError::InStateDirectory { path: path.into() });
        }
        match resolved_path
            .iter()
            .find(|name| git::is_version_control_name(name))
        {
            Some(name) => Err(PathError::InVersionControlDirectory {
                path: path.into(),
                directory_name: name.into(),
            }),
            None => Ok(()),
        }
    }
}

/// Returns the root of the workspace that contains `cwd`, or of a linked git worktree inside that
/// workspace.
///
/// Outside all workspaces, returns the root of the git work tree, or else `cwd`.
fn find_project_root(workspaces: &WorkspaceRegistry, cwd: &Path) -> PathBuf {
    let Some(workspace) = workspaces.find_enclosing_workspace(cwd) else {
        return git::find_work_tree(cwd).unwrap_or(cwd).to_owned();
    };

    cwd.ancestors()
        .take_while(|ancestor| *ancestor != workspace.root)
        .find(|ancestor| git::is_linked_worktree(ancestor))
        .unwrap_or(&workspace.root)
        .to_owned()
}

fn validate_path(path: &Path) -> Result<(), PathError> {
    let bytes = path.as_os_str().as_encoded_bytes();
    if bytes.len() > MAX_PATH_BYTES {
        return Err(PathError::PathTooLong {
            length: bytes.len(),
        });
    }
    if let Some(name) = path.iter().find(|name| name.len() > MAX_FILE_NAME_BYTES) {
        return Err(PathError::FileNameTooLong { length: name.len() });
    }
    if bytes.contains(&0) {
        return Err(PathError::NulByte);
    }
    Ok(())
}

/// Like [`Path::canonicalize`], but keeps the trailing components that do not exist.
///
/// Returns `None` after [`MAX_SYMLINK_COUNT`] symlinks.
fn canonicalize_allowing_missing(path: &Path) -> Option<PathBuf> {
    let mut remaining_symlink_count = MAX_SYMLINK_COUNT;
    follow_symlinks(path, &mut remaining_symlink_count)
}

fn follow_symlinks(path: &Path, remaining_symlink_count: &mut usize) -> Option<PathBuf> {
    let mut missing_components = Vec::new();
    let mut prefix = path.components();
    let mut resolved_path = loop {
        match prefix.as_path().canonicalize() {
            Ok(resolved_prefix) => break resolved_prefix,
            Err(_) => missing_components.push(prefix.next_back()?),
        }
    };

    for component in missing_components.into_iter().rev() {
        if component == Component::ParentDir {
            resolved_path.pop();
        } else if let Ok(target) = resolved_path.join(component).read_link() {
            *remaining_symlink_count = remaining_symlink_count.checked_sub(1)?;
            resolved_path = follow_symlinks(&resolved_path.join(target), remaining_symlink_count)?;
        } else {
            resolved_path.push(component);
        }
    }
    Some(resolved_path)
}

#[cfg(test)]
mod tests {
    use std::{assert_matches, os::unix::fs::symlink};

    use super::*;

    fn create_resolver(directory: &Path) -> PathResolver {
        let root = directory.canonicalize().unwrap();
        PathResolver {
            cwd: root.clone(),
            allowed_root: root.clone(),
            can_access_external: true,
            state_directory: root.join("state"),
            root,
        }
    }

    #[test]
    fn resolve_follows_dangling_symlink_and_keeps_missing_components() {
        let directory = tempfile::tempdir().unwrap();
        let resolver = create_resolver(directory.path());
        symlink("missing/target", resolver.root.join("link")).unwrap();

        assert_eq!(
            resolver.resolve_path("link/a/../b".as_ref()).unwrap(),
            resolver.root.join("missing/target/b")
        );
        assert_eq!(
            resolver.resolve_without_following("link".as_ref()).unwrap(),
            resolver.root.join("link")
        );
    }

    #[test]
    fn resolve_reports_cause_of_rejection() {
        let directory = tempfile::tempdir().unwrap();
        let resolver = create_resolver(directory.path());
        symlink("loop", resolver.root.join("loop")).unwrap();
        let get_error = |path: &str| resolver.resolve_path(path.as_ref()).unwrap_err();

        assert_matches!(get_error("loop"), PathError::SymlinkLoop { .. });
        assert_matches!(get_error("../a"), PathError::OutsideAllowedRoot { .. });
        assert_matches!(get_error("state/a"), PathError::InStateDirectory { .. });
        assert_matches!(
            get_error(".GIT/config"),
            PathError::InVersionControlDirectory { .. }
        );
        assert_matches!(get_error("a\0"), PathError::NulByte);
        assert_matches!(
            get_error(&"a".repeat(256)),
            PathError::FileNameTooLong { length: 256 }
        );
    }
}
