//! Expires versions and events. A path's oldest versions always expire first, except those that an audit log requires.

use std::{path::Path, sync::atomic::Ordering::SeqCst, time::Duration};

use belay_platform::failpoint::evaluate_failpoint;
use belay_proto::{FsPath, Timestamp};

use super::expiry::AuditedVersions;
use crate::{Journal, LogOffset, MaintenanceGuard, Result, Version, format::Record};

/// The maximum number of requests whose events one record expires.
const EVENT_EXPIRY_BATCH_SIZE: usize = 256;
/// Events and git heads are retained as long as versions, and at least this long.
const MIN_EVENT_RETENTION: Duration = Duration::from_hours(30 * 24);

/// A version expires if it is older than `max_age` and not among the newest `min_version_count` of its path.
///
/// All versions of a path expire `max_age` after its deletion.
#[derive(Clone, Copy, Debug)]
pub struct RetentionPolicy {
    pub max_age: Duration,
    pub min_version_count: usize,
}

impl Journal {
    /// Applies `policy` to `paths`, which have just received a version. Does nothing if maintenance is running.
    pub fn expire_paths<'a>(
        &self,
        paths: impl Iterator<Item = &'a Path>,
        policy: RetentionPolicy,
    ) -> Result<()> {
        let Some(_maintenance_guard) = self.try_lock_maintenance() else {
            return Ok(());
        };
        self.apply_retention(paths.map(|path| Ok(path.into())), policy)
            .map(drop)
    }

    /// Applies `policy` to `paths`, and returns the number of expired versions.
    fn apply_retention(
        &self,
        paths: impl Iterator<Item = Result<FsPath>>,
        policy: RetentionPolicy,
    ) -> Result<u64> {
        evaluate_failpoint("retention")?;
        let _rename_blocker = self.block_renames();
        let cutoff_time = self.compute_cutoff(policy.max_age);

        let mut expiry_cutoffs = Vec::new();
        for path in paths {
            let path = path?;
            let find_protected_offset =
                || find_oldest_protected(self.index.list_versions(&path), policy.min_version_count);
            let offsets = select_expired_offsets(
                self.index.list_older_versions(&path),
                cutoff_time,
                find_protected_offset,
            )?;

            if let Some(last_offset) = offsets.last() {
                expiry_cutoffs.push((path, *last_offset));
            }
        }

        self.remove_versions(expiry_cutoffs, AuditedVersions::Retain)
    }

    pub(super) fn compute_cutoff(&self, age: Duration) -> Timestamp {
        self.clock.lock().read_state().compute_cutoff(age)
    }
}

impl MaintenanceGuard<'_> {
    /// Applies `policy` to all paths and events, and returns the number of expired versions.
    pub fn expire_all(&self, policy: RetentionPolicy) -> Result<u64> {
        let journal = self.journal;
        let _rename_blocker = journal.block_renames();
        let paths = journal
            .index
            .list_subtree_heads(Path::new("/"))
            .map(|row| Ok(row?.0.into()));
        let cutoff_time = journal.compute_cutoff(policy.max_age);
        let expired_count = journal.apply_retention(paths, policy)?
            + self.expire_deleted_paths(cutoff_time)?
            + self.expire_deleted_workspaces(policy.max_age)?;

        self.expire_events(journal.compute_cutoff(policy.max_age.max(MIN_EVENT_RETENTION)))?;
        Ok(expired_count)
    }

    /// Removes each path's versions up to and including its offset, and the `is_purged` paths from all events.
    ///
    /// The next full compaction erases their bytes from the log, and [`Self::rewrite_index`] erases them from the index.
    pub fn purge_versions(
        &self,
        expiry_cutoffs: &[(FsPath, LogOffset)],
        is_purged: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        self.journal.needs_index_rebuild.store(true, SeqCst);
        self.journal.index.database.discard_stored_rows()?;
        self.journal.index.redact_event_paths(is_purged)?;
        self.journal.expire_versions(expiry_cutoffs)
    }

    /// Removes the events up to the first that is later than `cutoff_time`, and the git heads that precede them.
    pub(super) fn expire_events(&self, cutoff_time: Timestamp) -> Result<()> {
        let mut expired_offsets = Vec::new();
        for row in self.journal.index.list_events(0) {
            let (offset, request) = row?;
            if request.events.iter().any(|event| event.time > cutoff_time) {
                break;
            }
            expired_offsets.push(offset);
        }

        for batch in expired_offsets.chunks(EVENT_EXPIRY_BATCH_SIZE) {
            self.journal
                .append_record(Record::EventsExpired(batch[batch.len() - 1]))?;
        }
        Ok(())
    }
}

/// Returns the offset of the oldest of the newest `protected_count` versions, or the maximum offset if there is none.
///
/// `versions` is newest first. Only versions in which the path exists count, so deletions cannot displace content.
pub fn find_oldest_protected(
    mut versions: impl Iterator<Item = Result<Version>>,
    protected_count: usize,
) -> Result<LogOffset> {
    let mut oldest_offset = LogOffset::MAX;
    let mut remaining_count = protected_count;
    while remaining_count > 0
        && let Some(version) = versions.next().transpose()?
    {
        if version.entry.state.exists() {
            oldest_offset = version.offset;
            remaining_count -= 1;
        }
    }
    Ok(oldest_offset)
}

/// Returns the offsets of the expired versions among `older_versions`, which is oldest first.
///
/// `find_protected_offset` is called only if a version is at or before `cutoff_time`.
fn select_expired_offsets(
    older_versions: impl Iterator<Item = Result<Version>>,
    cutoff_time: Timestamp,
    find_protected_offset: impl FnOnce() -> Result<LogOffset>,
) -> Result<Vec<LogOffset>> {
    let mut offsets = Vec::new();
    for version in older_versions {
        let version = version?;
        if version.time > cutoff_time {
            break;
        }
        offsets.push(version.offset);
    }

    if !offsets.is_empty() {
        let protected_offset = find_protected_offset()?;
        offsets.retain(|offset| *offset < protected_offset);
    }
    Ok(offsets)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{PathState, VersionEntry};

    const PRESENT: PathState = PathState::Directory { mode: 0o755 };
    const ABSENT: PathState = PathState::Absent;

    /// Returns the expired offsets of a path with the times and states in `history`. Offsets count from 1.
    fn plan_expiry(
        history: &[(i64, PathState)],
        cutoff_time: i64,
        min_version_count: usize,
    ) -> Vec<LogOffset> {
        let build_version = |(offset, (time, state)): (LogOffset, &(i64, PathState))| Version {
            offset,
            change_id: None,
            time: Timestamp(*time),
            entry: VersionEntry::new(*state, &ABSENT),
        };
        let versions: Vec<Version> = (1..).zip(history).map(build_version).collect();

        let older_versions = versions[..versions.len() - 1].iter().cloned().map(Ok);
        let find_protected_offset =
            || find_oldest_protected(versions.iter().rev().cloned().map(Ok), min_version_count);
        select_expired_offsets(
            older_versions,
            Timestamp(cutoff_time),
            find_protected_offset,
        )
        .unwrap()
    }

    #[test]
    fn retention_expires_only_versions_that_exceed_both_limits() {
        let history = [(10, PRESENT), (20, PRESENT), (30, PRESENT), (40, PRESENT)];

        assert_eq!(plan_expiry(&history, 20, 1), [1, 2]);
        assert_eq!(plan_expiry(&history, 99, 3), [1]);
        assert!(plan_expiry(&history, 9, 1).is_empty());
    }

    #[test]
    fn retention_retains_last_content_when_path_is_deleted() {
        assert_eq!(
            plan_expiry(&[(10, PRESENT), (20, PRESENT), (30, ABSENT)], 99, 1),
            [1]
        );
    }

    #[test]
    fn retention_leaves_no_gap_when_times_are_not_monotonic() {
        assert_eq!(
            plan_expiry(
                &[(10, PRESENT), (90, PRESENT), (20, PRESENT), (95, PRESENT)],
                50,
                1
            ),
            [1]
        );
    }
}
