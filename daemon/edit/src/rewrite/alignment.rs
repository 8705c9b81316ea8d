//! The correspondence between the lines of a target and the lines of a file.

use std::ops::Range;

use belay_text::{Span, lines::is_blank};

use crate::matching::TargetVariant;

/// The lines of a target and of its replacement, without terminators.
#[derive(Clone)]
pub struct EditLines<'a> {
    pub old: Vec<&'a str>,
    pub new: Vec<&'a str>,
}

/// A target that is aligned with a range of file lines.
pub struct Alignment<'a> {
    pub lines: EditLines<'a>,
    /// The byte range of the aligned file lines.
    pub window: Span,
    /// Sorted, and covering every target line. The target omits the file lines between two groups.
    pub groups: Vec<AlignedRange>,
    /// Whether the target's first line was prefixed with the start of the file's line.
    pub starts_mid_line: bool,
}

/// A range of target lines, and the corresponding lines of the window.
#[derive(Clone, Debug)]
pub struct AlignedRange {
    pub old: Range<usize>,
    pub file: Range<usize>,
    pub quality: MatchQuality,
}

/// How closely the lines of an [`AlignedRange`] correspond.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MatchQuality {
    /// The lines differ at most in formatting.
    Equivalent,
    /// The target misspells a word.
    Typo,
    /// The lines are similar enough to locate the target, but not to be edited. The value is the
    /// note to report.
    Approximate(&'static str),
    /// The target has a placeholder for the file lines.
    Elided,
}

impl<'a> EditLines<'a> {
    /// Splits both texts, dropping the empty line after the target's final terminator.
    pub fn from_variant(variant: &'a TargetVariant) -> Self {
        let split = |text: &'a str| {
            text.split('\n')
                .map(|line| line.strip_suffix('\r').unwrap_or(line))
                .collect::<Vec<_>>()
        };
        let mut old = split(&variant.target);
        let mut new = split(&variant.replacement);
        if old.len() > 1 && old.pop_if(|last| is_blank(last)).is_some() {
            new.pop_if(|last| is_blank(last));
        }
        Self { old, new }
    }
}

/// Extends `window` by the number of blank lines at each end of `target`, as far as the file has
/// them.
pub fn extend_over_blank_lines(target: &[&str], text: &str, window: &mut Span) {
    let is_blank_line = |line: &&&str| is_blank(line);
    let preceding = text[..window.start]
        .split_inclusive('\n')
        .rev()
        .take_while(|line| is_blank(line));
    window.start -= preceding
        .take(target.iter().take_while(is_blank_line).count())
        .map(str::len)
        .sum::<usize>();

    let following = text[window.end..]
        .split_inclusive('\n')
        .take_while(|line| is_blank(line));
    window.end += following
        .take(target.iter().rev().take_while(is_blank_line).count())
        .map(str::len)
        .sum::<usize>();
}

/// Completes the alignment of the non-blank lines with groups for the target's blank lines.
pub fn align_blank_lines(
    non_blank_groups: impl Iterator<Item = (Range<usize>, Option<Range<usize>>, MatchQuality)>,
    old: &[&str],
    file: &[&str],
) -> Vec<AlignedRange> {
    let non_blank_groups: Vec<_> = non_blank_groups.collect();
    let mut groups = Vec::new();
    let mut target_index = 0;
    let mut file_index = 0;
    for index in 0..=non_blank_groups.len() {
        let file_end = non_blank_groups[index..]
            .iter()
            .find_map(|(_, file_range, _)| file_range.as_ref())
            .map_or(file.len(), |file_range| file_range.start);
        for blank_index in target_index
            ..non_blank_groups
                .get(index)
                .map_or(old.len(), |(target_range, ..)| target_range.start)
        {
            let file_range = (file_index..file_end)
                .find(|index| is_blank(file[*index]))
                .map_or(file_index..file_index, |index| index..index + 1);
            file_index = file_range.end;
            groups.push(AlignedRange {
                old: blank_index..blank_index + 1,
                file: file_range,
                quality: MatchQuality::Equivalent,
            });
        }

        if let Some((target_range, file_range, quality)) = non_blank_groups.get(index).cloned() {
            let file_range = file_range.unwrap_or(file_index..file_index);
            target_index = target_range.end;
            file_index = file_range.end;
            groups.push(AlignedRange {
                old: target_range,
                file: file_range,
                quality,
            });
        }
    }
    groups
}
