//! Decides whether a candidate may contain code lines that the target omits. Models skip lines, but
//! similar blocks also differ by single lines.

use belay_text::{lines::split_lines, normalize::normalize_text, work::charge_work};

use super::{MIN_DISTINCTIVE_BYTES, Matcher, compare::NormalizedLine, fuzzy::CandidateMatch};
use crate::rewrite::{AlignedRange, EditLines};

/// A shorter target with a gap matches by coincidence in a file of similar tests.
const MIN_TARGET_LINES: usize = 3;

impl Matcher<'_> {
    /// Returns whether every gap in `candidate` can be an accidental omission.
    pub(super) fn are_gaps_acceptable(
        &self,
        candidate: &CandidateMatch,
        lines: &EditLines,
    ) -> bool {
        let file = split_lines(&self.text[candidate.window.clone()]);
        let normalize_lines = |lines: &[&str]| {
            lines
                .iter()
                .map(|line| normalize_text(line))
                .collect::<Vec<_>>()
        };

        let old = normalize_lines(&lines.old);
        let new = normalize_lines(&lines.new);
        let is_acceptable = |previous: &AlignedRange, next: &AlignedRange| {
            let omitted_lines = file[previous.file.end..next.file.start]
                .iter()
                .map(|line| NormalizedLine::new(line));
            let omitted_code: Vec<NormalizedLine> = omitted_lines
                .filter(|line| !line.is_comment && !line.normalized.is_empty())
                .collect();
            let is_reinserted = |line: &NormalizedLine| {
                let before = &old[previous.old.end - 1];
                let after = &old[next.old.start];
                new.windows(2).any(|pair| {
                    pair[0] == *before && pair[1] == line.normalized
                        || pair[0] == line.normalized && pair[1] == *after
                })
            };

            // If the request has the line at another position, its author knows the line, and the
            // target refers to a block without it.
            let is_used_elsewhere = |line: &NormalizedLine| {
                charge_work(4 * (old.len() + new.len()));
                line.normalized.len() >= MIN_DISTINCTIVE_BYTES
                    && (old.contains(&line.normalized)
                        || new.contains(&line.normalized) && !is_reinserted(line))
            };

            let (before, after) = lines.old.split_at(next.old.start);
            omitted_code.is_empty()
                || !omitted_code.iter().any(is_used_elsewhere)
                    && filter_alphanumeric_lines(&lines.old).len() >= MIN_TARGET_LINES
                    && self.has_enough_context(before, after, omitted_code.len())
                    && self.has_enough_context(after, before, omitted_code.len())
        };
        candidate
            .groups
            .windows(2)
            .all(|pair| is_acceptable(&pair[0], &pair[1]))
    }

    /// Returns whether one side of a gap has enough lines to identify the block, or either side is
    /// unique.
    fn has_enough_context(
        &self,
        side: &[&str],
        other_side: &[&str],
        gap_line_count: usize,
    ) -> bool {
        let is_unique =
            |lines: &[&str]| self.find_normalized_spans(&lines.concat(), false).len() <= 1;
        match filter_alphanumeric_lines(side).len() {
            0 | 1 => gap_line_count == 1 && (is_unique(side) || is_unique(other_side)),
            count => gap_line_count <= count,
        }
    }
}

fn filter_alphanumeric_lines<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    lines
        .iter()
        .copied()
        .filter(|line| line.contains(char::is_alphanumeric))
        .collect()
}
