//! Detects a hunk whose lines their version has deleted, and that would be applied to a similar block instead.

use std::ops::Range;

use belay_text::lines::{is_blank, measure_indent, strip_terminator};
use itertools::Itertools;

use crate::{Adaptation, ThreeWayDiff, replacement::Replacement};

pub struct DeletedLines<'a> {
    diff: &'a ThreeWayDiff<'a>,
    /// The ranges of base lines that their version removes with nothing in their place, in order.
    ranges: Vec<Range<usize>>,
}

impl<'a> DeletedLines<'a> {
    pub fn new(diff: &'a ThreeWayDiff<'a>) -> Self {
        let hunks = &diff.their_hunks;
        let ranges = hunks
            .iter()
            .positions(|hunk| hunk.new.is_empty())
            .map(|index| {
                let start = hunks[..index].last().map_or(0, |hunk| hunk.old.end);
                let end = hunks
                    .get(index + 1)
                    .map_or(diff.base.len(), |hunk| hunk.old.start);
                align_deletion(&diff.base, &hunks[index].old, start..end)
            });
        Self {
            diff,
            ranges: ranges.collect(),
        }
    }

    /// Returns whether the base lines of `replacement` have left their position, and it replaces lines that are not new.
    pub fn is_misapplied(&self, replacement: &Replacement) -> bool {
        let Replacement {
            base_lines,
            their_lines,
            ..
        } = replacement;
        let is_moved = || {
            let mapped = self.diff.map_base_range(base_lines);
            replacement.adaptations.contains(&Adaptation::Move)
                && (mapped.end < their_lines.start || their_lines.end < mapped.start)
        };
        !replacement.adaptations.contains(&Adaptation::ImportList)
            && (self.is_deleted(base_lines) || is_moved())
            && !self.is_added(their_lines)
    }

    /// Returns whether most of the base's `lines` with text are deleted. An insertion point must be inside a deletion.
    fn is_deleted(&self, lines: &Range<usize>) -> bool {
        let find_range = |line: usize| {
            let index = self.ranges.partition_point(|range| range.end <= line);
            self.ranges.get(index).filter(|range| range.start <= line)
        };
        match count_text_lines(&self.diff.base, lines, |_| true) {
            0 => find_range(lines.end).is_some_and(|range| {
                range.start < lines.start && has_text(&self.diff.base[range.start..lines.start])
            }),
            count => {
                2 * count_text_lines(&self.diff.base, lines, |line| find_range(line).is_some())
                    > count
            }
        }
    }

    /// Returns whether at least half of their `lines` with text are new. An insertion point must touch new lines.
    fn is_added(&self, lines: &Range<usize>) -> bool {
        let ThreeWayDiff {
            theirs,
            their_hunks,
            ..
        } = self.diff;
        let is_new = |line: usize| {
            let index = their_hunks.partition_point(|hunk| hunk.new.end <= line);
            their_hunks
                .get(index)
                .is_some_and(|hunk| hunk.new.start <= line)
        };
        match count_text_lines(theirs, lines, |_| true) {
            0 => (lines.start.saturating_sub(1)..=lines.end).any(is_new),
            count => 2 * count_text_lines(theirs, lines, is_new) >= count,
        }
    }
}

/// Shifts `deletion` within `bounds` to the start of a block. If several positions are equally good, it covers them all.
///
/// Beside a similar block, a diff can report the end of one block and the start of the other as deleted.
fn align_deletion(lines: &[&str], deletion: &Range<usize>, bounds: Range<usize>) -> Range<usize> {
    let len = deletion.len();
    let is_repeated =
        |line: &usize| strip_terminator(lines[*line]) == strip_terminator(lines[line + len]);
    let preceding_count = (bounds.start..deletion.start)
        .rev()
        .take(len)
        .take_while(is_repeated)
        .count();
    let following_count = (deletion.start..bounds.end - len)
        .take(len)
        .take_while(is_repeated)
        .count();

    let is_boundary = |line: usize| line == 0 || line == lines.len() || is_blank(lines[line - 1]);
    let rank_start = |start: &usize| {
        let line = lines[*start];
        (
            is_blank(line),
            line.trim_start().starts_with([')', ']', '}']),
            measure_indent(line),
            !is_boundary(*start) || !is_boundary(start + len),
        )
    };
    let starts = (deletion.start - preceding_count..=deletion.start + following_count)
        .min_set_by_key(rank_start);
    starts[0]..starts[starts.len() - 1] + len
}

fn has_text(lines: &[&str]) -> bool {
    lines.iter().any(|line| !is_blank(line))
}

/// Counts the indexes in `range` that satisfy `predicate` and whose line is not blank.
fn count_text_lines(
    lines: &[&str],
    range: &Range<usize>,
    predicate: impl Fn(usize) -> bool,
) -> usize {
    range
        .clone()
        .filter(|line| !is_blank(lines[*line]) && predicate(*line))
        .count()
}
