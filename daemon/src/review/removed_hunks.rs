//! Remembers the hunks that left a file, so that they are pending again if a redo or git restores them.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    ops::Range,
};

use belay_text::diff::{Hunk, compute_anchored_hunks};

use super::{
    line_edits::LineEdit,
    line_hunk::{HunkId, LineHunk, list_clusters, revert_hunks},
    text::strip_terminators,
};

#[derive(Default)]
pub struct RemovedHunks {
    /// By the hash of their removed and added lines.
    runs: HashMap<u64, Vec<HunkRun>>,
    hasher: RandomState,
}

/// Adjacent hunks, at their lines in the last version that had them.
struct HunkRun {
    hunks: Vec<LineHunk>,
    /// The hashes of the previous and the next line.
    context: [u64; 2],
}

impl RemovedHunks {
    /// Remembers each of `old_hunks`, which are in `old_lines`, that `new_hunks` lacks.
    pub fn insert_missing(
        &mut self,
        old_lines: &[&[u8]],
        old_hunks: &[LineHunk],
        new_hunks: &[LineHunk],
    ) {
        let new_ids: HashSet<HunkId> = new_hunks.iter().map(|hunk| hunk.origin.id).collect();
        let missing: Vec<LineHunk> = old_hunks
            .iter()
            .filter(|hunk| !new_ids.contains(&hunk.origin.id))
            .cloned()
            .collect();
        let runs = missing
            .chunk_by(|left, right| left.range.end == right.range.start)
            .filter(|run| run.len() > 1);
        for hunks in runs.chain(missing.chunks(1)) {
            let range = hunks[0].range.start..hunks[hunks.len() - 1].range.end;
            let key = self.compute_key(
                &revert_hunks(old_lines, range.clone(), hunks),
                &old_lines[range.clone()],
            );
            let run = HunkRun {
                hunks: hunks.into(),
                context: self.compute_context(old_lines, &range),
            };
            self.runs.entry(key).or_default().push(run);
        }
    }

    /// Returns the remembered hunks that `edit` restores, at their lines in the new text.
    ///
    /// Unless `is_revert`, a hunk must return next to one of its former neighbors.
    pub fn find_restored_hunks(
        &self,
        edit: &LineEdit,
        old_hunks: &[LineHunk],
        is_revert: bool,
        can_restore: impl Fn(HunkId) -> bool,
    ) -> Vec<LineHunk> {
        let mut restored = Vec::new();
        if self.runs.is_empty() {
            return restored;
        }
        let mut used_ids: HashSet<HunkId> = old_hunks.iter().map(|hunk| hunk.origin.id).collect();
        let is_separate = |hunk: &LineHunk, region: Option<&Hunk>| {
            region.is_none_or(|region| {
                !hunk.range.is_empty() && !region.old.is_empty() && !region.new.is_empty()
            })
        };
        for cluster in list_clusters(old_hunks, &edit.regions, is_separate) {
            if cluster.regions.is_empty() {
                continue;
            }
            // A region is tried alone first, since the hunk that it restores can be adjacent to one that is pending.
            let base = revert_hunks(edit.old_lines, cluster.old, cluster.hunks);
            let net_regions = compute_anchored_hunks(
                &strip_terminators(&base),
                &strip_terminators(&edit.new_lines[cluster.new.clone()]),
            );
            let is_disjoint = |region: &&Hunk| {
                cluster.hunks.iter().all(|hunk| {
                    hunk.range.end <= region.old.start || region.old.end <= hunk.range.start
                })
            };
            let single_candidates = cluster
                .regions
                .iter()
                .filter(is_disjoint)
                .map(|region| (&edit.old_lines[region.old.clone()], region.new.clone()));
            let net_candidates = net_regions.into_iter().map(|Hunk { old, new }| {
                (
                    &base[old],
                    cluster.new.start + new.start..cluster.new.start + new.end,
                )
            });
            let mut end = 0;
            for (removed_lines, range) in single_candidates.chain(net_candidates) {
                let context = self.compute_context(edit.new_lines, &range);
                let count_neighbors = |run: &HunkRun| {
                    run.context
                        .iter()
                        .zip(context)
                        .filter(|(left, right)| *left == right)
                        .count()
                };
                let is_available = |hunk: &LineHunk| {
                    can_restore(hunk.origin.id) && !used_ids.contains(&hunk.origin.id)
                };
                let run = (self
                    .runs
                    .get(&self.compute_key(removed_lines, &edit.new_lines[range.clone()]))
                    .into_iter()
                    .flatten()
                    .rev())
                .filter(|run| {
                    range.start >= end
                        && (is_revert || count_neighbors(run) > 0)
                        && run.hunks.iter().all(is_available)
                })
                .min_by_key(|run| {
                    (
                        2 - count_neighbors(run),
                        run.hunks[0].range.start.abs_diff(range.start),
                    )
                });
                let Some(run) = run else { continue };
                let mut removed_lines = removed_lines.iter();
                for hunk in &run.hunks {
                    used_ids.insert(hunk.origin.id);
                    restored.push(LineHunk {
                        removed_lines: removed_lines
                            .by_ref()
                            .take(hunk.removed_lines.len())
                            .map(|line| line.to_vec())
                            .collect(),
                        ..hunk.move_to(hunk.range.start - run.hunks[0].range.start + range.start)
                    });
                }
                end = range.end + 1;
            }
        }
        restored
    }

    fn compute_key(&self, removed_lines: &[&[u8]], added_lines: &[&[u8]]) -> u64 {
        self.hasher
            .hash_one([removed_lines, added_lines].map(strip_terminators))
    }

    fn compute_context(&self, lines: &[&[u8]], range: &Range<usize>) -> [u64; 2] {
        [lines[..range.start].last(), lines.get(range.end)].map(|line| self.hasher.hash_one(line))
    }
}
