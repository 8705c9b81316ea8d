//! The typed request that every input format is parsed into.

use std::path::PathBuf;

use belay_proto::{GuardKind, HashPrefix};
use belay_text::diff::{LineCounts, count_changed_lines};

use crate::{BinaryPatch, GitObjectId};

/// The operations and options of one request.
#[derive(Debug, Default)]
pub struct EditRequest {
    pub files: Vec<FileRequest>,
    pub dry_run: bool,
    /// Whether to merge an edit whose `content_hash` identifies a previous version.
    pub retry: bool,
    /// The guards to bypass.
    pub allow: Vec<GuardKind>,
}

/// One operation on one file.
#[derive(Debug)]
pub struct FileRequest {
    pub path: PathBuf,
    pub content_hash: Option<HashPrefix>,
    /// The version in the diff's `index` line, if a hunk has no context lines.
    pub base_object_id: Option<GitObjectId>,
    pub operation: FileOperation,
    /// The destination of the file after `operation`.
    pub move_to: Option<PathBuf>,
    /// Whether `move_to` is a copy, so that `path` remains unchanged.
    pub is_copy: bool,
    /// The new executable bit, or `None` to preserve it.
    pub executable: Option<bool>,
    pub format: RequestFormat,
}

/// The input format of a file request, where it affects the interpretation of the path or the text.
#[derive(Debug, Default, PartialEq)]
pub enum RequestFormat {
    #[default]
    Other,
    UnifiedDiff,
    /// A diff with a `diff --git` header, whose paths may be relative to the root of the work tree.
    GitDiff,
    /// A SEARCH/REPLACE block. Only the file system can determine whether the preceding line is a
    /// path.
    SearchReplace {
        /// The preceding line, without markup.
        heading: String,
        /// Whether the path is that of the previous block.
        is_inherited: bool,
    },
}

/// What a request does to a file.
#[derive(Debug)]
pub enum FileOperation {
    /// The list is empty for a plain move.
    Edit(Vec<Edit>),
    Create(Vec<u8>),
    Write(String),
    Binary(BinaryPatch),
    /// Changes a symlink's target, or creates the symlink if `old` is `None`.
    Link {
        old: Option<String>,
        new: String,
    },
    Delete(Option<ExpectedContent>),
}

/// The content that a diff expects in a file that it deletes.
#[derive(Debug)]
pub enum ExpectedContent {
    Text(String),
    ObjectId(GitObjectId),
}

/// One replacement in a file.
#[derive(Clone, Debug)]
pub enum Edit {
    Text(TextEdit),
    Lines(LineEdit),
}

/// An edit that is located by its target text.
#[derive(Clone, Debug, Default)]
pub struct TextEdit {
    pub target: String,
    pub replacement: String,
    pub before_context: Option<String>,
    pub after_context: Option<String>,
    /// The inclusive range of line numbers in which the target may start.
    pub line_range: Option<(usize, usize)>,
    pub mode: MatchMode,
    pub all_occurrences: bool,
    pub expected_count: Option<usize>,
    /// Present if the target is whole lines from a diff or a SEARCH/REPLACE block.
    pub hunk: Option<HunkHints>,
}

/// The location hints of a hunk. They only select among locations that match.
#[derive(Clone, Debug, Default)]
pub struct HunkHints {
    pub line: Option<usize>,
    /// Lines that precede the hunk, outermost first.
    pub anchors: Vec<String>,
    pub is_at_end: bool,
    /// Whether the hunk is located after the previous hunk.
    pub follows_previous: bool,
    /// Whether the format is also used for parts of lines.
    pub may_be_partial: bool,
    /// Alternative targets and replacements, for a hunk that appears to lack some line prefixes.
    pub variants: Vec<(String, String)>,
    /// Whether the hunk is not UTF-8, so that the edit's texts have one character per byte.
    pub is_raw: bool,
}

/// The differences that are tolerated between a target and the file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MatchMode {
    #[default]
    Auto,
    Exact,
    Whitespace,
    Levenshtein,
}

/// An edit that is located by line and column numbers.
#[derive(Clone, Debug)]
pub struct LineEdit {
    pub lines: LineTarget,
    pub replacement: String,
    /// Columns are 1-based and count characters. `end_column` is exclusive.
    pub start_column: Option<usize>,
    pub end_column: Option<usize>,
    pub expands_to_paragraph: bool,
}

/// The lines that a [`LineEdit`] addresses.
#[derive(Clone, Copy, Debug)]
pub enum LineTarget {
    /// The first and last line number, inclusive.
    Replace(usize, usize),
    /// Line 0 inserts at the start of the file.
    InsertAfter(usize),
}

impl EditRequest {
    pub(crate) fn extend(&mut self, other: Self) {
        self.files.extend(other.files);
        self.allow.extend(other.allow);
        self.dry_run |= other.dry_run;
        self.retry |= other.retry;
    }
}

impl Edit {
    /// Returns the line number and the target of a hunk that has a line number.
    pub(crate) fn get_numbered_target(&self) -> Option<(usize, &str)> {
        let Self::Text(edit) = self else { return None };
        Some((edit.hunk.as_ref()?.line?, &edit.target))
    }

    pub(crate) fn is_raw(&self) -> bool {
        matches!(
            self,
            Self::Text(TextEdit {
                hunk: Some(HunkHints { is_raw: true, .. }),
                ..
            })
        )
    }

    /// Returns whether this is a hunk that only its line number locates.
    pub(crate) fn has_no_context(&self) -> bool {
        self.get_numbered_target()
            .is_some_and(|(_, target)| target.is_empty())
    }
}

impl TextEdit {
    /// Returns whether anything besides the target locates the edit.
    pub(crate) fn has_location_hint(&self) -> bool {
        let has_hunk_hint = self
            .hunk
            .as_ref()
            .is_some_and(|hunk| hunk.follows_previous || hunk.line.is_some());
        has_hunk_hint
            || self.line_range.is_some()
            || self.before_context.is_some()
            || self.after_context.is_some()
    }
}

impl LineEdit {
    /// Creates an edit of whole lines.
    pub fn new(lines: LineTarget, replacement: String) -> Self {
        Self {
            lines,
            replacement,
            start_column: None,
            end_column: None,
            expands_to_paragraph: false,
        }
    }
}

impl FileRequest {
    /// Returns whether the file may be missing.
    pub fn can_create(&self) -> bool {
        match &self.operation {
            FileOperation::Edit(edits) => {
                matches!(edits.first(), Some(Edit::Text(edit)) if edit.target.is_empty() && edit.hunk.is_none())
            }
            FileOperation::Write(_) => true,
            _ => self.must_create(),
        }
    }

    /// Returns whether the file must be missing.
    pub fn must_create(&self) -> bool {
        matches!(
            &self.operation,
            FileOperation::Create(_) | FileOperation::Link { old: None, .. }
        ) || matches!(&self.operation, FileOperation::Binary(patch) if patch.creates_file())
    }

    /// Returns whether the operation applies to a symlink at `path`, and not to its target.
    pub fn targets_link_itself(&self) -> bool {
        self.move_to.is_some()
            || self.must_create()
            || matches!(
                self.operation,
                FileOperation::Link { .. } | FileOperation::Delete(_)
            )
    }

    /// Returns false for a plain deletion or move, which works on a file of any size.
    pub fn needs_content(&self) -> bool {
        let is_plain = match &self.operation {
            FileOperation::Edit(edits) => edits.is_empty(),
            operation => matches!(operation, FileOperation::Delete(None)),
        };
        !is_plain || self.base_object_id.is_some()
    }

    /// Returns the number of edits. Any other operation counts as one.
    pub fn count_edits(&self) -> usize {
        if let FileOperation::Edit(edits) = &self.operation {
            edits.len().max(1)
        } else {
            1
        }
    }

    /// Estimates the added and removed lines from the request alone, without reading the file.
    pub fn estimate_line_counts(&self) -> LineCounts {
        let count_lines =
            |old: &str, new: &str| count_changed_lines(old.as_bytes(), new.as_bytes());
        let count_edit_lines = |edit: &Edit| match edit {
            Edit::Text(edit) => count_lines(&edit.target, &edit.replacement),
            Edit::Lines(edit) => match edit.lines {
                LineTarget::Replace(first, last) => LineCounts {
                    added: edit.replacement.lines().count(),
                    removed: last - first + 1,
                },
                LineTarget::InsertAfter(_) => count_lines("", &edit.replacement),
            },
        };

        match &self.operation {
            FileOperation::Edit(edits) => {
                edits
                    .iter()
                    .map(count_edit_lines)
                    .fold(LineCounts::default(), |total, counts| LineCounts {
                        added: total.added + counts.added,
                        removed: total.removed.saturating_add(counts.removed),
                    })
            }
            FileOperation::Create(content) => count_changed_lines(b"", content),
            FileOperation::Write(content) => count_lines("", content),
            FileOperation::Link { old, new } => {
                count_lines(old.as_deref().unwrap_or_default(), new)
            }
            FileOperation::Delete(Some(ExpectedContent::Text(text))) => count_lines(text, ""),
            FileOperation::Delete(_) | FileOperation::Binary(_) => LineCounts::default(),
        }
    }

    /// Creates a request with no preconditions and no move.
    pub fn new(path: PathBuf, operation: FileOperation) -> Self {
        Self {
            path,
            content_hash: None,
            base_object_id: None,
            operation,
            move_to: None,
            is_copy: false,
            executable: None,
            format: RequestFormat::Other,
        }
    }

    /// Returns whether the operation can be verified only with the hash of the version that it was
    /// written for.
    pub fn needs_hash(&self) -> bool {
        match &self.operation {
            FileOperation::Edit(edits) => edits.iter().any(|edit| matches!(edit, Edit::Lines(_))),
            FileOperation::Write(_) => true,
            FileOperation::Create(_)
            | FileOperation::Binary(_)
            | FileOperation::Link { .. }
            | FileOperation::Delete(_) => false,
        }
    }

    /// Moves the edits of `later` into this request if both edit the same version. Returns whether
    /// they were moved.
    pub fn try_merge_edits(&mut self, later: &mut Self) -> bool {
        let is_same_version = (later.content_hash.is_none()
            || later.content_hash == self.content_hash)
            && later.base_object_id == self.base_object_id;
        let (FileOperation::Edit(edits), FileOperation::Edit(later_edits)) =
            (&mut self.operation, &mut later.operation)
        else {
            return false;
        };

        let is_raw = |edits: &[Edit]| edits.first().is_some_and(Edit::is_raw);
        let can_merge = is_same_version
            && is_raw(edits) == is_raw(later_edits)
            && later.move_to.is_none()
            && later.executable.is_none();
        if can_merge {
            edits.append(later_edits);
        }
        can_merge
    }
}
