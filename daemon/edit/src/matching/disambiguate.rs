//! Selects one of several matches with the edit's hints: line number, anchors and context.

use belay_proto::{ErrorCode, RequestError};
use belay_text::{
    Span,
    lines::{
        count_newlines, expand_to_lines, find_line_end, find_line_start, get_indent,
        get_outer_whitespace, is_blank,
    },
    normalize::normalize_text,
};

use super::{Matcher, TargetVariant, find_occurrences};
use crate::{
    Result,
    messages::{format_list, truncate_for_message},
};

/// The maximum distance between a target and a context that is not adjacent to it.
const MAX_CONTEXT_DISTANCE_BYTES: usize = 2000;
/// The number of lines before a match that are searched for its enclosing line.
const MAX_SCOPE_SEARCH_LINES: usize = 200;
const MAX_LISTED_LINES: usize = 20;
/// The maximum error, in lines, of a line number that can still select a match.
const MAX_LINE_HINT_ERROR: usize = 10;

impl Matcher<'_> {
    /// Returns the span that the hints select from the sorted `spans`. Several remaining spans are
    /// an error.
    pub(super) fn disambiguate_spans(
        &self,
        spans: Vec<Span>,
        variant: &TargetVariant,
    ) -> Result<Option<Span>> {
        let mut spans = self.filter_by_context(spans);
        spans.retain(|span| !self.contradicts_hints(span, variant));
        if let Some(hunk) = self.edit.hunk.as_ref().filter(|_| spans.len() > 1) {
            retain_if_any(&mut spans, |span| {
                hunk.is_at_end && is_blank(&self.text[span.end..])
            });
            retain_if_any(&mut spans, |span| {
                hunk.follows_previous && span.end > self.buffer.cursor
            });
            let find_first_after = |anchor: &usize| {
                spans
                    .get(spans.partition_point(|span| span.start < *anchor))
                    .cloned()
            };

            let anchored_spans: Vec<Span> = self
                .resolve_anchors()
                .iter()
                .flatten()
                .filter_map(find_first_after)
                .collect();
            retain_if_any(&mut spans, |span| {
                anchored_spans
                    .binary_search_by_key(&span.start, |anchored_span| anchored_span.start)
                    .is_ok()
            });
        }

        if let Some(hinted_line) = variant.line.filter(|_| spans.len() > 1) {
            let measure_error = |span: &Span| self.measure_line_error(span, variant).unwrap_or(0);
            let mut errors: Vec<usize> = spans.iter().map(measure_error).collect();
            errors.sort_unstable();
            // A model that does not count lines writes line number 1.
            let is_decisive = errors[0] == 0
                || hinted_line > 1
                    && errors[0] <= MAX_LINE_HINT_ERROR
                    && errors[1] >= 3 * errors[0] + MAX_LINE_HINT_ERROR;
            retain_if_any(&mut spans, |span| {
                is_decisive && measure_error(span) == errors[0]
            });
        }

        match spans.as_slice() {
            [] => Ok(None),
            [only] => Ok(Some(only.clone())),
            several => Err(self.build_ambiguity_error(several)),
        }
    }

    /// Returns whether the hints exclude `span` even if it is the only match.
    ///
    /// A hunk of fewer than three lines must follow its anchor. A line number prefix is not
    /// accepted for a target that starts in the middle of another line.
    fn contradicts_hints(&self, span: &Span, variant: &TargetVariant) -> bool {
        let Some(hunk) = &self.edit.hunk else {
            let starts_line =
                || is_blank(&self.text[find_line_start(self.text, span.start)..span.start]);
            return variant.line.is_some()
                && !starts_line()
                && self.measure_line_error(span, variant) != Some(0);
        };

        let is_short = || {
            variant
                .target
                .lines()
                .filter(|line| !is_blank(line))
                .nth(2)
                .is_none()
        };

        let anchor_offsets = hunk
            .anchors
            .first()
            .filter(|_| hunk.line.is_none() && is_short())
            .and_then(|anchor| self.find_anchor_lines(anchor));
        anchor_offsets.is_some_and(|offsets| offsets[0] >= span.end)
    }

    /// Returns the start offsets of the lines that match `anchor`, which may be abbreviated, as in
    /// `def parse(...)`.
    fn find_anchor_lines(&self, anchor: &str) -> Option<Vec<usize>> {
        let find_exact = || {
            let occurrences = find_occurrences(self.text.as_bytes(), anchor.as_bytes())
                .map(|offset| offset..offset + anchor.len());
            occurrences
                .filter(|span| self.text[expand_to_lines(self.text, span)].trim() == anchor)
                .collect()
        };

        let prefix = anchor.split("...").next().unwrap_or(anchor);
        let normalized_results = [(anchor, true), (anchor, false), (prefix, false)]
            .into_iter()
            .map(|(text, is_whole_lines)| self.find_normalized_spans(text, is_whole_lines));
        let occurrences: Vec<Span> = std::iter::once_with(find_exact)
            .chain(normalized_results)
            .find(|spans| !spans.is_empty())?;
        Some(
            occurrences
                .iter()
                .map(|span| find_line_start(self.text, span.start))
                .collect(),
        )
    }

    /// Returns the start offsets of the lines that the hunk's nested anchors select, or `None` if
    /// it has no anchors or one is not found.
    pub(super) fn resolve_anchors(&self) -> Option<Vec<usize>> {
        let mut resolved: Option<Vec<usize>> = None;
        for anchor in &self.edit.hunk.as_ref()?.anchors {
            let mut offsets = self.find_anchor_lines(anchor)?;
            match resolved {
                None => retain_if_any(&mut offsets, |offset| *offset >= self.buffer.cursor),
                Some(outer_offsets) => {
                    offsets = outer_offsets
                        .iter()
                        .filter_map(|outer_offset| {
                            offsets
                                .get(offsets.partition_point(|offset| offset <= outer_offset))
                                .copied()
                        })
                        .collect()
                }
            }
            offsets.dedup();
            resolved = Some(offsets);
        }
        resolved.filter(|resolved| !resolved.is_empty())
    }

    /// Measures how far `span` is from the hints, so that matches in different versions can be
    /// compared.
    pub(super) fn measure_hint_distance(&self, span: &Span, variant: &TargetVariant) -> usize {
        let line_distance = self.measure_line_error(span, variant).unwrap_or(0);
        let anchor_distance = if self
            .edit
            .hunk
            .as_ref()
            .is_some_and(|hunk| !hunk.anchors.is_empty())
        {
            let preceding_anchor = self
                .resolve_anchors()
                .into_iter()
                .flatten()
                .rfind(|anchor| *anchor < span.end);
            preceding_anchor.map_or(usize::MAX, |offset| {
                count_newlines(&self.text[offset..span.start.max(offset)]).saturating_sub(1)
            })
        } else {
            0
        };

        let context_distances = self.iter_contexts().map(|(context, is_before)| {
            self.measure_context_distances(std::slice::from_ref(span), &context, is_before)[0]
                .unwrap_or(usize::MAX)
        });
        context_distances.fold(
            line_distance.saturating_add(anchor_distance),
            usize::saturating_add,
        )
    }

    /// Returns the distance in lines from `span` to the hinted line, if there is one.
    fn measure_line_error(&self, span: &Span, variant: &TargetVariant) -> Option<usize> {
        let leading_blank_lines = count_newlines(get_outer_whitespace(&variant.target).0);
        let leading_blank_lines =
            if is_blank(&self.text[span.start..find_line_end(self.text, span.start)]) {
                0
            } else {
                leading_blank_lines
            };
        Some(
            self.buffer
                .find_original_line_number(span.start)
                .abs_diff(variant.line?.saturating_add(leading_blank_lines)),
        )
    }

    /// Retains the spans that are adjacent to the edit's context, or else those that are nearest to
    /// it.
    pub(super) fn filter_by_context(&self, mut spans: Vec<Span>) -> Vec<Span> {
        for (context, is_before) in self.iter_contexts() {
            let distances = self.measure_context_distances(&spans, &context, is_before);
            let has_adjacent = distances.contains(&Some(0));
            let mut distances = distances.into_iter();
            spans.retain(|_| {
                distances
                    .next()
                    .flatten()
                    .is_some_and(|distance| distance == 0 || !has_adjacent)
            });
        }
        spans
    }

    /// Iterates over the normalized contexts, each with whether it precedes the target.
    fn iter_contexts(&self) -> impl Iterator<Item = (Vec<u8>, bool)> {
        let contexts = [
            (&self.edit.before_context, true),
            (&self.edit.after_context, false),
        ]
        .into_iter();
        contexts
            .filter_map(|(context, is_before)| Some((normalize_text(context.as_ref()?), is_before)))
            .filter(|(context, _)| !context.is_empty())
    }

    /// Returns for each span its distance to `context`, or `None` if that is too far or another
    /// span is nearer.
    fn measure_context_distances(
        &self,
        spans: &[Span],
        context: &[u8],
        is_before: bool,
    ) -> Vec<Option<usize>> {
        let min_search_bytes = 2 * context.len();
        let max_search_bytes = MAX_CONTEXT_DISTANCE_BYTES + 4 * context.len();
        let measure_distance = |(index, span): (usize, &Span)| {
            if is_before {
                let lower_bound = index
                    .checked_sub(1)
                    .map_or(0, |previous| spans[previous].start)
                    .max(span.start.saturating_sub(max_search_bytes));
                let start = self.text.floor_char_boundary(
                    lower_bound.min(span.start.saturating_sub(min_search_bytes)),
                );
                let preceding = normalize_text(&self.text[start..span.start]);
                memchr::memmem::rfind(&preceding, context)
                    .map(|offset| preceding.len() - offset - context.len())
            } else {
                let upper_bound = spans
                    .get(index + 1)
                    .map_or(usize::MAX, |next| next.end)
                    .min(span.end + max_search_bytes);
                let end = self
                    .text
                    .ceil_char_boundary(upper_bound.max(span.end + min_search_bytes));
                memchr::memmem::find(&normalize_text(&self.text[span.end..end]), context)
            }
        };
        spans.iter().enumerate().map(measure_distance).collect()
    }

    /// Builds an `ambiguous_match` error that lists the lines of `spans`.
    pub(super) fn build_ambiguity_error(&self, spans: &[Span]) -> RequestError {
        let mut lines: Vec<usize> = spans
            .iter()
            .take(MAX_LISTED_LINES)
            .map(|span| self.buffer.find_original_line_number(span.start))
            .collect();
        lines.dedup();
        let count = if spans.len() > MAX_LISTED_LINES {
            format!("more than {MAX_LISTED_LINES}")
        } else {
            spans.len().to_string()
        };

        let suggestion = match lines.as_slice() {
            _ if self.edit.hunk.is_some() => format!(
                "The hunk matches at lines {}. Add more context lines, or send JSON with line_range.",
                format_list(&lines)
            ),
            [line] => format!(
                "All matches are on line {line}, so line_range cannot select one. Include more surrounding text in the target."
            ),
            _ => format!(
                "The target is at lines {}. Add line_range, such as {{\"start\": {1}, \"end\": {1}}}, or include more surrounding text in the target.",
                format_list(&lines),
                lines[0],
            ),
        };
        RequestError::new(
            ErrorCode::AmbiguousMatch,
            format!("the target matches at {count} locations"),
        )
        .with_suggestion(
            suggestion
                + if self.edit.hunk.is_none() {
                    " To replace every match, set all_occurrences."
                } else {
                    ""
                },
        )
        .with_details(|details| {
            details.conflicting_lines = Some(lines);
            details.differences = Some(self.describe_locations(spans));
        })
    }

    /// Describes the preceding and the enclosing line of each span, so that the caller can
    /// distinguish them.
    fn describe_locations(&self, spans: &[Span]) -> Vec<String> {
        let describe = |span: &Span| {
            let start = find_line_start(self.text, span.start);
            let depth = get_indent(&self.text[start..]).len();
            let mut preceding_lines = self.text[..start]
                .lines()
                .rev()
                .take(MAX_SCOPE_SEARCH_LINES)
                .filter(|line| !is_blank(line));

            let previous = preceding_lines.clone().next();
            let enclosing = preceding_lines.find(|line| get_indent(line).len() < depth);
            let scope = enclosing
                .filter(|_| enclosing != previous)
                .map_or(String::new(), |line| {
                    format!(", within `{}`", truncate_for_message(line.trim()))
                });

            let position = previous.map_or("at the start of the file".into(), |line| {
                format!("after `{}`", truncate_for_message(line.trim()))
            });
            format!(
                "line {} is {position}{scope}",
                self.buffer.find_original_line_number(span.start)
            )
        };
        spans
            .iter()
            .take(MAX_LISTED_LINES / 2)
            .map(describe)
            .collect()
    }
}

/// Retains the items that satisfy `predicate`, unless none does.
pub fn retain_if_any<T>(items: &mut Vec<T>, predicate: impl Fn(&T) -> bool) {
    if items.iter().any(&predicate) {
        items.retain(predicate);
    }
}
