//! Fetches pending hunks and the origins of lines, with their positions in the editor's buffers.

use std::{
    fs,
    path::{Path, PathBuf},
};

use belay_proto::{
    ChangeId, ErrorCode, StateDirectory,
    request::BlameRequest,
    response::{BlameLine, Contributor, FileAction},
    review::{HunkSelector, PendingFile, PendingHunk, ReviewRequest},
};
use gen_lsp_types::{Position, Range};
use serde::Serialize;

use super::{buffers::BufferStore, lines::LineMap};
use crate::{Result, daemon::Connection, uri::format_file_uri};

/// A file in the result of `belay/pendingHunks`.
#[derive(Serialize)]
pub struct FileView {
    uri: String,
    action: FileAction,
    pub hunks: Vec<HunkView>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HunkView {
    pub id: String,
    /// Whole lines of the buffer. It is empty for a deletion.
    pub range: Range,
    turn: Option<ChangeId>,
    author: String,
    prompt: Option<String>,
    removed_lines: Vec<String>,
    added_line_count: usize,
}

impl FileView {
    /// Maps the hunks of `file`, which the editor knows as `path`, to the lines of its buffer.
    pub fn new(path: &Path, file: &PendingFile, buffers: &BufferStore) -> Self {
        let line_map = build_line_map(path, buffers);
        Self {
            uri: format_file_uri(path),
            action: file.action,
            hunks: file
                .hunks
                .iter()
                .map(|hunk| HunkView::new(hunk, line_map.as_ref()))
                .collect(),
        }
    }
}

impl HunkView {
    fn new(hunk: &PendingHunk, line_map: Option<&LineMap>) -> Self {
        let start = hunk.start_line.saturating_sub(1);
        let end = if hunk.added == 0 {
            start
        } else {
            hunk.end_line
        };
        let lines = line_map.map_or(start as u32..end as u32, |map| {
            map.map_to_buffer(start..end)
        });
        let [start, end] = [lines.start, lines.end].map(|line| Position { line, character: 0 });
        let diff_lines = hunk.diff.lines().skip_while(|line| !line.starts_with("@@"));
        Self {
            id: hunk.id.clone(),
            range: Range { start, end },
            turn: hunk.turn,
            author: hunk.author.clone(),
            prompt: hunk.prompt.clone(),
            removed_lines: diff_lines
                .filter_map(|line| Some(line.strip_prefix('-')?.into()))
                .collect(),
            added_line_count: hunk.added,
        }
    }

    /// Returns whether `selection` has a line of this hunk. A deletion has the lines before and after it.
    pub fn overlaps_selection(&self, selection: Range) -> bool {
        let (start, end) = (self.range.start.line, self.range.end.line);
        let (first_line, last_line) = if start == end {
            (start.saturating_sub(1), end)
        } else {
            (start, end - 1)
        };
        let ends_at_line_start =
            selection.end.character == 0 && selection.start.line < selection.end.line;
        selection.start.line <= last_line
            && first_line <= selection.end.line - u32::from(ends_at_line_start)
    }
}

/// Connects from the directory of `path`. A query never starts a daemon, since that would undo `belay daemon stop`.
pub fn open_query_connection(path: &Path) -> Result<Option<Connection>> {
    let mut connection = Connection::open_if_running(&StateDirectory::from_env()?)?;
    if let Some(connection) = &mut connection {
        connection.caller.cwd = find_existing_directory(path).into();
    }
    Ok(connection)
}

/// Returns `path` if it is a directory, and otherwise its nearest ancestor that is one.
pub fn find_existing_directory(path: &Path) -> &Path {
    path.ancestors()
        .find(|ancestor| ancestor.is_dir())
        .unwrap_or(path)
}

/// Returns the pending hunks of the file or directory `path`, with each file's path as the editor names it.
pub fn fetch_pending_files(path: &Path) -> Result<Vec<(PathBuf, PendingFile)>> {
    let Some(mut connection) = open_query_connection(path)? else {
        return Ok(Vec::new());
    };
    let request = ReviewRequest {
        selectors: vec![HunkSelector::Path(path.into())],
    };
    let files = match connection.send_without_retry(request).transpose() {
        // An editor can have a buffer for a file that never existed.
        Err(error) if error.error_code == ErrorCode::NotInHistory => Vec::new(),
        result => result?.map_or_default(|response| response.files),
    };
    let is_directory = path.is_dir();
    let resolve_path = |file: &PendingFile| {
        if is_directory {
            file.path.resolve_against(path)
        } else {
            path.into()
        }
    };
    Ok(files
        .into_iter()
        .map(|file| (resolve_path(&file), file))
        .collect())
}

/// Returns the origin of the buffer's line `buffer_line`, if an agent wrote it.
pub fn find_agent_line(
    path: &Path,
    buffer_line: u32,
    buffers: &BufferStore,
) -> Result<Option<BlameLine>> {
    let line_index = build_line_map(path, buffers).map_or(Some(buffer_line as usize), |map| {
        map.map_to_file(buffer_line)
    });
    let (Some(line_index), Some(mut connection)) = (line_index, open_query_connection(path)?)
    else {
        return Ok(None);
    };
    let response = connection
        .send_without_retry(BlameRequest {
            path: path.into(),
            at: None,
        })
        .transpose()?;
    let line = response.and_then(|response| response.lines.into_iter().nth(line_index));
    Ok(line.filter(|line| line.turn.is_some() || line.contributor == Contributor::Ai))
}

/// Returns `None` if `path` has no buffer or cannot be read.
fn build_line_map(path: &Path, buffers: &BufferStore) -> Option<LineMap> {
    let buffer_text = buffers.get_text(path)?;
    Some(LineMap::new(
        &String::from_utf8_lossy(&fs::read(path).ok()?),
        &buffer_text,
    ))
}
