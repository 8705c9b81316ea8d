//! Computes the differences between two sequences.

mod large;

use std::{hash::Hash, ops::Range};

use imara_diff::{Algorithm, Diff, InternedInput, Interner, Token};

use crate::{
    encoding::decode_for_display,
    lines::{count_newlines, split_byte_lines},
    work::charge_work,
};

/// The maximum number of items for `imara_diff`, whose time is quadratic on repetitive input.
const MAX_DIRECT_ITEMS: usize = 8192;
/// The maximum number of lines that a line count or a merge splits its input into.
pub const MAX_DIFF_LINES: usize = 1 << 25;

/// A range of old items and the range of new items that replaces it.
#[derive(Clone, Debug, PartialEq)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// Returns the sorted hunks that transform `old` into `new`.
pub fn compute_hunks<T: Hash + Eq>(old: &[T], new: &[T]) -> Vec<Hunk> {
    run_algorithm(Algorithm::Myers, old, new)
}

/// Like [`compute_hunks`], but aligns rare lines before blank lines and brackets. The result is
/// closer to a user's expectation, and may not be minimal.
pub fn compute_anchored_hunks<T: Hash + Eq>(old: &[T], new: &[T]) -> Vec<Hunk> {
    /// The histogram algorithm can take quadratic time.
    const MAX_HISTOGRAM_ITEMS: usize = 2000;
    run_algorithm(
        if old.len() + new.len() <= MAX_HISTOGRAM_ITEMS {
            Algorithm::Histogram
        } else {
            Algorithm::Myers
        },
        old,
        new,
    )
}

fn run_algorithm<T: Hash + Eq>(algorithm: Algorithm, old: &[T], new: &[T]) -> Vec<Hunk> {
    let (prefix_len, suffix_len) = measure_common_affixes(old, new);
    let item_count = old.len() + new.len() - 2 * (prefix_len + suffix_len);
    charge_work(prefix_len + suffix_len + 64 * item_count);
    if item_count == 0 {
        return Vec::new();
    } else if prefix_len + suffix_len == old.len().min(new.len()) {
        return vec![Hunk {
            old: prefix_len..old.len() - suffix_len,
            new: prefix_len..new.len() - suffix_len,
        }];
    }

    let mut input = InternedInput {
        before: Vec::new(),
        after: Vec::new(),
        interner: Interner::new(old.len() - prefix_len - suffix_len),
    };
    input.update_before(old[prefix_len..old.len() - suffix_len].iter());
    input.update_after(new[prefix_len..new.len() - suffix_len].iter());
    if item_count > MAX_DIRECT_ITEMS {
        let [before, after] = [input.before, input.after]
            .map(|tokens| tokens.into_iter().map(|Token(id)| id).collect::<Vec<_>>());
        let shift = |range: Range<usize>| prefix_len + range.start..prefix_len + range.end;
        let hunks = large::compute_hunks(&before, &after, input.interner.num_tokens() as usize);
        return hunks
            .into_iter()
            .map(|hunk| Hunk {
                old: shift(hunk.old),
                new: shift(hunk.new),
            })
            .collect();
    }
    charge_work(item_count * item_count / 64);

    let mut diff = Diff::compute(algorithm, &input);
    diff.postprocess_no_heuristic(&input);
    let shift =
        |range: Range<u32>| prefix_len + range.start as usize..prefix_len + range.end as usize;
    diff.hunks()
        .map(|hunk| Hunk {
            old: shift(hunk.before),
            new: shift(hunk.after),
        })
        .collect()
}

/// Returns the old index of each new item, or `None` for an added item.
pub fn map_new_to_old(hunks: &[Hunk], new_len: usize) -> Vec<Option<usize>> {
    let mut origins = Vec::with_capacity(new_len);
    let mut old_index = 0;
    for hunk in hunks {
        origins.extend((old_index..hunk.old.start).map(Some));
        origins.resize(hunk.new.end, None);
        old_index = hunk.old.end;
    }
    origins.extend((old_index..old_index + new_len - origins.len()).map(Some));
    origins
}

/// Returns the length of the common prefix, and that of the common suffix of the remaining items.
pub fn measure_common_affixes<T: PartialEq>(left: &[T], right: &[T]) -> (usize, usize) {
    /// Chunks are compared with `memcmp`.
    const CHUNK_ITEMS: usize = 256;
    let are_equal = |(left, right): &(&[T], &[T])| left == right;
    let prefix_len: usize = left
        .chunks(CHUNK_ITEMS)
        .zip(right.chunks(CHUNK_ITEMS))
        .take_while(are_equal)
        .map(|(left, _)| left.len())
        .sum();

    let prefix_len = prefix_len
        + left[prefix_len..]
            .iter()
            .zip(&right[prefix_len..])
            .take_while(|(left, right)| left == right)
            .count();
    let left = &left[prefix_len..];

    let right = &right[prefix_len..];
    let suffix_len: usize = left
        .rchunks(CHUNK_ITEMS)
        .zip(right.rchunks(CHUNK_ITEMS))
        .take_while(are_equal)
        .map(|(left, _)| left.len())
        .sum();

    let rest = left[..left.len() - suffix_len]
        .iter()
        .rev()
        .zip(right[..right.len() - suffix_len].iter().rev());
    (
        prefix_len,
        suffix_len + rest.take_while(|(left, right)| left == right).count(),
    )
}

/// The byte range of whole lines in which two files differ. The text before `start` is the same in both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChangedRegion {
    pub start: usize,
    pub old_end: usize,
    pub new_end: usize,
}

/// Finds the changed lines, with `context_lines` more on each side, without splitting the rest into lines.
pub fn find_changed_region(old: &[u8], new: &[u8], context_lines: usize) -> ChangedRegion {
    let (prefix_len, suffix_len) = measure_common_affixes(old, new);
    let start = memchr::memrchr_iter(b'\n', &old[..prefix_len])
        .nth(context_lines)
        .map_or(0, |offset| offset + 1);

    let suffix = &old[old.len() - suffix_len..];
    let skipped_len = memchr::memchr_iter(b'\n', suffix)
        .nth(context_lines)
        .map_or(0, |offset| suffix_len - offset - 1);
    ChangedRegion {
        start,
        old_end: old.len() - skipped_len,
        new_end: new.len() - skipped_len,
    }
}

/// The size of a change in lines.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LineCounts {
    pub added: usize,
    pub removed: usize,
}

/// Counts the lines that differ between the decoded texts of `old` and `new`.
pub fn count_changed_lines(old: &[u8], new: &[u8]) -> LineCounts {
    let [old, new] = [old, new].map(decode_for_display);
    let region = find_changed_region(old.as_bytes(), new.as_bytes(), 0);
    let old = &old.as_bytes()[region.start..region.old_end];
    let new = &new.as_bytes()[region.start..region.new_end];

    let [removed, added] = [old, new].map(|bytes| {
        count_newlines(bytes) + usize::from(bytes.last().is_some_and(|last| *last != b'\n'))
    });
    if added.min(removed) == 0 || added + removed > MAX_DIFF_LINES {
        return LineCounts { added, removed };
    }

    let hunks = compute_hunks(&split_byte_lines(old), &split_byte_lines(new));
    LineCounts {
        added: hunks.iter().map(|hunk| hunk.new.len()).sum(),
        removed: hunks.iter().map(|hunk| hunk.old.len()).sum(),
    }
}
