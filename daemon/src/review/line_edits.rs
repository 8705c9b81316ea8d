//! Adds an agent's edit to the pending hunks, so that they stay the net difference from the reviewed text.

use std::{collections::HashSet, ops::Range, sync::Arc};

use belay_text::diff::{Hunk, compute_anchored_hunks};

use super::{
    authorship::AgentChange,
    line_hunk::{HunkId, LineHunk, list_clusters, ranges_intersect, revert_hunks},
};

/// Hunks that are further apart are not checked for whether one reverts the other.
const MAX_CANCELLATION_DISTANCE: usize = 32;

/// The difference between two consecutive versions of a text.
pub struct LineEdit<'a> {
    pub version_key: HunkId,
    pub old_lines: &'a [&'a [u8]],
    pub new_lines: &'a [&'a [u8]],
    pub regions: Vec<Hunk>,
}

impl<'a> LineEdit<'a> {
    pub fn new(version_key: HunkId, old_lines: &'a [&'a [u8]], new_lines: &'a [&'a [u8]]) -> Self {
        Self {
            version_key,
            old_lines,
            new_lines,
            regions: compute_anchored_hunks(old_lines, new_lines),
        }
    }

    /// Returns the pending hunks of the new text, given the `hunks` of the old text and that `change` made this edit.
    pub fn apply_agent_edit(&self, hunks: &[LineHunk], change: &Arc<AgentChange>) -> Vec<LineHunk> {
        // Adjacent lines of different turns are reviewed separately, unless one of the turns only deleted lines there.
        let is_separate = |hunk: &LineHunk, region: Option<&Hunk>| {
            region.is_none_or(|region| {
                !hunk.range.is_empty()
                    && !region.new.is_empty()
                    && hunk.origin.get_newest_change().get_turn_or_id() != change.get_turn_or_id()
            })
        };
        let mut result: Vec<LineHunk> = Vec::new();
        let mut was_edited = false;
        for cluster in list_clusters(hunks, &self.regions, is_separate) {
            let is_edited = !cluster.regions.is_empty();
            let new_hunks = if is_edited {
                let base = revert_hunks(self.old_lines, cluster.old, cluster.hunks);
                self.compute_net_hunks(&base, cluster.new, cluster.hunks, change)
            } else {
                cluster.list_moved_hunks().collect()
            };
            for (index, hunk) in new_hunks.into_iter().enumerate() {
                result.push(hunk);
                if index == 0 && (is_edited || was_edited) && !hunks.is_empty() {
                    self.cancel_last_hunks(&mut result, change);
                }
            }
            was_edited = is_edited;
        }
        if revert_hunks(self.new_lines, 0..self.new_lines.len(), &result) == self.new_lines {
            result.clear();
        }
        result
    }

    /// Returns the hunks that transform `base` into the `range` of the new text. They derive from `parents`.
    fn compute_net_hunks(
        &self,
        base: &[&[u8]],
        range: Range<usize>,
        parents: &[LineHunk],
        change: &Arc<AgentChange>,
    ) -> Vec<LineHunk> {
        let build_hunk = |Hunk { old, new }| {
            let new = range.start + new.start..range.start + new.end;
            let first_index = self
                .regions
                .partition_point(|region| region.new.end < new.start);
            let is_edited = parents.is_empty()
                || self.regions[first_index..]
                    .iter()
                    .take(2)
                    .any(|region| ranges_intersect(&region.new, &new));
            LineHunk::new(
                self.version_key,
                new,
                &base[old],
                parents,
                is_edited.then_some(change),
            )
        };
        compute_anchored_hunks(base, &self.new_lines[range.clone()])
            .into_iter()
            .map(build_hunk)
            .collect()
    }

    /// Replaces the last two `hunks` if one partly reverts the other.
    ///
    /// Among repeated lines, the diff can place the removal of added lines next to them.
    fn cancel_last_hunks(&self, hunks: &mut Vec<LineHunk>, change: &Arc<AgentChange>) {
        let Some(pair @ [first, second]) = hunks.last_chunk() else {
            return;
        };
        let range = first.range.start..second.range.end;
        let removes_lines_of = |remover: &LineHunk, adder: &LineHunk| {
            let removed_lines: HashSet<&[u8]> = remover.list_removed_lines().into_iter().collect();
            self.new_lines[adder.range.clone()]
                .iter()
                .any(|line| removed_lines.contains(line))
        };
        if second.range.start - first.range.end > MAX_CANCELLATION_DISTANCE
            || !removes_lines_of(first, second) && !removes_lines_of(second, first)
        {
            return;
        }
        let count_lines = |hunks: &[LineHunk]| -> usize {
            hunks
                .iter()
                .map(|hunk| hunk.range.len() + hunk.removed_lines.len())
                .sum()
        };
        let base = revert_hunks(self.new_lines, range.clone(), pair);
        let merged = self.compute_net_hunks(&base, range, pair, change);
        if count_lines(&merged) < count_lines(pair) {
            hunks.splice(hunks.len() - 2.., merged);
        }
    }
}
