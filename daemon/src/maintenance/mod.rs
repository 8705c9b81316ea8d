//! The background work that no request waits for: syncing outcomes, late writes, retention and compaction.

mod external_content;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use belay_journal::{CompactionMode, EvictionStats, Journal, JournalError};
use belay_platform::{allocator::release_free_memory, failpoint::evaluate_failpoint};
use parking_lot::Mutex;

use self::external_content::release_external_content;
use crate::{
    budget::StoreBudget,
    config::SharedConfig,
    health::{HealthWarnings, MaintenanceSignal},
    snapshot::Recorder,
    watcher::{WatchError, Watcher},
    workspace::WorkspaceRegistry,
    writer::Writer,
};

/// The delay between a write and the sync of its outcome. Writes during the delay share that sync.
const SYNC_DELAY: Duration = Duration::from_millis(50);
/// The idle time after which memory is released, and the interval at which replaced files are checked.
const IDLE_DELAY: Duration = Duration::from_secs(1);
const INITIAL_RETENTION_DELAY: Duration = Duration::from_mins(5);
const RETENTION_INTERVAL: Duration = Duration::from_hours(6);
/// The percentage of the journal's limit from which the eviction of audit logs is announced.
const AUDIT_WARNING_PERCENT: u64 = 60;
const RETRY_DELAY: Duration = Duration::from_mins(1);

pub struct MaintenanceParts {
    pub journal: Arc<Journal>,
    pub recorder: Recorder,
    pub workspaces: Arc<WorkspaceRegistry>,
    pub writer: Arc<Writer>,
    pub watcher: Arc<Watcher>,
    pub budget: Arc<StoreBudget>,
    pub config: Arc<SharedConfig>,
    pub health: Arc<HealthWarnings>,
    pub signal: Arc<MaintenanceSignal>,
}

pub struct Maintenance {
    parts: MaintenanceParts,
    /// What `max_store` has evicted since the daemon started.
    eviction_stats: Mutex<EvictionStats>,
    /// If the current versions alone exceed `max_store`, the store size at which eviction is tried again.
    retry_at_bytes: AtomicU64,
}

impl Maintenance {
    pub fn new(parts: MaintenanceParts) -> Arc<Self> {
        Arc::new(Self {
            parts,
            eviction_stats: Mutex::default(),
            retry_at_bytes: AtomicU64::new(0),
        })
    }

    pub fn spawn_thread(self: &Arc<Self>) -> io::Result<()> {
        let maintenance = self.clone();
        thread::Builder::new()
            .name("maintenance".into())
            .spawn(move || maintenance.run_loop())
            .map(drop)
    }

    /// Runs retention and compaction, enforces `max_store`, and returns the number of versions removed.
    pub fn collect_garbage(&self, mode: CompactionMode) -> Result<u64, JournalError> {
        let journal = &self.parts.journal;
        self.release_displaced_content();
        let guard = journal.lock_maintenance();
        let config = self.parts.config.get_current();
        let policy = config.get_retention_policy();
        let expired_count = guard.expire_all(policy)?;
        guard.compact(mode)?;
        guard.compact_index();

        let limit = self.parts.budget.get_journal_limit();
        let is_over_limit = journal.get_counted_bytes(limit) > limit;
        let evicted = if is_over_limit {
            guard.enforce_size_limit(limit, policy)?
        } else {
            EvictionStats::default()
        };
        let store_bytes = journal.get_counted_bytes(limit);
        self.retry_at_bytes.store(
            if evicted.is_over_limit {
                store_bytes + store_bytes / 10
            } else {
                0
            },
            SeqCst,
        );

        let mut total = self.eviction_stats.lock();
        total.version_count += evicted.version_count;
        total.has_evicted_protected |= evicted.has_evicted_protected;
        total.has_evicted_audited |= evicted.has_evicted_audited;
        total.is_over_limit = evicted.is_over_limit;
        Ok(expired_count + evicted.version_count)
    }

    /// Describes what `max_store` has evicted, if anything.
    pub fn get_size_limit_warning(&self) -> Option<String> {
        let EvictionStats {
            version_count,
            has_evicted_protected,
            is_over_limit,
            ..
        } = *self.eviction_stats.lock();
        let consequence = if is_over_limit {
            "the current versions alone exceed it, so few earlier versions are retained".into()
        } else if version_count == 0 {
            return None;
        } else if has_evicted_protected {
            format!(
                "{version_count} versions were evicted early, including some of their file's newest"
            )
        } else {
            format!("the {version_count} oldest versions were evicted early")
        };
        Some(format!(
            "the journal reached max_store: {consequence}. Raise it, or list large files in .belayignore"
        ))
    }

    /// Warns if `max_store` has evicted the audit log or the original of a fix, or is close to doing so.
    pub fn get_audit_log_warning(&self) -> Result<Option<String>, JournalError> {
        const REMEDY: &str =
            "Raise max_store, or save the logs with `belay audit RUN --report PATH`";
        if self.eviction_stats.lock().has_evicted_audited {
            return Ok(Some(format!(
                "the journal reached max_store, and the originals or audit logs of the oldest fixes were evicted. {REMEDY}"
            )));
        }

        let journal = &self.parts.journal;
        let limit = self.parts.budget.get_journal_limit();
        let threshold_bytes = limit / 100 * AUDIT_WARNING_PERCENT;
        let used_bytes = journal.get_counted_bytes(limit);
        let is_near_limit = used_bytes >= threshold_bytes
            && journal
                .estimate_permanent_bytes()?
                .is_some_and(|bytes| bytes >= threshold_bytes);
        Ok(is_near_limit.then(|| {
            format!("the journal uses {}% of max_store; at the limit, the originals and audit logs of the oldest fixes can be evicted. {REMEDY}", used_bytes * 100 / limit.max(1))
        }))
    }

    /// Releases the external and bulk content that exceeds its budget. That content must go before any source version.
    fn release_displaced_content(&self) {
        let MaintenanceParts {
            recorder,
            workspaces,
            budget,
            watcher,
            health,
            ..
        } = &self.parts;
        let result = release_external_content(recorder, workspaces, budget)
            .map_err(WatchError::from)
            .and_then(|()| watcher.get_bulk_store().release_displaced_files());
        health.update_warning("releasing bulk content", result);
    }

    fn run_loop(&self) {
        let MaintenanceParts {
            journal,
            recorder,
            writer,
            health,
            signal,
            ..
        } = &self.parts;
        let mut next_retention = Instant::now() + INITIAL_RETENTION_DELAY;
        let mut is_idle = false;
        thread::scope(|scope| {
            let mut collector: Option<thread::ScopedJoinHandle<()>> = None;
            loop {
                signal.wait_until(if is_idle {
                    next_retention
                } else {
                    Instant::now() + IDLE_DELAY
                });
                thread::sleep(SYNC_DELAY);
                let was_requested = signal.take_request();
                evaluate_failpoint("maintenance").ok();

                health.update_warning("syncing the journal", journal.sync_and_save_watermark());
                health.update_warning("flushing the index", journal.flush_index());
                health.update_warning("recording late writes", writer.record_late_writes());
                is_idle = !was_requested && !writer.has_monitored_files();
                if !was_requested {
                    release_free_memory();
                }

                let is_retention_due = Instant::now() >= next_retention;
                if is_retention_due {
                    next_retention = Instant::now() + RETENTION_INTERVAL;
                }
                let is_collecting = collector
                    .as_ref()
                    .is_some_and(|thread| !thread.is_finished());
                if !is_collecting && (is_retention_due || self.is_over_limit()) {
                    collector = Some(scope.spawn(|| self.collect_until_within_limit()));
                } else if !is_collecting && recorder.has_new_external_content.swap(false, SeqCst) {
                    collector = Some(scope.spawn(|| self.release_displaced_content()));
                } else if !is_collecting && journal.is_index_snapshot_due() {
                    collector = Some(scope.spawn(|| self.write_index_snapshot()));
                }
            }
        })
    }

    /// After a failure, sleeps before it returns, which delays the next attempt.
    fn collect_until_within_limit(&self) {
        while self
            .parts
            .health
            .update_warning(
                "retention",
                self.collect_garbage(CompactionMode::Incremental),
            )
            .is_none()
        {
            if !self.is_over_limit() {
                return self.parts.signal.request_maintenance();
            }
        }
        thread::sleep(RETRY_DELAY);
    }

    /// After a failure, sleeps before it returns, which delays the next attempt.
    fn write_index_snapshot(&self) {
        let result = self.parts.journal.lock_maintenance().write_index_snapshot();
        match self
            .parts
            .health
            .update_warning("writing the index snapshot", result)
        {
            None => self.parts.signal.request_maintenance(),
            Some(_) => thread::sleep(RETRY_DELAY),
        }
    }

    fn is_over_limit(&self) -> bool {
        let limit = self.parts.budget.get_journal_limit();
        self.parts.journal.get_counted_bytes(limit) > limit.max(self.retry_at_bytes.load(SeqCst))
    }
}
