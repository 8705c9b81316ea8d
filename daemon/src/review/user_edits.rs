//! Follows the pending hunks through an edit that is not an agent's.

use std::{collections::HashSet, slice};

use belay_text::{
    diff::{Hunk, compute_anchored_hunks, map_new_to_old, measure_common_affixes},
    encoding::decode_for_display,
};

use super::{
    line_edits::LineEdit,
    line_hunk::{Cluster, LineHunk, list_clusters, ranges_intersect},
    text::{detect_terminator, strip_terminator, strip_terminators},
};

/// The number of added lines that are searched for the replacement of a removed line.
const MAX_PAIRING_DISTANCE: usize = 32;

/// The position of a removed line among the added lines of its hunk.
struct Anchor {
    added_index: usize,
    /// Whether that added line replaces the removed line.
    is_replacement: bool,
}

impl LineEdit<'_> {
    /// Returns the `hunks` of the old text at their lines in the new text, without the lines that this edit rewrote.
    ///
    /// `regions` must ignore line terminators.
    pub fn apply_user_edit(&self, hunks: &[LineHunk]) -> Vec<LineHunk> {
        let mut new_indexes = vec![None; self.old_lines.len()];
        for (new_index, old_index) in map_new_to_old(&self.regions, self.new_lines.len())
            .into_iter()
            .enumerate()
        {
            if let Some(old_index) = old_index {
                new_indexes[old_index] = Some(new_index);
            }
        }

        let mut result = Vec::new();
        for cluster in list_clusters(hunks, &self.regions, |_, _| false) {
            if cluster.regions.is_empty() {
                result.extend(cluster.list_moved_hunks());
                continue;
            }
            for hunk in cluster.hunks {
                result.extend(if hunk.range.is_empty() {
                    self.follow_deletion(hunk, &cluster)
                } else {
                    self.follow_added_lines(hunk, &cluster, &new_indexes)
                });
            }
        }
        self.convert_removed_lines(&mut result);
        result.retain(|hunk| hunk.list_removed_lines() != self.new_lines[hunk.range.clone()]);
        result
    }

    /// Returns the remainder of `hunk`, which only removed lines.
    fn follow_deletion(&self, hunk: &LineHunk, cluster: &Cluster) -> Vec<LineHunk> {
        let position = hunk.range.start;
        let region = match cluster
            .regions
            .iter()
            .rfind(|region| region.old.start <= position)
        {
            None => return vec![hunk.move_to(position - cluster.old.start + cluster.new.start)],
            Some(region) if region.old.end < position => {
                return vec![hunk.move_to(position - region.old.end + region.new.end)];
            }
            Some(region) => region,
        };
        let removed_lines = hunk.list_removed_lines();
        let inserted_lines = strip_terminators(&self.new_lines[region.new.clone()]);
        let mut remainders =
            compute_anchored_hunks(&strip_terminators(&removed_lines), &inserted_lines);
        remainders.retain(|remainder| !remainder.old.is_empty());
        if remainders
            .first()
            .is_none_or(|remainder| remainder.old.len() < removed_lines.len())
        {
            // The edit restored some of the lines.
            let build_hunk = |Hunk { old, new }| {
                let start = region.new.start + new.start;
                LineHunk::new(
                    self.version_key,
                    start..start,
                    &removed_lines[old],
                    slice::from_ref(hunk),
                    None,
                )
            };
            remainders.into_iter().map(build_hunk).collect()
        } else if position == region.old.start {
            vec![hunk.move_to(region.new.start)]
        } else if position == region.old.end {
            vec![hunk.move_to(region.new.end)]
        } else if region.old.len() == region.new.len() {
            vec![hunk.move_to(position - region.old.start + region.new.start)]
        } else {
            Vec::new()
        }
    }

    /// Returns one hunk for each run of the added lines of `hunk` that remains. `new_indexes` maps the old lines.
    fn follow_added_lines(
        &self,
        hunk: &LineHunk,
        cluster: &Cluster,
        new_indexes: &[Option<usize>],
    ) -> Vec<LineHunk> {
        let new_indexes = &new_indexes[hunk.range.clone()];
        let survivors: Vec<(usize, usize)> = new_indexes
            .iter()
            .enumerate()
            .filter_map(|(index, new_index)| Some((index, (*new_index)?)))
            .collect();
        let runs: Vec<_> = survivors
            .chunk_by(|left, right| left.1 + 1 == right.1)
            .collect();
        if runs.is_empty() {
            return Vec::new();
        }
        let inserted_lines: HashSet<&[u8]> = (cluster.regions.iter())
            .filter(|region| ranges_intersect(&region.old, &hunk.range))
            .flat_map(|region| strip_terminators(&self.new_lines[region.new.clone()]))
            .filter(|line| line.iter().any(u8::is_ascii_alphanumeric))
            .collect();

        let removed_lines = hunk.list_removed_lines();
        let anchors = anchor_removed_lines(&removed_lines, &self.old_lines[hunk.range.clone()]);
        let mut removed_by_run = vec![Vec::new(); runs.len()];
        for (line, anchor) in removed_lines.iter().zip(anchors) {
            let is_rewritten = anchor.is_replacement && new_indexes[anchor.added_index].is_none();
            if !is_rewritten && !inserted_lines.contains(strip_terminator(line)) {
                let run_index = runs
                    .partition_point(|run| run[0].0 <= anchor.added_index)
                    .saturating_sub(1);
                removed_by_run[run_index].push(*line);
            }
        }
        if runs[0].len() == hunk.range.len() && removed_by_run[0] == removed_lines {
            return vec![hunk.move_to(runs[0][0].1)];
        }
        let build_hunk = |(run, removed_lines): (&[(usize, usize)], Vec<&[u8]>)| {
            LineHunk::new(
                self.version_key,
                run[0].1..run[0].1 + run.len(),
                &removed_lines,
                slice::from_ref(hunk),
                None,
            )
        };
        runs.into_iter()
            .zip(removed_by_run)
            .map(build_hunk)
            .collect()
    }

    /// Applies this edit's conversion of line terminators, or of the encoding to UTF-8, to the removed lines of `hunks`.
    fn convert_removed_lines(&self, hunks: &mut [LineHunk]) {
        let terminator = detect_terminator(self.new_lines)
            .filter(|new| detect_terminator(self.old_lines).is_some_and(|old| old != *new));
        let is_utf8 = |lines: &[&[u8]]| lines.iter().all(|line| str::from_utf8(line).is_ok());
        let is_transcoded = !is_utf8(self.old_lines)
            && is_utf8(self.new_lines)
            && !self.new_lines.iter().all(|line| line.is_ascii());
        let convert_line = |line: &Vec<u8>| {
            let line = if is_transcoded {
                decode_for_display(line).as_bytes().to_vec()
            } else {
                line.clone()
            };
            match terminator {
                Some(terminator) if line.ends_with(b"\n") => {
                    [strip_terminator(&line), terminator].concat()
                }
                _ => line,
            }
        };
        for hunk in hunks
            .iter_mut()
            .filter(|_| terminator.is_some() || is_transcoded)
        {
            hunk.removed_lines = hunk.removed_lines.iter().map(convert_line).collect();
        }
    }
}

/// Returns one anchor for each of `removed_lines`, in ascending order.
fn anchor_removed_lines(removed_lines: &[&[u8]], added_lines: &[&[u8]]) -> Vec<Anchor> {
    let is_similar = |left: &[u8], right: &[u8]| {
        let [left, right] = [left, right].map(<[u8]>::trim_ascii);
        let (prefix_len, suffix_len) = measure_common_affixes(left, right);
        removed_lines.len() == added_lines.len()
            || 2 * (prefix_len + suffix_len) >= left.len().max(right.len())
    };
    let mut next_index = 0;
    let find_anchor = |line: &&[u8]| {
        let distance = added_lines[next_index..]
            .iter()
            .take(MAX_PAIRING_DISTANCE)
            .position(|added| is_similar(line, added));
        next_index += distance.map_or(0, |distance| distance + 1);
        Anchor {
            added_index: next_index.saturating_sub(1),
            is_replacement: distance.is_some(),
        }
    };
    removed_lines.iter().map(find_anchor).collect()
}
