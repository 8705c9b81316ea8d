//! Resolves the paths of a parsed request, and groups its parts by file.

use std::{
    collections::{HashMap, HashSet},
    iter,
    path::{Path, PathBuf},
};

use belay_edit::{FileOperation, FileRequest};

use super::{EditError, directories::mark_replaced_directories};
use crate::workspace::PathResolver;

/// The request for one file, with absolute, resolved paths.
pub struct FileEdit {
    pub path: PathBuf,
    /// The destination of a move or a copy. It differs from `path`.
    pub destination: Option<PathBuf>,
    /// The directory at the output path and its subdirectories, if the request empties them.
    pub replaced_directories: Vec<PathBuf>,
    pub request: FileRequest,
}

pub struct ResolvedEdits {
    /// In the order in which they must be planned.
    pub edits: Vec<FileEdit>,
    /// One error for each part whose paths cannot be resolved.
    pub path_errors: Vec<EditError>,
}

impl FileEdit {
    /// Returns every path that the edit reads or writes.
    pub fn list_paths(&self) -> impl Iterator<Item = &Path> {
        iter::once(&self.path)
            .chain(&self.destination)
            .chain(&self.replaced_directories)
            .map(PathBuf::as_path)
    }

    /// Returns the path that receives the edited content.
    pub fn get_output_path(&self) -> &Path {
        self.destination.as_deref().unwrap_or(&self.path)
    }

    /// Returns whether the edit deletes or moves the file at `path`.
    pub fn removes_source(&self) -> bool {
        matches!(self.request.operation, FileOperation::Delete(_))
            || self.destination.is_some() && !self.request.is_copy
    }
}

/// Resolves each of `requests`. Parts that edit the same file are merged, so their line numbers refer to one version.
pub fn resolve_edits(paths: &PathResolver, requests: Vec<FileRequest>) -> ResolvedEdits {
    let mut edits: Vec<FileEdit> = Vec::new();
    let mut path_errors = Vec::new();
    let mut last_index_by_path: HashMap<PathBuf, usize> = HashMap::new();
    let mut changed_symlinks = HashSet::new();

    for request in requests {
        let mut edit = match resolve_edit(paths, request, &changed_symlinks) {
            Ok(edit) => edit,
            Err(error) => {
                path_errors.push(error);
                continue;
            }
        };
        if edit.request.targets_link_itself() && !edit.request.is_copy && edit.path.is_symlink() {
            changed_symlinks.insert(paths.cwd.join(&edit.request.path));
        }

        let previous_edit = last_index_by_path
            .get(&edit.path)
            .map(|index| &mut edits[*index]);
        let is_merged = previous_edit.is_some_and(|previous| {
            previous.destination.is_none() && previous.request.try_merge_edits(&mut edit.request)
        });
        if !is_merged {
            last_index_by_path.extend(edit.list_paths().map(|path| (path.into(), edits.len())));
            edits.push(edit);
        }
    }

    mark_replaced_directories(&mut edits);
    ResolvedEdits { edits, path_errors }
}

/// Resolves the paths of `request`. Nothing is written yet, so they must not traverse any of `changed_symlinks`.
fn resolve_edit(
    paths: &PathResolver,
    request: FileRequest,
    changed_symlinks: &HashSet<PathBuf>,
) -> Result<FileEdit, EditError> {
    let targets_link_itself = request.targets_link_itself();
    let traverses_changed_symlink = |path: &&PathBuf| {
        paths
            .cwd
            .join(path)
            .ancestors()
            .skip(usize::from(targets_link_itself))
            .any(|ancestor| changed_symlinks.contains(ancestor))
    };
    if let Some(path) = iter::once(&request.path)
        .chain(&request.move_to)
        .find(traverses_changed_symlink)
    {
        return Err(EditError::TraversesChangedSymlink { path: path.clone() });
    }

    let path = if targets_link_itself {
        paths.resolve_without_following(&request.path)?
    } else {
        paths.resolve_path(&request.path)?
    };
    let destination = request
        .move_to
        .as_ref()
        .map(|destination| paths.resolve_without_following(destination))
        .transpose()?;
    Ok(FileEdit {
        destination: destination.filter(|destination| *destination != path),
        path,
        replaced_directories: Vec::new(),
        request,
    })
}
