//! Finds where some tokens of the base are in their version, also after they were reformatted or moved.
//!
//! A *run* is a sequence of tokens that is equal in both. The candidates come from lines that a diff matches, and from
//! token sequences that occur once in each version. The run that best covers the tokens decides the location.

use std::{cell::OnceCell, hash::BuildHasher, ops::Range};

use belay_text::{
    diff::{compute_hunks, map_new_to_old},
    work::charge_work,
};
use foldhash::HashMap;

use crate::document::Document;

/// How far a run is followed beyond the tokens of interest, and how far the diff continues beyond a run.
const MAX_CONTEXT_TOKENS: usize = 400;
/// With this many equal tokens on both sides, no other location is searched.
const SUFFICIENT_CONTEXT_TOKENS: usize = 48;
/// The lengths of the sequences that must be unique. Repetitive code has only long ones.
const SEQUENCE_LENGTHS: [usize; 2] = [3, 12];
/// A shorter run is taken for a coincidence, unless a diff matches its line.
const MIN_RUN_TOKENS: usize = 6;
/// The same for a run in another file, which is not known to be related.
const MIN_FOREIGN_RUN_TOKENS: usize = 16;

pub struct Aligner<'a> {
    base: &'a Document<'a>,
    theirs: &'a Document<'a>,
    /// The pairs of a base line and their line that are equal except for indentation, in order. Blank lines are omitted.
    pub line_pairs: Vec<(usize, usize)>,
    is_other_file: bool,
    /// For each of [`SEQUENCE_LENGTHS`], where each sequence of the base is in their version if it is unique in both.
    unique_sequences: OnceCell<[Vec<Option<u32>>; 2]>,
}

/// Maps the base's tokens near one location to theirs.
pub struct Alignment<'a> {
    base_keys: &'a [u64],
    their_keys: &'a [u64],
    run: Run,
    /// The base's tokens that can be mapped.
    window: Range<usize>,
    /// The images of the tokens in `window` before and after `run`.
    outer_images: [OnceCell<Vec<Option<usize>>>; 2],
    /// Whether the location is not the one that the line diff gives.
    pub is_moved: bool,
}

#[derive(Clone)]
struct Run {
    base: Range<usize>,
    their_start: usize,
}

impl<'a> Aligner<'a> {
    pub fn new(base: &'a Document<'a>, theirs: &'a Document<'a>, is_other_file: bool) -> Self {
        let [base_lines, their_lines] = [base, theirs].map(|document| {
            document
                .lines
                .iter()
                .map(|line| line.trim())
                .collect::<Vec<_>>()
        });
        let origins = map_new_to_old(&compute_hunks(&base_lines, &their_lines), their_lines.len());
        let line_pairs = origins
            .into_iter()
            .enumerate()
            .filter_map(|(their_line, base_line)| Some((base_line?, their_line)))
            .filter(|(base_line, _)| !is_other_file && !base_lines[*base_line].is_empty())
            .collect();
        Self {
            base,
            theirs,
            line_pairs,
            is_other_file,
            unique_sequences: OnceCell::new(),
        }
    }

    /// Returns the alignment around the base's `tokens`, or `None` if nothing near them is left.
    pub fn align_tokens(&self, tokens: &Range<usize>) -> Option<Alignment<'a>> {
        let (base_keys, their_keys) = (&self.base.keys[..], &self.theirs.keys[..]);
        let window = tokens.start.saturating_sub(MAX_CONTEXT_TOKENS)
            ..base_keys.len().min(tokens.end + MAX_CONTEXT_TOKENS);
        let rank_run = |run: &Run| {
            let overlap =
                run.base.end.min(tokens.end) as isize - run.base.start.max(tokens.start) as isize;
            (overlap, run.base.len())
        };

        let line_runs = self
            .list_line_seeds(tokens)
            .into_iter()
            .map(|seed| self.extend_run(seed, &window));
        let line_run = line_runs
            .filter(|run| !run.base.is_empty())
            .max_by_key(rank_run);
        let has_context = |run: &Run| {
            run.base.start <= tokens.start.saturating_sub(SUFFICIENT_CONTEXT_TOKENS)
                && run.base.end >= base_keys.len().min(tokens.end + SUFFICIENT_CONTEXT_TOKENS)
        };
        let moved_run = match line_run.as_ref().is_some_and(has_context) {
            true => None,
            false => self
                .list_unique_runs(tokens, &window)
                .into_iter()
                .max_by_key(rank_run),
        }
        .filter(|run| Some(rank_run(run)) > line_run.as_ref().map(rank_run));

        let is_moved = moved_run
            .as_ref()
            .is_some_and(|run| self.is_out_of_order(run));
        Some(Alignment {
            base_keys,
            their_keys,
            run: moved_run.or(line_run)?,
            window,
            outer_images: Default::default(),
            is_moved,
        })
    }

    /// Returns pairs of a base position and their position, from the matched lines around the ends of `tokens`.
    fn list_line_seeds(&self, tokens: &Range<usize>) -> Vec<(usize, usize)> {
        if self.is_other_file {
            return Vec::new();
        }
        let mut seeds = vec![(0, 0), (self.base.keys.len(), self.theirs.keys.len())];
        for token_index in [tokens.start, tokens.end] {
            let line = self
                .base
                .tokens
                .get(token_index)
                .map_or(usize::MAX, |token| token.line);
            let index = self
                .line_pairs
                .partition_point(|(base_line, _)| *base_line < line);
            let pairs =
                &self.line_pairs[index.saturating_sub(2)..self.line_pairs.len().min(index + 2)];
            seeds.extend(pairs.iter().map(|(base_line, their_line)| {
                (
                    self.base.find_first_token(*base_line),
                    self.theirs.find_first_token(*their_line),
                )
            }));
        }
        seeds.sort_unstable();
        seeds.dedup();
        seeds
    }

    fn list_unique_runs(&self, tokens: &Range<usize>, window: &Range<usize>) -> Vec<Run> {
        let sequences = self.unique_sequences.get_or_init(|| {
            SEQUENCE_LENGTHS
                .map(|len| match_unique_sequences(&self.base.keys, &self.theirs.keys, len))
        });
        let min_len = if self.is_other_file {
            MIN_FOREIGN_RUN_TOKENS
        } else {
            MIN_RUN_TOKENS
        };

        let mut runs: Vec<Run> = Vec::new();
        for index in tokens.start.saturating_sub(2 * SUFFICIENT_CONTEXT_TOKENS)
            ..tokens.end + 2 * SUFFICIENT_CONTEXT_TOKENS
        {
            for their_index in sequences.iter().filter_map(|images| *images.get(index)?) {
                let seed = (index, their_index as usize);
                if runs
                    .last()
                    .is_none_or(|run| run.map_token(index) != Some(seed.1))
                {
                    runs.push(self.extend_run(seed, window));
                }
            }
        }
        runs.retain(|run| run.base.len() >= min_len);
        runs
    }

    /// Returns the run through the position `seed`, limited to `window`. It is empty if the seed is outside.
    fn extend_run(&self, (base_index, their_index): (usize, usize), window: &Range<usize>) -> Run {
        if !(window.start..=window.end).contains(&base_index) {
            return Run {
                base: 0..0,
                their_start: 0,
            };
        }
        let (base_keys, their_keys) = (&self.base.keys, &self.theirs.keys);
        let is_equal = |(left, right): &(&u64, &u64)| left == right;
        let preceding = base_keys[window.start..base_index]
            .iter()
            .rev()
            .zip(their_keys[..their_index].iter().rev());
        let following = base_keys[base_index..window.end]
            .iter()
            .zip(&their_keys[their_index..]);
        let (left_len, right_len) = (
            preceding.take_while(is_equal).count(),
            following.take_while(is_equal).count(),
        );
        charge_work(left_len + right_len);
        Run {
            base: base_index - left_len..base_index + right_len,
            their_start: their_index - left_len,
        }
    }

    /// Returns whether the middle of `run` is on the other side of a matched line in their version.
    fn is_out_of_order(&self, run: &Run) -> bool {
        let base_line = self.base.tokens[run.base.start + run.base.len() / 2].line;
        let their_line = self.theirs.tokens[run.their_start + run.base.len() / 2].line;
        let base_rank = self
            .line_pairs
            .partition_point(|(line, _)| *line < base_line);
        base_rank.abs_diff(
            self.line_pairs
                .partition_point(|(_, line)| *line < their_line),
        ) > 1
    }
}

impl Run {
    fn map_token(&self, index: usize) -> Option<usize> {
        self.base
            .contains(&index)
            .then(|| index - self.base.start + self.their_start)
    }
}

impl Alignment<'_> {
    /// Returns the index of their token that corresponds to the base's token at `index`.
    pub fn map_token(&self, index: usize) -> Option<usize> {
        let Run { base, their_start } = &self.run;
        if base.contains(&index) || !self.window.contains(&index) {
            return self.run.map_token(index);
        }

        let their_end = their_start + base.len();
        let is_after = index >= base.end;
        let base_range = if is_after {
            base.end..self.window.end
        } else {
            self.window.start..base.start
        };
        let len = base_range.len() + SUFFICIENT_CONTEXT_TOKENS;
        let their_range = match is_after {
            true => their_end..self.their_keys.len().min(their_end + len),
            false => their_start.saturating_sub(len)..*their_start,
        };
        let images = self.outer_images[usize::from(is_after)].get_or_init(|| {
            map_keys(
                &self.base_keys[base_range.clone()],
                &self.their_keys[their_range.clone()],
            )
        });
        Some(their_range.start + images[index - base_range.start]?)
    }
}

/// Returns for each of `keys` the index of the equal item of `other_keys` that a diff matches it with.
pub fn map_keys(keys: &[u64], other_keys: &[u64]) -> Vec<Option<usize>> {
    map_new_to_old(&compute_hunks(other_keys, keys), keys.len())
}

/// Returns for each sequence of `len` base keys its position in `their_keys`, if it occurs once in each.
fn match_unique_sequences(base_keys: &[u64], their_keys: &[u64], len: usize) -> Vec<Option<u32>> {
    charge_work(64 * (base_keys.len() + their_keys.len()));
    let hash_sequence =
        |sequence: &[u64]| foldhash::quality::FixedState::default().hash_one(sequence);
    // The numbers of occurrences in both versions, and the last position in theirs.
    let mut occurrences: HashMap<u64, (u32, u32, u32)> = HashMap::default();
    for sequence in base_keys.windows(len) {
        occurrences.entry(hash_sequence(sequence)).or_default().0 += 1;
    }
    for (index, sequence) in their_keys.windows(len).enumerate() {
        if let Some((_, their_count, their_index)) = occurrences.get_mut(&hash_sequence(sequence)) {
            *their_count += 1;
            *their_index = index as u32;
        }
    }
    let find_image = |sequence| match occurrences[&hash_sequence(sequence)] {
        (1, 1, their_index) => Some(their_index),
        _ => None,
    };
    base_keys.windows(len).map(find_image).collect()
}
