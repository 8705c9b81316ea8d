//! Enforces the hard limit on the journal's size by evicting versions that the retention policy would retain.

use std::{collections::BTreeMap, path::PathBuf};

use belay_proto::Timestamp;

use super::{
    deleted_paths::Deletions,
    eviction_order::{Candidate, Reservation},
    expiry::AuditedVersions,
    index_rewrite::EMPTY_INDEX_BYTES,
};
use crate::{CompactionMode, Journal, LogOffset, MaintenanceGuard, Result, RetentionPolicy};

/// Eviction continues down to this percentage of the limit, so that the next edit does not trigger it again.
const TARGET_PERCENT: u64 = 75;
/// Replaces [`TARGET_PERCENT`] for protected and reserved versions, which are evicted only if the limit is exceeded.
const PROTECTED_TARGET_PERCENT: u64 = 90;
/// A plan is outdated once the log has grown by this percentage of the limit: the new versions may have to go first.
const MAX_GROWTH_PERCENT: u64 = 1;
/// Bounds the duration of one run while versions are recorded continuously.
const MAX_PLAN_COUNT: usize = 8;
/// An index of up to this size cannot be shrunk reliably.
const MIN_INDEX_BYTES: u64 = 4 * EMPTY_INDEX_BYTES;

/// The result of [`MaintenanceGuard::enforce_size_limit`].
#[derive(Clone, Copy, Debug, Default)]
pub struct EvictionStats {
    /// The number of evicted versions.
    pub version_count: u64,
    /// Whether an evicted version was among the newest `min_version_count` of its path.
    pub has_evicted_protected: bool,
    /// Whether an audit log required an evicted version.
    pub has_evicted_audited: bool,
    /// Whether the limit is still exceeded, because the heads of existing paths are never evicted.
    pub is_over_limit: bool,
}

/// Executes one eviction plan.
struct Evictor<'a> {
    guard: &'a MaintenanceGuard<'a>,
    limit: u64,
    paths: &'a [PathBuf],
    /// The number of workspace renames for which `paths` is valid.
    rename_count: usize,
    /// The end of the log when planning started.
    end_offset: LogOffset,
    batch_count: usize,
    stats: &'a mut EvictionStats,
}

impl Journal {
    /// Returns the number of bytes that count toward `limit`.
    ///
    /// This is the disk usage, except that an index of the minimum size counts for at most half of a very low `limit`.
    pub fn get_counted_bytes(&self, limit: u64) -> u64 {
        let exempt_bytes = match MIN_INDEX_BYTES.saturating_sub(limit / 2) {
            0 => 0,
            max_exempt_bytes => self.get_index_bytes().min(max_exempt_bytes),
        };
        self.get_disk_usage().saturating_sub(exempt_bytes)
    }
}

impl MaintenanceGuard<'_> {
    /// Evicts versions in the order of their priority until the journal is well under `limit` bytes.
    pub fn enforce_size_limit(&self, limit: u64, policy: RetentionPolicy) -> Result<EvictionStats> {
        self.reclaim_space()?;
        let mut stats = EvictionStats::default();
        for _ in 0..MAX_PLAN_COUNT {
            let previous_count = stats.version_count;
            let is_complete = self.run_eviction_plan(limit, policy, &mut stats)?;
            let is_over_limit = self.journal.get_counted_bytes(limit) > limit;
            // A small append can exceed the limit again, so only a plan without effect proves that it cannot be met.
            let is_exhausted = is_complete && stats.version_count == previous_count;
            if is_exhausted || !is_over_limit {
                return Ok(EvictionStats {
                    is_over_limit,
                    ..stats
                });
            }
        }
        // Maintenance runs again, because the journal still exceeds `limit`.
        Ok(stats)
    }

    /// Plans and executes an eviction, and adds it to `stats`. Returns `false` if the plan became outdated.
    fn run_eviction_plan(
        &self,
        limit: u64,
        policy: RetentionPolicy,
        stats: &mut EvictionStats,
    ) -> Result<bool> {
        let journal = self.journal;
        let rename_blocker = journal.block_renames();
        let rename_count = journal.index.count_renames();
        let end_offset = journal.log.get_end_offset();
        let plan = journal.plan_eviction(limit, policy)?;
        drop(rename_blocker);

        let mut evictor = Evictor {
            guard: self,
            limit,
            paths: &plan.paths,
            rename_count,
            end_offset,
            batch_count: 0,
            stats,
        };
        let unreserved_count = plan
            .candidates
            .partition_point(|candidate| candidate.priority.reservation == Reservation::None);
        let (unreserved, reserved) = plan.candidates.split_at(unreserved_count);
        evictor.evict_candidates(unreserved)?;
        if evictor.is_plan_outdated() {
            return Ok(false);
        }

        if evictor.get_excess_bytes(100) > 0 {
            self.expire_events(Timestamp::now())?;
            self.reclaim_space()?;
        }
        // Reserved versions are retained if evicting all of them would not meet the limit either.
        if evictor.get_excess_bytes(100)
            <= reserved.iter().map(|candidate| candidate.freed_bytes).sum()
        {
            evictor.evict_candidates(reserved)?;
        }
        Ok(!evictor.has_renames() && !evictor.has_log_grown())
    }

    fn reclaim_space(&self) -> Result<()> {
        self.compact(CompactionMode::Full)?;
        self.compact_index();
        Ok(())
    }
}

impl Evictor<'_> {
    /// Evicts a prefix of `candidates` in batches of equal priority, and measures the journal after each batch.
    fn evict_candidates(&mut self, mut candidates: &[Candidate]) -> Result<()> {
        while let Some(first_candidate) = candidates.first() {
            let priority = first_candidate.priority;
            let is_expendable = !priority.is_protected && priority.reservation == Reservation::None;
            let excess_bytes = match is_expendable {
                _ if first_candidate.is_audited() => self.get_excess_bytes(100),
                true => self.get_excess_bytes(TARGET_PERCENT),
                false if self.get_excess_bytes(100) > 0 => {
                    self.get_excess_bytes(PROTECTED_TARGET_PERCENT)
                }
                false => 0,
            };
            let mut freed_bytes = 0;
            let batch_len = candidates
                .iter()
                .take_while(|candidate| {
                    let is_required = freed_bytes < excess_bytes;
                    freed_bytes += candidate.freed_bytes;
                    is_required && candidate.can_share_batch(first_candidate)
                })
                .count();

            let rename_blocker = self.guard.journal.block_renames();
            if batch_len == 0 || self.is_plan_outdated() {
                break;
            }
            let (batch, remaining) = candidates.split_at(batch_len);
            candidates = remaining;
            let evicted_count = self.evict_batch(batch)?;
            drop(rename_blocker);

            if evicted_count > 0 {
                self.batch_count += 1;
                self.stats.version_count += evicted_count;
                self.stats.has_evicted_protected |= batch
                    .iter()
                    .any(|candidate| candidate.priority.is_protected);
                self.stats.has_evicted_audited |= first_candidate.is_audited();
                self.guard.reclaim_space()?;
            }
        }
        Ok(())
    }

    /// Removes the versions in `batch` and the events that precede its source versions. Returns the version count.
    fn evict_batch(&self, batch: &[Candidate]) -> Result<u64> {
        let mut offsets_by_path = BTreeMap::new();
        let mut deletions = Deletions::new();
        for candidate in batch {
            let path = &self.paths[candidate.path_index];
            if candidate.is_head() {
                deletions.insert(path.clone(), candidate.offset);
            } else {
                offsets_by_path.insert(path.as_path(), candidate.offset);
            }
        }

        let source_candidates = batch
            .iter()
            .filter(|candidate| candidate.priority.is_source);
        if let Some(cutoff_time) = source_candidates.map(|candidate| candidate.time).max() {
            self.guard.expire_events(cutoff_time)?;
        }
        let expiry_cutoffs = offsets_by_path
            .into_iter()
            .map(|(path, offset)| (path.into(), offset));
        let audited_versions = if batch.iter().all(Candidate::is_audited) {
            AuditedVersions::Remove
        } else {
            AuditedVersions::Retain
        };
        Ok(self
            .guard
            .journal
            .remove_versions(expiry_cutoffs, audited_versions)?
            + self
                .guard
                .remove_deleted_paths(deletions, audited_versions)?)
    }

    /// Returns the number of bytes by which the planned data exceeds `percent` percent of the limit.
    fn get_excess_bytes(&self, percent: u64) -> u64 {
        let target_bytes = self.limit - self.limit / 100 * (100 - percent);
        self.guard
            .journal
            .get_counted_bytes(self.limit)
            .saturating_sub(target_bytes.saturating_add(self.get_appended_bytes()))
    }

    /// Growth never cancels the first batch, so that eviction makes progress during continuous writes.
    fn is_plan_outdated(&self) -> bool {
        self.has_renames() || self.batch_count > 0 && self.has_log_grown()
    }

    fn has_renames(&self) -> bool {
        self.guard.journal.index.count_renames() != self.rename_count
    }

    fn has_log_grown(&self) -> bool {
        self.get_appended_bytes() > self.limit / 100 * MAX_GROWTH_PERCENT
    }

    fn get_appended_bytes(&self) -> u64 {
        self.guard.journal.log.get_end_offset() - self.end_offset
    }
}
