//! Renders transitions as a git diff.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    path::Path,
};

use belay_edit::patch::{self, BinaryFormat, PatchSide, write_file_patch};
use belay_journal::{BlobReader, JournalError, MovePairs, PathState, Transition};
use belay_proto::{ContentHash, response::FileDiffStat};
use belay_text::{
    diff::{LineCounts, count_changed_lines},
    encoding::is_text,
};

use super::{History, HistoryError, VisibilityFilter};

/// The number of ignored files that the warnings name.
const MAX_IGNORED_WARNING_COUNT: usize = 10;
/// The largest version that is loaded to compute a diff.
pub const MAX_DIFF_INPUT_BYTES: u64 = 128 << 20;
/// A larger version is not loaded if the diff only says that a binary file differs.
const MAX_UNPROBED_BYTES: u64 = 4 << 20;

/// Whether the content of a git-ignored file appears in the diff. It does only if the caller named the file.
#[derive(Clone, Copy, PartialEq)]
pub enum IgnoredFiles {
    Show,
    Hide,
}

pub struct DiffWriter<'a> {
    history: History<'a>,
    reader: BlobReader<'a>,
    visibility: VisibilityFilter<'a>,
    /// Whether ignored and excluded files are omitted even if the caller named them, as for an MCP server.
    pub is_for_agent: bool,
    /// Content that is not in the journal.
    pub pending_blobs: HashMap<ContentHash, &'a [u8]>,
    pub binary_format: BinaryFormat,
    /// One for each file that the diff omits.
    pub warnings: Vec<String>,
    pub file_count: usize,
    /// If set, it receives each file's line counts, and no patch is written.
    pub file_stats: Option<Vec<FileDiffStat>>,
    ignored_count: usize,
    /// The deletions that are the source of a move.
    move_sources: HashMap<&'a Path, &'a Transition>,
}

/// The old or the new side of one file's diff.
#[derive(Clone, Copy)]
struct FileSide<'a> {
    path: &'a Path,
    state: PathState,
}

impl<'a> DiffWriter<'a> {
    pub fn new(history: History<'a>, transitions: &'a [Transition]) -> Self {
        let moves = MovePairs::new(transitions);
        // A move onto an existing file is shown as a deletion and a modification.
        let created_paths: HashSet<&Path> = transitions
            .iter()
            .filter(|transition| {
                transition.before == PathState::Absent && transition.after.has_content()
            })
            .map(|transition| &*transition.path)
            .collect();
        let is_move_source = |transition: &&Transition| {
            transition.after == PathState::Absent
                && transition.before.has_content()
                && moves
                    .get_destination(&transition.path)
                    .is_some_and(|destination| created_paths.contains(destination))
        };
        Self {
            history,
            reader: history.journal.create_reader(),
            visibility: VisibilityFilter::new(history),
            is_for_agent: history.paths.is_mcp_caller(),
            move_sources: transitions
                .iter()
                .filter(is_move_source)
                .map(|transition| (&*transition.path, transition))
                .collect(),
            pending_blobs: HashMap::new(),
            binary_format: BinaryFormat::Summary,
            warnings: Vec::new(),
            file_count: 0,
            file_stats: None,
            ignored_count: 0,
        }
    }

    /// Appends the diff of `transition` to `output`, or adds a warning if it cannot be shown.
    pub fn write_transition(
        &mut self,
        transition: &Transition,
        ignored_files: IgnoredFiles,
        output: &mut Vec<u8>,
    ) -> Result<(), HistoryError> {
        let source_path = transition
            .moved_from
            .as_deref()
            .filter(|_| transition.before == PathState::Absent);
        let source = source_path
            .and_then(|path| self.move_sources.get(path).copied())
            .unwrap_or(transition);
        let old = FileSide {
            path: &source.path,
            state: source.before,
        };
        let new = FileSide {
            path: &transition.path,
            state: transition.after,
        };
        if self.move_sources.contains_key(new.path)
            || !old.state.has_content() && !new.state.has_content()
        {
            return Ok(());
        }

        let path = self.history.paths.to_display_path(new.path);
        if let (PathState::Untracked(reason), _) | (_, PathState::Untracked(reason)) =
            (old.state, new.state)
        {
            let warning = format!("{path} is left out: on one side it was {reason}");
            if transition.is_ignored {
                self.warn_about_ignored_file(warning);
            } else {
                self.warnings.push(warning);
            }
        } else if self.is_hidden_from_mcp(source)? || self.is_hidden_from_mcp(transition)? {
            self.warn_about_ignored_file(format!(
                "{path} is left out: MCP shows no history of an ignored or excluded file"
            ));
        } else if ignored_files == IgnoredFiles::Hide
            && !new.path.starts_with(&self.history.paths.root)
        {
            self.warnings.push(format!("{path} changed too; it is outside the workspace, so it is shown only if you name it"));
        } else if ignored_files == IgnoredFiles::Hide
            && (self.visibility.is_ignored(source)? || self.visibility.is_ignored(transition)?)
        {
            self.warn_about_ignored_file(format!(
                "{path} changed too; it is ignored, so it is shown only if you name it"
            ));
        } else {
            self.write_file(old, new, output)?;
        }
        Ok(())
    }

    /// Adds `warning`, unless [`MAX_IGNORED_WARNING_COUNT`] ignored files have one already.
    fn warn_about_ignored_file(&mut self, warning: String) {
        self.ignored_count += 1;
        if self.ignored_count <= MAX_IGNORED_WARNING_COUNT {
            self.warnings.push(warning);
        } else if self.ignored_count == MAX_IGNORED_WARNING_COUNT + 1 {
            self.warnings.push("more ignored files are left out".into());
        }
    }

    /// Loads only the content that the diff shows.
    fn write_file(
        &mut self,
        old: FileSide,
        new: FileSide,
        output: &mut Vec<u8>,
    ) -> Result<(), HistoryError> {
        let max_size = [old.state, new.state]
            .iter()
            .filter_map(PathState::get_blob)
            .map(|blob| blob.size)
            .max()
            .unwrap_or(0);
        let is_type_change = old.state.has_content()
            && new.state.has_content()
            && old.state.get_file_kind() != new.state.get_file_kind();
        let history = self.history;
        let write_stub_patch = |old_bytes: &[u8], new_bytes: &[u8], output: &mut Vec<u8>| {
            let old = old.to_patch_side(history, old_bytes.into());
            let new = new.to_patch_side(history, new_bytes.into());
            write_file_patch(old.as_ref(), new.as_ref(), BinaryFormat::Summary, output);
        };
        let should_probe = !is_type_change
            && matches!(self.binary_format, BinaryFormat::Summary)
            && max_size > MAX_UNPROBED_BYTES;

        let is_same_content = !is_type_change && old.state.get_hash() == new.state.get_hash();
        let is_large_binary =
            !is_same_content && should_probe && (self.is_binary(old)? || self.is_binary(new)?);

        if self.file_stats.is_some() && (is_same_content || is_large_binary) {
            self.add_file_stat(old, new, is_same_content.then(LineCounts::default));
        } else if is_same_content {
            write_stub_patch(b"", b"", output);
        } else if is_large_binary {
            let mut header = Vec::new();
            write_stub_patch(b"\0old", b"\0new", &mut header);
            // The object ids in the `index` line are those of the stubs.
            output.extend(
                header
                    .split_inclusive(|byte| *byte == b'\n')
                    .filter(|line| !line.starts_with(b"index "))
                    .flatten(),
            );
        } else if max_size > MAX_DIFF_INPUT_BYTES {
            let path = history.paths.to_display_path(new.path);
            self.warnings.push(format!(
                "{path} is left out: it exceeds the diff limit of {} MiB",
                MAX_DIFF_INPUT_BYTES >> 20
            ));
            return Ok(());
        } else if self.file_stats.is_some() {
            let [old_bytes, new_bytes] = [self.load_side(old)?, self.load_side(new)?]
                .map(|side| side.map_or_default(|side| side.bytes));
            let counts = (is_text(&old_bytes) && is_text(&new_bytes))
                .then(|| count_changed_lines(&old_bytes, &new_bytes));
            self.add_file_stat(old, new, counts);
        } else {
            let old = self.load_side(old)?;
            let new = self.load_side(new)?;
            write_file_patch(old.as_ref(), new.as_ref(), self.binary_format, output);
        }
        self.file_count += 1;
        Ok(())
    }

    /// `counts` is `None` for a binary file. Consecutive counts of one path are summed.
    fn add_file_stat(&mut self, old: FileSide, new: FileSide, counts: Option<LineCounts>) {
        let paths = self.history.paths;
        let path = paths.to_display_path(new.path);
        let stats = self.file_stats.get_or_insert_default();
        let mut stat = stats
            .pop_if(|stat| stat.path == path)
            .unwrap_or_else(|| FileDiffStat {
                path,
                moved_from: (old.path != new.path).then(|| paths.to_display_path(old.path)),
                added: 0,
                removed: 0,
                binary: false,
            });
        stat.added += counts.unwrap_or_default().added;
        stat.removed += counts.unwrap_or_default().removed;
        stat.binary |= counts.is_none();
        stats.push(stat);
    }

    fn is_hidden_from_mcp(&mut self, transition: &Transition) -> Result<bool, JournalError> {
        Ok(self.is_for_agent && self.visibility.is_transition_hidden(transition)?)
    }

    /// Reads only the first chunk of the content.
    fn is_binary(&mut self, side: FileSide) -> Result<bool, HistoryError> {
        let Some(blob) = side.state.get_blob() else {
            return Ok(false);
        };
        match self.pending_blobs.get(&blob.hash) {
            Some(bytes) => Ok(!is_text(bytes)),
            None => Ok(!is_text(
                &self
                    .reader
                    .read_prefix(blob)
                    .map_err(|source| side.build_error(source))?,
            )),
        }
    }

    fn load_side<'p>(&mut self, side: FileSide<'p>) -> Result<Option<PatchSide<'p>>, HistoryError>
    where
        'a: 'p,
    {
        let Some(blob) = side.state.get_blob() else {
            return Ok(None);
        };
        let bytes = match self.pending_blobs.get(&blob.hash) {
            Some(bytes) => Cow::Borrowed(*bytes),
            None => self
                .reader
                .load_blob(blob)
                .map_err(|source| side.build_error(source))?
                .into(),
        };
        Ok(side.to_patch_side(self.history, bytes))
    }
}

impl<'a> FileSide<'a> {
    /// Returns None if this side has no content.
    fn to_patch_side<'b>(self, history: History, bytes: Cow<'b, [u8]>) -> Option<PatchSide<'b>>
    where
        'a: 'b,
    {
        let mode = match self.state {
            PathState::File { mode, .. } if mode & 0o100 != 0 => patch::EXECUTABLE_MODE,
            PathState::File { .. } => patch::REGULAR_MODE,
            PathState::Symlink { .. } => patch::SYMLINK_MODE,
            _ => return None,
        };
        Some(PatchSide {
            path: history.paths.strip_root(self.path),
            mode,
            bytes,
        })
    }

    fn build_error(self, source: JournalError) -> HistoryError {
        HistoryError::Content {
            path: self.path.into(),
            source,
        }
    }
}
