//! The dynamic programming table that aligns the non-blank lines of a target with those of a file.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};

use super::compare::{
    LineSimilarity, NormalizedLine, PartialEdges, REWORDED_COMMENT_COST, compare_lines,
};
use crate::rewrite::MatchQuality;

const JOINED_LINE_COST: u32 = 1;
const OMITTED_COMMENT_COST: u32 = 2;
const EXTRA_COMMENT_COST: u32 = 5;
const OMITTED_CODE_COST: u32 = 12;
const MAX_COST: u32 = 40;
/// The maximum distance between an alignment's start and the line that the ranking suggested.
pub const ALIGNMENT_BAND_LINES: usize = 30;
const MAX_JOINED_LINES: usize = 12;
/// The minimum Sørensen-Dice coefficient of a reworded comment at either end of the target.
const MIN_EDGE_COMMENT_SIMILARITY: f64 = 0.5;

/// The cheapest alignments, indexed by the number of target lines and of file lines consumed.
///
/// Most pairs of lines cannot be aligned, so the rows are sparse.
pub struct AlignmentTable {
    rows: Vec<HashMap<usize, AlignmentCell>>,
}

/// Target lines and the file lines that they are aligned with.
pub struct AlignmentStep<'a> {
    pub target: Range<usize>,
    /// Empty for a comment that only the target has.
    pub file: Range<usize>,
    pub similarity: &'a LineSimilarity,
}

struct AlignmentCell {
    cost: u32,
    predecessor: Option<Position>,
    /// `None` at the start, and after a file line that the target omits.
    similarity: Option<LineSimilarity>,
}

/// The number of lines consumed on each side.
#[derive(Clone, Copy)]
struct Position {
    target: usize,
    file: usize,
}

impl AlignmentTable {
    /// Aligns `target` with every range of `file` that starts within the band.
    pub fn new(
        target: &[NormalizedLine],
        file: &[NormalizedLine],
        partial_edges: PartialEdges,
        file_text: &str,
    ) -> Self {
        let mut rows: Vec<_> = (0..=target.len()).map(|_| HashMap::new()).collect();
        let start_indexes = 0..file.len().min(2 * ALIGNMENT_BAND_LINES + 1);
        rows[0].extend(start_indexes.map(|index| {
            (
                index,
                AlignmentCell {
                    cost: 0,
                    predecessor: None,
                    similarity: None,
                },
            )
        }));

        let mut table = Self { rows };
        for target_index in 0..target.len() {
            let first_index = table.rows[target_index]
                .keys()
                .min()
                .copied()
                .unwrap_or(usize::MAX);
            for file_index in first_index..=file.len() {
                let position = Position {
                    target: target_index,
                    file: file_index,
                };
                table.add_steps_from(position, target, file, partial_edges, file_text);
            }
        }
        table
    }

    /// Returns the cost and the steps of the cheapest complete alignment that ends before file line
    /// `file_end`.
    pub fn trace_alignment(&self, file_end: usize) -> Option<(u32, Vec<AlignmentStep<'_>>)> {
        let mut end = Position {
            target: self.rows.len() - 1,
            file: file_end,
        };

        let cost = self.rows[end.target].get(&end.file)?.cost;

        let mut steps = Vec::new();
        while let AlignmentCell {
            predecessor: Some(start),
            similarity,
            ..
        } = &self.rows[end.target][&end.file]
        {
            steps.extend(similarity.iter().map(|similarity| AlignmentStep {
                target: start.target..end.target,
                file: start.file..end.file,
                similarity,
            }));
            end = *start;
        }
        steps.reverse();
        Some((cost, steps))
    }

    /// Updates every cell that is one step after `position`. Of steps with equal cost, the first wins.
    fn add_steps_from(
        &mut self,
        position: Position,
        target: &[NormalizedLine],
        file: &[NormalizedLine],
        partial_edges: PartialEdges,
        file_text: &str,
    ) {
        let Some(cell) = self.rows[position.target].get(&position.file) else {
            return;
        };

        let Some(file_line) = file.get(position.file) else {
            return;
        };

        let base_cost = cell.cost;
        let follows_match = cell.similarity.is_some();
        let target_line = &target[position.target];
        let is_first = position.target == 0;
        let is_last = position.target + 1 == target.len();

        let mut add_step = |target_count: usize, file_count: usize, step_cost: u32, similarity| {
            let cost = base_cost + step_cost;
            let row = &mut self.rows[position.target + target_count];
            let column = position.file + file_count;
            if cost <= MAX_COST && row.get(&column).is_none_or(|known| cost < known.cost) {
                row.insert(
                    column,
                    AlignmentCell {
                        cost,
                        predecessor: Some(position),
                        similarity,
                    },
                );
            }
        };

        let build_similarity = |cost, quality| {
            Some(LineSimilarity {
                cost,
                quality,
                part: None,
            })
        };

        // If the file has an unmatched comment here, the target's comment is an inexact copy of it.
        if target_line.is_comment && follows_match && !is_last && !file_line.is_comment {
            let quality = MatchQuality::Approximate("with a comment that the file lacks");
            add_step(
                1,
                0,
                EXTRA_COMMENT_COST,
                build_similarity(EXTRA_COMMENT_COST, quality),
            );
        }

        // Only its neighbors identify a reworded comment. At either end of the target it has one
        // neighbor, so its text must also be similar.
        let is_reworded_comment_confirmed = || {
            let next_lines_agree = target.get(position.target + 1).is_none_or(|next_target| {
                file.get(position.file + 1).is_some_and(|next_file| {
                    next_file.is_comment == next_target.is_comment
                        && (next_file.normalized == next_target.normalized || !next_file.is_comment)
                })
            });
            let is_similar = || {
                strsim::sorensen_dice(target_line.text, file_line.text)
                    >= MIN_EDGE_COMMENT_SIMILARITY
            };
            next_lines_agree
                && (follows_match || is_first)
                && (!is_first && !is_last || is_similar())
        };

        let line_edges = PartialEdges {
            at_start: partial_edges.at_start && is_first,
            at_end: partial_edges.at_end && is_last,
        };

        if let Some(similarity) = compare_lines(target_line, file_line, line_edges, file_text)
            && (similarity.cost != REWORDED_COMMENT_COST || is_reworded_comment_confirmed())
        {
            add_step(1, 1, similarity.cost, Some(similarity));
        }

        let joined_similarity = build_similarity(JOINED_LINE_COST, MatchQuality::Equivalent);
        if let Some(count) = count_joined_lines(target_line, &file[position.file..]) {
            add_step(1, count, JOINED_LINE_COST, joined_similarity.clone());
        }
        if let Some(count) = count_joined_lines(file_line, &target[position.target..]) {
            add_step(count, 1, JOINED_LINE_COST, joined_similarity);
        }

        if !is_first {
            let cost = if file_line.is_comment {
                OMITTED_COMMENT_COST
            } else {
                OMITTED_CODE_COST
            };
            add_step(0, 1, cost, None);
        }
    }
}

/// Returns how many leading `parts` concatenate to `line`, if that is more than one.
fn count_joined_lines(line: &NormalizedLine, parts: &[NormalizedLine]) -> Option<usize> {
    let mut rest = &line.normalized[..];
    for (count, part) in (1..).zip(parts).take(MAX_JOINED_LINES) {
        rest = rest.strip_prefix(&part.normalized[..])?;
        if rest.is_empty() {
            return (count > 1).then_some(count);
        }
    }
    None
}
