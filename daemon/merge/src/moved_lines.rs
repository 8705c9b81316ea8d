//! Follows lines that their version has moved unchanged, where tokens cannot: the block has a copy elsewhere, or the
//! move has changed which text is a comment or a string.

use std::ops::Range;

use belay_text::{
    diff::{Hunk, compute_hunks, map_new_to_old},
    lines::{is_blank, strip_terminator},
};

use crate::ThreeWayDiff;

/// The number of lines with text around a hunk that must have moved with it.
const MIN_CONTEXT_LINES: usize = 2;
/// The number of lines on each side in which they are searched.
const MAX_CONTEXT_LINES: usize = 4;

pub struct MovedLines {
    /// For each line of the base that their version removes, the line where it adds the same text.
    destinations: Vec<Option<usize>>,
}

impl MovedLines {
    pub fn new(diff: &ThreeWayDiff) -> Self {
        let list_lines = |select: fn(&Hunk) -> Range<usize>| {
            diff.their_hunks.iter().flat_map(select).collect::<Vec<_>>()
        };
        let (removed_lines, added_lines) = (
            list_lines(|hunk| hunk.old.clone()),
            list_lines(|hunk| hunk.new.clone()),
        );
        let removed_texts: Vec<&str> = removed_lines
            .iter()
            .map(|line| strip_terminator(diff.base[*line]))
            .collect();
        let added_texts: Vec<&str> = added_lines
            .iter()
            .map(|line| strip_terminator(diff.theirs[*line]))
            .collect();

        let mut destinations = vec![None; diff.base.len()];
        let origins = map_new_to_old(
            &compute_hunks(&removed_texts, &added_texts),
            added_texts.len(),
        );
        for (their_line, origin) in added_lines.into_iter().zip(origins) {
            if let Some(index) = origin {
                destinations[removed_lines[index]] = Some(their_line);
            }
        }
        Self { destinations }
    }

    /// Returns where the base's `lines` are in their version, if they have moved together with their context.
    pub fn map_lines(&self, diff: &ThreeWayDiff, lines: &Range<usize>) -> Option<Range<usize>> {
        let start = (*self.destinations.get(lines.start)?)?;
        let is_in_block = |line: &usize| {
            (start + line)
                .checked_sub(lines.start)
                .and_then(|their_line| diff.theirs.get(their_line))
                .is_some_and(|text| strip_terminator(text) == strip_terminator(diff.base[*line]))
        };
        let preceding = (0..lines.start)
            .rev()
            .take(MAX_CONTEXT_LINES)
            .take_while(is_in_block);
        let following = (lines.end..diff.base.len())
            .take(MAX_CONTEXT_LINES)
            .take_while(is_in_block);
        let context: Vec<usize> = preceding.chain(following).collect();
        let is_anchored = !lines.is_empty() || context.contains(&lines.start.wrapping_sub(1));
        let context_count = context
            .iter()
            .filter(|line| !is_blank(diff.base[**line]))
            .count();
        (is_anchored
            && context_count >= MIN_CONTEXT_LINES
            && lines.clone().all(|line| is_in_block(&line)))
        .then(|| start..start + lines.len())
    }
}
