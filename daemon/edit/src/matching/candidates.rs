//! Ranks the likely locations of a target that has no strict match, by the occurrences of its
//! rarest lines and words.

use belay_text::{
    lines::is_blank,
    normalize::{append_normalized, normalize_text},
    tokens::{find_token_spans, slice_spans},
};
use foldhash::{HashMap, HashMapExt};

use super::{Matcher, find_occurrences};

const MAX_CANDIDATE_COUNT: usize = 12;
/// Occurrences of a line or word are collected up to this count, above which they do not indicate a
/// location.
const MAX_OCCURRENCE_COUNT: usize = 200;
const MAX_SEARCHED_WORDS: usize = 6;

impl Matcher<'_> {
    /// Returns the 0-based indexes of the lines at which `target` may start, most likely first.
    pub(super) fn rank_candidate_lines(&self, target: &[&str]) -> Vec<usize> {
        let line_starts = self.get_line_starts();
        let mut hits_by_line: HashMap<Vec<u8>, (usize, Vec<usize>)> = HashMap::new();
        for (index, line) in target
            .iter()
            .enumerate()
            .filter(|(_, line)| !is_blank(line))
        {
            hits_by_line
                .entry(normalize_text(line))
                .or_insert((index, Vec::new()));
        }

        let first_line = line_starts.partition_point(|start| *start < self.search_range.start);
        let end_line =
            line_starts.partition_point(|start| *start < self.search_range.end) + target.len();
        let mut normalized = Vec::new();
        for (line, bounds) in line_starts
            .windows(2)
            .enumerate()
            .take(end_line)
            .skip(first_line)
        {
            normalized.clear();
            append_normalized(&self.text[bounds[0]..bounds[1]], &mut normalized);
            if let Some((_, hits)) = hits_by_line
                .get_mut(&normalized)
                .filter(|(_, hits)| hits.len() <= MAX_OCCURRENCE_COUNT)
            {
                hits.push(line);
            }
        }

        let mut weighted_hits: Vec<_> = hits_by_line
            .into_iter()
            .map(|(normalized, (index, hits))| (normalized.len().min(40), index, hits))
            .collect();

        let mut words: Vec<(usize, &str)> = Vec::new();
        for (index, line) in target.iter().enumerate().take(100) {
            words.extend(
                slice_spans(line, &find_token_spans(line))
                    .into_iter()
                    .filter(|word| word.len() > 2)
                    .map(|word| (index, word)),
            );
        }
        words.sort_by_key(|(_, word)| (std::cmp::Reverse(word.len()), *word));
        words.dedup_by_key(|(_, word)| *word);

        for (index, word) in words.into_iter().take(MAX_SEARCHED_WORDS) {
            let occurrences =
                find_occurrences(self.get_searched_text().as_bytes(), word.as_bytes())
                    .take(MAX_OCCURRENCE_COUNT + 1);
            let lines = occurrences.map(|offset| {
                line_starts.partition_point(|start| *start <= self.search_range.start + offset) - 1
            });
            let mut lines: Vec<usize> = lines.take_while(|line| *line < end_line).collect();
            lines.dedup();
            weighted_hits.push((word.len().min(10), index, lines));
        }

        let mut scores: HashMap<usize, usize> = HashMap::new();
        for (weight, index, hits) in weighted_hits {
            hits.iter().for_each(|line| {
                *scores.entry(line.saturating_sub(index)).or_default() +=
                    weight * 1000 / (hits.len() + 1)
            });
        }

        let mut scores: Vec<(usize, usize)> = scores.into_iter().collect();
        scores.sort_by_key(|(line, scores)| (std::cmp::Reverse(*scores), *line));
        scores
            .into_iter()
            .take(MAX_CANDIDATE_COUNT)
            .map(|(line, _)| line)
            .collect()
    }
}
