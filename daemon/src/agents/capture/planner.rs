//! Saves what a tool call's targets select, smallest file first, and reports what cannot be saved.

use std::{
    collections::{BTreeMap, HashSet},
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use belay_journal::{Attachments, FileStat, PathState};
use belay_proto::response::UntrackedReason;
use belay_syntax::shell::{Selection, Target};

use super::{
    ExpectedLoss, MAX_ENTRY_COUNT, Spool, compute_budget_bytes,
    recording::record_state,
    spool::{CapturedEntry, CapturedState, Manifest},
    targets::{TargetWalker, has_version_control_name},
};
use crate::{
    agents::HookError,
    editing::Committer,
    snapshot::{
        Database, ReadLimits, Recorder, is_database_sidecar, read_metadata, read_version,
        read_version_stat,
    },
    workspace::ignore::CredentialStores,
    workspace::{Exclusions, IgnoreFilter},
};

/// The time after the hook's start at which listing ends. The hook must answer within 4 seconds.
const LISTING_TIMEOUT: Duration = Duration::from_millis(1800);
/// Listing gets at least this long, even if the barrier has used up [`LISTING_TIMEOUT`].
const MIN_LISTING_DURATION: Duration = Duration::from_millis(400);
/// The time after the hook's start at which saving ends.
const SAVING_TIMEOUT: Duration = Duration::from_millis(3000);
/// The assumed throughput when deciding whether a file can be saved in the remaining time.
const SAVED_BYTES_PER_SECOND: f64 = 100e6;

pub struct CapturePlanner<'a> {
    committer: &'a Committer<'a>,
    recorder: &'a Recorder,
    spool: &'a Spool,
    credentials: &'a CredentialStores,
    exclusions: Exclusions<'a>,
    ignore_filter: IgnoreFilter<'a>,
    start_time: Instant,
    listing_deadline: Instant,
    entries: BTreeMap<PathBuf, CapturedEntry>,
    /// The files that the journal does not hold.
    unsaved_files: BTreeMap<PathBuf, UnsavedFile<'a>>,
    /// The files and directories whose content cannot be restored.
    lost_paths: Vec<PathBuf>,
    losses: BTreeMap<&'a Path, ExpectedLoss>,
}

struct UnsavedFile<'a> {
    stat: FileStat,
    is_symlink: bool,
    target: &'a Target,
}

impl<'a> CapturePlanner<'a> {
    pub fn new(
        committer: &'a Committer<'a>,
        recorder: &'a Recorder,
        spool: &'a Spool,
        credentials: &'a CredentialStores,
        start_time: Instant,
    ) -> Self {
        let history = committer.history;
        Self {
            committer,
            recorder,
            spool,
            credentials,
            exclusions: Exclusions::from_belayignore(history.workspaces),
            ignore_filter: IgnoreFilter::new(&history.paths.root),
            start_time,
            listing_deadline: (start_time + LISTING_TIMEOUT)
                .max(Instant::now() + MIN_LISTING_DURATION),
            entries: BTreeMap::new(),
            unsaved_files: BTreeMap::new(),
            lost_paths: Vec::new(),
            losses: BTreeMap::new(),
        }
    }

    /// Saves the content of `targets`. Returns the captured paths, and the losses, largest first.
    pub fn capture_targets(
        mut self,
        targets: &'a [Target],
    ) -> Result<(Vec<PathBuf>, Vec<ExpectedLoss>), HookError> {
        let mut visited_paths = HashSet::new();
        for target in targets {
            if target.selection != Selection::Content
                || visited_paths.insert((&target.path, target.is_destructive))
            {
                self.list_target(target)?;
            }
        }
        self.save_files();
        self.protect_copies(targets);

        let paths = self.entries.keys().cloned().collect();
        self.spool.write_manifest(&Manifest {
            entries: self.entries.into_values().collect(),
        })?;
        let mut losses: Vec<ExpectedLoss> = self.losses.into_values().collect();
        losses.sort_by_key(|loss| std::cmp::Reverse(loss.byte_count));
        Ok((paths, losses))
    }

    fn list_target(&mut self, target: &'a Target) -> Result<(), HookError> {
        for path in target
            .path
            .ancestors()
            .take_while(|path| path.symlink_metadata().is_err())
        {
            if !self.is_in_own_workspace(path) {
                self.add_entry(path, CapturedState::Known(PathState::Absent), None)
                    .can_become_tree |= path == target.path && target.source.is_some();
            }
        }

        let mut walker = TargetWalker::new(self.committer.history, target);
        while let Some(entry) = walker.visit_next() {
            if let Some((path, metadata)) = entry {
                self.list_entry(target, path, &metadata)?;
            }
            if Instant::now() > self.listing_deadline && target.path.is_dir() {
                self.add_loss(target, &target.path, None, UntrackedReason::TooLarge);
                break;
            }
        }
        Ok(())
    }

    fn list_entry(
        &mut self,
        target: &'a Target,
        path: PathBuf,
        metadata: &Metadata,
    ) -> Result<(), HookError> {
        let is_in_own_workspace = self.is_in_own_workspace(&path);
        if has_version_control_name(&path) {
            if !is_in_own_workspace {
                self.add_unstored_entry(
                    &path,
                    read_version_stat(&path).filter(|_| !metadata.is_dir()),
                    UntrackedReason::NotWatched,
                );
            }
            return Ok(());
        }
        // The database's version includes its sidecar files.
        if is_database_sidecar(&path) {
            return Ok(());
        }
        let head = self
            .recorder
            .journal
            .get_head(&path)?
            .map(|head| head.entry);
        if metadata.is_dir() {
            if !is_in_own_workspace || !head.is_some_and(|head| head.state.is_directory()) {
                self.add_entry(
                    &path,
                    CapturedState::Known(PathState::Directory {
                        mode: metadata.mode() & 0o7777,
                    }),
                    None,
                );
            }
            return Ok(());
        }

        let Some(stat) = read_version_stat(&path) else {
            return Ok(());
        };
        // The barrier has just read a watched file, even if its stat is too recent to prove that.
        let is_watched = || {
            self.committer
                .history
                .workspaces
                .is_path_tracked(&path)
                .unwrap_or(false)
        };
        let stored_head = head.filter(|head| {
            head.state.has_content()
                && head.stat.is_some_and(|head_stat| {
                    head_stat.proves_unchanged(&stat)
                        || head_stat.has_same_metadata(&stat) && is_watched()
                })
        });
        if let Some(head) = stored_head {
            if !is_in_own_workspace {
                self.add_entry(&path, CapturedState::Known(head.state), Some(stat));
            }
        } else if self.exclusions.is_excluded(&path) {
            self.add_unstored_entry(&path, Some(stat), UntrackedReason::Belayignore);
        } else if self.credentials.contains_path(&path) {
            self.add_loss(target, &path, Some(stat), UntrackedReason::NotWatched);
        } else if target.is_destructive || !self.unsaved_files.contains_key(&path) {
            self.unsaved_files.insert(
                path,
                UnsavedFile {
                    stat,
                    is_symlink: metadata.is_symlink(),
                    target,
                },
            );
        }
        Ok(())
    }

    fn save_files(&mut self) {
        let mut files: Vec<_> = std::mem::take(&mut self.unsaved_files)
            .into_iter()
            .collect();
        files.sort_by_key(|(_, file)| file.stat.size);
        let mut remaining_bytes = compute_budget_bytes(&self.committer.config);
        for (index, (path, file)) in files.into_iter().enumerate() {
            let UnsavedFile { stat, target, .. } = file;
            if !target.is_destructive && self.is_in_own_workspace(&path) {
                self.add_unstored_entry(&path, Some(stat), UntrackedReason::NotWatched);
                continue;
            }
            let end_time = self.start_time.elapsed()
                + Duration::from_secs_f64(stat.size as f64 / SAVED_BYTES_PER_SECOND);
            if stat.size > remaining_bytes || index >= MAX_ENTRY_COUNT || end_time > SAVING_TIMEOUT
            {
                self.add_loss(target, &path, Some(stat), UntrackedReason::TooLarge);
            } else if let Err(error) = self.save_file(&path, &file, index) {
                tracing::debug!(%error, "cannot save a file before a tool call");
                self.add_loss(target, &path, Some(stat), UntrackedReason::Unreadable);
            } else {
                remaining_bytes -= stat.size;
            }
        }
    }

    /// A file in a workspace goes directly to the journal, since the watcher can record its deletion at any time.
    fn save_file(
        &mut self,
        path: &Path,
        file: &UnsavedFile,
        index: usize,
    ) -> Result<(), HookError> {
        let state = if self
            .committer
            .history
            .workspaces
            .find_enclosing_workspace(path)
            .is_some()
        {
            let locked_paths = self.recorder.lock_paths([path]);
            CapturedState::Known(record_state(
                self.recorder,
                &locked_paths,
                None,
                path,
                read_version(path, ReadLimits::STREAMING)?,
                self.ignore_filter.is_ignored(path),
            )?)
        } else {
            self.spool.save_copy(path, file.is_symlink, index)?;
            CapturedState::Spooled(index)
        };
        let is_modified =
            read_version_stat(path).is_none_or(|stat| stat.has_other_content(&file.stat));
        self.add_entry(path, state, Some(file.stat))
            .attachments
            .is_torn = is_modified && Database::open_path(path).is_none();
        Ok(())
    }

    /// Keeps the copy of an unstored path out of the journal: it can be a secret, or the only copy after a move.
    fn protect_copies(&mut self, targets: &[Target]) {
        self.lost_paths.sort();
        for target in targets {
            let Some(source) = &target.source else {
                continue;
            };
            let first_lost_path = self
                .lost_paths
                .get(self.lost_paths.partition_point(|path| path < source));
            let is_unstored = first_lost_path.is_some_and(|path| path.starts_with(source))
                || self.credentials.overlaps_path(source)
                || self.exclusions.is_excluded(source);
            if is_unstored && let Some(entry) = self.entries.get_mut(&target.path) {
                entry.can_store_result = false;
            }
        }
    }

    /// Notes that `path` cannot be saved. Without a `stat`, it is a directory that was not listed completely.
    fn add_loss(
        &mut self,
        target: &'a Target,
        path: &Path,
        stat: Option<FileStat>,
        reason: UntrackedReason,
    ) {
        self.add_unstored_entry(path, stat, reason);
        if target.is_destructive && stat.is_none_or(|stat| stat.size > 0) {
            let loss = self
                .losses
                .entry(&target.path)
                .or_insert_with(|| ExpectedLoss {
                    path: path.into(),
                    byte_count: 0,
                    is_exact: true,
                });
            while !path.starts_with(&loss.path) && loss.path.pop() {}
            loss.byte_count += stat.map_or(0, |stat| stat.size);
            loss.is_exact &= stat.is_some();
        }
    }

    fn add_unstored_entry(&mut self, path: &Path, stat: Option<FileStat>, reason: UntrackedReason) {
        self.lost_paths.push(path.into());
        if self.is_in_own_workspace(path) {
            // The watcher reports the loss, provided that the unstored ancestors stay untracked.
            path.ancestors()
                .for_each(|ancestor| drop(self.entries.remove(ancestor)));
        } else {
            self.add_entry(
                path,
                CapturedState::Known(PathState::Untracked(reason)),
                stat,
            )
            .can_store_result = false;
        }
    }

    fn add_entry(
        &mut self,
        path: &Path,
        before: CapturedState,
        stat: Option<FileStat>,
    ) -> &mut CapturedEntry {
        let history = self.committer.history;
        let is_external = !path.starts_with(&history.paths.root)
            && history.workspaces.find_enclosing_workspace(path).is_none();
        let is_ignored = is_external || self.ignore_filter.is_ignored(path);
        let can_store_result =
            !self.credentials.contains_path(path) && !self.exclusions.is_excluded(path);
        let entry = self
            .entries
            .entry(path.into())
            .or_insert_with(|| CapturedEntry {
                path: path.into(),
                before,
                stat,
                attachments: Attachments::default(),
                is_ignored,
                can_store_result,
                can_become_tree: false,
            });
        entry.before = before;
        if !matches!(before, CapturedState::Known(state) if !state.exists()) {
            entry.attachments.metadata = read_metadata(path);
        }
        entry
    }

    fn is_in_own_workspace(&self, path: &Path) -> bool {
        let history = self.committer.history;
        path.starts_with(&history.paths.root)
            && history.workspaces.find_enclosing_workspace(path).is_some()
    }
}
