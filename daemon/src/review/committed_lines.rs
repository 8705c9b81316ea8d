//! Removes from the pending hunks what a commit contains.

use std::{ops::Range, slice};

use belay_text::diff::{Hunk, compute_anchored_hunks};

use super::{
    line_hunk::{LineHunk, revert_hunks},
    text::{strip_terminator, strip_terminators},
};

/// Returns what remains of the `hunks` of `lines` when the text is committed as `committed_lines`.
///
/// Line terminators are ignored, since git can convert them.
pub fn remove_committed_lines(
    lines: &[&[u8]],
    hunks: &[LineHunk],
    committed_lines: &[&[u8]],
) -> Vec<LineHunk> {
    let base = strip_terminators(&revert_hunks(lines, 0..lines.len(), hunks));
    let [current, committed] = [lines, committed_lines].map(strip_terminators);
    let uncommitted_regions = compute_anchored_hunks(&current, &committed);
    let committed_regions = compute_anchored_hunks(&base, &committed);

    let mut remaining = Vec::new();
    let (mut current_end, mut base_end) = (0, 0);
    for hunk in hunks {
        let base_start = hunk.range.start - current_end + base_end;
        let base_range = base_start..base_start + hunk.removed_lines.len();
        (current_end, base_end) = (hunk.range.end, base_range.end);

        let is_committed = match (
            touches_region(&uncommitted_regions, &hunk.range),
            touches_region(&committed_regions, &base_range),
        ) {
            (true, true) => {
                let is_added_line_committed = |index| {
                    map_index(&uncommitted_regions, index)
                        .is_some_and(|index| is_inserted(&committed_regions, index))
                };
                let is_removed_line_committed = |index| {
                    map_index(&committed_regions, base_start + index)
                        .is_none_or(|index| !is_inserted(&uncommitted_regions, index))
                };
                remaining.extend(split_hunk(
                    hunk,
                    is_added_line_committed,
                    is_removed_line_committed,
                ));
                continue;
            }
            // Only the terminators differ.
            (false, false) if current[hunk.range.clone()] == base[base_range.clone()] => {
                let start = map_index(&uncommitted_regions, hunk.range.start).unwrap_or_default();
                committed_lines.get(start..start + hunk.range.len())
                    != Some(&hunk.list_removed_lines())
            }
            // Among repeated lines, a diff has placed the hunk elsewhere.
            (false, false) => {
                let line = lines[hunk.range.clone()]
                    .first()
                    .copied()
                    .or(hunk.removed_lines.first().map(Vec::as_slice))
                    .map(strip_terminator);
                let [base_count, current_count, committed_count] = [&base, &current, &committed]
                    .map(|lines| lines.iter().filter(|other| Some(**other) == line).count());
                committed_count.abs_diff(current_count) < committed_count.abs_diff(base_count)
            }
            (_, is_in_commit) => is_in_commit,
        };
        remaining.extend((!is_committed).then(|| hunk.clone()));
    }
    remaining
}

/// Returns the uncommitted parts of `hunk`. The predicates receive an index in the text and in the removed lines.
fn split_hunk(
    hunk: &LineHunk,
    is_added_line_committed: impl Fn(usize) -> bool,
    is_removed_line_committed: impl Fn(usize) -> bool,
) -> Vec<LineHunk> {
    let added_indexes: Vec<usize> = hunk
        .range
        .clone()
        .filter(|index| !is_added_line_committed(*index))
        .collect();
    let mut removed_lines = hunk.list_removed_lines();
    let mut removed_indexes = 0..;
    removed_lines.retain(|_| {
        !removed_indexes
            .next()
            .is_some_and(&is_removed_line_committed)
    });
    // A commit also lacks the removed lines if they were the user's uncommitted edit.
    if added_indexes.len() == hunk.range.len()
        && (!added_indexes.is_empty() || removed_lines.len() == hunk.removed_lines.len())
    {
        return vec![hunk.clone()];
    }

    let mut ranges: Vec<Range<usize>> = added_indexes
        .chunk_by(|left, right| left + 1 == *right)
        .map(|run| run[0]..run[0] + run.len())
        .collect();
    if ranges.is_empty() && !removed_lines.is_empty() {
        let position = if is_removed_line_committed(0) {
            hunk.range.end
        } else {
            hunk.range.start
        };
        ranges.push(position..position);
    }
    let is_paired = removed_lines.len() == added_indexes.len();
    let build_hunk = |range: Range<usize>| {
        let removed_count = if is_paired {
            range.len()
        } else {
            removed_lines.len()
        };
        let lines: Vec<&[u8]> = removed_lines.drain(..removed_count).collect();
        LineHunk::new(hunk.origin.id, range, &lines, slice::from_ref(hunk), None)
    };
    ranges.into_iter().map(build_hunk).collect()
}

/// Returns whether the old lines of one of `regions` overlap `range` or are adjacent to it.
fn touches_region(regions: &[Hunk], range: &Range<usize>) -> bool {
    regions
        .get(regions.partition_point(|region| region.old.end < range.start))
        .is_some_and(|region| region.old.start <= range.end)
}

/// Returns the new index of the old line at `index`, or `None` if `regions` remove it.
fn map_index(regions: &[Hunk], index: usize) -> Option<usize> {
    match regions[..regions.partition_point(|region| region.old.start <= index)].last() {
        Some(region) => Some(index.checked_sub(region.old.end)? + region.new.end),
        None => Some(index),
    }
}

/// Returns whether `regions` insert the new line at `index`.
fn is_inserted(regions: &[Hunk], index: usize) -> bool {
    regions
        .get(regions.partition_point(|region| region.new.end <= index))
        .is_some_and(|region| region.new.contains(&index))
}
