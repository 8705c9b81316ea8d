//! Erases the history of a file or directory, under its former names too.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use belay_journal::{CompactionMode, FileStat, JournalError, LogOffset, PathState, VersionEntry};
use belay_proto::{
    ContentHash, FsPath,
    request::PurgeRequest,
    response::{PurgeResponse, UntrackedReason},
};

use super::{History, HistoryError, PurgeMarker};
use crate::snapshot::Recorder;

/// The most former names, and the most other files with the same content, that the warnings list.
const MAX_LISTED_PATHS: usize = 5;
const ENTRY_BATCH_SIZE: usize = 128;

/// Each path whose history is erased, with the log offset of the last version to erase.
type PurgePaths = BTreeMap<PathBuf, LogOffset>;

pub struct Purger<'a> {
    pub history: History<'a>,
    pub recorder: &'a Recorder,
    /// The caller removes it after rewriting the index.
    pub marker: &'a PurgeMarker,
    /// Whether the daemon crashed during an earlier attempt at this request.
    pub is_retry: bool,
}

#[derive(Default)]
struct PurgePlan {
    /// Each path that has versions to erase, with the offset of the newest one.
    cutoffs: Vec<(FsPath, LogOffset)>,
    version_count: u64,
    content_hashes: HashSet<ContentHash>,
    /// The entries that keep the next scan from journaling the files that are still on disk.
    replacement_entries: Vec<(FsPath, VersionEntry)>,
}

impl Purger<'_> {
    pub fn purge_path(&self, request: &PurgeRequest) -> Result<PurgeResponse, HistoryError> {
        let journal = self.history.journal;
        let root_path = self.history.resolve_history_path(&request.path, None)?;
        let maintenance = journal.lock_maintenance();
        let rename_blocker = journal.block_renames();
        let paths = self.collect_purge_paths(&root_path)?;
        let locked = self.recorder.lock_paths(paths.keys().map(PathBuf::as_path));

        let plan = self.build_plan(&paths)?;
        // A purge that a crash interrupted may have dropped the versions, and not yet erased their bytes.
        if plan.cutoffs.is_empty() && !self.is_retry && !self.marker.exists() {
            return Err(HistoryError::NoHistory { path: root_path });
        }
        let warnings = self.list_warnings(&root_path, &paths, &plan)?;

        if !request.dry_run {
            self.marker.create_file()?;
            maintenance.purge_versions(&plan.cutoffs, |path| {
                path.starts_with(&root_path) || paths.contains_key(path)
            })?;
            for batch in plan.replacement_entries.chunks(ENTRY_BATCH_SIZE) {
                journal.record_versions(locked.get_pin(), None, batch.into())?;
            }
            drop(locked);
            drop(rename_blocker);
            maintenance.compact(CompactionMode::Full)?;
        }
        Ok(PurgeResponse {
            dry_run: request.dry_run,
            paths: plan.cutoffs.len(),
            versions_removed: plan.version_count,
            warnings,
        })
    }

    /// Returns `root_path`, its descendants, and their former names.
    fn collect_purge_paths(&self, root_path: &Path) -> Result<PurgePaths, JournalError> {
        let journal = self.history.journal;
        let mut paths = PurgePaths::new();
        let mut pending = journal
            .list_subtree_heads(root_path)
            .map(|head| Ok((head?.0, LogOffset::MAX)))
            .collect::<Result<Vec<_>, JournalError>>()?;
        while let Some((path, last_offset)) = pending.pop() {
            if paths
                .get(&path)
                .is_some_and(|known_offset| *known_offset >= last_offset)
            {
                continue;
            }
            for version in journal.list_versions_through(&path, last_offset) {
                let version = version?;
                let Some(source) = version.entry.moved_from else {
                    continue;
                };
                let source_version = journal
                    .list_versions_through(&source, version.offset)
                    .next()
                    .transpose()?;
                if let Some(deletion) =
                    source_version.filter(|version| version.entry.state == PathState::Absent)
                {
                    pending.push((source.0, deletion.offset));
                }
            }
            paths.insert(path, last_offset);
        }
        Ok(paths)
    }

    fn build_plan(&self, paths: &PurgePaths) -> Result<PurgePlan, JournalError> {
        let mut plan = PurgePlan::default();
        for (path, last_offset) in paths {
            let versions = self
                .history
                .journal
                .list_versions_through(path, *last_offset)
                .collect::<Result<Vec<_>, _>>()?;
            let Some(newest) = versions.first() else {
                continue;
            };
            let blobs = versions
                .iter()
                .filter_map(|version| version.entry.state.get_blob());

            plan.cutoffs.push((path.into(), newest.offset));
            plan.version_count += versions.len() as u64;
            plan.content_hashes
                .extend(blobs.filter(|blob| blob.size > 0).map(|blob| blob.hash));
            if *last_offset == LogOffset::MAX
                && let Some(entry) = build_purged_entry(path, &newest.entry)
            {
                plan.replacement_entries.push((path.into(), entry));
            }
        }
        Ok(plan)
    }

    fn list_warnings(
        &self,
        root_path: &Path,
        paths: &PurgePaths,
        plan: &PurgePlan,
    ) -> Result<Vec<String>, JournalError> {
        let to_display_path = |path: &Path| self.history.paths.to_display_path(path);
        let mut warnings = Vec::new();
        if plan
            .replacement_entries
            .iter()
            .any(|(_, entry)| entry.state == PathState::Untracked(UntrackedReason::Purged))
        {
            warnings.push(format!("{} is still on disk, and is stored again when it next changes; list it in .belayignore to prevent that", to_display_path(root_path)));
        }
        for (path, _) in plan
            .cutoffs
            .iter()
            .filter(|(path, _)| !path.starts_with(root_path))
            .take(MAX_LISTED_PATHS)
        {
            warnings.push(format!(
                "the history of its former name {} is purged too",
                to_display_path(path)
            ));
        }
        for path in self.find_duplicate_content(paths, &plan.content_hashes)? {
            warnings.push(format!(
                "the history of {} has the same content, which stays stored",
                to_display_path(&path)
            ));
        }
        Ok(warnings)
    }

    /// Returns other paths that have a version with one of the content `hashes`.
    fn find_duplicate_content(
        &self,
        paths: &PurgePaths,
        hashes: &HashSet<ContentHash>,
    ) -> Result<Vec<PathBuf>, JournalError> {
        let mut duplicates = Vec::new();
        for result in self.history.journal.list_subtree_versions(Path::new("/")) {
            let (path, version) = result?;
            let is_retained = paths
                .get(&path)
                .is_none_or(|last_offset| version.offset > *last_offset);
            if is_retained
                && version
                    .entry
                    .state
                    .get_hash()
                    .is_some_and(|hash| hashes.contains(&hash))
                && !duplicates.contains(&path)
            {
                duplicates.push(path);
            }
            if duplicates.len() == MAX_LISTED_PATHS {
                break;
            }
        }
        Ok(duplicates)
    }
}

/// Returns the entry that marks `path` as purged and unchanged, or None if `path` does not exist.
fn build_purged_entry(path: &Path, head: &VersionEntry) -> Option<VersionEntry> {
    let stat = FileStat {
        is_racy: false,
        ..FileStat::from_stat(&rustix::fs::lstat(path).ok()?)
    };
    let state = if head.state.has_content() {
        PathState::Untracked(UntrackedReason::Purged)
    } else {
        head.state
    };
    Some(VersionEntry {
        stat: Some(stat),
        is_ignored: head.is_ignored,
        ..VersionEntry::new(state, &PathState::NOT_WATCHED)
    })
}
