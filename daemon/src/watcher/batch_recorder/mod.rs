//! Reads scan candidates in batches, under their path locks, and records those that differ from the
//! journal.

mod database;

use std::{
    fs::File,
    io,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use belay_journal::{BlockPacking, FileStat, PathState, PendingChange, Version};
use belay_platform::{
    IoError, IoResultExt, directory_entry::is_not_found, failpoint::evaluate_failpoint, parallel,
};
use belay_proto::response::UntrackedReason;
use belay_text::encoding::is_text;
use rustix::io::Errno;

use self::database::{DatabaseScan, scan_database};
use super::{
    ProgressCallback, WatchError,
    bulk::BulkScanPolicy,
    candidate::{ScanCandidate, ScanCandidates},
    debounce::{DebounceQueue, ScanDepth},
    rename_detection::RenameDetector,
};
use crate::{
    snapshot::{
        Database, LockedPaths, MAX_IGNORED_FILE_BYTES, MAX_SOURCE_FILE_BYTES, Observation,
        PathSnapshot, ReadLimits, Recorder, is_database_sidecar, open_with_readahead,
        read_open_file_with_limits, read_snapshot_with_limits,
    },
    workspace::ignore::TrackingDecision,
};

/// The paths of a batch are locked together and recorded in one frame, so its limits bound how long
/// an edit waits.
const MAX_BATCH_FILES: usize = 128;
const MAX_BATCH_BYTES: u64 = 1 << 20;
/// The extra cost in a batch of a file with a previous version, which is loaded as the delta base.
const DELTA_BASE_COST_BYTES: u64 = 48 << 10;
/// In a scan pass with at least this many files, small files share compressed blocks.
const MIN_FILES_FOR_SHARED_BLOCKS: usize = 2000;

/// The cause of a scan.
#[derive(Clone, Copy)]
pub enum ScanTrigger<'a> {
    /// A timer of the watch thread. No request is waiting, so a transient version can be skipped.
    Debounce,
    /// A request that waits for the current state of every path.
    Barrier(ProgressCallback<'a>),
}

/// Records the candidates of one scan pass in `change`.
pub struct BatchRecorder<'a> {
    pub recorder: &'a Recorder,
    pub change: &'a PendingChange,
    pub rename_detector: &'a RenameDetector,
    pub queue: &'a DebounceQueue,
    pub bulk_policy: &'a BulkScanPolicy<'a>,
    pub trigger: ScanTrigger<'a>,
    /// Set when a file with several hard links has changed.
    pub has_changed_hard_link: AtomicBool,
}

impl BatchRecorder<'_> {
    /// Records the removals, then the files, then the directories, with children before their
    /// parents.
    pub fn record_candidates(&self, candidates: &ScanCandidates) -> Result<(), WatchError> {
        let packing = if candidates.files.len() >= MIN_FILES_FOR_SHARED_BLOCKS {
            BlockPacking::Shared
        } else {
            BlockPacking::PerFile
        };
        // Unless a request is waiting, one core is reserved for the program that is writing the
        // files.
        let reserved_cores = usize::from(self.is_background_scan());

        parallel::map_in_background(
            reserved_cores,
            &split_into_batches(&candidates.removed),
            |batch| self.record_batch(batch, packing),
        )?;

        let total_bytes = sum_sizes(&candidates.files);
        let recorded_bytes = AtomicU64::new(0);
        parallel::map_in_background(
            reserved_cores,
            &split_into_batches(&candidates.files),
            |batch| {
                self.record_batch(batch, packing)
                    .inspect(|()| self.report_progress(batch, &recorded_bytes, total_bytes))
            },
        )?;

        if !candidates.directories.is_empty() {
            evaluate_failpoint("record_directories")?;
        }
        candidates
            .directories
            .rchunks(MAX_BATCH_FILES)
            .try_for_each(|batch| self.record_batch(batch, packing))
    }

    fn is_background_scan(&self) -> bool {
        matches!(self.trigger, ScanTrigger::Debounce)
    }

    /// Adds `batch` to `recorded_bytes`, and calls the progress callback if the percentage has
    /// increased.
    fn report_progress(
        &self,
        batch: &[ScanCandidate],
        recorded_bytes: &AtomicU64,
        total_bytes: u64,
    ) {
        let ScanTrigger::Barrier(progress) = self.trigger else {
            return;
        };

        let batch_bytes = sum_sizes(batch);
        let previous_bytes = recorded_bytes.fetch_add(batch_bytes, Relaxed);
        let current_bytes = previous_bytes + batch_bytes;
        let to_percent = |byte_count| 100 * byte_count / total_bytes.max(1);
        if to_percent(current_bytes) > to_percent(previous_bytes) {
            progress(current_bytes, total_bytes);
        }
    }

    fn record_batch(
        &self,
        batch: &[ScanCandidate],
        packing: BlockPacking,
    ) -> Result<(), WatchError> {
        if self.queue.is_closed() {
            return Err(WatchError::Interrupted);
        }

        let locked_paths = self
            .recorder
            .lock_paths(batch.iter().map(|candidate| candidate.path.as_path()));
        let files = open_with_readahead(batch.iter().map(|candidate| {
            let is_tracked_file =
                candidate.is_regular_file && candidate.decision == TrackingDecision::Track;
            is_tracked_file.then_some(candidate.path.as_path())
        }));
        let mut observations = Vec::with_capacity(batch.len());
        let mut baselines = Vec::new();
        for (candidate, file) in batch.iter().zip(files) {
            let Some(observation) = self.observe_candidate(&locked_paths, candidate, file)? else {
                continue;
            };
            if self.bulk_policy.is_baseline(candidate, &observation)? {
                baselines.push(observation);
            } else {
                observations.push(observation);
            }
        }
        if !baselines.is_empty() {
            self.recorder
                .record_baselines(&locked_paths, &mut baselines, packing)?;
        }
        self.recorder.record_observations(
            &locked_paths,
            &mut observations,
            self.change,
            packing,
        )?;
        drop(locked_paths);

        Ok(self.recorder.journal.start_writeback()?)
    }

    /// Returns the snapshot of `candidate`, or `None` for a database that was requeued or deferred.
    fn read_or_postpone(
        &self,
        candidate: &ScanCandidate,
        file: Option<File>,
        head: Option<&Version>,
    ) -> Result<Option<PathSnapshot>, IoError> {
        let path = &candidate.path;
        if is_database_sidecar(path) {
            return Ok(Some(PathSnapshot::without_content(PathState::Absent, None)));
        }
        let is_stored_file = candidate.is_regular_file
            && !matches!(candidate.decision, TrackingDecision::Exclude(_));
        let Some(database) = is_stored_file
            .then(|| Database::open(path, candidate.size))
            .flatten()
        else {
            return read_candidate(candidate, file, head).map(Some);
        };
        match scan_database(database, candidate, head, self.is_background_scan()) {
            Ok(DatabaseScan::Read(snapshot)) => return Ok(Some(*snapshot)),
            Ok(DatabaseScan::Busy) => self.queue.push_path(path.clone(), ScanDepth::Entry),
            Ok(DatabaseScan::Locked) => {
                self.recorder.locked_databases.lock().insert(path.clone());
                self.queue.push_path(path.clone(), ScanDepth::Entry);
            }
            Ok(DatabaseScan::Deferred) => self.bulk_policy.defer_file(path.clone()),
            Err(error) => return convert_read_error(error, candidate).map(Some),
        }
        Ok(None)
    }

    /// Reads `candidate`, from `file` if that is open. Returns `None` if the path was requeued or deferred.
    fn observe_candidate(
        &self,
        locked_paths: &LockedPaths,
        candidate: &ScanCandidate,
        file: Option<File>,
    ) -> Result<Option<Observation>, WatchError> {
        let journal = &self.recorder.journal;
        let head = journal.get_head(&candidate.path)?;
        let Some(snapshot) = self.read_or_postpone(candidate, file, head.as_ref())? else {
            return Ok(None);
        };
        self.recorder
            .locked_databases
            .lock()
            .remove(&candidate.path);
        let is_deleted_ignored_file = !snapshot.state.has_content()
            && !snapshot.state.exists()
            && head.as_ref().is_some_and(|head| head.entry.is_ignored);
        let mut observation = Observation {
            path: candidate.path.clone(),
            snapshot,
            head,
            is_parent_tracked: candidate.is_parent_tracked,
            is_ignored: candidate.decision.is_ignored() || is_deleted_ignored_file,
            moved_from: None,
        };

        if self.bulk_policy.needs_content(candidate, &observation) {
            if self.is_background_scan() {
                self.bulk_policy.defer_file(observation.path);
                return Ok(None);
            }
            self.bulk_policy
                .load_content(locked_paths, &mut observation)?;
        }

        let state = observation.snapshot.state;
        if observation.differs_from_head() {
            if self.is_background_scan()
                && let Some(previous_blob) = observation.get_previous_state().get_blob()
                && let Some(blob) = state.get_blob()
            {
                let is_truncated = previous_blob.size > 0 && blob.size == 0;
                if is_truncated && self.queue.defer_truncated_file(&candidate.path) {
                    return Ok(None);
                }
                self.queue.count_version(&candidate.path, candidate.size);
            }
            self.rename_detector
                .detect_rename(journal, &mut observation);
        }
        if self.is_background_scan() && !state.is_tracked() && observation.is_overwritten() {
            self.queue.count_version(&candidate.path, candidate.size);
        }
        if is_changed_hard_link(&observation) {
            self.has_changed_hard_link.store(true, Relaxed);
        }
        Ok(Some(observation))
    }
}

/// Returns whether `observation` is of a file with several hard links that can have been written.
fn is_changed_hard_link(observation: &Observation) -> bool {
    if !observation.snapshot.has_hard_links() {
        return false;
    }
    // The file can have been written through a new link before the scan found that link.
    if observation.get_previous_state() == PathState::Absent && observation.moved_from.is_none() {
        return true;
    }

    let get_size_and_mtime = |stat: Option<FileStat>| stat.map(|stat| (stat.size, stat.mtime));
    observation.head.as_ref().is_some_and(|head| {
        head.entry.state.has_content()
            && (get_size_and_mtime(head.entry.stat)
                != get_size_and_mtime(observation.snapshot.stat)
                || observation.differs_from_head())
    })
}

/// Returns the snapshot to record for `candidate`. It is untracked if the content is excluded,
/// unreadable or too large.
fn read_candidate(
    candidate: &ScanCandidate,
    file: Option<File>,
    head: Option<&Version>,
) -> Result<PathSnapshot, IoError> {
    let (max_bytes, rejection_reason) = match candidate.decision {
        TrackingDecision::Track => (MAX_SOURCE_FILE_BYTES, UntrackedReason::TooLarge),
        TrackingDecision::TrackBulk if candidate.is_regular_file => (0, UntrackedReason::Gitignore),
        TrackingDecision::TrackIgnored | TrackingDecision::TrackBulk => {
            (MAX_IGNORED_FILE_BYTES, UntrackedReason::Gitignore)
        }
        TrackingDecision::Exclude(reason) => return Ok(stat_excluded_path(candidate, reason)),
    };

    // A stored file remains tracked, whatever its size or type, until another program changes it. A
    // large file is not hashed if its metadata already shows a write.
    let head_blob = head.and_then(|head| head.entry.state.get_blob());
    let is_large_and_written = candidate.size > MAX_SOURCE_FILE_BYTES
        && head
            .and_then(|head| head.entry.stat)
            .is_some_and(|recorded| {
                rustix::fs::lstat(&candidate.path)
                    .is_ok_and(|current| recorded.has_other_content(&FileStat::from_stat(&current)))
            });
    let max_file_bytes = match head_blob {
        Some(blob) if blob.size == candidate.size && !is_large_and_written => {
            blob.size.max(max_bytes)
        }
        _ => max_bytes,
    };
    let limits = ReadLimits {
        max_file_bytes,
        max_buffered_bytes: MAX_SOURCE_FILE_BYTES,
    };
    let result = match file {
        Some(file) => read_open_file_with_limits(file, limits),
        None => read_snapshot_with_limits(&candidate.path, limits),
    };
    let mut snapshot = result.or_else(|error| convert_read_error(error, candidate))?;
    snapshot.close_if_buffered();

    let blob = snapshot.state.get_blob();
    let is_oversized = blob.is_some_and(|blob| blob.size > max_bytes);
    let is_ignored_binary = candidate.decision == TrackingDecision::TrackIgnored
        && snapshot
            .content
            .as_bytes()
            .is_some_and(|bytes| !is_text(bytes));
    if snapshot.state == PathState::Untracked(UntrackedReason::TooLarge)
        || (is_oversized || is_ignored_binary) && blob != head_blob
    {
        return Ok(PathSnapshot::without_content(
            PathState::Untracked(rejection_reason),
            snapshot.raw_stat,
        ));
    }
    Ok(snapshot)
}

/// Returns the snapshot of an unreadable file, unless `error` is a temporary lack of resources.
fn convert_read_error(
    error: io::Error,
    candidate: &ScanCandidate,
) -> Result<PathSnapshot, IoError> {
    if is_resource_exhaustion(&error) {
        return Err(error).with_path_context("read", &candidate.path);
    }
    Ok(PathSnapshot::without_content(
        PathState::Untracked(UntrackedReason::Unreadable),
        None,
    ))
}

/// Returns a snapshot that is absent or untracked for `reason`, without reading the content of
/// `candidate`.
fn stat_excluded_path(candidate: &ScanCandidate, reason: UntrackedReason) -> PathSnapshot {
    let stat = rustix::fs::lstat(&candidate.path).map_err(io::Error::from);
    let state = if stat.as_ref().is_err_and(is_not_found) {
        PathState::Absent
    } else {
        PathState::Untracked(reason)
    };

    // The metadata of an excluded file reveals a later overwrite.
    let should_record_stat = candidate.is_regular_file && reason == UntrackedReason::Belayignore;
    PathSnapshot::without_content(state, stat.ok().filter(|_| should_record_stat))
}

/// Returns whether `error` is a lack of file descriptors or memory, which does not mean that the
/// file is unreadable.
fn is_resource_exhaustion(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM)
    )
}

/// Splits `candidates` at [`MAX_BATCH_FILES`] and [`MAX_BATCH_BYTES`]. A larger file forms a batch
/// of its own.
fn split_into_batches(mut candidates: &[ScanCandidate]) -> Vec<&[ScanCandidate]> {
    let mut batches = Vec::new();
    while !candidates.is_empty() {
        let mut batch_bytes = 0;
        let fits_in_batch = |candidate: &&ScanCandidate| {
            let has_delta_base = candidate.is_regular_file && candidate.content_change_id.is_some();
            batch_bytes += candidate.size
                + if has_delta_base {
                    DELTA_BASE_COST_BYTES
                } else {
                    0
                };
            batch_bytes <= MAX_BATCH_BYTES
        };
        let batch_len = candidates
            .iter()
            .take(MAX_BATCH_FILES)
            .take_while(fits_in_batch)
            .count();

        let (batch, remainder) = candidates.split_at(batch_len.max(1));
        batches.push(batch);
        candidates = remainder;
    }
    batches
}

/// Returns the total size of the `candidates` that are small enough to be read.
fn sum_sizes(candidates: &[ScanCandidate]) -> u64 {
    candidates
        .iter()
        .map(|candidate| candidate.size)
        .filter(|size| *size <= MAX_SOURCE_FILE_BYTES)
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_batch_lengths(sizes: &[u64]) -> Vec<usize> {
        let create_candidate = |&size| ScanCandidate {
            path: "/file".into(),
            file_name_offset: 1,
            decision: TrackingDecision::Track,
            is_parent_tracked: true,
            is_regular_file: true,
            size,
            content_change_id: None,
        };
        let candidates: Vec<_> = sizes.iter().map(create_candidate).collect();
        split_into_batches(&candidates)
            .into_iter()
            .map(<[_]>::len)
            .collect()
    }

    #[test]
    fn split_into_batches_limits_file_count_and_size() {
        assert_eq!(
            get_batch_lengths(&[1; MAX_BATCH_FILES + 1]),
            [MAX_BATCH_FILES, 1]
        );
        assert_eq!(
            get_batch_lengths(&[1, 1, MAX_BATCH_BYTES + 1, 1]),
            [2, 1, 1]
        );
    }
}
