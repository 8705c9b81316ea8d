//! The line diffs between three versions, and the merge of one hunk by its lines.

use std::ops::Range;

use belay_text::{
    diff::{self, Hunk},
    lines::{split_lines, strip_terminator},
};
use itertools::Itertools;

use crate::{Adaptation, ConflictCause, imports::is_import_statement, replacement::Replacement};

/// The 0-based line ranges of one hunk of our change.
#[derive(Clone, Debug, PartialEq)]
pub struct LineConflict {
    /// The lines that our change replaces.
    pub base: Range<usize>,
    /// The lines that our change writes.
    pub ours: Range<usize>,
    /// The lines that correspond to `base` in their version.
    pub theirs: Range<usize>,
}

/// The lines of three versions, and the hunks from the base to each side.
pub struct ThreeWayDiff<'a> {
    /// Base, ours and theirs.
    pub(crate) versions: [&'a str; 3],
    pub base: Vec<&'a str>,
    pub(crate) ours: Vec<&'a str>,
    pub theirs: Vec<&'a str>,
    pub our_hunks: Vec<Hunk>,
    pub their_hunks: Vec<Hunk>,
}

impl<'a> ThreeWayDiff<'a> {
    /// Diffs both sides against `base`.
    pub fn new(base: &'a str, ours: &'a str, theirs: &'a str) -> Self {
        let our_hunks = diff::compute_hunks(&split_lines(base), &split_lines(ours));
        Self::with_our_hunks([base, ours, theirs], our_hunks)
    }

    pub(crate) fn with_our_hunks(versions: [&'a str; 3], our_hunks: Vec<Hunk>) -> Self {
        let [base, ours, theirs] = versions.map(split_lines);

        // A conversion of their line terminators must not count as a change of every line.
        let strip_terminators = |lines: &[&'a str]| {
            lines
                .iter()
                .map(|line| strip_terminator(line))
                .collect::<Vec<_>>()
        };

        let their_hunks =
            diff::compute_hunks(&strip_terminators(&base), &strip_terminators(&theirs));

        Self {
            versions,
            base,
            ours,
            theirs,
            our_hunks,
            their_hunks,
        }
    }

    /// Returns the base with those of our hunks whose base lines are among `ranges`.
    pub(crate) fn build_partial_text(&self, ranges: &[Range<usize>]) -> String {
        let mut text = String::new();
        let mut copied_count = 0;
        for hunk in filter_hunks(&self.our_hunks, ranges) {
            text.extend(
                self.base[copied_count..hunk.old.start]
                    .iter()
                    .chain(&self.ours[hunk.new.clone()])
                    .copied(),
            );
            copied_count = hunk.old.end;
        }
        text + &self.base[copied_count..].concat()
    }

    /// Replaces our version with `partial_text`, which [`Self::build_partial_text`] returned for `ranges`.
    pub(crate) fn select_hunks(&mut self, ranges: &[Range<usize>], partial_text: &'a str) {
        let (mut old_end, mut new_end) = (0, 0);
        let shift_hunk = |hunk: &Hunk| {
            let new_start = new_end + hunk.old.start - old_end;
            (old_end, new_end) = (hunk.old.end, new_start + hunk.new.len());
            Hunk {
                old: hunk.old.clone(),
                new: new_start..new_end,
            }
        };
        self.our_hunks = filter_hunks(&self.our_hunks, ranges)
            .map(shift_hunk)
            .collect();
        self.versions[1] = partial_text;
        self.ours = split_lines(partial_text);
    }

    /// Returns whether their version has made the same change as our hunk at `index`.
    pub(crate) fn is_applied_by_theirs(&self, index: usize) -> bool {
        let hunk = &self.our_hunks[index];
        self.find_touching_hunks(&hunk.old).iter().any(|theirs| {
            theirs.old == hunk.old
                && are_lines_equal(
                    &self.theirs[theirs.new.clone()],
                    &self.ours[hunk.new.clone()],
                )
        })
    }

    /// Returns whether their `lines` are in a hunk that none of ours touches.
    pub(crate) fn is_added_only_by_theirs(&self, lines: &Range<usize>) -> bool {
        let index = self
            .their_hunks
            .partition_point(|hunk| hunk.new.end <= lines.start.midpoint(lines.end));
        self.their_hunks.get(index).is_some_and(|hunk| {
            hunk.new.start < lines.end && find_touching_hunks(&self.our_hunks, &hunk.old).is_empty()
        })
    }

    /// Merges our hunk at `index`. Adjacent changes are both applied, and overlapping changes conflict.
    pub(crate) fn merge_hunk_by_lines(&self, index: usize) -> Replacement {
        let hunk = &self.our_hunks[index];
        let new_lines = &self.ours[hunk.new.clone()];
        let touching = self.find_touching_hunks(&hunk.old);
        let mut replacement = Replacement {
            hunk_indexes: index..index + 1,
            base_lines: hunk.old.clone(),
            their_lines: self.map_base_range(&hunk.old),
            text: new_lines.concat(),
            conflict: None,
            adaptations: Vec::new(),
        };
        let their_lines = &self.theirs[replacement.their_lines.clone()];
        let are_imports = |lines: &[&str]| lines.iter().all(|line| is_import_statement(line));

        if self.is_applied_by_theirs(index) {
            replacement.text = their_lines.concat();
        } else if !touching
            .iter()
            .any(|theirs| do_hunks_conflict(hunk, theirs))
        {
            let start = match hunk.old.is_empty() {
                true => self.map_before_insertions(hunk.old.start),
                false => self.map_after_insertions(hunk.old.start),
            };
            replacement.their_lines = start..start + hunk.old.len();
        } else if hunk.old.is_empty()
            && !their_lines.is_empty()
            && are_imports(new_lines)
            && are_imports(their_lines)
        {
            let new_imports = new_lines.iter().filter(|line| !their_lines.contains(line));
            replacement.text = new_imports.merge(their_lines).copied().collect();
            replacement.adaptations.push(Adaptation::ImportList);
        } else {
            replacement.conflict = Some(ConflictCause::Overlap);
            // The conflict covers all of their touching lines, so our side needs the base's lines for those too.
            let old_start = touching
                .iter()
                .map(|theirs| theirs.old.start)
                .fold(hunk.old.start, usize::min);
            let old_end = touching
                .iter()
                .map(|theirs| theirs.old.end)
                .fold(hunk.old.end, usize::max);
            let old_start = old_start.max(
                index
                    .checked_sub(1)
                    .map_or(0, |previous| self.our_hunks[previous].old.end),
            );
            let old_end = old_end.min(
                self.our_hunks
                    .get(index + 1)
                    .map_or(self.base.len(), |next| next.old.start),
            );
            replacement.text = self.ours
                [self.map_to_ours(&replacement.hunk_indexes, &(old_start..old_end))]
            .concat();
        }
        replacement
    }

    /// Extends both ranges to the hunks of our change that `lines` overlap. `lines` contain the hunks at `hunk_indexes`.
    pub(crate) fn include_touched_hunks(
        &self,
        hunk_indexes: &mut Range<usize>,
        lines: &mut Range<usize>,
    ) {
        while let Some(hunk) = self.our_hunks[..hunk_indexes.start]
            .last()
            .filter(|hunk| hunk.old.end > lines.start)
        {
            hunk_indexes.start -= 1;
            lines.start = lines.start.min(hunk.old.start);
        }
        while let Some(hunk) = self
            .our_hunks
            .get(hunk_indexes.end)
            .filter(|hunk| hunk.old.start < lines.end)
        {
            hunk_indexes.end += 1;
            lines.end = lines.end.max(hunk.old.end);
        }
    }

    /// Maps the base's `lines`, which contain exactly the hunks at `hunk_indexes`, to our version.
    pub(crate) fn map_to_ours(
        &self,
        hunk_indexes: &Range<usize>,
        lines: &Range<usize>,
    ) -> Range<usize> {
        let (first, last) = (
            &self.our_hunks[hunk_indexes.start],
            &self.our_hunks[hunk_indexes.end - 1],
        );
        first.new.start - (first.old.start - lines.start)..last.new.end + (lines.end - last.old.end)
    }

    /// Maps the base's `lines` to our version, including all of our hunks that touch them.
    pub(crate) fn map_enclosing_to_ours(&self, lines: &Range<usize>) -> Range<usize> {
        map_range(&self.our_hunks, lines)
    }

    pub(crate) fn is_replaced_by_ours(&self, line: usize) -> bool {
        find_touching_hunks(&self.our_hunks, &(line..line + 1))
            .iter()
            .any(|hunk| hunk.old.contains(&line))
    }

    /// Maps a range of base lines to their version, extended over all of their hunks that touch it.
    pub fn map_base_range(&self, lines: &Range<usize>) -> Range<usize> {
        map_range(&self.their_hunks, lines)
    }

    /// Maps the position before base line `line` to their version, before any lines that they inserted there.
    pub fn map_before_insertions(&self, line: usize) -> usize {
        map_before_insertions(&self.their_hunks, line)
    }

    fn map_after_insertions(&self, line: usize) -> usize {
        map_after_insertions(&self.their_hunks, line)
    }

    /// Returns their hunks that overlap or are adjacent to the base lines `lines`.
    pub(crate) fn find_touching_hunks(&self, lines: &Range<usize>) -> &[Hunk] {
        find_touching_hunks(&self.their_hunks, lines)
    }
}

fn filter_hunks<'a>(
    hunks: &'a [Hunk],
    ranges: &[Range<usize>],
) -> impl Iterator<Item = &'a Hunk> + use<'a> {
    let ranges: foldhash::HashSet<Range<usize>> = ranges.iter().cloned().collect();
    hunks.iter().filter(move |hunk| ranges.contains(&hunk.old))
}

fn map_range(hunks: &[Hunk], lines: &Range<usize>) -> Range<usize> {
    let mapped = map_before_insertions(hunks, lines.start)..map_after_insertions(hunks, lines.end);
    find_touching_hunks(hunks, lines)
        .iter()
        .fold(mapped, |range, hunk| {
            range.start.min(hunk.new.start)..range.end.max(hunk.new.end)
        })
}

fn map_before_insertions(hunks: &[Hunk], line: usize) -> usize {
    map_position(hunks, line, |hunk| hunk.old.start < line)
}

pub fn map_after_insertions(hunks: &[Hunk], line: usize) -> usize {
    map_position(hunks, line, |hunk| {
        hunk.old.start < line || hunk.old.end == line
    })
}

fn map_position(hunks: &[Hunk], line: usize, is_preceding: impl Fn(&Hunk) -> bool) -> usize {
    let preceding = &hunks[..hunks.partition_point(is_preceding)];
    preceding.last().map_or(line, |last| {
        last.new.end + line.saturating_sub(last.old.end)
    })
}

fn find_touching_hunks<'a>(hunks: &'a [Hunk], lines: &Range<usize>) -> &'a [Hunk] {
    let following = &hunks[hunks.partition_point(|hunk| hunk.old.end < lines.start)..];
    &following[..following.partition_point(|hunk| hunk.old.start <= lines.end)]
}

/// Returns whether two touching hunks conflict.
fn do_hunks_conflict(ours: &Hunk, theirs: &Hunk) -> bool {
    let overlaps = ours.old.start < theirs.old.end && theirs.old.start < ours.old.end;
    // If both sides add lines at one position, their order is undefined, and they may be the same lines.
    let both_add_lines = |insertion: &Hunk, other: &Hunk| {
        insertion.old.is_empty() && other.new.len() > other.old.len()
    };
    overlaps || both_add_lines(ours, theirs) || both_add_lines(theirs, ours)
}

/// Compares lines without their terminators.
fn are_lines_equal(left: &[&str], right: &[&str]) -> bool {
    left.iter()
        .map(|line| strip_terminator(line))
        .eq(right.iter().map(|line| strip_terminator(line)))
}
