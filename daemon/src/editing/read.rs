//! Reads a file for a later edit. The version is recorded, so that an edit with its hash can be rebased from it.

use std::path::Path;

use belay_journal::{MAX_IN_MEMORY_BYTES, PathState};
use belay_proto::{ContentHash, FsPath, response::ReadResponse};
use belay_text::encoding::DisplayText;

use super::Committer;
use crate::{history::HistoryError, writer::WriteError};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("there is no such file")]
    NotFound,
    #[error("expected a file, found a directory")]
    IsDirectory,
    #[error("line {line_number} is out of range: the file's line count is {line_count}")]
    LineOutOfRange {
        line_number: usize,
        line_count: usize,
    },
    #[error("the version's size of {size} bytes exceeds the limit of {} MiB", MAX_IN_MEMORY_BYTES >> 20)]
    VersionTooLarge { size: u64 },
    #[error("MCP has no access to earlier versions of an ignored, excluded or external file")]
    HiddenVersion,
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    Write(#[from] WriteError),
}

/// Returns the text of the file at the resolved `path`, or only the lines in the one-based, inclusive `line_range`.
pub fn read_file(
    committer: &Committer,
    path: &Path,
    line_range: Option<(usize, usize)>,
) -> Result<ReadResponse, ReadError> {
    let mut transaction = committer.begin_transaction([path]);
    let pre_image = transaction.read_content(path)?;
    // The read may have recorded a version, which must be synced.
    committer.maintenance_signal.request_maintenance();

    let content_hash = match pre_image.state {
        PathState::File { blob, .. } => blob.hash,
        PathState::Absent => return Err(ReadError::NotFound),
        _ => return Err(ReadError::IsDirectory),
    };
    let bytes = pre_image
        .content
        .as_bytes()
        .expect("`read_content` buffers every file that it accepts");
    let display_path = committer.history.paths.to_display_path(path);
    select_lines(display_path, content_hash, bytes, line_range)
}

/// Decodes `bytes`, and returns the lines in the one-based, inclusive `line_range`, or else all lines.
pub(super) fn select_lines(
    path: FsPath,
    content_hash: ContentHash,
    bytes: &[u8],
    line_range: Option<(usize, usize)>,
) -> Result<ReadResponse, ReadError> {
    let DisplayText {
        text,
        assumed_encoding,
    } = DisplayText::from_bytes(bytes);

    let line_count = text.lines().count();
    let (start_line, end_line) = line_range.unwrap_or((1, line_count));
    if start_line == 0 || start_line > line_count.max(1) {
        return Err(ReadError::LineOutOfRange {
            line_number: start_line,
            line_count,
        });
    }

    Ok(ReadResponse {
        path,
        content_hash,
        start_line,
        end_line: end_line.min(line_count),
        total_lines: line_count,
        assumed_encoding: assumed_encoding.map(Into::into),
        content: text
            .split_inclusive('\n')
            .take(end_line)
            .skip(start_line - 1)
            .collect(),
    })
}
