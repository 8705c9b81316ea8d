//! The opt-in `levenshtein` mode, which selects the text with the smallest edit distance even if
//! its content differs.

use belay_proto::{ErrorCode, RequestError};
use belay_text::{
    Span,
    lines::{convert_terminators, count_newlines, list_line_starts},
    tokens::find_token_spans,
    work::charge_work,
};

use super::{Match, Matcher, TargetVariant, compare::PartialEdges};
use crate::Result;

const MAX_TARGET_CHARS: usize = 255;
const MAX_CANDIDATES: usize = 10;
/// The maximum distance of a candidate, relative to the target's length.
const MAX_CANDIDATE_DISTANCE_PERCENT: usize = 50;
/// The maximum distance of an accepted match, relative to the target's length.
const MAX_MATCH_DISTANCE_PERCENT: usize = 30;
/// The maximum number of edit distances that one search computes.
const MAX_COMPARISONS: usize = 20_000;

impl Matcher<'_> {
    /// Finds the only nearest text within the distance limit.
    pub fn find_levenshtein_match(&self, variant: &TargetVariant) -> Result<Match> {
        let target = variant.target.trim();
        let char_count = target.chars().count();
        if variant.target.chars().count() > MAX_TARGET_CHARS {
            let message = format!(
                "fuzzy_mode levenshtein requires a target of at most {MAX_TARGET_CHARS} characters"
            );
            return Err(RequestError::new(ErrorCode::TargetTooLong, message)
                .with_suggestion("Shorten the target, or use fuzzy_mode auto."));
        }
        if let Some(matched) = self.find_exact_match(variant)? {
            return Ok(matched);
        }

        let scored =
            self.score_candidates(target, char_count * MAX_CANDIDATE_DISTANCE_PERCENT / 100);
        let list_line_numbers = |spans: &[&Span]| {
            Some(
                spans
                    .iter()
                    .map(|span| self.buffer.find_original_line_number(span.start))
                    .collect(),
            )
        };

        let Some(scored) = scored
            .as_ref()
            .filter(|scored| scored.len() <= MAX_CANDIDATES)
        else {
            let spans: Vec<&Span> = scored.iter().flatten().map(|(span, _)| span).collect();
            return Err(RequestError::new(
                ErrorCode::TooManyCandidates,
                format!("more than {MAX_CANDIDATES} locations resemble the target"),
            )
            .with_suggestion("Add line_range, before_context or after_context.")
            .with_details(|details| details.conflicting_lines = list_line_numbers(&spans)));
        };

        let min_distance = scored.iter().map(|(_, distance)| *distance).min();
        let max_distance = char_count * MAX_MATCH_DISTANCE_PERCENT / 100;
        let nearest: Vec<Span> = scored
            .iter()
            .filter(|candidate| Some(candidate.1) == min_distance)
            .map(|candidate| candidate.0.clone())
            .collect();

        match (min_distance, nearest.as_slice()) {
            (Some(distance), [span]) if distance <= max_distance => {
                let splice = self
                    .build_literal_splice(
                        span.clone(),
                        &variant.strip_outer_whitespace(PartialEdges {
                            at_start: true,
                            at_end: true,
                        }),
                    )
                    .trim_common_ends(self.text);
                Ok(Match {
                    normalizations: vec![format!("at a distance of {distance}")],
                    ..Match::new_exact(span.clone(), splice)
                })
            }
            (Some(distance), tied) if distance <= max_distance => {
                Err(self.build_ambiguity_error(tied))
            }
            _ => {
                let nearest = min_distance.map_or(String::new(), |distance| {
                    format!("; the nearest is at {distance}")
                });
                let message = format!(
                    "no text is within a distance of {max_distance}, {MAX_MATCH_DISTANCE_PERCENT}% of the target's length{nearest}"
                );
                Err(RequestError::new(ErrorCode::NoCloseMatch, message)
                    .with_suggestion("Read the file again, and copy the target from it."))
            }
        }
    }

    /// Returns the candidate spans with their distances, keeping the nearest of overlapping ones.
    ///
    /// Stops after [`MAX_CANDIDATES`] is exceeded. Returns `None` after [`MAX_COMPARISONS`]
    /// comparisons.
    fn score_candidates(&self, target: &str, max_distance: usize) -> Option<Vec<(Span, usize)>> {
        let target = convert_terminators(target, "\n");
        let mut histogram = CharacterHistogram::new(&target);
        charge_work(self.text.len());
        let is_plausible = |span: &Span| {
            histogram.estimate_min_distance(self.text.as_bytes(), span) <= max_distance
        };

        let mut scored: Vec<(Span, usize)> = Vec::new();
        for (comparison_count, span) in self
            .filter_by_context(self.list_candidate_spans(&target, is_plausible))
            .into_iter()
            .enumerate()
        {
            if comparison_count == MAX_COMPARISONS {
                return None;
            }
            charge_work(2 * target.len() * span.len());
            let distance = strsim::levenshtein(
                &target,
                &convert_terminators(&self.text[span.clone()], "\n"),
            );

            let is_full = scored.len() > MAX_CANDIDATES;
            match scored.last_mut() {
                _ if distance > max_distance => {}
                Some(last) if span.start < last.0.end && distance < last.1 => {
                    *last = (span, distance)
                }
                Some(last) if span.start < last.0.end && distance > last.1 => {}
                _ if is_full => break,
                _ => scored.push((span, distance)),
            }
        }
        Some(scored)
    }

    /// Lists each window of as many lines as `target` has, and within a much longer line each
    /// window of as many tokens.
    fn list_candidate_spans(
        &self,
        target: &str,
        mut is_plausible: impl FnMut(&Span) -> bool,
    ) -> Vec<Span> {
        let line_starts = list_line_starts(self.get_searched_text());
        let line_count = count_newlines(target) + 1;
        let token_count = find_token_spans(target).len().max(1);
        let mut spans = Vec::new();
        // `add_span` returns false once there are too many spans to compare, unless a context will
        // filter them.
        let has_context = self.edit.before_context.is_some() || self.edit.after_context.is_some();

        let mut add_span = |span: Span| {
            let span = self.to_absolute_span(span);
            if (1..=8 * MAX_TARGET_CHARS).contains(&span.len()) && is_plausible(&span) {
                spans.push(span);
            }
            has_context || spans.len() <= MAX_COMPARISONS
        };

        let mut windows = line_starts
            .windows(line_count + 1)
            .take_while(|window| self.search_range.start + window[0] < self.search_range.end);
        windows.all(|window| {
            let lines = &self.get_searched_text()[window[0]..window[line_count]];
            let start = window[0] + lines.len() - lines.trim_start().len();
            let lines = lines.trim();
            let is_long = line_count == 1
                && lines.len() > target.len() * (100 + MAX_MATCH_DISTANCE_PERCENT) / 100;
            let tokens = if is_long {
                find_token_spans(lines)
            } else {
                Vec::new()
            };
            add_span(start..start + lines.len())
                && tokens.windows(token_count).all(|window| {
                    add_span(start + window[0].start..start + window[token_count - 1].end)
                })
        });
        spans
    }
}

/// The difference between the character counts of a sliding span and those of the target.
struct CharacterHistogram {
    /// The span's count minus the target's count, indexed by a character's first byte.
    surplus: [isize; 256],
    /// The sum of `surplus`.
    net_surplus: isize,
    /// The sum of the absolute values of `surplus`.
    absolute_surplus: isize,
    span: Span,
}

impl CharacterHistogram {
    fn new(target: &str) -> Self {
        let mut histogram = Self {
            surplus: [0; 256],
            net_surplus: 0,
            absolute_surplus: 0,
            span: 0..0,
        };
        histogram.add_counts(target.as_bytes(), -1);
        histogram
    }

    /// Moves to `span` and returns a lower bound of its edit distance to the target.
    fn estimate_min_distance(&mut self, text: &[u8], span: &Span) -> usize {
        let previous = std::mem::replace(&mut self.span, span.clone());
        if previous.start <= span.start && span.start <= previous.end && previous.end <= span.end {
            self.add_counts(&text[previous.start..span.start], -1);
            self.add_counts(&text[previous.end..span.end], 1);
        } else {
            self.add_counts(&text[previous], -1);
            self.add_counts(&text[span.clone()], 1);
        }
        (self.absolute_surplus + self.net_surplus.abs()) as usize / 2
    }

    fn add_counts(&mut self, bytes: &[u8], increment: isize) {
        charge_work(2 * bytes.len());
        for byte in bytes
            .iter()
            .filter(|byte| **byte != b'\r' && **byte & 0xc0 != 0x80)
        {
            let surplus = &mut self.surplus[usize::from(*byte)];
            self.absolute_surplus += (*surplus + increment).abs() - surplus.abs();
            *surplus += increment;
            self.net_surplus += increment;
        }
    }
}
