//! Locates the target of a text edit.
//!
//! The strategies, from strict to tolerant, are `exact`, `normalized`, `elision` and `fuzzy`.
//! `levenshtein` runs only on request. Matching does not read the version history; `rebase` does.

mod alignment_table;
mod boundaries;
mod candidates;
mod compare;
mod diagnostics;
mod disambiguate;
mod elision;
mod exact;
mod fuzzy;
mod gaps;
mod insert;
mod levenshtein;
mod normalized;
mod string_literals;
mod syntax_check;
mod target_variants;

use std::{borrow::Cow, cell::OnceCell};

use belay_text::{
    Span,
    lines::{get_outer_whitespace, list_line_starts},
    normalize::{NormalizedText, normalize_text},
    tokens::is_inside_word,
    work::charge_work,
};

use self::{compare::PartialEdges, target_variants::generate_variants};
pub use self::{
    string_literals::check_literal_whitespace,
    syntax_check::{check_inexact_match, find_added_error},
};
use crate::{
    Result, TextEdit,
    buffer::{EditBuffer, Splice},
};

/// The minimum normalized length of a text whose occurrence in a file is not a coincidence.
const MIN_DISTINCTIVE_BYTES: usize = 16;

/// One interpretation of an edit's target and replacement, such as with line numbers removed.
#[derive(Clone)]
pub struct TargetVariant<'a> {
    pub target: Cow<'a, str>,
    pub replacement: Cow<'a, str>,
    /// The line number at which the request states that the target starts.
    line: Option<usize>,
    /// Whether the target must start and end at line boundaries.
    is_whole_lines: bool,
    /// Describes each transformation that derived this variant from the request.
    notes: Vec<&'static str>,
}

/// A located target, and the splice that applies the edit there.
pub struct Match {
    /// The text that corresponds to the target.
    pub span: Span,
    pub splice: Splice,
    /// Describes each difference that was tolerated.
    pub normalizations: Vec<String>,
    /// 0 for identical text, 1 for different formatting, and more for each typo or omission.
    pub cost: u32,
    /// The distance from the location that the edit's hints specify, or 0 without hints.
    pub hint_distance: usize,
}

/// Searches one text for the target of one edit.
pub struct Matcher<'a> {
    pub buffer: &'a EditBuffer<'a>,
    pub text: &'a str,
    pub edit: &'a TextEdit,
    /// The byte range in which a match may start.
    search_range: Span,
    normalized: OnceCell<NormalizedText>,
    line_starts: OnceCell<Vec<usize>>,
}

type MatchStrategy<'a> = fn(&Matcher<'a>, &TargetVariant) -> Result<Option<Match>>;

impl<'a> TargetVariant<'a> {
    /// Returns the target and replacement as the request contains them.
    pub fn from_edit(edit: &'a TextEdit) -> Self {
        let target = (&edit.target).into();
        let replacement = (&edit.replacement).into();
        let line = edit.hunk.as_ref().and_then(|hunk| hunk.line);
        let is_whole_lines = edit.hunk.is_some();
        Self {
            target,
            replacement,
            line,
            is_whole_lines,
            notes: Vec::new(),
        }
    }

    /// Removes the target's whitespace at `edges`, and the same from the replacement.
    fn strip_outer_whitespace(&self, edges: PartialEdges) -> TargetVariant<'_> {
        let (leading, trailing) = get_outer_whitespace(&self.target);
        let leading = if edges.at_start { leading } else { "" };
        let trailing = if edges.at_end { trailing } else { "" };
        let [target, replacement] = [&self.target, &self.replacement].map(|text| {
            let rest = text.strip_prefix(leading).unwrap_or(text);
            rest.strip_suffix(trailing).unwrap_or(rest).into()
        });
        TargetVariant {
            target,
            replacement,
            notes: Vec::new(),
            ..*self
        }
    }
}

impl Match {
    /// Creates a match with no cost.
    pub fn new_exact(span: Span, splice: Splice) -> Self {
        Self {
            span,
            splice,
            normalizations: Vec::new(),
            cost: 0,
            hint_distance: 0,
        }
    }

    /// Returns whether the matched text equals the target, apart from line terminators.
    pub fn is_exact(&self) -> bool {
        self.cost == 0
    }

    /// Describes the normalizations for the response, or returns `None` if there are none.
    pub fn format_note(&self, line_number: usize) -> Option<String> {
        (!self.normalizations.is_empty()).then(|| {
            format!(
                "matched at line {line_number}, {}",
                self.normalizations.join(", ")
            )
        })
    }
}

impl<'a> Matcher<'a> {
    /// Creates a matcher for the current text of `buffer`, limited to the edit's `line_range`.
    pub fn new(buffer: &'a EditBuffer, edit: &'a TextEdit) -> Self {
        let find_start = |line| buffer.map_original_offset(buffer.find_original_line_start(line));
        let text = buffer.get_text();
        let search_range = edit.line_range.map_or(0..text.len(), |(first, last)| {
            find_start(first)..find_start(last.saturating_add(1))
        });
        Self {
            buffer,
            text,
            edit,
            search_range,
            normalized: OnceCell::new(),
            line_starts: OnceCell::new(),
        }
    }

    /// Finds the target, tolerating only differences in formatting.
    pub fn find_strict_match(&self) -> Result<Option<Match>> {
        if self.edit.target.is_empty() {
            return self.find_insertion_point().map(Some);
        }
        self.try_each_variant([
            Self::find_exact_match,
            Self::find_exact_hunk_variant,
            Self::find_normalized_match,
        ])
    }

    /// Finds the target, tolerating typos, placeholders and omitted lines.
    pub fn find_fuzzy_match(&self) -> Result<Option<Match>> {
        self.try_each_variant([
            Self::find_elided_match,
            Self::find_aligned_match,
            Self::find_split_hunk_match,
        ])
    }

    /// Returns whether the replacement contains or is contained in the text at `span`, as it does
    /// after an insertion that preserved its anchor.
    pub fn contains_replacement_at(&self, span: &Span) -> bool {
        generate_variants(self.edit).any(|variant| {
            let replacement = normalize_text(&variant.replacement);
            let context_bytes = 2 * variant
                .replacement
                .len()
                .saturating_sub(variant.target.len())
                + 64;
            let start = self
                .text
                .floor_char_boundary(span.start.saturating_sub(context_bytes));

            let context = normalize_text(
                &self.text[start..self.text.ceil_char_boundary(span.end + context_bytes)],
            );
            let prefix_len = normalize_text(&self.text[start..span.start]).len();
            let matched_range =
                prefix_len..prefix_len + normalize_text(&self.text[span.clone()]).len();
            let is_nested = |offset: usize| {
                offset <= matched_range.start && matched_range.end <= offset + replacement.len()
                    || matched_range.start <= offset
                        && offset + replacement.len() <= matched_range.end
            };
            !replacement.is_empty()
                && replacement != context[matched_range.clone()]
                && find_occurrences(&context, &replacement).any(is_nested)
        })
    }

    /// Returns whether `needle` occurs at least twice in the text.
    pub fn occurs_twice(&self, needle: &str) -> bool {
        find_occurrences(self.text.as_bytes(), needle.as_bytes())
            .nth(1)
            .is_some()
    }

    /// Finds the replacement in the text, unless it is too short or is a substring of the target.
    pub fn find_replacement(&self) -> Option<Span> {
        generate_variants(self.edit).find_map(|variant| {
            let old = normalize_text(&variant.target);
            let new = normalize_text(&variant.replacement);
            let is_distinctive =
                new.len() >= MIN_DISTINCTIVE_BYTES && memchr::memmem::find(&old, &new).is_none();
            let mut spans = is_distinctive
                .then(|| self.find_normalized_spans(&variant.replacement, variant.is_whole_lines))?
                .into_iter();
            // An edit may change only line breaks, which normalization removes.
            spans.find(|span| {
                self.text[span.clone()].lines().count()
                    == variant.replacement.trim().lines().count()
            })
        })
    }

    /// Returns the first match of any of `strategies`, trying all of them on one variant before the
    /// next.
    fn try_each_variant(&self, strategies: [MatchStrategy<'a>; 3]) -> Result<Option<Match>> {
        for variant in generate_variants(self.edit) {
            if let Some(mut matched) = strategies
                .iter()
                .find_map(|strategy| strategy(self, &variant).transpose())
                .transpose()?
            {
                matched
                    .normalizations
                    .splice(..0, variant.notes.iter().map(|note| note.to_string()));
                return Ok(Some(Match {
                    hint_distance: self.measure_hint_distance(&matched.span, &variant),
                    ..matched
                }));
            }
        }
        Ok(None)
    }

    /// Returns the normalized text from the start of `search_range`, computed on first use.
    fn get_normalized_text(&self) -> &NormalizedText {
        self.normalized
            .get_or_init(|| NormalizedText::new(self.get_searched_text()))
    }

    fn get_line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| list_line_starts(self.text))
    }

    fn get_searched_text(&self) -> &'a str {
        &self.text[self.search_range.start..]
    }

    /// Converts a span in [`Self::get_searched_text`] to a span in the complete text.
    fn to_absolute_span(&self, span: Span) -> Span {
        self.search_range.start + span.start..self.search_range.start + span.end
    }

    fn splits_word(&self, span: &Span) -> bool {
        is_inside_word(self.text, span.start) || is_inside_word(self.text, span.end)
    }
}

/// Iterates over the offsets of `needle`, including overlapping ones, in linear time. Only the work
/// limit bounds their number.
fn find_occurrences<'a>(haystack: &'a [u8], needle: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    /// Includes the work that callers do for each occurrence.
    const WORK_PER_MATCH: usize = 500;
    let finder = memchr::memmem::Finder::new(needle);
    let mut previous = None::<usize>;
    let mut period = None::<usize>;
    std::iter::from_fn(move || {
        // Two consecutive occurrences that overlap by half are one minimal period apart, so only
        // one period remains to be compared.
        let periodic = previous.zip(period).and_then(|(offset, period)| {
            haystack[offset + needle.len()..]
                .starts_with(&needle[needle.len() - period..])
                .then_some(offset + period)
        });

        let offset = periodic.or_else(|| {
            let from = previous.map_or(0, |offset| offset + 1);
            let rest = haystack.get(from..)?;
            let relative_offset = finder.find(rest);
            charge_work(relative_offset.unwrap_or(rest.len()) / 8 + needle.len());
            Some(from + relative_offset?)
        })?;
        charge_work(WORK_PER_MATCH);
        period = previous
            .map(|previous| offset - previous)
            .filter(|period| 2 * period <= needle.len());
        previous = Some(offset);
        Some(offset)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_occurrences_agrees_with_naive_search() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let [haystack, needle]: [Vec<u8>; 2] = [60, random.usize(1..9)]
                .map(|length| (0..length).map(|_| random.u8(..5) / 4).collect());
            let expected =
                (0..haystack.len()).filter(|offset| haystack[*offset..].starts_with(&needle));
            assert!(find_occurrences(&haystack, &needle).eq(expected));
        }
    }
}
