//! A pending hunk of lines, and its identity.

use std::{collections::BTreeSet, fmt, ops::Range, sync::Arc};

use belay_text::diff::Hunk;
use sha2::{Digest, Sha256};

use super::authorship::AgentChange;

const ID_BYTES: usize = 6;

/// Derived from the version that last modified a hunk, so that it is the same in every replay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HunkId([u8; ID_BYTES]);

/// The identity and the authors of a pending hunk.
#[derive(Debug)]
pub struct Origin {
    pub id: HunkId,
    /// The hunks that were merged into this one or split to produce it, transitively.
    pub ancestor_ids: BTreeSet<HunkId>,
    /// Sorted by id. There is at least one.
    pub changes: Vec<Arc<AgentChange>>,
}

#[derive(Clone, Debug)]
pub struct LineHunk {
    /// The added lines in the current text, from 0. Empty for a deletion.
    pub range: Range<usize>,
    /// The lines that a rejection restores, including their terminators.
    pub removed_lines: Arc<[Vec<u8>]>,
    pub origin: Arc<Origin>,
}

/// Consecutive hunks, with the regions of a new version that are adjacent to them or overlap them.
pub struct Cluster<'a> {
    pub hunks: &'a [LineHunk],
    pub regions: &'a [Hunk],
    /// The lines of the old text that `hunks` and `regions` span.
    pub old: Range<usize>,
    /// The corresponding lines of the new text.
    pub new: Range<usize>,
}

impl HunkId {
    /// Hashes `seed` with `parts`.
    pub fn from_parts<'a>(seed: Self, parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hasher = Sha256::new_with_prefix(seed.0);
        for part in parts {
            hasher.update((part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        let digest = hasher.finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }
}

impl fmt::Display for HunkId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

impl Origin {
    /// Creates the origin of a hunk that derives from `parents` and that `change` wrote. There must be one of them.
    pub fn new<'a>(
        id: HunkId,
        parents: impl IntoIterator<Item = &'a Arc<Self>>,
        change: Option<&Arc<AgentChange>>,
    ) -> Arc<Self> {
        let mut ancestor_ids = BTreeSet::new();
        let mut changes = Vec::from_iter(change.cloned());
        for parent in parents {
            ancestor_ids.extend(parent.ancestor_ids.iter().chain([&parent.id]));
            changes.extend(parent.changes.iter().cloned());
        }
        changes.sort_by_key(|change| change.id);
        changes.dedup_by_key(|change| change.id);
        Arc::new(Self {
            id,
            ancestor_ids,
            changes,
        })
    }

    pub fn get_newest_change(&self) -> &AgentChange {
        &self.changes[self.changes.len() - 1]
    }
}

impl LineHunk {
    /// Creates a hunk in the version whose key is `version_key`. See [`Origin::new`].
    pub fn new(
        version_key: HunkId,
        range: Range<usize>,
        removed_lines: &[&[u8]],
        parents: &[Self],
        change: Option<&Arc<AgentChange>>,
    ) -> Self {
        let bounds = [range.start, range.end].map(|index| (index as u64).to_le_bytes());
        let id = HunkId::from_parts(
            version_key,
            removed_lines.iter().copied().chain([bounds.as_flattened()]),
        );
        Self {
            range,
            removed_lines: removed_lines.iter().map(|line| line.to_vec()).collect(),
            origin: Origin::new(id, parents.iter().map(|parent| &parent.origin), change),
        }
    }

    /// Returns this hunk with its first line at `start`.
    pub fn move_to(&self, start: usize) -> Self {
        Self {
            range: start..start + self.range.len(),
            ..self.clone()
        }
    }

    pub fn list_removed_lines(&self) -> Vec<&[u8]> {
        self.removed_lines.iter().map(Vec::as_slice).collect()
    }
}

impl Cluster<'_> {
    /// Returns the hunks at their lines in the new text. The cluster must have no regions.
    pub fn list_moved_hunks(&self) -> impl Iterator<Item = LineHunk> {
        self.hunks
            .iter()
            .map(|hunk| hunk.move_to(hunk.range.start - self.old.start + self.new.start))
    }
}

/// Returns the `range` of `lines` with the sorted `hunks` in that range reverted.
pub fn revert_hunks<'a>(
    lines: &[&'a [u8]],
    range: Range<usize>,
    hunks: impl IntoIterator<Item = &'a LineHunk>,
) -> Vec<&'a [u8]> {
    let mut base = Vec::new();
    let mut position = range.start;
    for hunk in hunks {
        base.extend(&lines[position..hunk.range.start]);
        base.extend(hunk.list_removed_lines());
        position = hunk.range.end;
    }
    base.extend(&lines[position..range.end]);
    base
}

/// Groups the sorted `hunks` and `regions` of one text.
///
/// Overlapping ones always share a cluster. Adjacent ones do unless `is_separate` accepts each hunk among the two.
pub fn list_clusters<'a>(
    mut hunks: &'a [LineHunk],
    mut regions: &'a [Hunk],
    is_separate: impl Fn(&LineHunk, Option<&Hunk>) -> bool,
) -> Vec<Cluster<'a>> {
    let mut clusters: Vec<Cluster> = Vec::new();
    let (mut old_end, mut new_end) = (0, 0);
    while !hunks.is_empty() || !regions.is_empty() {
        let (mut hunk_count, mut region_count) = (0, 0);
        let mut old: Option<Range<usize>> = None;
        loop {
            let (hunk, region) = (hunks.get(hunk_count), regions.get(region_count));
            let hunk = hunk.filter(|hunk| {
                region.is_none_or(|region| {
                    (hunk.range.start, hunk.range.end) <= (region.old.start, region.old.end)
                })
            });
            let Some(range) = hunk
                .map(|hunk| &hunk.range)
                .or(region.map(|region| &region.old))
            else {
                break;
            };
            if let Some(old) = &old {
                let last_hunk = hunks[..hunk_count]
                    .last()
                    .filter(|hunk| hunk.range.end == old.end);
                let last_region = regions[..region_count]
                    .last()
                    .filter(|region| region.old.end == old.end);
                let is_boundary = match (hunk, last_hunk) {
                    (Some(hunk), _) => is_separate(hunk, last_region),
                    (None, Some(last_hunk)) => is_separate(last_hunk, region),
                    (None, None) => true,
                };
                if range.start > old.end || range.start == old.end && is_boundary {
                    break;
                }
            }
            old = Some(old.map_or(range.clone(), |old| old.start..old.end.max(range.end)));
            *(if hunk.is_some() {
                &mut hunk_count
            } else {
                &mut region_count
            }) += 1;
        }

        let old = old.unwrap_or_default();
        let cluster_regions = &regions[..region_count];
        let added_count: usize = cluster_regions.iter().map(|region| region.new.len()).sum();
        let removed_count: usize = cluster_regions.iter().map(|region| region.old.len()).sum();
        let new_start = old.start - old_end + new_end;
        let new = new_start..new_start + old.len() + added_count - removed_count;
        (old_end, new_end) = (old.end, new.end);
        clusters.push(Cluster {
            hunks: &hunks[..hunk_count],
            regions: cluster_regions,
            old,
            new,
        });
        (hunks, regions) = (&hunks[hunk_count..], &regions[region_count..]);
    }
    clusters
}

/// Returns whether the ranges share a line, or one is empty and within or adjacent to the other.
pub fn ranges_intersect(left: &Range<usize>, right: &Range<usize>) -> bool {
    if left.is_empty() || right.is_empty() {
        left.start <= right.end && right.start <= left.end
    } else {
        left.start < right.end && right.start < left.end
    }
}
