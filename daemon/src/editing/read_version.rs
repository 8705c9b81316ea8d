//! Reads an earlier version of a file for an agent, which must not see ignored, excluded or external content.

use std::path::{Path, PathBuf};

use belay_journal::{BlobRef, JournalError, MAX_IN_MEMORY_BYTES};
use belay_proto::{request::RevisionSpec, response::ReadResponse};

use super::read::{ReadError, select_lines};
use crate::history::{History, HistoryError, VisibilityFilter};

impl From<JournalError> for ReadError {
    fn from(error: JournalError) -> Self {
        HistoryError::from(error).into()
    }
}

/// Returns the text of the file at `path` at `revision`, or only the lines in the one-based, inclusive `line_range`.
pub fn read_version(
    history: History,
    path: &Path,
    revision: &RevisionSpec,
    line_range: Option<(usize, usize)>,
) -> Result<ReadResponse, ReadError> {
    let (path, blob) = find_visible_version(history, path, revision)?;
    if blob.size > MAX_IN_MEMORY_BYTES {
        return Err(ReadError::VersionTooLarge { size: blob.size });
    }
    let bytes = history.journal.load_blob(&blob)?;
    let display_path = history.paths.to_display_path(&path);
    select_lines(display_path, blob.hash, &bytes, line_range)
}

/// Resolves `path`, and returns it with the content that the file had at `revision`.
///
/// Fails if the file is hidden from agents under its current name, or under the name that it had then.
pub fn find_visible_version(
    history: History,
    path: &Path,
    revision: &RevisionSpec,
) -> Result<(PathBuf, BlobRef), ReadError> {
    let revision = history.resolve_revision(revision)?;
    let path = history.resolve_history_path(path, Some(&revision))?;
    let version = history.get_existing_version(&path, Some(&revision))?;
    let blob = *version
        .entry
        .state
        .get_blob()
        .ok_or(ReadError::IsDirectory)?;
    let former_path = history
        .find_version_across_renames(&path, |other| other.offset == version.offset)?
        .map(|(former_path, _)| former_path);

    let mut visibility = VisibilityFilter::new(history);
    let is_hidden = |path: &PathBuf| visibility.is_path_hidden(path);
    if version.entry.is_ignored || former_path.iter().chain([&path]).any(is_hidden) {
        return Err(ReadError::HiddenVersion);
    }
    Ok((path, blob))
}
