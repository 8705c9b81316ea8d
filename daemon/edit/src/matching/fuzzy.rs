//! Matches a target with typos or omitted lines, by aligning it with each likely location.

use std::ops::Range;

use belay_text::{
    Span,
    lines::{get_outer_whitespace, is_blank, split_lines, strip_terminator},
    work::charge_work,
};
use foldhash::HashSet;

use super::{
    Match, Matcher, TargetVariant,
    alignment_table::{ALIGNMENT_BAND_LINES, AlignmentStep, AlignmentTable},
    compare::{NormalizedLine, PartialEdges, REWORDED_COMMENT_COST},
    normalized::widen_to_lines,
};
use crate::{
    Result,
    rewrite::{
        AlignedRange, Alignment, EditLines, align_blank_lines, extend_over_blank_lines,
        rewrite_match,
    },
};

/// The best candidate is unambiguous if every other one costs at least this much more.
const MIN_COST_MARGIN: u32 = 2;
/// A candidate needs this many matching bytes for each unit of cost, plus [`MIN_MATCHING_BYTES`].
const MATCHING_BYTES_PER_COST: usize = 4;
const MIN_MATCHING_BYTES: usize = 4;
/// A longer target is not matched fuzzily.
const MAX_TARGET_LINES: usize = 2000;
/// A longer file line is not compared: it is generated, and each candidate would process all of it.
const MAX_LINE_BYTES: usize = 64 << 10;

/// A location at which the target's lines can be aligned.
#[derive(Clone)]
pub struct CandidateMatch {
    /// The whole lines that are aligned.
    pub window: Span,
    pub span: Span,
    /// File line indexes are relative to the start of `window`.
    pub groups: Vec<AlignedRange>,
    pub cost: u32,
}

/// The non-blank lines of a text, with the original index of each.
struct NonBlankLines<'a> {
    indexes: Vec<usize>,
    lines: Vec<NormalizedLine<'a>>,
}

impl Matcher<'_> {
    /// Finds the only best alignment of the target that the edit's hints allow.
    pub(super) fn find_aligned_match(&self, variant: &TargetVariant) -> Result<Option<Match>> {
        let lines = EditLines::from_variant(variant);
        let (leading, trailing) = get_outer_whitespace(&variant.target);
        let partial_edges = PartialEdges {
            at_start: !variant.is_whole_lines && leading.len() < 2 && !leading.contains('\n'),
            at_end: !variant.is_whole_lines && !trailing.contains('\n'),
        };

        let mut candidates = self.find_aligned_candidates(&lines.old, partial_edges);
        if !candidates
            .iter()
            .any(|candidate| self.are_gaps_acceptable(candidate, &lines))
        {
            return Ok(None);
        }

        // Overlapping alignments that produce the same splice are not ambiguous.
        let compute_splice = |candidate: &CandidateMatch| {
            self.rewrite_candidate(candidate, variant)
                .map(|matched| matched.splice)
                .map_err(|error| error.error_code)
        };
        candidates.dedup_by(|later, earlier| {
            later.span.start < earlier.span.end && compute_splice(later) == compute_splice(earlier)
        });

        let spans = candidates
            .iter()
            .map(|candidate| candidate.span.clone())
            .collect();
        let selected_span = self.disambiguate_spans(spans, variant)?;
        candidates
            .iter()
            .find(|candidate| Some(&candidate.span) == selected_span.as_ref())
            .map(|candidate| self.rewrite_candidate(candidate, variant))
            .transpose()
    }

    /// Returns the cheapest candidate and those within [`MIN_COST_MARGIN`] of it, in file order.
    pub(super) fn find_aligned_candidates(
        &self,
        target: &[&str],
        partial_edges: PartialEdges,
    ) -> Vec<CandidateMatch> {
        if target.len() > MAX_TARGET_LINES {
            return Vec::new();
        }

        let align_near = |line_index| self.align_near_line(target, line_index, partial_edges);
        let mut candidates: Vec<_> = self
            .rank_candidate_lines(target)
            .into_iter()
            .flat_map(align_near)
            .collect();
        let copy_lines = self.find_copies_of_best(&candidates);
        candidates.extend(copy_lines.into_iter().flat_map(align_near));

        candidates.retain(|candidate| self.search_range.contains(&candidate.span.start));
        select_best_candidates(candidates)
    }

    fn rewrite_candidate(
        &self,
        candidate: &CandidateMatch,
        variant: &TargetVariant,
    ) -> Result<Match> {
        let CandidateMatch {
            window,
            span,
            groups,
            cost,
        } = candidate.clone();
        let (widened, starts_mid_line) = widen_to_lines(self.text, &span, variant);

        let alignment = Alignment {
            lines: EditLines::from_variant(&widened),
            window,
            groups,
            starts_mid_line,
        };

        let mut matched = rewrite_match(self.text, span, alignment)?;
        matched.cost += cost;
        Ok(matched)
    }

    /// Returns the line indexes of further copies of the best candidate, since the ranking returns
    /// only a few lines.
    fn find_copies_of_best(&self, candidates: &[CandidateMatch]) -> Vec<usize> {
        let Some(best) = candidates.iter().min_by_key(|candidate| candidate.cost) else {
            return Vec::new();
        };

        let known_indexes: HashSet<usize> = candidates
            .iter()
            .map(|candidate| self.get_line_index(&candidate.span))
            .collect();
        let mut line_indexes: Vec<usize> = self
            .find_normalized_spans(&self.text[best.span.clone()], false)
            .iter()
            .map(|span| self.get_line_index(span))
            .filter(|index| !known_indexes.contains(index))
            .collect();

        // One alignment covers every start within the band.
        line_indexes.dedup_by(|later, earlier| *later - *earlier < ALIGNMENT_BAND_LINES / 2);
        line_indexes
    }

    fn get_line_index(&self, span: &Span) -> usize {
        self.get_line_starts()
            .partition_point(|start| *start <= span.start)
            - 1
    }

    fn get_line_text(&self, index: usize) -> &str {
        let line_starts = self.get_line_starts();
        strip_terminator(&self.text[line_starts[index]..line_starts[index + 1]])
    }

    /// Returns the acceptable alignments of `target_lines` that start near `line_index`.
    fn align_near_line(
        &self,
        target_lines: &[&str],
        line_index: usize,
        partial_edges: PartialEdges,
    ) -> Vec<CandidateMatch> {
        let line_count = self.get_line_starts().len() - 1;
        let region = line_index.saturating_sub(ALIGNMENT_BAND_LINES)
            ..(line_index + target_lines.len() + ALIGNMENT_BAND_LINES).min(line_count);

        let target = NonBlankLines::new(target_lines.iter().copied().enumerate());
        let file = NonBlankLines::new(region.map(|index| {
            let line = self.get_line_text(index);
            (
                index,
                if line.len() <= MAX_LINE_BYTES {
                    line
                } else {
                    "\0"
                },
            )
        }));
        if target.lines.is_empty() {
            return Vec::new();
        }

        let table = AlignmentTable::new(&target.lines, &file.lines, partial_edges, self.text);
        (0..=file.lines.len())
            .filter_map(|file_end| table.trace_alignment(file_end))
            .filter(|(cost, steps)| {
                self.has_enough_evidence(steps, *cost, &target.lines, &file.lines)
            })
            .filter_map(|(cost, steps)| {
                self.build_candidate(&steps, cost, target_lines, &target, &file)
            })
            .collect()
    }

    /// Returns whether enough text matches to justify `cost`, and no reworded line differs in content.
    fn has_enough_evidence(
        &self,
        steps: &[AlignmentStep],
        cost: u32,
        target: &[NormalizedLine],
        file: &[NormalizedLine],
    ) -> bool {
        let (matching_steps, reworded_steps): (Vec<_>, Vec<_>) = steps
            .iter()
            .partition(|step| step.similarity.cost < REWORDED_COMMENT_COST);
        let iter_matching_lines = || {
            matching_steps
                .iter()
                .flat_map(|step| &target[step.target.clone()])
        };

        // A run of one punctuation character counts as one byte.
        let matching_bytes: usize = iter_matching_lines()
            .map(|line| {
                line.normalized
                    .chunk_by(|left, right| left == right && left.is_ascii_punctuation())
                    .count()
            })
            .sum();

        let extra_comment_count = steps.iter().filter(|step| step.file.is_empty()).count();

        // In prose, `#` starts a heading. Similar functions have similar comments, so a comment with
        // mostly different words is accepted only if a line of code matches.
        let has_matching_code = || {
            iter_matching_lines().any(|line| !line.is_comment && line.iter_words().next().is_some())
        };

        let differs_in_content = |step: &&AlignmentStep| {
            let target_line = &target[step.target.start];
            let is_heading = self.buffer.is_prose && target_line.normalized.starts_with(b"#");
            is_heading
                || file[step.file.clone()]
                    .iter()
                    .any(|file_line| !target_line.shares_most_words(file_line))
                    && !has_matching_code()
        };

        extra_comment_count <= 1
            && !reworded_steps.iter().any(differs_in_content)
            && matching_bytes >= MIN_MATCHING_BYTES + MATCHING_BYTES_PER_COST * cost as usize
    }

    /// Converts `steps` over the non-blank lines to byte ranges and groups over all lines.
    fn build_candidate(
        &self,
        steps: &[AlignmentStep],
        cost: u32,
        target_lines: &[&str],
        target: &NonBlankLines,
        file: &NonBlankLines,
    ) -> Option<CandidateMatch> {
        let mut matched_steps = steps.iter().filter(|step| !step.file.is_empty());
        let first_step = matched_steps.next()?;
        let last_step = matched_steps.next_back().unwrap_or(first_step);
        let first_line = file.indexes[first_step.file.start];
        let last_line = file.indexes[last_step.file.end - 1];

        let line_starts = self.get_line_starts();
        let start_column = first_step
            .similarity
            .part
            .as_ref()
            .map_or(0, |part| part.start);
        let end_column = last_step
            .similarity
            .part
            .as_ref()
            .map_or(self.get_line_text(last_line).len(), |part| part.end);

        let span = line_starts[first_line] + start_column..line_starts[last_line] + end_column;

        let mut window = line_starts[first_line]..line_starts[last_line + 1];
        extend_over_blank_lines(target_lines, self.text, &mut window);
        let window_line = line_starts.partition_point(|start| *start < window.start);

        let non_blank_groups = steps.iter().filter_map(|step| {
            let file_range = file
                .map_range(&step.file)
                .map(|range| range.start - window_line..range.end - window_line);
            Some((
                target.map_range(&step.target)?,
                file_range,
                step.similarity.quality,
            ))
        });

        let groups = align_blank_lines(
            non_blank_groups,
            target_lines,
            &split_lines(&self.text[window.clone()]),
        );
        Some(CandidateMatch {
            window,
            span,
            groups,
            cost,
        })
    }
}

impl<'a> NonBlankLines<'a> {
    fn new(indexed_lines: impl Iterator<Item = (usize, &'a str)>) -> Self {
        let (indexes, lines) = indexed_lines
            .filter(|(_, line)| !is_blank(line))
            .map(|(index, line)| (index, NormalizedLine::new(line)))
            .unzip();
        Self { indexes, lines }
    }

    /// Maps a range of `self.lines` to the original indexes. Returns `None` for an empty range.
    fn map_range(&self, range: &Range<usize>) -> Option<Range<usize>> {
        (!range.is_empty()).then(|| self.indexes[range.start]..self.indexes[range.end - 1] + 1)
    }
}

/// Retains the candidates within [`MIN_COST_MARGIN`] of the cheapest, in file order. A candidate that
/// overlaps a cheaper or identical one is removed.
fn select_best_candidates(mut candidates: Vec<CandidateMatch>) -> Vec<CandidateMatch> {
    candidates.sort_by_key(|candidate| (candidate.cost, candidate.span.start));

    let mut selected: Vec<CandidateMatch> = Vec::new();
    for candidate in candidates {
        charge_work(4 * selected.len());
        let overlaps = |other: &&CandidateMatch| {
            other.span.start < candidate.span.end && candidate.span.start < other.span.end
        };
        let is_tie =
            |other: &CandidateMatch| other.cost == candidate.cost && other.span != candidate.span;
        let is_within_margin = selected
            .first()
            .is_none_or(|best| candidate.cost < best.cost + MIN_COST_MARGIN);
        if is_within_margin && selected.iter().filter(overlaps).all(is_tie) {
            selected.push(candidate);
        }
    }

    selected.sort_by_key(|candidate| candidate.span.start);
    selected
}
