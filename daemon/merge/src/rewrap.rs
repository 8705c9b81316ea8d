//! Wraps restored prose at the width to which their version was rewrapped.

use std::ops::{Range, RangeInclusive};

use belay_text::lines::{is_blank, strip_terminator};
use foldhash::HashMap;
use itertools::Itertools;

/// Widths that are preferred when the paragraphs permit several, besides the multiples of 10.
const CONVENTIONAL_WIDTHS: [usize; 3] = [72, 79, 88];

/// How their version has rewrapped paragraphs.
#[derive(Clone)]
pub struct Rewrapping {
    /// The widths that are consistent with those paragraphs. It ends at `usize::MAX` if each became one line.
    widths: RangeInclusive<usize>,
    /// Whether paragraphs in which a line starts with inline markup were rewrapped too.
    includes_markup: bool,
    keeps_repeated_spaces: bool,
}

/// Extends `range` to the paragraphs that it touches.
pub fn extend_to_paragraphs(lines: &[&str], range: &Range<usize>) -> Range<usize> {
    let start = lines[..range.start]
        .iter()
        .rposition(|line| is_blank(line))
        .map_or(0, |index| index + 1);
    let len = lines[range.end..]
        .iter()
        .take_while(|line| !is_blank(line))
        .count();
    start..range.end + len
}

impl Rewrapping {
    /// Returns `None` unless `new_lines` have rewrapped most of the paragraphs of `old_lines` that did not fit one width.
    pub fn from_versions(old_lines: &[&str], new_lines: &[&str]) -> Option<Self> {
        let old_paragraphs: HashMap<Vec<&str>, &[&str]> = list_paragraphs(old_lines)
            .map(|paragraph| (list_words(paragraph), paragraph))
            .collect();
        let (unchanged, rewrapped): (Vec<_>, Vec<_>) = list_paragraphs(new_lines)
            .filter_map(|new| Some((*old_paragraphs.get(&list_words(new))?, new)))
            .partition(|(old, new)| {
                old.iter()
                    .map(|line| line.trim_end())
                    .eq(new.iter().map(|line| line.trim_end()))
            });
        let (widths, filled_count) = find_common_widths(rewrapped.iter().map(|(_, new)| *new))?;

        let unfilled = unchanged
            .iter()
            .filter(|(_, new)| intersect_widths(&find_widths(new), &widths).is_empty());
        let (markup, plain): (Vec<&(_, _)>, Vec<_>) =
            unfilled.partition(|(old, _)| has_leading_markup(old));
        let rewrapped_markup_count = rewrapped
            .iter()
            .filter(|(old, _)| has_leading_markup(old))
            .count();
        (2 * filled_count > rewrapped.len() && filled_count > plain.len()).then(|| Self {
            widths,
            includes_markup: rewrapped_markup_count >= markup.len(),
            keeps_repeated_spaces: rewrapped
                .iter()
                .flat_map(|(_, new)| *new)
                .any(|line| line.trim().contains("  ")),
        })
    }

    /// Restricts the widths to `file_widths`, those of most paragraphs of the file, if they have any in common.
    pub fn narrow_widths(mut self, file_widths: Option<&RangeInclusive<usize>>) -> Self {
        let common = file_widths.map(|widths| intersect_widths(&self.widths, widths));
        if let Some(common) = common.filter(|common| !common.is_empty()) {
            self.widths = common;
        }
        self
    }

    /// Fills each paragraph of plain text in `text`. `is_fenced` tells whether it starts in a code block.
    ///
    /// Returns `None` if the result depends on a width that the rewrapped paragraphs do not determine.
    pub fn fill_paragraphs(&self, is_fenced: bool, text: &str) -> Option<String> {
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let fill_text = |width: usize| -> String {
            let fill_block = |(block, is_paragraph): (&[&str], bool)| match is_paragraph
                && (self.includes_markup || !has_leading_markup(block))
            {
                true => self.fill_paragraph(block, width),
                false => block.concat(),
            };
            split_blocks(&lines, is_fenced).map(fill_block).collect()
        };
        let widest = fill_text(*self.widths.end());
        if *self.widths.end() == usize::MAX || widest == fill_text(*self.widths.start()) {
            return Some(widest);
        }
        let is_conventional =
            |width: &usize| width.is_multiple_of(10) || CONVENTIONAL_WIDTHS.contains(width);
        self.widths
            .clone()
            .filter(is_conventional)
            .map(fill_text)
            .all_equal_value()
            .ok()
    }

    fn fill_paragraph(&self, lines: &[&str], width: usize) -> String {
        let mut text = String::new();
        let mut column = 0;
        let mut space_count = 0;
        for word in lines
            .iter()
            .flat_map(|line| strip_terminator(line).split([' ', '\t']))
        {
            space_count = if self.keeps_repeated_spaces {
                space_count + 1
            } else {
                1
            };
            if word.is_empty() {
                continue;
            }
            if column > 0 && column + space_count + measure_width(word) <= width {
                text += &" ".repeat(space_count);
                column += space_count;
            } else if column > 0 {
                text.push('\n');
                column = 0;
            }
            text += word;
            column += measure_width(word);
            space_count = 0;
        }
        let last_line = lines[lines.len() - 1];
        text + &last_line[last_line.trim_end().len()..]
    }
}

/// Returns the widths to which the most paragraphs of several lines are filled.
pub fn find_file_widths(lines: &[&str]) -> Option<RangeInclusive<usize>> {
    let paragraphs = || list_paragraphs(lines).filter(|paragraph| paragraph.len() > 1);
    let (widths, filled_count) = find_common_widths(paragraphs())?;
    (2 * filled_count > paragraphs().count()).then_some(widths)
}

/// Returns the widths to which the most `paragraphs` are filled, and the number of those paragraphs.
fn find_common_widths<'a>(
    paragraphs: impl Iterator<Item = &'a [&'a str]>,
) -> Option<(RangeInclusive<usize>, usize)> {
    let ranges = paragraphs
        .map(find_widths)
        .filter(|widths| !widths.is_empty());
    let bounds = ranges
        .flat_map(|widths| [(*widths.start(), false), (*widths.end(), true)])
        .sorted_unstable();
    let mut count = 0;
    let intervals = bounds.tuple_windows().map(|((start, is_end), (end, _))| {
        count = if is_end { count - 1 } else { count + 1 };
        (start..=end, count)
    });
    intervals.max_by_key(|(_, count)| *count)
}

/// Returns the widths at which filling gives the line breaks of `paragraph`. A single word can exceed the width.
fn find_widths(paragraph: &[&str]) -> RangeInclusive<usize> {
    let lines = paragraph.iter().map(|line| line.trim_end());
    let min_width = lines
        .clone()
        .filter(|line| line.contains(' '))
        .map(measure_width)
        .max();
    let max_width = lines.tuple_windows().map(|(line, next_line)| {
        measure_width(line)
            + next_line
                .split_ascii_whitespace()
                .next()
                .map_or(0, measure_width)
    });
    min_width.unwrap_or(0)..=max_width.min().unwrap_or(usize::MAX)
}

fn intersect_widths(
    left: &RangeInclusive<usize>,
    right: &RangeInclusive<usize>,
) -> RangeInclusive<usize> {
    *left.start().max(right.start())..=*left.end().min(right.end())
}

fn list_words<'a>(paragraph: &[&'a str]) -> Vec<&'a str> {
    paragraph
        .iter()
        .flat_map(|line| line.split_ascii_whitespace())
        .collect()
}

fn has_leading_markup(paragraph: &[&str]) -> bool {
    paragraph
        .iter()
        .any(|line| !line.starts_with(char::is_alphabetic))
}

fn list_paragraphs<'a>(lines: &'a [&'a str]) -> impl Iterator<Item = &'a [&'a str]> {
    split_blocks(lines, false).filter_map(|(block, is_paragraph)| is_paragraph.then_some(block))
}

/// Splits `lines` at blank lines, and tells for each block whether it is a paragraph of plain text.
fn split_blocks<'a>(
    lines: &'a [&'a str],
    mut is_fenced: bool,
) -> impl Iterator<Item = (&'a [&'a str], bool)> {
    lines
        .chunk_by(|left, right| !is_blank(left) && !is_blank(right))
        .map(move |block| {
            let is_paragraph = !is_fenced && block.iter().all(|line| is_plain_text(line));
            is_fenced ^= block.iter().filter(|line| is_fence(line)).count() % 2 == 1;
            (block, is_paragraph)
        })
}

pub fn is_fence(line: &str) -> bool {
    ["```", "~~~"]
        .iter()
        .any(|marker| line.trim_start().starts_with(marker))
}

/// Returns false for a line of code, a table, a list, a heading or other markup whose line breaks have a meaning.
fn is_plain_text(line: &str) -> bool {
    let first_word = line.split_whitespace().next().unwrap_or_default();
    let is_marker = !first_word.contains(char::is_alphabetic)
        && !first_word.ends_with(|character: char| character.is_ascii_digit());
    let has_hard_break =
        strip_terminator(line).ends_with("  ") || strip_terminator(line).ends_with('\\');
    !is_marker && !has_hard_break && !is_fence(line) && !line.starts_with([' ', '\t', '<', '|'])
}

fn measure_width(text: &str) -> usize {
    text.chars().count()
}
