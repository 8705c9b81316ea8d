//! Diffs long sequences within a fixed step limit. The result is always correct, and has larger
//! hunks once the limit is reached.

use std::ops::Range;

use super::{Hunk, measure_common_affixes};
use crate::work::charge_work;

/// The largest edit distance that one search explores.
const MAX_DISTANCE: usize = 1024;
/// The step limit of a diff is `BASE_STEPS`, plus `STEPS_PER_TOKEN` for each token.
const BASE_STEPS: usize = 1 << 21;
const STEPS_PER_TOKEN: usize = 2;

struct Differ<'a> {
    old: &'a [u32],
    new: &'a [u32],
    remaining_steps: usize,
    hunks: Vec<Hunk>,
}

/// Returns the hunks that transform `old` into `new`. Every token must be less than `token_count`.
pub fn compute_hunks(old: &[u32], new: &[u32], token_count: usize) -> Vec<Hunk> {
    let remaining_steps = BASE_STEPS + STEPS_PER_TOKEN * (old.len() + new.len());
    let mut differ = Differ {
        old,
        new,
        remaining_steps,
        hunks: Vec::new(),
    };
    if differ.align_by_counts(token_count) {
        return differ.hunks;
    }
    differ.hunks.clear();
    if differ.align_prefix(0..old.len(), 0..new.len()) == (old.len(), new.len()) {
        return differ.hunks;
    }
    differ.hunks.clear();
    differ.remaining_steps = remaining_steps;

    let mut start = (0, 0);
    for end in find_anchors(old, new, token_count)
        .into_iter()
        .chain([(old.len(), new.len())])
    {
        differ.align_segment(start.0..end.0, start.1..end.1);
        start = (end.0 + 1, end.1 + 1);
    }
    differ.hunks
}

/// Returns the index pairs of the longest common subsequence of the tokens that occur once on each side.
fn find_anchors(old: &[u32], new: &[u32], token_count: usize) -> Vec<(usize, usize)> {
    let mut counts = vec![[0u8; 2]; token_count];
    let mut new_indexes = vec![0; token_count];
    for (side, tokens) in [old, new].into_iter().enumerate() {
        for (index, token) in tokens.iter().enumerate() {
            let count = &mut counts[*token as usize][side];
            *count = count.saturating_add(1);
            new_indexes[*token as usize] = index;
        }
    }

    let unique = old
        .iter()
        .enumerate()
        .filter(|(_, token)| counts[**token as usize] == [1, 1]);
    let pairs: Vec<(usize, usize)> = unique
        .map(|(index, token)| (index, new_indexes[*token as usize]))
        .collect();

    let mut tails = Vec::<usize>::new();
    let mut predecessors = Vec::new();
    for (index, pair) in pairs.iter().enumerate() {
        let length = tails.partition_point(|tail| pairs[*tail].1 < pair.1);
        predecessors.push(length.checked_sub(1).map(|previous| tails[previous]));
        if length == tails.len() {
            tails.push(index)
        } else {
            tails[length] = index
        }
    }

    let chain = std::iter::successors(tails.last().copied(), |index| predecessors[*index]);
    let mut anchors: Vec<_> = chain.map(|index| pairs[index]).collect();
    anchors.reverse();
    anchors
}

impl Differ<'_> {
    /// Aligns the sequences in one pass that edits only tokens of which one side has a surplus. Returns false if that
    /// does not suffice. Otherwise the result is minimal.
    ///
    /// On repetitive input, [`Self::align_prefix`] follows long matches on every diagonal.
    fn align_by_counts(&mut self, token_count: usize) -> bool {
        let (old, new) = (self.old, self.new);
        let mut surpluses = vec![0isize; token_count];
        for (tokens, change) in [(old, 1), (new, -1)] {
            tokens
                .iter()
                .for_each(|token| surpluses[*token as usize] += change);
        }

        let (mut x, mut y) = (0, 0);
        while x < old.len() || y < new.len() {
            if old.get(x) == new.get(y) {
                (x, y) = (x + 1, y + 1);
                continue;
            }
            let mut consume_surplus = |token: Option<&u32>, sign: isize| {
                let surplus = token.map(|token| &mut surpluses[*token as usize]);
                let surplus = surplus.filter(|surplus| surplus.signum() == sign);
                surplus.map_or(0, |surplus| {
                    *surplus -= sign;
                    1
                })
            };
            let end = (
                x + consume_surplus(old.get(x), 1),
                y + consume_surplus(new.get(y), -1),
            );
            if end == (x, y) {
                return false;
            }
            self.push_hunk(x..end.0, y..end.1);
            (x, y) = end;
        }
        true
    }

    fn align_segment(&mut self, mut old: Range<usize>, mut new: Range<usize>) {
        let (prefix_len, suffix_len) =
            measure_common_affixes(&self.old[old.clone()], &self.new[new.clone()]);
        old = old.start + prefix_len..old.end - suffix_len;
        new = new.start + prefix_len..new.end - suffix_len;
        while !old.is_empty() && !new.is_empty() && self.remaining_steps > 0 {
            (old.start, new.start) = self.align_prefix(old.clone(), new.clone());
        }
        self.push_hunk(old, new);
    }

    /// Aligns the longest prefixes within `MAX_DISTANCE` insertions, deletions and substitutions. Returns their ends.
    ///
    /// This is Ukkonen's algorithm. `rows[distance][diagonal]` is the furthest pair of indexes at that distance, and
    /// the diagonal of the previous row from which it was reached.
    fn align_prefix(&mut self, old: Range<usize>, new: Range<usize>) -> (usize, usize) {
        type Cell = Option<((usize, usize), usize)>;
        let old_tokens = &self.old[..old.end];
        let new_tokens = &self.new[..new.end];
        let extend = |(x, y): (usize, usize)| {
            let length = old_tokens[x..]
                .iter()
                .zip(&new_tokens[y..])
                .take_while(|(left, right)| left == right)
                .count();
            (x + length, y + length)
        };

        let step = |(x, y): (usize, usize), from: usize, to: usize| {
            (x + usize::from(to > from), y + usize::from(to < from + 2))
        };

        let mut best = (extend((old.start, new.start)), 0, 0);
        let mut rows: Vec<Vec<Cell>> = vec![vec![Some((best.0, 0))]];
        while best.0 != (old.end, new.end) && rows.len() <= MAX_DISTANCE && self.remaining_steps > 0
        {
            let previous = &rows[rows.len() - 1];
            let mut step_count = 0;
            let mut row = vec![None; previous.len() + 2];
            for (diagonal, cell) in row.iter_mut().enumerate() {
                let mut furthest: Cell = None;
                for from in [diagonal.wrapping_sub(1), diagonal.wrapping_sub(2), diagonal] {
                    let Some(Some((point, _))) = previous.get(from) else {
                        continue;
                    };
                    let (x, y) = step(*point, from, diagonal);
                    if x <= old.end && y <= new.end && furthest.is_none_or(|(known, _)| x > known.0)
                    {
                        furthest = Some(((x, y), from));
                    }
                }

                let Some((start, from)) = furthest else {
                    continue;
                };

                let end = extend(start);
                step_count += 1 + (end.0 - start.0) / 8;
                *cell = Some((end, from));
                if end.0 + end.1 > best.0.0 + best.0.1 {
                    best = (end, rows.len(), diagonal);
                }
            }
            charge_work(8 * step_count);
            self.remaining_steps = self
                .remaining_steps
                .saturating_sub(step_count.max(row.len()));
            rows.push(row);
        }

        let (end, distance, mut diagonal) = best;
        let mut edits = Vec::with_capacity(distance);
        for row in (1..=distance).rev() {
            let (_, from) = rows[row][diagonal].expect("the cell is on the best path");
            let (start, _) = rows[row - 1][from].expect("the cell is on the best path");
            edits.push((start, step(start, from, diagonal)));
            diagonal = from;
        }
        edits
            .into_iter()
            .rev()
            .for_each(|(start, end)| self.push_hunk(start.0..end.0, start.1..end.1));
        end
    }

    fn push_hunk(&mut self, old: Range<usize>, new: Range<usize>) {
        match self.hunks.last_mut() {
            _ if old.is_empty() && new.is_empty() => {}
            Some(last) if last.old.end == old.start => {
                last.old.end = old.end;
                last.new.end = new.end;
            }
            _ => self.hunks.push(Hunk { old, new }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_checked_hunks(old: &[u32], new: &[u32]) -> Vec<Hunk> {
        let hunks = compute_hunks(old, new, 100_000);
        let mut patched = old.to_vec();
        hunks.iter().rev().for_each(|hunk| {
            drop(patched.splice(hunk.old.clone(), new[hunk.new.clone()].to_vec()))
        });
        assert!(patched == new);
        hunks
    }

    #[test]
    fn compute_hunks_reproduces_new_sequence() {
        let mut random = fastrand::Rng::with_seed(1);
        for (length, alphabet_size) in [(12, 3); 300]
            .into_iter()
            .chain([(30_000, 4), (6000, 6000)])
        {
            let [old, new]: [Vec<u32>; 2] = [(); 2].map(|()| {
                (0..random.usize(..length))
                    .map(|_| random.u32(..alphabet_size))
                    .collect()
            });
            compute_checked_hunks(&old, &new);
        }
    }

    #[test]
    fn compute_hunks_keeps_sparse_changes_separate() {
        for (old, interval) in [
            (vec![0; 20_000], 1000),
            (vec![0; 20_000], 10),
            ((0..20_000).collect(), 4),
        ] {
            let mut new = old.clone();
            new.iter_mut()
                .step_by(interval)
                .for_each(|token| *token = 99_999);
            let expected = (0..20_000).step_by(interval).map(|index| Hunk {
                old: index..index + 1,
                new: index..index + 1,
            });
            assert!(compute_checked_hunks(&old, &new).into_iter().eq(expected));
        }
    }
}
