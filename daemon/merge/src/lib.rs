//! A three-way merge of file versions that follows reformatting, renames and moves.
//!
//! `ours` is the version with the change to apply, and `theirs` is the current file. This crate does no I/O.

mod alignment;
mod code_style;
mod declarations;
mod deleted_lines;
mod document;
mod encodings;
mod excerpts;
mod import_order;
mod imports;
mod indentation;
mod moved_lines;
mod optional_tokens;
mod region;
mod renames;
mod replacement;
mod report;
mod rewrap;
mod same_line;
mod text_merge;
mod three_way;
mod token_merge;
mod validation;

use std::path::Path;

use belay_text::{
    diff::MAX_DIFF_LINES,
    encoding::{EncodingError, TextEncoding, is_text},
    lines::count_newlines,
};

pub use self::{
    renames::list_renamed_globals,
    report::{Adaptation, ConflictCause, HunkStatus, MergeOptions, MergeReport, MergedHunk},
    text_merge::{merge_diff, merge_texts},
    three_way::{LineConflict, ThreeWayDiff},
};
use crate::encodings::merge_encoded_versions;

/// The result of [`merge_versions`].
#[derive(Debug, PartialEq)]
pub enum MergeOutcome {
    Clean(Vec<u8>),
    /// `theirs` already contains the complete change.
    AlreadyApplied,
    Conflict(MergeConflict),
}

/// The reason why two changes cannot be merged.
#[derive(Clone, Debug, PartialEq)]
pub enum MergeConflict {
    /// The first conflicting hunk. `encoding_hint` is the hint that the versions were decoded with.
    Lines {
        ranges: LineConflict,
        cause: ConflictCause,
        encoding_hint: TextEncoding,
    },
    /// Both sides changed the file, and a version is not text.
    Binary,
    /// The three versions together have more than `max_lines` lines.
    TooManyLines { max_lines: usize },
    /// Both sides changed the encoding or the byte order mark, in different ways.
    EncodingChanged,
    /// The merge would transcode text whose encoding is uncertain.
    UncertainEncoding,
    /// The merged text cannot be written in the output encoding.
    Unencodable(EncodingError),
}

#[derive(Debug, PartialEq)]
pub struct MergedContent {
    pub bytes: Vec<u8>,
    /// The hint with which the versions decode to the lines that the report refers to.
    pub encoding_hint: TextEncoding,
}

/// Applies the whole change from `base` to `ours` to `theirs`. `path` determines the language.
pub fn merge_versions(path: &Path, base: &[u8], ours: &[u8], theirs: &[u8]) -> MergeOutcome {
    if theirs == ours || base == ours {
        return MergeOutcome::AlreadyApplied;
    }
    if theirs == base {
        return MergeOutcome::Clean(ours.into());
    }

    merge_hunks(path, [base, ours, theirs], &MergeOptions::default())
        .map_or_else(MergeOutcome::Conflict, |report| report.into_outcome(theirs))
}

/// Merges each hunk that does not conflict. `versions` are base, ours and theirs. Fails if they have no lines to merge.
pub fn merge_hunks(
    path: &Path,
    versions: [&[u8]; 3],
    options: &MergeOptions,
) -> Result<MergeReport<MergedContent>, MergeConflict> {
    if !versions.into_iter().all(is_text) {
        return Err(MergeConflict::Binary);
    }
    if versions.into_iter().map(count_newlines).sum::<usize>() > MAX_DIFF_LINES {
        return Err(MergeConflict::TooManyLines {
            max_lines: MAX_DIFF_LINES,
        });
    }
    merge_encoded_versions(path, versions, options)
}

impl MergeReport<MergedContent> {
    /// Returns the first conflict, or else the merged content.
    pub fn into_outcome(self, theirs: &[u8]) -> MergeOutcome {
        let conflict = self
            .list_conflicts()
            .next()
            .map(|(ranges, cause)| MergeConflict::Lines {
                ranges: ranges.clone(),
                cause: cause.clone(),
                encoding_hint: self.content.encoding_hint,
            });
        match conflict {
            Some(conflict) => MergeOutcome::Conflict(conflict),
            None if self.content.bytes == theirs => MergeOutcome::AlreadyApplied,
            None => MergeOutcome::Clean(self.content.bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merge_strings(base: &str, ours: &str, theirs: &str) -> MergeOutcome {
        merge_versions(
            Path::new("a.txt"),
            base.as_bytes(),
            ours.as_bytes(),
            theirs.as_bytes(),
        )
    }

    #[test]
    fn merge_versions_applies_adjacent_changes() {
        assert_eq!(
            merge_strings("a\nb\n", "A\nb\n", "a\nB\n"),
            MergeOutcome::Clean(b"A\nB\n".into())
        );
        assert_eq!(
            merge_strings("a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n"),
            MergeOutcome::AlreadyApplied
        );
    }

    #[test]
    fn merge_versions_returns_line_ranges_when_changes_overlap() {
        let ranges = LineConflict {
            base: 2..3,
            ours: 2..4,
            theirs: 3..4,
        };

        let expected = MergeConflict::Lines {
            ranges,
            cause: ConflictCause::Overlap,
            encoding_hint: TextEncoding::Utf8,
        };
        assert_eq!(
            merge_strings("a\nb\nc\n", "a\nb\nx\ny\n", "top\na\nb\nz\n"),
            MergeOutcome::Conflict(expected)
        );
    }
}
