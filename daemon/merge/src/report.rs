//! The options and the detailed result of a merge.

use std::{collections::BTreeSet, fmt, ops::Range};

use crate::LineConflict;

#[derive(Clone, Copy, Default)]
pub struct MergeOptions<'a> {
    /// If set, only the hunks with these ranges of base lines are merged, and only they are reported.
    pub selected_hunks: Option<&'a [Range<usize>]>,
    /// If set, a conflict is written between git's markers, with these labels for their text and for ours.
    /// Otherwise their text stays.
    pub marker_labels: Option<[&'a str; 2]>,
    /// Whether `theirs` is another file, to which the changed lines may have been moved.
    pub is_other_file: bool,
}

/// The merged content, which has every hunk that does not conflict.
#[derive(Debug, PartialEq)]
pub struct MergeReport<Content> {
    pub content: Content,
    /// One for each hunk of our change, in the order of the base.
    pub hunks: Vec<MergedHunk>,
    pub adaptations: BTreeSet<Adaptation>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MergedHunk {
    pub lines: LineConflict,
    pub status: HunkStatus,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HunkStatus {
    Applied,
    AlreadyApplied,
    Conflict(ConflictCause),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ConflictCause {
    #[error("a later change modified the same lines")]
    Overlap,
    #[error("a later change added lines to a block that would be removed")]
    OrphanedLines,
    #[error("the result would have a syntax error")]
    SyntaxError,
    #[error("the changed statements are too large to check the result for syntax errors")]
    UncheckedSyntax,
    /// `line` is the 0-based line of the use in their version.
    #[error("a later change uses `{name}`, whose declaration would be removed")]
    DanglingName { name: String, line: usize },
}

/// A later change that the merge carried over to our lines, or kept beside them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Adaptation {
    Rename { old_name: String, new_name: String },
    Move,
    Formatting,
    Indentation,
    LineEndings,
    SameLineEdit,
    ImportList,
}

impl<Content> MergeReport<Content> {
    pub fn list_conflicts(&self) -> impl Iterator<Item = (&LineConflict, &ConflictCause)> {
        self.hunks.iter().filter_map(|hunk| match &hunk.status {
            HunkStatus::Conflict(cause) => Some((&hunk.lines, cause)),
            _ => None,
        })
    }

    /// Returns whether the changed lines were found although a rename, a move or a formatter has changed them.
    pub fn has_followed_lines(&self) -> bool {
        self.adaptations.iter().any(|adaptation| {
            matches!(
                adaptation,
                Adaptation::Rename { .. }
                    | Adaptation::Move
                    | Adaptation::Formatting
                    | Adaptation::ImportList
            )
        })
    }

    /// Returns a phrase such as "a move and reformatting", or `None` if there are no adaptations.
    pub fn describe_adaptations(&self) -> Option<String> {
        /// Leaves room for the other kinds after many renames.
        const MAX_LISTED_RENAMES: usize = 3;

        let adaptations = self.adaptations.iter().enumerate();
        let phrases: Vec<String> = adaptations
            .filter(|(index, adaptation)| {
                *index < MAX_LISTED_RENAMES || !matches!(adaptation, Adaptation::Rename { .. })
            })
            .map(|(_, adaptation)| adaptation.to_string())
            .collect();
        match phrases.split_last()? {
            (last, []) => Some(last.clone()),
            (last, others) => Some(format!("{} and {last}", others.join(", "))),
        }
    }

    pub(crate) fn with_content<Other>(self, content: Other) -> MergeReport<Other> {
        MergeReport {
            content,
            hunks: self.hunks,
            adaptations: self.adaptations,
        }
    }
}

impl fmt::Display for Adaptation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Rename { old_name, new_name } => {
                return write!(formatter, "the rename of `{old_name}` to `{new_name}`");
            }
            Self::Move => "a move",
            Self::Formatting => "reformatting",
            Self::Indentation => "new indentation",
            Self::LineEndings => "new line endings",
            Self::SameLineEdit => "an edit on the same line",
            Self::ImportList => "changes to the same imports",
        })
    }
}
