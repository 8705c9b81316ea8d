//! Finds the whole lines of their version that correspond to some lines of the base.
//!
//! A formatter can join and split lines, so the base's range grows until both of its ends are line breaks in both
//! versions, and its optional brackets are balanced alike.

use std::ops::Range;

use belay_syntax::lexer::Token;
use belay_text::lines::is_blank;

use crate::{
    alignment::Alignment,
    document::{Document, count_unmatched_brackets, get_depth_change},
};

pub struct RegionMapper<'a> {
    pub base: &'a Document<'a>,
    pub theirs: &'a Document<'a>,
    pub alignment: Alignment<'a>,
}

/// Why some lines of the base have no counterpart.
#[derive(Clone, Copy, PartialEq)]
pub enum RegionError {
    /// The range must include the preceding line.
    ExtendStart,
    /// The range must include the following line.
    ExtendEnd,
    /// Their version lacks a whole line at an end of the range, or has new lines at an insertion point.
    Changed,
}

/// The tokens around an insertion point that locate it. A blank line detaches the point from that side.
pub fn find_anchor_tokens(base: &Document, lines: &Range<usize>) -> Range<usize> {
    let tokens = base.find_tokens(lines);
    if !tokens.is_empty() {
        return tokens;
    }
    let (start, end) = (
        tokens.start.saturating_sub(1),
        base.tokens.len().min(tokens.end + 1),
    );
    match find_attached_sides(base, lines) {
        (true, false) => start..tokens.end,
        (false, true) => tokens.start..end,
        _ => start..end,
    }
}

/// Returns whether the lines before and after `lines` have text.
fn find_attached_sides(document: &Document, lines: &Range<usize>) -> (bool, bool) {
    let has_text = |line: usize| document.lines.get(line).is_some_and(|text| !is_blank(text));
    (has_text(lines.start.wrapping_sub(1)), has_text(lines.end))
}

impl RegionMapper<'_> {
    pub fn map_lines(&self, lines: &Range<usize>) -> Result<Range<usize>, RegionError> {
        let (base, theirs) = (self.base, self.theirs);
        if let Some(their_lines) = self.map_unchanged_lines(lines) {
            return Ok(their_lines);
        }
        if base.find_tokens(lines).is_empty() {
            return match base.list_optional_tokens(lines) {
                [] => self.map_blank_lines(lines),
                [first, ..] if get_depth_change(base.get_text(first)) > 0 => {
                    Err(RegionError::ExtendEnd)
                }
                _ => Err(RegionError::ExtendStart),
            };
        }

        let start_gap = self.map_gap_before(lines.start)?;
        let end_gap = self.map_gap_after(lines.end)?;
        let leading_count = find_blank_gap(base, lines.start).end - lines.start;
        let trailing_count = lines.end - find_blank_gap(base, lines.end).start;
        let start = start_gap.end - leading_count.min(start_gap.len());
        let end = end_gap.start + trailing_count.min(end_gap.len());
        if start >= end {
            return Err(RegionError::Changed);
        }

        let count_brackets = |document: &Document, lines| {
            count_unmatched_brackets(
                document
                    .list_optional_tokens(lines)
                    .iter()
                    .map(|token| document.get_text(token)),
            )
        };
        let their_lines = start..end;
        match (
            count_brackets(base, lines),
            count_brackets(theirs, &their_lines),
        ) {
            ((base_count, _), (their_count, _)) if base_count != their_count => {
                Err(RegionError::ExtendStart)
            }
            ((_, base_count), (_, their_count)) if base_count != their_count => {
                Err(RegionError::ExtendEnd)
            }
            _ => Ok(their_lines),
        }
    }

    /// Maps `lines` if their version has them with the same line breaks. Lines without tokens need their neighbors too.
    fn map_unchanged_lines(&self, lines: &Range<usize>) -> Option<Range<usize>> {
        let (base, theirs) = (self.base, self.theirs);
        let tokens = base.find_tokens(lines);
        let mut compared_lines = lines.clone();
        if tokens.is_empty() {
            compared_lines =
                base.tokens[..tokens.start].last()?.line..base.tokens.get(tokens.end)?.line + 1;
        }

        let anchor = base.find_first_token(compared_lines.start);
        let distance = theirs.tokens[self.alignment.map_token(anchor)?].line as isize
            - base.tokens[anchor].line as isize;
        let shift_lines = |lines: &Range<usize>| {
            Some(
                lines.start.checked_add_signed(distance)?
                    ..lines.end.checked_add_signed(distance)?,
            )
        };
        let their_texts = theirs
            .lines
            .get(shift_lines(&compared_lines)?)?
            .iter()
            .map(|line| line.trim());
        their_texts
            .eq(base.lines[compared_lines].iter().map(|line| line.trim()))
            .then(|| shift_lines(lines))?
    }

    /// Maps `lines`, which are blank or an insertion point.
    fn map_blank_lines(&self, lines: &Range<usize>) -> Result<Range<usize>, RegionError> {
        let base_gap = find_blank_gap(self.base, lines.start);
        let (previous_gap, next_gap) = (
            self.map_gap_after(lines.start),
            self.map_gap_before(lines.start),
        );
        let is_open = |gap: &Range<usize>| {
            !gap.is_empty() || gap.start == 0 || gap.end == self.theirs.lines.len()
        };
        let gap = match (
            previous_gap,
            next_gap,
            find_attached_sides(self.base, lines),
        ) {
            (Ok(gap), Ok(next_gap), _) if gap == next_gap => gap,
            (Err(RegionError::ExtendEnd), Err(RegionError::ExtendStart), _) => {
                return Err(RegionError::ExtendStart);
            }
            // The neighbors were separated, as by a move, and the lines stay with the one that they touch.
            (Ok(gap), _, (true, false)) if is_open(&gap) && !base_gap.is_empty() => gap,
            (_, Ok(gap), (false, true)) if is_open(&gap) && !base_gap.is_empty() => {
                return Ok(gap.end - lines.len().min(gap.len())..gap.end);
            }
            _ => return Err(RegionError::Changed),
        };
        let start = gap.end.min(gap.start + lines.start - base_gap.start);
        Ok(start..gap.end.min(start + lines.len()))
    }

    /// Returns their blank lines that precede the counterpart of the base's text from `line` on.
    fn map_gap_before(&self, line: usize) -> Result<Range<usize>, RegionError> {
        let index = self.base.find_first_token(line);
        let mut their_index = self.theirs.tokens.len();
        if index < self.base.tokens.len() {
            let image = self
                .base
                .find_line_tokens(index)
                .find_map(|index| self.alignment.map_token(index));
            let their_tokens = self
                .theirs
                .find_line_tokens(image.ok_or(RegionError::Changed)?);
            if self.is_mapped_into(index.wrapping_sub(1), &their_tokens) {
                return Err(RegionError::ExtendStart);
            }
            their_index = their_tokens.start;
        }
        self.split_gap(line, index, their_index)
            .ok_or(RegionError::ExtendStart)
    }

    /// Returns their blank lines that follow the counterpart of the base's text before `line`.
    fn map_gap_after(&self, line: usize) -> Result<Range<usize>, RegionError> {
        let index = self.base.find_first_token(line);
        let mut their_index = 0;
        if index > 0 {
            let image = self
                .base
                .find_line_tokens(index - 1)
                .rev()
                .find_map(|index| self.alignment.map_token(index));
            let their_tokens = self
                .theirs
                .find_line_tokens(image.ok_or(RegionError::Changed)?);
            if self.is_mapped_into(index, &their_tokens) {
                return Err(RegionError::ExtendEnd);
            }
            their_index = their_tokens.end;
        }
        self.split_gap(line, index, their_index)
            .ok_or(RegionError::ExtendEnd)
    }

    /// Returns whether the base's token at `index` is among `their_tokens`.
    fn is_mapped_into(&self, index: usize, their_tokens: &Range<usize>) -> bool {
        self.alignment
            .map_token(index)
            .is_some_and(|image| their_tokens.contains(&image))
    }

    /// Finds their line break before the token at `their_index` that matches the base's at `line`, before `index`.
    ///
    /// Only optional tokens lie between the break and these tokens. Returns the blank lines at the break.
    fn split_gap(&self, line: usize, index: usize, their_index: usize) -> Option<Range<usize>> {
        let (base, theirs) = (self.base, self.theirs);
        let base_tokens = base.list_optional_tokens_before(index);
        let their_tokens = theirs.list_optional_tokens_before(their_index);
        let list_brackets = |document: &Document, tokens: &[Token]| -> Vec<isize> {
            tokens
                .iter()
                .map(|token| get_depth_change(document.get_text(token)))
                .filter(|change| *change != 0)
                .collect()
        };
        let base_brackets = list_brackets(base, base_tokens);
        let their_brackets = list_brackets(theirs, their_tokens);
        let count_closing =
            |brackets: &[isize]| brackets.iter().take_while(|change| **change < 0).count();

        let base_left_count = list_brackets(
            base,
            &base_tokens[..base_tokens.partition_point(|token| token.line < line)],
        )
        .len();
        // Where the brackets differ, only a break outside all of them means the same in both versions.
        let left_count = match base_brackets == their_brackets {
            true => base_left_count,
            false if base_left_count == count_closing(&base_brackets) => {
                count_closing(&their_brackets)
            }
            false => return None,
        };

        let first_line = their_index
            .checked_sub(1)
            .map_or(0, |previous| theirs.tokens[previous].line + 1);
        let last_line = theirs
            .tokens
            .get(their_index)
            .map_or(theirs.lines.len(), |token| token.line);
        // Comment lines without text consist of optional tokens, so the break keeps its distance from them.
        let base_left_lines = count_lines(base_tokens.iter().filter(|token| {
            token.line < line && index > 0 && token.line > base.tokens[index - 1].line
        }));
        let is_match = |their_line: &usize| {
            let left_tokens =
                &their_tokens[..their_tokens.partition_point(|token| token.line < *their_line)];
            list_brackets(theirs, left_tokens).len() == left_count
        };
        let mut candidates = (first_line..=last_line).filter(is_match);
        let their_line = match base_brackets.is_empty() && their_brackets.is_empty() {
            true => candidates
                .filter(|their_line| {
                    *their_line == last_line || !is_blank(theirs.lines[*their_line])
                })
                .take(base_left_lines + 1)
                .last(),
            false => candidates.next(),
        };
        Some(find_blank_gap(theirs, their_line?))
    }
}

fn count_lines<'a>(tokens: impl Iterator<Item = &'a Token>) -> usize {
    let mut last_line = None;
    tokens
        .filter(|token| last_line.replace(token.line) != Some(token.line))
        .count()
}

/// Returns the blank lines around the break before `line`.
fn find_blank_gap(document: &Document, line: usize) -> Range<usize> {
    let count_blank =
        |lines: &mut dyn Iterator<Item = &&str>| lines.take_while(|text| is_blank(text)).count();
    line - count_blank(&mut document.lines[..line].iter().rev())
        ..line + count_blank(&mut document.lines[line..].iter())
}
