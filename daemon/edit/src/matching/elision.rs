//! Matches a target that omits a range of lines, as with `... existing code ...`, by locating its
//! segments in order.

use std::ops::Range;

use belay_text::{
    Span, diff,
    lines::{
        count_newlines, expand_to_lines, find_line_start, is_blank, measure_indent, split_lines,
    },
};

use super::{
    Match, Matcher, TargetVariant, compare::PartialEdges, find_occurrences, fuzzy::CandidateMatch,
    normalized::pair_by_length,
};
use crate::{
    Result,
    placeholder::classify_placeholder,
    rewrite::{
        AlignedRange, Alignment, EditLines, MatchQuality, extend_over_blank_lines, rewrite_match,
    },
};

const MAX_PLACEHOLDERS: usize = 20;
/// The maximum number of matches of the rarest segment.
const MAX_ANCHOR_CANDIDATES: usize = 16;
/// The number of nearest matches that are tried for each other segment.
const MAX_NEIGHBOR_CANDIDATES: usize = 2;
const MAX_CHAINS: usize = 64;
/// A chain is discarded if it is longer than four times the shortest chain plus this many bytes.
const MAX_EXTRA_SPAN_BYTES: usize = 2000;

impl Matcher<'_> {
    /// Matches a target that contains placeholder lines. Chains that produce different splices are
    /// an error.
    pub(super) fn find_elided_match(&self, variant: &TargetVariant) -> Result<Option<Match>> {
        let mut lines = EditLines::from_variant(variant);
        let is_placeholder =
            |line: &str| classify_placeholder(line).is_some() && !self.contains_line(line);
        let placeholder_indexes: Vec<usize> = (0..lines.old.len())
            .filter(|index| is_placeholder(lines.old[*index]))
            .take(MAX_PLACEHOLDERS)
            .collect();

        let Some(&placeholder_index) = placeholder_indexes.first() else {
            return Ok(None);
        };

        // Use one text for all placeholders, so that the diff treats them as equal lines.
        let first_placeholder = lines.old[placeholder_index];
        lines
            .old
            .iter_mut()
            .chain(&mut lines.new)
            .filter(|line| is_placeholder(line))
            .for_each(|line| *line = first_placeholder);

        let starts = [0].into_iter().chain(
            placeholder_indexes
                .iter()
                .map(|placeholder_index| placeholder_index + 1),
        );
        let ends = placeholder_indexes.iter().copied().chain([lines.old.len()]);
        let segments: Vec<Range<usize>> = starts.zip(ends).map(|(start, end)| start..end).collect();

        let candidates: Vec<Vec<CandidateMatch>> = segments
            .iter()
            .map(|segment| self.find_segment_candidates(&lines.old[segment.clone()]))
            .collect();
        let mut chains = self.build_chains(&lines, &segments, &candidates);
        let measure_chain = |chain: &Vec<&CandidateMatch>| {
            chain[chain.len() - 1].window.end - chain[0].window.start
        };

        let shortest = chains.iter().map(measure_chain).min().unwrap_or(0);
        chains.retain(|chain| measure_chain(chain) <= 4 * shortest + MAX_EXTRA_SPAN_BYTES);

        let mut matches = chains
            .iter()
            .map(|chain| self.rewrite_chain(&lines, &segments, chain))
            .collect::<Result<Vec<_>>>()?;
        // The location of a segment that the edit does not change is irrelevant.
        if matches
            .windows(2)
            .all(|pair| pair[0].splice == pair[1].splice)
        {
            return Ok(matches.pop());
        }

        let have_same_start = matches
            .iter()
            .all(|matched| matched.splice.span.start == matches[0].splice.span.start);
        let get_distinguishing_span = |matched: &Match| {
            if have_same_start {
                matched.span.end..matched.span.end
            } else {
                matched.splice.span.clone()
            }
        };

        let mut spans: Vec<_> = matches.iter().map(get_distinguishing_span).collect();
        spans.sort_by_key(|span| span.start);
        Err(self.build_ambiguity_error(&spans))
    }

    /// Matches a hunk that skips lines without a new `@@` header. Both parts must be unique, and
    /// each must contain a change.
    pub(super) fn find_split_hunk_match(&self, variant: &TargetVariant) -> Result<Option<Match>> {
        const GAP_MARKER: &str = "\0";
        if !self
            .edit
            .hunk
            .as_ref()
            .is_some_and(|hunk| hunk.follows_previous)
        {
            return Ok(None);
        }

        let mut lines = EditLines::from_variant(variant);
        let split_indexes: Vec<usize> = (1..lines.old.len())
            .filter(|end| !is_blank(lines.old[*end]))
            .collect();
        let matching_count = split_indexes.partition_point(|end| {
            !self
                .find_normalized_spans(&lines.old[..*end].concat(), true)
                .is_empty()
        });

        let Some(old_split) = matching_count
            .checked_sub(1)
            .map(|index| split_indexes[index])
        else {
            return Ok(None);
        };

        let origins = diff::map_new_to_old(
            &diff::compute_anchored_hunks(&lines.old, &lines.new),
            lines.new.len(),
        );
        let Some(new_split) = origins.iter().position(|origin| *origin == Some(old_split)) else {
            return Ok(None);
        };
        lines.old.insert(old_split, GAP_MARKER);
        lines.new.insert(new_split, GAP_MARKER);

        let segments = [0..old_split, old_split + 1..lines.old.len()];
        let [first_part, second_part] = segments
            .clone()
            .map(|segment| self.find_segment_candidates(&lines.old[segment]));
        let ([first_part], [second_part]) = (&first_part[..], &second_part[..]) else {
            return Ok(None);
        };

        let both_change = lines.old[..old_split] != lines.new[..new_split]
            && lines.old[old_split..] != lines.new[new_split..];
        if !both_change || second_part.cost > 0 || first_part.window.end > second_part.window.start
        {
            return Ok(None);
        }

        let matching_count = self.rewrite_chain(&lines, &segments, &[first_part, second_part])?;
        Ok(Some(Match {
            normalizations: vec!["in two parts".into()],
            ..matching_count
        }))
    }

    fn contains_line(&self, line: &str) -> bool {
        let mut occurrences = find_occurrences(self.text.as_bytes(), line.trim().as_bytes());
        occurrences.any(|offset| {
            self.text[expand_to_lines(self.text, &(offset..offset))].trim() == line.trim()
        })
    }

    /// Lists the normalized matches of `segment`, or else its fuzzy matches.
    fn find_segment_candidates(&self, segment: &[&str]) -> Vec<CandidateMatch> {
        let build_candidate = |span: Span| {
            let mut window = expand_to_lines(self.text, &span);
            extend_over_blank_lines(segment, self.text, &mut window);
            CandidateMatch {
                groups: pair_by_length(segment, &split_lines(&self.text[window.clone()])),
                window,
                span,
                cost: 0,
            }
        };
        let candidates: Vec<CandidateMatch> = self
            .find_normalized_spans(&segment.concat(), true)
            .into_iter()
            .map(build_candidate)
            .collect();
        if candidates.is_empty() {
            self.find_aligned_candidates(segment, PartialEdges::default())
        } else {
            candidates
        }
    }

    /// Lists the ways to select one candidate for each segment, in order and with the same
    /// indentation shift.
    fn build_chains<'p>(
        &self,
        lines: &EditLines,
        segments: &[Range<usize>],
        candidates: &'p [Vec<CandidateMatch>],
    ) -> Vec<Vec<&'p CandidateMatch>> {
        let measure_indent_shift = |segment: usize, candidate: &CandidateMatch| {
            let target_line = lines.old[segments[segment].clone()]
                .iter()
                .find(|line| !is_blank(line));
            let file_line = &self.text[find_line_start(self.text, candidate.span.start)..];
            measure_indent(file_line) as isize
                - target_line.map_or(0, |line| measure_indent(line)) as isize
        };

        let rarest = (0..candidates.len())
            .min_by_key(|index| candidates[*index].len())
            .unwrap_or(0);
        if candidates[rarest].len() > MAX_ANCHOR_CANDIDATES {
            return Vec::new();
        }

        let mut complete_chains = Vec::new();
        for anchor in &candidates[rarest] {
            let mut chains = vec![vec![anchor]];
            for segment in (rarest + 1..candidates.len()).chain((0..rarest).rev()) {
                let has_same_shift = |candidate: &&CandidateMatch| {
                    candidates[segment].len() == 1
                        || measure_indent_shift(segment, candidate)
                            == measure_indent_shift(rarest, anchor)
                };

                let extend_chain =
                    |chain: &Vec<&'p CandidateMatch>| -> Vec<Vec<&'p CandidateMatch>> {
                        let eligible = candidates[segment].iter().filter(has_same_shift);
                        if segment > rarest {
                            let following = eligible.filter(|candidate| {
                                candidate.window.start >= chain[chain.len() - 1].window.end
                            });
                            following
                                .take(MAX_NEIGHBOR_CANDIDATES)
                                .map(|candidate| [&chain[..], &[candidate]].concat())
                                .collect()
                        } else {
                            let preceding = eligible
                                .rev()
                                .filter(|candidate| candidate.window.end <= chain[0].window.start);
                            preceding
                                .take(MAX_NEIGHBOR_CANDIDATES)
                                .map(|candidate| [&[candidate], &chain[..]].concat())
                                .collect()
                        }
                    };
                chains = chains.iter().flat_map(extend_chain).collect();

                // Truncating the list could hide a chain that produces a different splice.
                if chains.len() > MAX_CHAINS {
                    return Vec::new();
                }
            }
            complete_chains.extend(chains);
        }
        complete_chains
    }

    /// Builds the match for `chain`, in which each placeholder corresponds to the lines between two
    /// segments.
    fn rewrite_chain(
        &self,
        lines: &EditLines,
        segments: &[Range<usize>],
        chain: &[&CandidateMatch],
    ) -> Result<Match> {
        let first = chain[0];
        let last = chain[chain.len() - 1];
        let window = first.window.start..last.window.end;
        let mut groups = Vec::new();
        let mut file_line_index = 0;
        for (segment, candidate) in segments.iter().zip(chain) {
            let start_line = count_newlines(&self.text[window.start..candidate.window.start]);
            if segment.start > 0 {
                groups.push(AlignedRange {
                    old: segment.start - 1..segment.start,
                    file: file_line_index..start_line,
                    quality: MatchQuality::Elided,
                });
            }
            let shift_range =
                |range: &Range<usize>, amount| range.start + amount..range.end + amount;
            groups.extend(candidate.groups.iter().map(|group| AlignedRange {
                old: shift_range(&group.old, segment.start),
                file: shift_range(&group.file, start_line),
                quality: group.quality,
            }));
            file_line_index = start_line + self.text[candidate.window.clone()].lines().count();
        }

        let alignment = Alignment {
            lines: lines.clone(),
            window,
            groups,
            starts_mid_line: false,
        };

        let matched = rewrite_match(self.text, first.span.start..last.span.end, alignment)?;
        Ok(Match {
            cost: matched.cost + 1 + chain.iter().map(|candidate| candidate.cost).sum::<u32>(),
            ..matched
        })
    }
}
