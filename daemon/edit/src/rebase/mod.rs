//! Uses a file's version history to detect that an edit was written for a previous version, or was
//! already applied.
//!
//! An edit for a previous version is applied to that version and merged into the current text.

mod ambiguity;
mod repeat;
mod revised_insertion;
mod version_cache;

use std::ops::Range;

use belay_merge::{MergeReport, ThreeWayDiff, merge_diff};
use belay_proto::{ChangeId, RequestError};
use belay_text::{
    Span,
    diff::{self, Hunk},
    lines::{contains_text, count_newlines, expand_to_lines, is_blank},
    normalize::normalize_text,
};
use foldhash::HashSet;

pub use self::{
    ambiguity::build_unanchored_hunk_error,
    version_cache::{PreviousVersion, VersionProvider},
};
pub(crate) use self::{
    ambiguity::{check_better_historical_match, find_whole_line_base, validate_hunk_line_numbers},
    repeat::build_already_applied_error,
    version_cache::{MAX_CROSS_CHECK_VERSIONS, VersionCache},
};
use crate::{
    Result,
    buffer::Splice,
    errors::build_line_conflict_error,
    matching::{Match, Matcher},
};

/// The distance from the target within which moved lines are detected.
const MOVE_SEARCH_LINES: usize = 100;

/// A match of the edit's target in a previous text.
pub struct HistoricalMatch<'a> {
    text: &'a str,
    origin: TextOrigin,
    matched: Match,
}

/// The source of a previous text.
#[derive(Clone, Copy, PartialEq)]
pub enum TextOrigin {
    /// The file before the preceding edits of the current request.
    RequestStart,
    /// A previous version of the file, with the change that replaced it, if that is known.
    Version { replaced_by: Option<ChangeId> },
}

impl TextOrigin {
    fn get_replacing_change(self) -> Option<ChangeId> {
        match self {
            Self::RequestStart => None,
            Self::Version { replaced_by } => replaced_by,
        }
    }

    fn describe_merge(self, adaptations: Option<String>) -> String {
        let version = match self {
            Self::RequestStart => return "in the text before this request's earlier edits".into(),
            Self::Version { replaced_by: None } => "an earlier version".into(),
            Self::Version {
                replaced_by: Some(change),
            } => format!("the version before change {change}"),
        };
        let later_changes = adaptations.unwrap_or_else(|| "the later changes".into());
        format!("in {version}, and was merged with {later_changes}")
    }
}

impl HistoricalMatch<'_> {
    /// Applies the edit to the previous text and merges it into the current text. `current_match`
    /// is used instead if it is the same location.
    pub fn rebase_edit(self, current: &Matcher, current_match: Option<Match>) -> Result<Match> {
        if let Some(current_match) = current_match
            && self.maps_to_span(current.text, &current_match.span)
        {
            return Ok(current_match);
        }

        let edited_text = self.matched.splice.apply_to(self.text);
        let three_way = ThreeWayDiff::new(self.text, &edited_text, current.text);
        let target_lines = get_line_range(self.text, &self.matched.span);
        let report = merge_diff(current.buffer.path, &three_way);
        self.check_merge(&report, &three_way, &target_lines, current)?;
        let description = self.origin.describe_merge(report.describe_adaptations());
        let splice = Splice {
            span: 0..current.text.len(),
            text: report.content,
        }
        .trim_common_ends(current.text);

        let first_line = three_way.map_before_insertions(target_lines.start);
        let target_start: usize = three_way
            .theirs
            .iter()
            .take(first_line)
            .map(|line| line.len())
            .sum();
        let span = target_start.min(splice.span.start)..splice.span.end;

        let mut matched = Match {
            span: expand_to_lines(current.text, &span),
            splice,
            ..self.matched
        };
        matched.normalizations.push(description);
        Ok(matched)
    }

    /// Returns whether this match corresponds to `span` in `current_text`, ignoring indentation.
    pub fn maps_to_span(&self, current_text: &str, span: &Span) -> bool {
        let old_span = &self.matched.span;
        if self.text[..old_span.end] == current_text[..span.end]
            || self.text[old_span.start..] == current_text[span.start..]
        {
            return true;
        }
        let [old_lines, new_lines] =
            [self.text, current_text].map(|text| text.lines().map(str::trim).collect::<Vec<_>>());
        let hunks = diff::compute_hunks(&old_lines, &new_lines);
        let old_range = get_line_range(self.text, old_span);
        let new_range = get_line_range(current_text, span);
        let origins = diff::map_new_to_old(&hunks, new_lines.len());
        let common_count = new_range
            .clone()
            .filter(|line| origins[*line].is_some_and(|origin| old_range.contains(&origin)))
            .count();
        2 * common_count >= new_range.len()
            || hunks.iter().any(|hunk| {
                hunk.old.contains(&old_range.start) && hunk.new.contains(&new_range.start)
            })
    }

    /// Returns the error that explains why the merge of `report` cannot be used, if there is one.
    fn check_merge(
        &self,
        report: &MergeReport<String>,
        three_way: &ThreeWayDiff,
        target_lines: &Range<usize>,
        current: &Matcher,
    ) -> Result<()> {
        // The merge has followed the target's tokens through a change that a line diff cannot follow.
        let is_followed = self.origin != TextOrigin::RequestStart && report.has_followed_lines();
        let conflict_message = match report.list_conflicts().next() {
            Some((_, cause)) => Some(cause.to_string()),
            None if report.content == current.text => None,
            None if is_followed || is_same_location(three_way, target_lines) => return Ok(()),
            None => Some("a later change modified or moved the target".into()),
        };

        let TextOrigin::Version { replaced_by } = self.origin else {
            let error =
                RequestError::invalid_request("this edit overlaps an earlier edit of this request");
            return Err(error.with_suggestion("Each edit applies to the result of the preceding edits. Combine the two into one edit."));
        };
        let Some(message) = conflict_message.filter(|_| current.find_replacement().is_none())
        else {
            return Err(build_already_applied_error(replaced_by));
        };

        let current_lines = three_way.map_base_range(target_lines);
        Err(
            build_line_conflict_error(&three_way.theirs, current_lines, &message)
                .with_details(|details| details.change = replaced_by)
                .with_suggestion(
                    "The target is from an earlier version. Rewrite the edit for the current text.",
                ),
        )
    }
}

/// Returns whether the diff maps `target_lines` to the same block in the current text.
///
/// A diff can align a deleted block with a similar adjacent one, which appears as lines that move
/// across the target. A target that lost more than half of its lines is also rejected.
fn is_same_location(three_way: &ThreeWayDiff, target_lines: &Range<usize>) -> bool {
    let ThreeWayDiff {
        base,
        our_hunks,
        their_hunks,
        ..
    } = three_way;
    let Some((first, last)) = our_hunks.first().zip(our_hunks.last()) else {
        return true;
    };

    let clamp_to_target = |line: usize| line.clamp(target_lines.start, target_lines.end);
    let count_non_blank = |lines: &Range<usize>| {
        base[clamp_to_target(lines.start)..clamp_to_target(lines.end)]
            .iter()
            .filter(|line| !is_blank(line))
            .count()
    };
    let removed_count: usize = their_hunks
        .iter()
        .filter(|hunk| count_non_blank(&hunk.old) > 0)
        .map(|hunk| {
            if hunk.new.is_empty() {
                return count_non_blank(&hunk.old);
            }
            // A line that was only reformatted is not lost.
            let new_words = concatenate_words(&three_way.theirs[hunk.new.clone()]);
            let is_lost = |line: &usize| {
                !is_blank(base[*line])
                    && !contains_text(&new_words, &concatenate_words(&base[*line..=*line]))
            };
            (clamp_to_target(hunk.old.start)..clamp_to_target(hunk.old.end))
                .filter(is_lost)
                .count()
        })
        .sum();
    if 2 * removed_count > count_non_blank(target_lines) {
        return false;
    }

    let preceding_count = their_hunks.partition_point(|hunk| hunk.old.end <= first.old.start);
    let following_start = their_hunks.partition_point(|hunk| hunk.old.start < last.old.end);
    let preceding = &their_hunks[..preceding_count];
    let following = &their_hunks[following_start.max(preceding_count)..];
    !has_moved_lines(three_way, target_lines, preceding, following)
        && !has_moved_lines(three_way, target_lines, following, preceding)
}

/// Returns whether a line that `sources` remove near `target_lines` is added by `destinations`.
fn has_moved_lines(
    three_way: &ThreeWayDiff,
    target_lines: &Range<usize>,
    sources: &[Hunk],
    destinations: &[Hunk],
) -> bool {
    let is_near = |hunk: &&Hunk| {
        hunk.old.end + MOVE_SEARCH_LINES >= target_lines.start
            && hunk.old.start <= target_lines.end + MOVE_SEARCH_LINES
    };
    let removed_lines: HashSet<&str> = sources
        .iter()
        .filter(is_near)
        .flat_map(|hunk| &three_way.base[hunk.old.clone()])
        .copied()
        .collect();

    destinations
        .iter()
        .filter(is_near)
        .flat_map(|hunk| &three_way.theirs[hunk.new.clone()])
        .any(|line| normalize_text(line).len() > 2 && removed_lines.contains(line))
}

/// Returns the letters and digits of `lines`.
fn concatenate_words(lines: &[&str]) -> String {
    lines
        .iter()
        .flat_map(|line| line.chars())
        .filter(|character| character.is_alphanumeric())
        .collect()
}

fn get_line_range(text: &str, span: &Span) -> Range<usize> {
    let first = count_newlines(&text[..span.start]);
    first..first + text[expand_to_lines(text, span)].lines().count()
}
