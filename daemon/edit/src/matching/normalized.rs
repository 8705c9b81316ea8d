//! Matches a target that differs from the file only in whitespace, line breaks, quotes or dashes.

use belay_text::{
    Span,
    lines::{
        expand_to_lines, get_outer_whitespace, is_blank, measure_indent, split_lines,
        strip_terminator,
    },
    normalize::{is_invisible, normalize_text},
    work::charge_work,
};

use super::{
    Match, Matcher, TargetVariant, compare::PartialEdges, disambiguate::retain_if_any,
    find_occurrences,
};
use crate::{
    Result,
    rewrite::{
        AlignedRange, Alignment, EditLines, MatchQuality, align_blank_lines,
        extend_over_blank_lines, rewrite_match,
    },
};

/// With more matches than this, their layout is not compared.
const MAX_LAYOUT_COMPARISONS: usize = 100;

impl Matcher<'_> {
    /// Finds the only occurrence of the normalized target that the edit's hints allow.
    pub fn find_normalized_match(&self, variant: &TargetVariant) -> Result<Option<Match>> {
        let mut spans = self.find_normalized_spans(&variant.target, variant.is_whole_lines);
        // Among several matches of a multi-line target, prefer those with the same indentation and
        // line breaks.
        if (2..=MAX_LAYOUT_COMPARISONS).contains(&spans.len())
            && variant.target.trim().contains('\n')
        {
            let iter_file_lines = |span: &Span| self.text[expand_to_lines(self.text, span)].lines();
            let iter_target_lines = || {
                variant
                    .target
                    .trim_end()
                    .trim_start_matches(['\r', '\n'])
                    .lines()
            };

            let measure_depth = |line: &str| (!is_blank(line)).then(|| measure_indent(line));
            retain_if_any(&mut spans, |span| {
                iter_file_lines(span)
                    .map(measure_depth)
                    .eq(iter_target_lines().map(measure_depth))
            });
            retain_if_any(&mut spans, |span| {
                iter_file_lines(span)
                    .map(str::trim)
                    .eq(iter_target_lines().map(str::trim))
            });
        }
        self.disambiguate_spans(spans, variant)?
            .map(|span| self.rewrite_span(span, variant))
            .transpose()
    }

    /// Lists the spans whose normalized text equals that of `target`, and that have the same word
    /// and line boundaries.
    pub(super) fn find_normalized_spans(&self, target: &str, is_whole_lines: bool) -> Vec<Span> {
        let needle = normalize_text(target);
        if needle.is_empty() {
            return Vec::new();
        }

        let (leading, trailing) = get_outer_whitespace(target);
        let starts_line = is_whole_lines || leading.len() > 1 || leading.contains(['\n', '\t']);
        let ends_line = is_whole_lines || trailing.contains('\n');
        let is_line_boundary = |rest: &mut dyn Iterator<Item = char>| {
            rest.take_while(|character| *character != '\n')
                .inspect(|_| charge_work(4))
                .all(is_invisible)
        };

        let normalized = self.get_normalized_text();
        find_occurrences(&normalized.bytes, &needle)
            .filter_map(|offset| {
                Some(
                    self.to_absolute_span(
                        normalized.map_to_source(
                            self.get_searched_text(),
                            offset..offset + needle.len(),
                        )?,
                    ),
                )
            })
            .take_while(|span| span.start < self.search_range.end)
            .filter(|span| !self.splits_word(span))
            .filter(|span| {
                !starts_line || is_line_boundary(&mut self.text[..span.start].chars().rev())
            })
            .filter(|span| !ends_line || is_line_boundary(&mut self.text[span.end..].chars()))
            .collect()
    }

    /// Builds the match for a `span` whose normalized text equals the target's.
    pub(super) fn rewrite_span(&self, span: Span, variant: &TargetVariant) -> Result<Match> {
        let (widened, starts_mid_line) = widen_to_lines(self.text, &span, variant);
        let lines = EditLines::from_variant(&widened);
        let mut window = expand_to_lines(self.text, &span);
        extend_over_blank_lines(&lines.old, self.text, &mut window);
        let groups = pair_by_length(&lines.old, &split_lines(&self.text[window.clone()]));
        rewrite_match(
            self.text,
            span,
            Alignment {
                lines,
                window,
                groups,
                starts_mid_line,
            },
        )
    }
}

/// Extends a partial-line variant to whole lines with the file's text on both sides. Also returns
/// whether the target starts in the middle of a line.
pub fn widen_to_lines(
    text: &str,
    span: &Span,
    variant: &TargetVariant,
) -> (TargetVariant<'static>, bool) {
    let lines = expand_to_lines(text, span);
    let sides = [
        &text[lines.start..span.start],
        strip_terminator(&text[span.end..lines.end]),
    ];
    let [before, after] = sides.map(|side| if is_blank(side) { "" } else { side });
    let stripped = variant.strip_outer_whitespace(PartialEdges {
        at_start: !before.is_empty(),
        at_end: !after.is_empty(),
    });

    let [target, replacement] = [&stripped.target, &stripped.replacement]
        .map(|middle| [before, middle, after].concat().into());
    (
        TargetVariant {
            target,
            replacement,
            notes: Vec::new(),
            ..*variant
        },
        !before.is_empty(),
    )
}

/// Aligns two line lists with the same normalized text. A group ends wherever the sums of the
/// normalized lengths are equal.
pub fn pair_by_length(old: &[&str], file: &[&str]) -> Vec<AlignedRange> {
    fn list_normalized_lengths<'a>(lines: &'a [&str]) -> impl Iterator<Item = (usize, usize)> + 'a {
        lines
            .iter()
            .map(|line| normalize_text(line).len())
            .enumerate()
            .filter(|(_, len)| *len > 0)
    }

    let mut target_lengths = list_normalized_lengths(old);
    let mut file_lengths = list_normalized_lengths(file);
    let pairs = std::iter::from_fn(|| {
        let ((first_old, mut target_len), (first_file, mut file_len)) =
            target_lengths.next().zip(file_lengths.next())?;
        let mut last_old = first_old;
        let mut last_file = first_file;
        while target_len != file_len {
            let (next, last, sum) = if file_len < target_len {
                (file_lengths.next(), &mut last_file, &mut file_len)
            } else {
                (target_lengths.next(), &mut last_old, &mut target_len)
            };
            let (line, len) = next?;
            *last = line;
            *sum += len;
        }
        Some((
            first_old..last_old + 1,
            Some(first_file..last_file + 1),
            MatchQuality::Equivalent,
        ))
    });
    align_blank_lines(pairs, old, file)
}
