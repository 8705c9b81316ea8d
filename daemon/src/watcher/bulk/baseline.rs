//! Stores the content of the bulk files whose metadata a scan has recorded. These versions belong to no change.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use belay_journal::{BlockPacking, PathState, VersionEntry};
use belay_proto::response::UntrackedReason;

use super::{BulkStore, catalog::is_storable_state};
use crate::{
    snapshot::{LockedPaths, Observation, PathSnapshot, ReadLimits, read_version},
    watcher::WatchError,
    workspace::Exclusions,
};

/// The limits of the work that delays the start of a command or a tool call.
const MAX_INTERACTIVE_DURATION: Duration = Duration::from_millis(1500);
const MAX_INTERACTIVE_FILE_BYTES: u64 = 128 << 20;
/// The paths of a batch are locked together and recorded in one frame.
const MAX_BATCH_FILES: usize = 128;
const MAX_BATCH_BYTES: u64 = 4 << 20;
/// The longest sleep of the background thread. It bounds the delay after a failure or a change of `max_store`.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

/// How much pending content a request waits for.
#[derive(Clone, Copy, PartialEq)]
pub enum BaselineLimit {
    /// The smallest files, for a bounded time.
    Interactive,
    Unlimited,
}

impl BulkStore {
    /// Durably stores the pending files under `directory`, smallest first.
    pub fn store_pending_files(
        &self,
        directory: &Path,
        limit: BaselineLimit,
    ) -> Result<(), WatchError> {
        let mut files = self.list_pending_files(directory);
        let is_interactive = limit == BaselineLimit::Interactive;
        files.retain(|(_, size)| !is_interactive || *size <= MAX_INTERACTIVE_FILE_BYTES);
        self.store_files(
            &files,
            is_interactive.then(|| Instant::now() + MAX_INTERACTIVE_DURATION),
        )
    }

    /// Stores each pending file when it is due. It runs until the process exits.
    pub(in crate::watcher) fn run_baseline_loop(
        &self,
        report_result: impl Fn(Result<(), WatchError>),
    ) {
        loop {
            let now = Instant::now();
            let mut wakeup_time = now + RETRY_INTERVAL;
            let mut catalog = self.catalog.lock();
            let files = catalog.list_pending_files(self.get_budget(), |_, file| {
                wakeup_time = wakeup_time.min(file.due_time);
                file.due_time <= now
            });
            if files.is_empty() {
                self.catalog_changed.wait_until(&mut catalog, wakeup_time);
                continue;
            }
            drop(catalog);

            // The deadline lets a new small file precede the remaining large ones.
            let result = self.store_files(&files, Some(now + MAX_INTERACTIVE_DURATION));
            let has_failed = result.is_err();
            report_result(result);
            if has_failed {
                std::thread::sleep(RETRY_INTERVAL);
            }
        }
    }

    /// Reads `path`, and stores its content at once if it is too large to buffer.
    ///
    /// Returns `None` if it is not a readable regular file, or if it was modified while it was stored.
    pub(super) fn read_content(
        &self,
        locked_paths: &LockedPaths,
        path: &Path,
    ) -> Result<Option<PathSnapshot>, WatchError> {
        // The head of a file that cannot be read stays untracked, which `status` and `undo` report.
        let Some(mut snapshot) = read_version(path, ReadLimits::STREAMING).ok() else {
            return Ok(None);
        };
        let hashed_state = snapshot.state;
        if !matches!(hashed_state, PathState::File { blob, .. } if blob.size <= self.config.get_current().max_store)
        {
            return Ok(None);
        }
        snapshot.close_if_buffered();
        if snapshot.content.as_file().is_some() {
            snapshot.store_content(
                &self.recorder.journal,
                locked_paths.get_pin(),
                path,
                self.recorder.find_last_blob(path)?,
            )?;
        }
        Ok((snapshot.state == hashed_state).then_some(snapshot))
    }

    /// Stores `files`, which are sorted by size. No batch except the first starts after `deadline`.
    fn store_files(
        &self,
        mut files: &[(PathBuf, u64)],
        deadline: Option<Instant>,
    ) -> Result<(), WatchError> {
        if files.is_empty() {
            return Ok(());
        }
        let exclusions = Exclusions::new(&self.workspaces);
        while !files.is_empty() {
            let mut batch_bytes = 0;
            let batch_len = files
                .iter()
                .take(MAX_BATCH_FILES)
                .take_while(|(_, size)| {
                    batch_bytes += size;
                    batch_bytes <= MAX_BATCH_BYTES
                })
                .count();
            let (batch, remainder) = files.split_at(batch_len.max(1));
            self.store_batch(batch, &exclusions)?;
            files = remainder;
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
        }
        self.release_displaced_files()?;
        Ok(self.recorder.journal.sync()?)
    }

    fn store_batch(
        &self,
        batch: &[(PathBuf, u64)],
        exclusions: &Exclusions,
    ) -> Result<(), WatchError> {
        let paths = || batch.iter().map(|(path, _)| path.as_path());
        let locked_paths = self.recorder.lock_paths(paths());
        let mut observations = Vec::new();
        for (path, size) in batch {
            match self.observe_file(&locked_paths, path, *size, exclusions)? {
                Some(observation) => observations.push(observation),
                // The next scan of the path adds it again, so the background thread does not retry it in a loop.
                None => self.catalog.lock().remove_unstored_file(path),
            }
        }
        self.recorder
            .record_baselines(&locked_paths, &mut observations, BlockPacking::Shared)?;
        observations
            .iter()
            .try_for_each(|observation| self.refresh_known_file(&observation.path))
    }

    /// Reads the pending file at `path`. Returns `None` if its current content must not become a baseline.
    fn observe_file(
        &self,
        locked_paths: &LockedPaths,
        path: &Path,
        expected_size: u64,
        exclusions: &Exclusions,
    ) -> Result<Option<Observation>, WatchError> {
        let Some(head) = self
            .recorder
            .journal
            .get_head(path)?
            .filter(|head| is_storable_state(head.entry.state))
        else {
            return Ok(None);
        };
        // The budget has admitted `expected_size` bytes. The margin is for a file that a running program appends to.
        let has_grown = path
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.len() > expected_size + MAX_BATCH_BYTES);
        if has_grown || !self.contains_file(path) || exclusions.is_excluded(path) {
            return Ok(None);
        }
        let Some(snapshot) = self.read_content(locked_paths, path)? else {
            return Ok(None);
        };

        let observation = Observation {
            path: path.into(),
            snapshot,
            is_ignored: head.entry.is_ignored,
            head: Some(head),
            is_parent_tracked: true,
            moved_from: None,
        };
        // A scan must attribute a write by a running command to that command.
        let is_written_in_scope =
            observation.is_overwritten() && self.recorder.scopes.is_in_scope(path);
        Ok((!is_written_in_scope).then_some(observation))
    }

    /// Marks the files that no longer fit the budget as untracked, so that their content can expire.
    pub fn release_displaced_files(&self) -> Result<(), WatchError> {
        let journal = &self.recorder.journal;
        let paths = self.catalog.lock().list_displaced_files(self.get_budget());
        for path in paths {
            let locked_paths = self.recorder.lock_paths([path.as_path()]);
            if let Some(head) = journal
                .get_head(&path)?
                .filter(|head| head.entry.state.has_content())
            {
                let reason = if head.entry.is_ignored {
                    UntrackedReason::Gitignore
                } else {
                    UntrackedReason::TooLarge
                };
                let entry = VersionEntry {
                    stat: head.entry.stat,
                    is_ignored: head.entry.is_ignored,
                    ..VersionEntry::new(PathState::Untracked(reason), &head.entry.state)
                };
                journal.record_versions(
                    locked_paths.get_pin(),
                    None,
                    vec![(path.as_path().into(), entry)],
                )?;
            }
            self.refresh_known_file(&path)?;
        }
        Ok(())
    }

    fn refresh_known_file(&self, path: &Path) -> Result<(), WatchError> {
        let root = self
            .catalog
            .lock()
            .get_file(path)
            .map(|file| file.root.clone());
        Ok(root.map_or(Ok(()), |root| self.refresh_files(&root, [path], false))?)
    }
}
