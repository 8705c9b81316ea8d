//! Sorts the versions that the size limit can evict, without I/O.

use std::{cmp::Reverse, collections::HashMap};

use belay_proto::{ChangeId, Timestamp};

use crate::LogOffset;

/// The percentage of the limit that is divided equally into the workspaces' fair shares.
const FAIR_SHARE_PERCENT: u64 = 90;
/// The percentage of the limit that is reserved for last copies, divided equally among the workspaces.
const LAST_COPY_PERCENT: u64 = 12;

/// The reason why a version is evicted only as a last resort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reservation {
    #[default]
    None,
    /// Its workspace uses no more than its fair share.
    FairShare,
    /// It is the last content of a small deleted source file, or a later version of that path.
    LastCopy,
    /// An audit log requires it.
    Audited,
}

/// The value of a version. The derived ordering is the order of eviction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority {
    pub reservation: Reservation,
    /// Whether the version is not bulk content.
    pub is_source: bool,
    /// Whether the version was current within the last hour.
    pub is_recent: bool,
    /// Whether evicting the version frees few bytes.
    pub is_small: bool,
    /// Whether the version is among the newest `min_version_count` of its path.
    pub is_protected: bool,
}

impl Priority {
    /// The priority of every audited version, so that the oldest fix goes first.
    pub const AUDITED: Self = Self {
        reservation: Reservation::Audited,
        is_source: true,
        is_recent: true,
        is_small: true,
        is_protected: true,
    };
}

/// A version that can be evicted.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    pub priority: Priority,
    /// The offset at which the version was replaced. It equals `offset` for the head of a deleted path.
    pub successor_offset: LogOffset,
    pub offset: LogOffset,
    pub time: Timestamp,
    pub freed_bytes: u64,
    pub path_index: usize,
    pub workspace_index: usize,
    /// If the workspace is within its fair share when this version is evicted, its usage at that point.
    pub share_usage_bytes: u64,
    /// If this is the last content of a small deleted source file or a later version, the id of the deleting change.
    pub deletion_id: Option<ChangeId>,
}

impl Candidate {
    /// Returns whether `self` and `other` can be evicted without measuring the journal between them.
    pub fn can_share_batch(&self, other: &Self) -> bool {
        self.priority == other.priority
            || [self, other]
                .iter()
                .all(|candidate| candidate.priority.reservation == Reservation::FairShare)
    }

    pub fn is_audited(&self) -> bool {
        self.priority.reservation == Reservation::Audited
    }

    pub fn is_head(&self) -> bool {
        self.offset == self.successor_offset
    }
}

/// Sorts `candidates`, which are grouped by path with the oldest first, into the order of eviction.
///
/// `workspace_bytes` is the usage of each workspace, including its current versions.
pub fn sort_candidates(candidates: &mut [Candidate], mut workspace_bytes: Vec<u64>, limit: u64) {
    let workspace_count = workspace_bytes
        .iter()
        .filter(|bytes| **bytes > 0)
        .count()
        .max(1) as u64;
    reserve_last_copies(
        candidates,
        limit / 100 * LAST_COPY_PERCENT / workspace_count,
    );

    // No version is evicted before an earlier one of its path, unless that one is audited.
    for path_candidates in
        candidates.chunk_by_mut(|left, right| left.path_index == right.path_index)
    {
        let mut max_priority = Priority::default();
        for candidate in path_candidates
            .iter_mut()
            .filter(|candidate| !candidate.is_audited())
        {
            max_priority = max_priority.max(candidate.priority);
            candidate.priority = max_priority;
        }
    }
    candidates.sort_unstable_by_key(|candidate| {
        (
            candidate.priority,
            candidate.successor_offset,
            candidate.offset,
        )
    });

    if workspace_count > 1 {
        let share_bytes = limit / 100 * FAIR_SHARE_PERCENT / workspace_count;
        for candidate in &mut *candidates {
            let used_bytes = &mut workspace_bytes[candidate.workspace_index];
            if *used_bytes <= share_bytes {
                candidate.share_usage_bytes = *used_bytes;
                candidate.priority.reservation =
                    candidate.priority.reservation.max(Reservation::FairShare);
            }
            *used_bytes = used_bytes.saturating_sub(candidate.freed_bytes);
        }
        // If the fair shares must shrink, the largest workspace shrinks first.
        candidates.sort_by_key(|candidate| {
            let reservation = candidate.priority.reservation;
            let is_fair_share = reservation == Reservation::FairShare;
            (
                reservation,
                is_fair_share.then_some(Reverse(candidate.share_usage_bytes)),
            )
        });
    }
}

/// Reserves up to `reserved_bytes` of last copies in each workspace.
///
/// The smallest deletions come first, so that a build that deletes thousands of files cannot displace a single file.
fn reserve_last_copies(candidates: &mut [Candidate], reserved_bytes: u64) {
    let mut last_copies: Vec<&mut Candidate> = candidates
        .iter_mut()
        .filter(|candidate| candidate.deletion_id.is_some())
        .collect();
    let mut bytes_by_deletion: HashMap<Option<ChangeId>, u64> = HashMap::new();
    for candidate in &last_copies {
        *bytes_by_deletion.entry(candidate.deletion_id).or_default() += candidate.freed_bytes;
    }
    last_copies.sort_by_cached_key(|candidate| {
        (
            bytes_by_deletion[&candidate.deletion_id],
            Reverse(candidate.deletion_id),
        )
    });

    let mut bytes_by_workspace: HashMap<usize, u64> = HashMap::new();
    for copies in last_copies.chunk_by_mut(|left, right| left.path_index == right.path_index) {
        let used_bytes = bytes_by_workspace
            .entry(copies[0].workspace_index)
            .or_default();
        let path_bytes: u64 = copies.iter().map(|candidate| candidate.freed_bytes).sum();
        if *used_bytes + path_bytes <= reserved_bytes {
            *used_bytes += path_bytes;
            let reservation = &mut copies[0].priority.reservation;
            *reservation = Reservation::LastCopy.max(*reservation);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: u64 = 1000;

    /// Returns a candidate of 10 bytes whose offset is also its path index.
    fn build_candidate(
        offset: LogOffset,
        is_source: bool,
        is_recent: bool,
        is_small: bool,
    ) -> Candidate {
        let priority = Priority {
            is_source,
            is_recent,
            is_small,
            ..Priority::default()
        };
        Candidate {
            priority,
            offset,
            successor_offset: offset + 100,
            freed_bytes: 10,
            path_index: offset as usize,
            ..Candidate::default()
        }
    }

    fn sort_offsets(mut candidates: Vec<Candidate>, workspace_bytes: &[u64]) -> Vec<LogOffset> {
        sort_candidates(&mut candidates, workspace_bytes.into(), LIMIT);
        candidates
            .iter()
            .map(|candidate| candidate.offset)
            .collect()
    }

    #[test]
    fn sort_orders_by_class_then_age_then_size() {
        let candidates = vec![
            Candidate {
                deletion_id: Some(1),
                ..build_candidate(1, true, false, true)
            },
            build_candidate(2, true, true, true),
            build_candidate(3, true, true, false),
            build_candidate(4, true, false, true),
            build_candidate(5, false, true, false),
        ];
        assert_eq!(sort_offsets(candidates, &[2000]), [5, 4, 3, 2, 1]);
    }

    #[test]
    fn sort_leaves_no_gap_when_source_file_becomes_bulk() {
        let candidates = vec![
            build_candidate(1, true, false, false),
            Candidate {
                path_index: 1,
                ..build_candidate(2, false, false, false)
            },
        ];
        assert_eq!(sort_offsets(candidates, &[2000]), [1, 2]);
    }

    #[test]
    fn sort_evicts_workspace_within_fair_share_last() {
        let candidates = vec![
            build_candidate(1, false, false, false),
            Candidate {
                workspace_index: 1,
                ..build_candidate(2, true, true, true)
            },
        ];
        assert_eq!(sort_offsets(candidates.clone(), &[300, 900]), [2, 1]);
        assert_eq!(sort_offsets(candidates, &[300, 400]), [2, 1]);
    }

    #[test]
    fn sort_reserves_single_deletion_before_mass_deletion() {
        let build_deleted = |offset: LogOffset| Candidate {
            deletion_id: Some(offset.min(2)),
            ..build_candidate(offset, true, true, true)
        };
        let offsets = sort_offsets((1..=50).map(build_deleted).collect(), &[2000]);
        assert_eq!(offsets.iter().position(|offset| *offset == 1), Some(38));
    }
}
