//! Finds the scan candidates at and below the dirty paths. It compares metadata only, and reads no
//! content.

mod ignored_directories;
mod removals;

use std::{
    iter,
    path::{Path, PathBuf},
};

use belay_journal::{FileStat, Journal, JournalError, PathState};
use belay_platform::{directory_entry::get_permission_bits, parallel, path_map::PathMap};
use belay_proto::response::UntrackedReason;
use rustix::fs::{self, Access, Stat};

use self::ignored_directories::is_regenerable;
use super::{
    bulk::BulkStore,
    candidate::ScanCandidates,
    debounce::{DebounceQueue, DirtyPath, ScanDepth},
    event_source::EventSource,
    listing::{DirectoryListing, ListedEntry, ListingOutcome, list_directory},
};
use crate::snapshot::{Database, MAX_SOURCE_FILE_BYTES, read_path_metadata};
use crate::workspace::{
    WorkspaceRegistry, file_class,
    git::GIT_DIRECTORY_NAME,
    ignore::{IgnoreRules, TrackingDecision, is_ignore_file_name},
};

/// The number of directories that are watched with one call, and then listed in parallel.
const DIRECTORY_BATCH_SIZE: usize = 128;

/// The state of one walk. It also updates the set of watched directories.
pub struct TreeWalker<'a> {
    pub journal: &'a Journal,
    pub workspaces: &'a WorkspaceRegistry,
    pub state_directory: &'a Path,
    pub root: &'a Path,
    pub event_source: &'a mut EventSource,
    /// Each watched directory, with the rules that apply to its entries.
    pub watched_directories: &'a mut PathMap<IgnoreRules>,
    /// In the initial scan, a path without a head is not known to be new.
    pub is_initial_scan: bool,
    pub bulk: &'a BulkStore,
    /// Whether a command is running, so that a new ignored directory can still lack its marker file.
    pub defers_ignored_directories: bool,
    /// The number of entries of ignored directories that the walk can still add. `None` until it is needed.
    pub remaining_entry_count: Option<usize>,
    pub candidates: ScanCandidates,
}

/// The properties of a directory that its entries depend on.
#[derive(Clone)]
struct ParentDirectory {
    rules: IgnoreRules,
    /// Whether the directory was tracked before this scan.
    is_tracked: bool,
}

/// A directory that the walk has yet to list.
struct QueuedDirectory {
    entry: ListedEntry,
    parent: ParentDirectory,
    decision: TrackingDecision,
}

impl TreeWalker<'_> {
    /// Walks `dirty_paths`, and the sources of the renames that are still pending in `queue`.
    pub fn find_candidates(
        mut self,
        dirty_paths: &[DirtyPath],
        queue: &DebounceQueue,
    ) -> Result<ScanCandidates, JournalError> {
        self.visit_dirty_paths(dirty_paths)?;

        // A file that moves into a directory before that directory is watched causes no event
        // there. Its source is visited now, or the move would be recorded as a creation and a later
        // deletion.
        if !self.is_initial_scan
            && !self.candidates.directories.is_empty()
            && self.event_source.wait_for_cookie()
        {
            self.visit_dirty_paths(&queue.take_rename_sources())?;
        }
        if dirty_paths.iter().any(|dirty| dirty.is_subtree(self.root)) {
            self.visit_orphans()?;
        }

        self.candidates.sort_and_deduplicate();
        Ok(self.candidates)
    }

    fn visit_dirty_paths(&mut self, dirty_paths: &[DirtyPath]) -> Result<(), JournalError> {
        let mut dirty_paths: Vec<DirtyPath> = dirty_paths
            .iter()
            .cloned()
            .flat_map(expand_for_ignore_file)
            .collect();
        dirty_paths.sort_by(|left, right| {
            left.path
                .cmp(&right.path)
                .then(right.depth.cmp(&left.depth))
        });
        dirty_paths.dedup_by(|later, earlier| later.path == earlier.path);

        let mut visited_subtree: Option<PathBuf> = None;
        for DirtyPath { path, depth } in dirty_paths {
            if visited_subtree
                .as_ref()
                .is_some_and(|root| path.starts_with(root))
            {
                self.force_read(path)?;
            } else if self.visit_dirty_path(&path, depth)? == ScanDepth::Recursive {
                visited_subtree = Some(path);
            }
        }
        Ok(())
    }

    /// Visits `path` if it is the root or an entry of a watched directory. Returns the depth that
    /// the visit covered.
    fn visit_dirty_path(
        &mut self,
        path: &Path,
        depth: ScanDepth,
    ) -> Result<ScanDepth, JournalError> {
        let Some(parent) = self.find_parent_directory(path)? else {
            return Ok(ScanDepth::Entry);
        };
        let entry = ListedEntry::from_disk(path.into(), self.journal.get_head(path)?);
        let is_recursive = depth == ScanDepth::Recursive
            || !self.is_watched(path)
            || fs::access(path, Access::READ_OK | Access::EXEC_OK).is_err();
        if !entry.is_directory() {
            self.force_read(path.into())?;
        }

        let decision = parent.rules.classify_path(path, entry.is_directory());
        if let Some(directory) = self.visit_entry(entry, decision, &parent)? {
            if is_recursive {
                self.walk_subtree(directory)?;
            } else {
                self.check_directory_mode(&directory);
            }
        }
        Ok(if is_recursive {
            ScanDepth::Recursive
        } else {
            ScanDepth::Entry
        })
    }

    /// Returns `None` if `path` is not the root and its parent is not watched.
    fn find_parent_directory(&self, path: &Path) -> Result<Option<ParentDirectory>, JournalError> {
        if path == self.root {
            return Ok(Some(ParentDirectory {
                rules: IgnoreRules::load_ancestor_rules(path, self.journal),
                is_tracked: false,
            }));
        }
        let Some(parent) = path.parent() else {
            return Ok(None);
        };
        let Some(rules) = self.watched_directories.get(parent) else {
            return Ok(None);
        };

        let is_tracked = !self.is_initial_scan
            && self
                .journal
                .get_head(parent)?
                .is_some_and(|head| head.entry.state.is_directory());
        Ok(Some(ParentDirectory {
            rules: rules.clone(),
            is_tracked,
        }))
    }

    fn walk_subtree(&mut self, subtree_root: QueuedDirectory) -> Result<(), JournalError> {
        let mut queue = vec![subtree_root];
        while !queue.is_empty() {
            let admitted_directories = self.admit_directories(queue)?;
            queue = self.walk_directories(admitted_directories)?;
        }
        Ok(())
    }

    /// Walks the directories in `queue`, and returns their ignored descendants without entering them.
    fn walk_directories(
        &mut self,
        mut queue: Vec<QueuedDirectory>,
    ) -> Result<Vec<QueuedDirectory>, JournalError> {
        let (journal, is_initial_scan) = (self.journal, self.is_initial_scan);
        let mut ignored_directories = Vec::new();
        while !queue.is_empty() {
            let batch = queue.split_off(queue.len().saturating_sub(DIRECTORY_BATCH_SIZE));
            let previous_len = queue.len();
            self.event_source
                .watch_directories(batch.iter().map(|directory| directory.entry.path.as_path()));
            let outcomes = parallel::map_items(&batch, |directory| {
                list_directory(
                    journal,
                    &directory.entry.path,
                    &directory.parent.rules,
                    is_initial_scan,
                )
            })?;

            for (directory, outcome) in batch.into_iter().zip(outcomes) {
                match outcome {
                    ListingOutcome::Listed(listing) => {
                        self.enter_directory(&directory, listing, &mut queue)?
                    }
                    ListingOutcome::Missing => self.mark_removed(&directory.entry)?,
                    ListingOutcome::Unreadable => self.mark_untracked(
                        &directory.entry,
                        UntrackedReason::Unreadable,
                        directory.parent.is_tracked,
                    )?,
                }
            }
            ignored_directories.extend(
                queue.extract_if(previous_len.., |directory| directory.decision.is_ignored()),
            );
        }
        Ok(ignored_directories)
    }

    /// Visits the entries in `listing`, and adds the tracked subdirectories to `queue`.
    fn enter_directory(
        &mut self,
        directory: &QueuedDirectory,
        listing: DirectoryListing,
        queue: &mut Vec<QueuedDirectory>,
    ) -> Result<(), JournalError> {
        let DirectoryListing { rules, entries } = listing;
        self.watched_directories
            .insert(&directory.entry.path, rules.clone());
        self.check_directory_mode(directory);

        let is_tracked = !self.is_initial_scan
            && directory
                .entry
                .get_head_state()
                .map_or(directory.parent.is_tracked, |state| state.is_tracked());
        let parent = ParentDirectory { rules, is_tracked };
        for (entry, decision) in entries {
            queue.extend(self.visit_entry(entry, decision, &parent)?);
        }
        Ok(())
    }

    /// Compares `entry` with its head. A tracked directory is returned instead, for the caller to
    /// visit.
    fn visit_entry(
        &mut self,
        entry: ListedEntry,
        rule_decision: TrackingDecision,
        parent: &ParentDirectory,
    ) -> Result<Option<QueuedDirectory>, JournalError> {
        let is_parent_tracked = parent.is_tracked;
        self.visit_database_of_log(&entry.path, parent)?;
        let Some(stat) = entry.stat else {
            self.mark_removed(&entry)?;
            return Ok(None);
        };
        let is_nested_workspace =
            entry.is_directory() && entry.path != self.root && self.workspaces.is_root(&entry.path);
        if is_nested_workspace {
            self.unwatch_subtree(&entry.path);
            return Ok(None);
        }

        match self.refine_decision(&entry, rule_decision, &parent.rules) {
            TrackingDecision::Exclude(reason) => {
                self.mark_untracked(&entry, reason, is_parent_tracked)?
            }
            decision if entry.is_directory() => {
                return Ok(Some(QueuedDirectory {
                    entry,
                    parent: parent.clone(),
                    decision,
                }));
            }
            decision => {
                self.mark_subtree_removed(&entry, TrackingDecision::Track)?;
                self.note_bulk_file(&entry, &stat, decision);
                if !is_head_current(&entry, &stat, decision) {
                    self.candidates
                        .files
                        .push(entry.to_candidate(decision, is_parent_tracked));
                }
            }
        }
        Ok(None)
    }

    /// If `path` is the write-ahead log of a database, makes that database a candidate: a commit writes only the log.
    fn visit_database_of_log(
        &mut self,
        path: &Path,
        parent: &ParentDirectory,
    ) -> Result<(), JournalError> {
        let is_log = path
            .as_os_str()
            .as_encoded_bytes()
            .ends_with(file_class::WAL_SUFFIX.as_bytes());
        let Some(database) = is_log
            .then(|| file_class::get_sidecar_database(path))
            .flatten()
            .filter(|database| Database::open_path(database).is_some())
        else {
            return Ok(());
        };
        let head = self.journal.get_head(&database)?;
        let entry = ListedEntry::from_disk(database, head);
        let rule_decision = parent.rules.classify_path(&entry.path, false);
        let decision = self.refine_decision(&entry, rule_decision, &parent.rules);
        if let Some(stat) = entry
            .stat
            .filter(|_| !matches!(decision, TrackingDecision::Exclude(_)))
        {
            self.note_bulk_file(&entry, &stat, decision);
            self.candidates
                .files
                .push(entry.to_candidate(decision, parent.is_tracked));
        }
        Ok(())
    }

    /// Adds `entry` to the bulk files if it is ignored or large.
    fn note_bulk_file(&mut self, entry: &ListedEntry, stat: &Stat, decision: TrackingDecision) {
        if decision.is_ignored() || stat.st_size as u64 > MAX_SOURCE_FILE_BYTES {
            self.candidates.bulk_files.push(entry.path.clone());
        }
    }

    /// Adjusts the decision of the ignore rules for the root, the state directory and ignored
    /// directories.
    fn refine_decision(
        &self,
        entry: &ListedEntry,
        rule_decision: TrackingDecision,
        rules: &IgnoreRules,
    ) -> TrackingDecision {
        if entry.path == self.root {
            return TrackingDecision::Track;
        }
        if entry.is_directory() && entry.path == self.state_directory {
            return TrackingDecision::Exclude(UntrackedReason::BelayHome);
        }

        match rule_decision {
            TrackingDecision::Exclude(
                UntrackedReason::Gitignore | UntrackedReason::Regenerable,
            ) => {
                if is_regenerable(entry, rules) && !self.is_required(entry, rules) {
                    TrackingDecision::Exclude(UntrackedReason::Regenerable)
                } else {
                    TrackingDecision::TrackBulk
                }
            }
            decision => decision,
        }
    }

    /// Makes a journaled file that had an event a candidate, even if its metadata is unchanged. A large
    /// file is exempt, since opening a database for writing would cause it to be hashed.
    fn force_read(&mut self, path: PathBuf) -> Result<(), JournalError> {
        let Some(rules) = path
            .parent()
            .and_then(|parent| self.watched_directories.get(parent))
        else {
            return Ok(());
        };

        let head = self
            .journal
            .get_head(&path)?
            .filter(|head| matches!(head.entry.state, PathState::File { blob, .. } if blob.size <= MAX_SOURCE_FILE_BYTES));
        let entry = ListedEntry::from_disk(path, head);
        if entry.head.is_some() && entry.is_leaf() {
            let decision =
                self.refine_decision(&entry, rules.classify_path(&entry.path, false), rules);
            self.candidates
                .files
                .push(entry.to_candidate(decision, true));
        }
        Ok(())
    }

    /// Makes `directory` a candidate unless its head is a directory with the same permissions, metadata and ignore status.
    fn check_directory_mode(&mut self, directory: &QueuedDirectory) {
        let QueuedDirectory {
            entry,
            parent,
            decision,
        } = directory;
        let state = entry.stat.map(|stat| PathState::Directory {
            mode: get_permission_bits(&stat),
        });
        let was_ignored = entry
            .head
            .as_ref()
            .is_some_and(|head| head.entry.is_ignored);
        let has_other_metadata = || {
            entry
                .head
                .as_ref()
                .zip(entry.stat)
                .is_some_and(|(head, stat)| {
                    head.entry.attachments.metadata != read_path_metadata(&entry.path, &stat)
                })
        };
        if entry.get_head_state() != state
            || was_ignored != decision.is_ignored()
            || has_other_metadata()
        {
            self.candidates
                .directories
                .push(entry.to_candidate(*decision, parent.is_tracked));
        }
    }

    fn is_watched(&self, directory: &Path) -> bool {
        self.watched_directories.get(directory).is_some()
    }

    fn unwatch_subtree(&mut self, subtree_root: &Path) {
        if self.is_watched(subtree_root) {
            for directory in self.watched_directories.remove_subtree(subtree_root) {
                self.event_source.unwatch_directory(&directory);
            }
        }
    }
}

/// Returns whether the head of `entry` was recorded under the same `decision`, and `stat` proves it
/// unchanged.
fn is_head_current(entry: &ListedEntry, stat: &Stat, decision: TrackingDecision) -> bool {
    entry.head.as_ref().is_some_and(|head| {
        head.entry.is_ignored == decision.is_ignored()
            && head.entry.state != PathState::Untracked(UntrackedReason::Belayignore)
            && head
                .entry
                .stat
                .is_some_and(|recorded| recorded.proves_unchanged(&FileStat::from_stat(stat)))
    })
}

/// Yields `dirty`, preceded by its whole parent directory if `dirty` affects how that directory is
/// classified.
///
/// That holds for any change to an ignore file, and for a created or deleted `.git` or marker file.
fn expand_for_ignore_file(dirty: DirtyPath) -> impl Iterator<Item = DirtyPath> {
    let affects_rules = dirty.path.file_name().is_some_and(|name| {
        is_ignore_file_name(name)
            || (name == GIT_DIRECTORY_NAME || file_class::is_regenerable_marker(name))
                && dirty.depth == ScanDepth::Recursive
    });
    let parent = dirty
        .path
        .parent()
        .filter(|_| affects_rules)
        .map(DirtyPath::from_subtree);
    parent.into_iter().chain(iter::once(dirty))
}
