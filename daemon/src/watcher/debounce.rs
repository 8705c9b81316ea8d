//! Delays the scan of each dirty path until its writes pause, and rate-limits frequently written
//! files.
//!
//! [`DebounceState`] holds the logic and takes the time as a parameter. [`DebounceQueue`] adds the
//! clock and the lock.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::scheduler::{Scheduler, TaskId};

/// A path is read once it has had no event for this long.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(20);
/// A path with continuous events is read this long after its first one.
const MAX_DEBOUNCE_DELAY: Duration = Duration::from_secs(1);
/// The minimum time between two scans, so that many events are read in one batch.
pub const MIN_SCAN_INTERVAL: Duration = Duration::from_millis(5);
/// A file is rate-limited after this many versions. Each MiB of a version counts as one more
/// version.
const RATE_LIMIT_VERSION_COUNT: u64 = 100;
/// A file's version count is reset once the file has been idle for this long.
const RATE_LIMIT_RESET_INTERVAL: Duration = Duration::from_secs(30);
/// The delay between versions of a rate-limited file. Each further version multiplies it by
/// [`BACKOFF_FACTOR`].
const INITIAL_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_mins(10);
const BACKOFF_FACTOR: f64 = 1.25;
/// Prevents an overflow. The backoff reaches [`MAX_BACKOFF`] at a smaller exponent.
const MAX_BACKOFF_EXPONENT: u64 = 40;
/// The number of map entries that stay allocated after a burst of events.
const RETAINED_CAPACITY: usize = 256;

/// A path that must be compared with the journal.
#[derive(Clone, Debug, PartialEq)]
pub struct DirtyPath {
    pub path: PathBuf,
    pub depth: ScanDepth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScanDepth {
    Entry,
    /// The entry and, if it is a directory, all descendants.
    Recursive,
}

/// The dirty paths of one workspace, shared by its event handler and its scans.
#[derive(Default)]
pub struct DebounceQueue {
    state: Mutex<DebounceState>,
    /// The task that scans the ready paths.
    scan_task: OnceLock<(Arc<Scheduler>, TaskId)>,
}

#[derive(Default)]
struct DebounceState {
    pending_paths: HashMap<PathBuf, PendingPath>,
    write_rates: HashMap<PathBuf, WriteRate>,
    /// When the expired entries of `write_rates` were last removed.
    last_prune: Option<Instant>,
    /// The truncated files that were deferred once, and have had no event since.
    deferred_files: HashSet<PathBuf>,
    is_closed: bool,
}

struct PendingPath {
    depth: ScanDepth,
    first_event: Instant,
    /// In the future for a deferred truncated file.
    last_event: Instant,
    /// The end of the backoff, if the file is rate-limited.
    backoff_deadline: Option<Instant>,
    is_renamed: bool,
}

/// The versions of one file since it was last idle.
struct WriteRate {
    weighted_version_count: u64,
    last_version: Instant,
}

impl DirtyPath {
    pub fn from_subtree(root: &Path) -> Self {
        Self {
            path: root.into(),
            depth: ScanDepth::Recursive,
        }
    }

    /// Returns whether this is a recursive scan of exactly `root`.
    pub fn is_subtree(&self, root: &Path) -> bool {
        self.path == root && self.depth == ScanDepth::Recursive
    }
}

impl DebounceQueue {
    pub fn push_path(&self, path: PathBuf, depth: ScanDepth) {
        self.push_event(path, |pending| pending.depth = pending.depth.max(depth));
    }

    /// Adds the source or the destination of a rename.
    pub fn push_renamed_path(&self, path: PathBuf) {
        self.push_event(path, |pending| {
            pending.depth = ScanDepth::Recursive;
            pending.is_renamed = true;
        });
    }

    /// Requeues a file that was truncated to zero bytes, since a write usually follows.
    ///
    /// Returns `false` if `path` was deferred already and no write followed, so the empty file must
    /// be recorded.
    pub fn defer_truncated_file(&self, path: &Path) -> bool {
        self.state.lock().defer_truncated_file(path, Instant::now())
    }

    /// Counts a new version of `size` bytes toward the rate limit of `path`.
    pub fn count_version(&self, path: &Path, size: u64) {
        self.state.lock().count_version(path, size, Instant::now());
    }

    /// Makes new events schedule the task `id`, and runs it once now.
    pub fn set_scan_task(&self, scheduler: Arc<Scheduler>, id: TaskId) {
        self.scan_task.get_or_init(|| (scheduler, id));
        self.schedule_scan(Instant::now());
    }

    /// Makes the scan task run at `due_time` or earlier.
    pub fn schedule_scan(&self, due_time: Instant) {
        if let Some((scheduler, id)) = self.scan_task.get() {
            scheduler.schedule_task(*id, due_time);
        }
    }

    /// Returns the earliest time at which a pending path is ready.
    pub fn get_next_deadline(&self) -> Option<Instant> {
        let state = self.state.lock();
        let pending_paths = state.pending_paths.values();
        pending_paths.map(PendingPath::get_deadline).min()
    }

    /// Removes and returns the paths whose delay has ended.
    pub fn take_ready(&self) -> Vec<DirtyPath> {
        self.state.lock().take_ready(Instant::now())
    }

    /// Removes and returns all paths, ready or not.
    pub fn take_all(&self) -> Vec<DirtyPath> {
        let mut state = self.state.lock();
        state.deferred_files.clear();
        state.take_matching(Instant::now(), |_, _| true)
    }

    /// Removes and returns the renamed paths that no longer exist, ready or not.
    pub fn take_rename_sources(&self) -> Vec<DirtyPath> {
        self.state
            .lock()
            .take_matching(Instant::now(), |path, pending| {
                pending.is_renamed && path.symlink_metadata().is_err()
            })
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.schedule_scan(Instant::now());
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    fn push_event(&self, path: PathBuf, update: impl FnOnce(&mut PendingPath)) {
        let mut state = self.state.lock();
        let now = Instant::now();
        if state.needs_wakeup(&path, now) {
            self.schedule_scan(now + DEBOUNCE_DELAY);
        }
        update(state.add_event(path, now));
    }
}

impl DebounceState {
    /// Returns whether an event for `path` can make the next scan due earlier than it is
    /// scheduled.
    fn needs_wakeup(&self, path: &Path, now: Instant) -> bool {
        let is_postponed =
            |pending: &PendingPath| pending.backoff_deadline.is_some() || pending.last_event > now;
        self.deferred_files.contains(path)
            || !self.pending_paths.contains_key(path)
                && self.pending_paths.values().all(is_postponed)
    }

    fn add_event(&mut self, path: PathBuf, now: Instant) -> &mut PendingPath {
        self.deferred_files.remove(&path);
        let backoff_deadline = self
            .write_rates
            .get(&path)
            .and_then(|rate| rate.get_backoff_deadline(now));
        let pending = self.pending_paths.entry(path).or_insert(PendingPath {
            backoff_deadline,
            ..PendingPath::new(now)
        });
        pending.last_event = now;
        pending
    }

    fn defer_truncated_file(&mut self, path: &Path, now: Instant) -> bool {
        if self.deferred_files.remove(path) {
            return false;
        }

        self.pending_paths.entry(path.into()).or_insert_with(|| {
            self.deferred_files.insert(path.into());
            PendingPath {
                last_event: now + MAX_DEBOUNCE_DELAY,
                ..PendingPath::new(now)
            }
        });
        true
    }

    fn count_version(&mut self, path: &Path, size: u64, now: Instant) {
        let rate = self.write_rates.entry(path.into()).or_insert(WriteRate {
            weighted_version_count: 0,
            last_version: now,
        });
        rate.weighted_version_count += 1 + (size >> 20);
        rate.last_version = now;
    }

    fn take_ready(&mut self, now: Instant) -> Vec<DirtyPath> {
        self.take_matching(now, |_, pending| {
            pending.get_deadline() <= now + MIN_SCAN_INTERVAL
        })
    }

    fn take_matching(
        &mut self,
        now: Instant,
        predicate: impl Fn(&Path, &PendingPath) -> bool,
    ) -> Vec<DirtyPath> {
        self.prune_write_rates(now);

        let mut dirty_paths = Vec::new();
        for (path, pending) in self
            .pending_paths
            .extract_if(|path, pending| predicate(path, pending))
        {
            if self
                .write_rates
                .get(&path)
                .is_some_and(|rate| pending.was_idle_since(rate.last_version, now))
            {
                self.write_rates.remove(&path);
            }
            dirty_paths.push(DirtyPath {
                path,
                depth: pending.depth,
            });
        }
        self.pending_paths.shrink_to(RETAINED_CAPACITY);
        dirty_paths
    }

    /// Removes the write rates of idle files, at most once every [`MAX_DEBOUNCE_DELAY`].
    fn prune_write_rates(&mut self, now: Instant) {
        if self
            .last_prune
            .is_some_and(|last_prune| now - last_prune <= MAX_DEBOUNCE_DELAY)
        {
            return;
        }

        self.write_rates
            .retain(|path, rate| self.pending_paths.contains_key(path) || !rate.is_expired(now));
        self.write_rates.shrink_to(RETAINED_CAPACITY);
        self.last_prune = Some(now);
    }
}

impl PendingPath {
    fn new(now: Instant) -> Self {
        Self {
            depth: ScanDepth::Entry,
            first_event: now,
            last_event: now,
            backoff_deadline: None,
            is_renamed: false,
        }
    }

    /// Returns whether the path was idle for [`RATE_LIMIT_RESET_INTERVAL`], before or after its
    /// pending events.
    fn was_idle_since(&self, last_version: Instant, now: Instant) -> bool {
        self.first_event.saturating_duration_since(last_version) >= RATE_LIMIT_RESET_INTERVAL
            || now.saturating_duration_since(self.last_event) + MIN_SCAN_INTERVAL
                >= RATE_LIMIT_RESET_INTERVAL
    }

    /// Returns the time at which the path is ready. A backoff ends early once the file is idle.
    fn get_deadline(&self) -> Instant {
        let debounce_deadline =
            (self.last_event + DEBOUNCE_DELAY).min(self.first_event + MAX_DEBOUNCE_DELAY);
        match self.backoff_deadline {
            Some(backoff_deadline) => backoff_deadline
                .min(self.last_event + RATE_LIMIT_RESET_INTERVAL)
                .max(debounce_deadline),
            None => debounce_deadline,
        }
    }
}

impl WriteRate {
    fn is_expired(&self, now: Instant) -> bool {
        now - self.last_version >= RATE_LIMIT_RESET_INTERVAL
    }

    /// Returns the earliest time for the next version, or `None` if the file is not rate-limited.
    fn get_backoff_deadline(&self, now: Instant) -> Option<Instant> {
        if self.is_expired(now) {
            return None;
        }

        let excess_count = self
            .weighted_version_count
            .checked_sub(RATE_LIMIT_VERSION_COUNT)?;
        let multiplier = BACKOFF_FACTOR.powi(excess_count.min(MAX_BACKOFF_EXPONENT) as i32);
        Some(self.last_version + INITIAL_BACKOFF.mul_f64(multiplier).min(MAX_BACKOFF))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATH: &str = "/project/file";

    /// Adds an event for [`PATH`] at `now`, and returns the delay until the path is ready.
    fn add_event(state: &mut DebounceState, now: Instant) -> Duration {
        state.add_event(PATH.into(), now).get_deadline() - now
    }

    #[test]
    fn take_ready_returns_path_once_after_debounce_delay() {
        let mut state = DebounceState::default();
        let start = Instant::now();
        add_event(&mut state, start);

        assert_eq!(state.take_ready(start), []);
        assert_eq!(
            state.take_ready(start + DEBOUNCE_DELAY),
            [DirtyPath {
                path: PATH.into(),
                depth: ScanDepth::Entry
            }]
        );
        assert_eq!(state.take_ready(start + MAX_DEBOUNCE_DELAY), []);
    }

    #[test]
    fn add_event_extends_delay_up_to_maximum() {
        let mut state = DebounceState::default();
        let start = Instant::now();
        add_event(&mut state, start);

        assert_eq!(
            add_event(&mut state, start + DEBOUNCE_DELAY / 2),
            DEBOUNCE_DELAY
        );
        assert_eq!(
            add_event(&mut state, start + MAX_DEBOUNCE_DELAY),
            Duration::ZERO
        );
    }

    #[test]
    fn add_event_backs_off_only_when_rate_limit_is_reached() {
        let start = Instant::now();
        for (weighted_version_count, idle_time, expected_delay) in [
            (RATE_LIMIT_VERSION_COUNT - 1, Duration::ZERO, DEBOUNCE_DELAY),
            (RATE_LIMIT_VERSION_COUNT, Duration::ZERO, INITIAL_BACKOFF),
            (
                RATE_LIMIT_VERSION_COUNT + 1,
                Duration::ZERO,
                INITIAL_BACKOFF * 5 / 4,
            ),
            (10_000, Duration::ZERO, RATE_LIMIT_RESET_INTERVAL),
            (10_000, RATE_LIMIT_RESET_INTERVAL, DEBOUNCE_DELAY),
        ] {
            let mut state = DebounceState::default();
            state.count_version(PATH.as_ref(), (weighted_version_count - 1) << 20, start);
            assert_eq!(add_event(&mut state, start + idle_time), expected_delay);
        }
    }

    #[test]
    fn defer_truncated_file_defers_once_when_no_write_follows() {
        let mut state = DebounceState::default();
        let start = Instant::now();
        let deadline = start + MAX_DEBOUNCE_DELAY;

        assert!(state.defer_truncated_file(PATH.as_ref(), start));
        assert_eq!(state.take_ready(start + DEBOUNCE_DELAY), []);
        assert_eq!(state.take_ready(deadline).len(), 1);
        assert!(!state.defer_truncated_file(PATH.as_ref(), deadline));
    }

    #[test]
    fn add_event_restores_normal_delay_when_file_was_deferred() {
        let mut state = DebounceState::default();
        let start = Instant::now();
        state.defer_truncated_file(PATH.as_ref(), start);

        assert!(state.needs_wakeup(PATH.as_ref(), start));
        assert_eq!(add_event(&mut state, start), DEBOUNCE_DELAY);
    }
}
