//! Selects pending hunks by ID, path or turn.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_proto::review::HunkSelector;

use super::{
    ReviewError,
    file_review::{FileReview, ReviewHunk},
};
use crate::history::{History, HistoryError};

pub struct SelectedFile {
    pub file: Arc<FileReview>,
    /// Ascending indexes in `file.hunks`. There is at least one.
    hunk_indexes: Vec<usize>,
}

impl SelectedFile {
    pub fn list_hunks(&self) -> impl Iterator<Item = &ReviewHunk> {
        self.hunk_indexes
            .iter()
            .map(|index| &self.file.hunks[*index])
    }

    pub fn is_whole_file(&self) -> bool {
        self.hunk_indexes.len() == self.file.hunks.len()
    }
}

/// Returns the hunks of `files` that any of `selectors` matches, or all if there is no selector.
///
/// Fails if an ID is not pending, or if a path or a turn is unknown.
pub fn select_hunks(
    history: History,
    files: Vec<Arc<FileReview>>,
    selectors: &[HunkSelector],
) -> Result<Vec<SelectedFile>, ReviewError> {
    let mut ids = HashSet::new();
    let mut paths: HashSet<PathBuf> = HashSet::new();
    let mut change_ids = HashSet::new();
    for selector in selectors {
        match selector {
            HunkSelector::Id(id) => ids.extend([id.as_str()]),
            HunkSelector::Path(path) => paths.extend(resolve_selected_path(history, path)?),
            HunkSelector::Turn(id) => change_ids.extend(
                history
                    .get_change_or_turn(*id)?
                    .iter()
                    .map(|change| change.id),
            ),
        }
    }

    let mut selection = Vec::new();
    for file in files {
        let names = [
            &*file.path,
            file.get_move_source().unwrap_or(file.get_listed_path()),
        ];
        let is_whole_file = selectors.is_empty()
            || names
                .into_iter()
                .flat_map(Path::ancestors)
                .any(|name| paths.contains(name));
        let is_selected = |index: &usize| {
            let hunk = &file.hunks[*index].summary;
            ids.remove(hunk.id.as_str()) || is_whole_file || change_ids.contains(&hunk.change)
        };
        let hunk_indexes: Vec<usize> = (0..file.hunks.len()).filter(is_selected).collect();
        if !hunk_indexes.is_empty() {
            selection.push(SelectedFile { file, hunk_indexes });
        }
    }
    match ids.into_iter().min() {
        Some(id) => Err(ReviewError::UnknownHunk { id: id.into() }),
        None => Ok(selection),
    }
}

/// Returns `path` itself, and for a symlink also the path whose history it means.
fn resolve_selected_path(history: History, path: &Path) -> Result<[PathBuf; 2], ReviewError> {
    let path_itself = history
        .paths
        .resolve_without_following(path)
        .map_err(HistoryError::from)?;
    if path_itself.symlink_metadata().is_err() && history.journal.get_head(&path_itself)?.is_none()
    {
        return Err(ReviewError::UnknownPath { path: path_itself });
    }
    Ok([path_itself, history.resolve_history_path(path, None)?])
}
