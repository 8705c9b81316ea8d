//! Caches the pending files of each workspace, and replays only those whose versions, acceptances or commits changed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_journal::{Change, FileMetadata, JournalError, PathState, Revision};
use gix_index::hash::ObjectId;
use parking_lot::Mutex;

use super::{
    authorship::is_agent_change,
    commit_timeline::CommitTimelines,
    file_review::FileReview,
    lineage::{Lineage, LineageReader},
    replay::replay_lineage,
};
use crate::history::{CancelCheck, History, HistoryError, VisibilityFilter, check_cancellation};

/// The number of files between checks for cancellation, each of which is a system call.
const CANCELLATION_INTERVAL: usize = 64;

#[derive(Default)]
pub struct ReviewCache {
    /// By root. It is never locked after a workspace.
    workspaces: Mutex<HashMap<PathBuf, Arc<Mutex<WorkspaceCache>>>>,
}

#[derive(Default)]
struct WorkspaceCache {
    /// The versions up to this revision are reflected in `files` or `stale_paths`.
    revision: Option<Revision>,
    stale_paths: BTreeSet<PathBuf>,
    files: BTreeMap<PathBuf, CachedFile>,
    /// The work tree that contained the root.
    root_work_tree: Option<PathBuf>,
    /// The commits of each work tree with which `files` were computed.
    commit_ids: HashMap<PathBuf, Vec<Option<ObjectId>>>,
}

struct CachedFile {
    review: Arc<FileReview>,
    work_tree: Option<PathBuf>,
}

impl ReviewCache {
    /// Returns the visible files with pending hunks in the caller's workspace, sorted by path, and warnings.
    pub fn list_pending_files(
        &self,
        history: History,
        is_cancelled: CancelCheck,
    ) -> Result<(Vec<Arc<FileReview>>, Vec<String>), HistoryError> {
        let workspace = self
            .workspaces
            .lock()
            .entry(history.paths.root.clone())
            .or_default()
            .clone();
        let mut workspace = workspace.lock();
        let mut timelines = CommitTimelines::new(history.journal, &history.paths.root);
        workspace.mark_changed_files(history)?;
        workspace.mark_committed_files(history, &mut timelines)?;
        workspace.replay_stale_files(history, &mut timelines, is_cancelled)?;

        // A change of the ignore rules updates the heads of existing files, and adds no version.
        let mut visibility = VisibilityFilter::new(history);
        let mut files = Vec::new();
        for (path, CachedFile { review, .. }) in &workspace.files {
            let is_hidden = match history.journal.get_head(path)? {
                Some(head) if head.entry.state.has_content() => head.entry.is_ignored,
                _ => visibility.is_path_hidden(path),
            };
            if !is_hidden && path.starts_with(&history.paths.allowed_root) {
                files.push(review.clone());
            }
        }
        files.sort_by(|left, right| left.get_listed_path().cmp(right.get_listed_path()));
        Ok((
            files,
            timelines
                .timelines
                .into_values()
                .filter_map(|timeline| timeline.warning)
                .collect(),
        ))
    }

    /// Makes the next request replay `paths`.
    pub fn invalidate_paths<'a>(&self, paths: impl Iterator<Item = &'a Path> + Clone) {
        let workspaces = self.workspaces.lock().clone();
        for (root, workspace) in workspaces {
            let mut paths = paths
                .clone()
                .filter(|path| path.starts_with(&root))
                .peekable();
            if paths.peek().is_some() {
                workspace.lock().stale_paths.extend(paths.map(Into::into));
            }
        }
    }

    pub fn clear_workspaces(&self) {
        self.workspaces.lock().clear();
    }
}

impl WorkspaceCache {
    /// Marks the files whose history has changed since the last request, or else all that an agent has written.
    fn mark_changed_files(&mut self, history: History) -> Result<(), JournalError> {
        let journal = history.journal;
        let revision = journal.get_current_revision();
        let edits = self
            .revision
            .as_ref()
            .and_then(|revision| journal.list_history_edits(revision.offset?));
        if let Some((previous_revision, edits)) = self.revision.as_ref().zip(edits) {
            let heads = journal.list_heads_since(&history.paths.root, previous_revision)?;
            for (path, head) in heads {
                self.stale_paths
                    .extend(head.entry.moved_from.map(|source| source.0));
                self.stale_paths.insert(path);
            }
            for id in edits.amended_ids {
                journal
                    .get_change(id)?
                    .iter()
                    .try_for_each(|change| self.mark_change(history, change))?;
            }
            if edits.has_expired_versions {
                self.stale_paths.extend(self.files.keys().cloned());
            }
        } else {
            self.files.clear();
            for change in journal.list_overlapping_changes(&history.paths.root, u64::MAX)? {
                let change = change?;
                if is_agent_change(&change) {
                    self.mark_change(history, &change)?;
                }
            }
        }
        self.revision = Some(revision);
        Ok(())
    }

    fn mark_change(&mut self, history: History, change: &Change) -> Result<(), JournalError> {
        let is_new_candidate = |path: &Path, state: &PathState| {
            state.is_tracked()
                && path.starts_with(&history.paths.root)
                && !self.stale_paths.contains(path)
        };
        let versions = history
            .journal
            .filter_change_versions(change, is_new_candidate)
            .collect::<Result<Vec<_>, _>>()?;
        self.stale_paths
            .extend(versions.into_iter().map(|(path, _)| path));
        Ok(())
    }

    /// Marks the pending files that a commit since the last request has changed.
    fn mark_committed_files(
        &mut self,
        history: History,
        timelines: &mut CommitTimelines,
    ) -> Result<(), JournalError> {
        let root_work_tree = timelines.find_work_tree(&history.paths.root);
        if root_work_tree != self.root_work_tree {
            self.root_work_tree = root_work_tree;
            self.stale_paths.extend(self.files.keys().cloned());
        }
        for (work_tree, known_ids) in &mut self.commit_ids {
            let timeline = timelines.load_timeline(work_tree)?;
            let commit_ids = timeline.list_commit_ids();
            if commit_ids == *known_ids {
                continue;
            }
            let is_extended = commit_ids.starts_with(known_ids);
            for (path, file) in self
                .files
                .iter()
                .filter(|(_, file)| file.work_tree.as_ref() == Some(work_tree))
            {
                let former_names = file
                    .review
                    .previous_states
                    .iter()
                    .map(|(_, name, _)| name)
                    .filter(|name| *name != path);
                let mut names = former_names.chain([path]);
                if !is_extended
                    || names
                        .any(|name| !timeline.list_file_commits(name, known_ids.len()).is_empty())
                {
                    self.stale_paths.insert(path.clone());
                }
            }
            *known_ids = commit_ids;
        }
        Ok(())
    }

    /// Replays `stale_paths`. After an error, the remaining ones stay stale.
    fn replay_stale_files(
        &mut self,
        history: History,
        timelines: &mut CommitTimelines,
        is_cancelled: CancelCheck,
    ) -> Result<(), HistoryError> {
        let mut lineages = LineageReader::new(history.journal);
        let mut reader = history.journal.create_reader();
        let mut replayed_paths = HashSet::new();
        while let Some(path) = self.stale_paths.first().cloned() {
            if replayed_paths.len() % CANCELLATION_INTERVAL == CANCELLATION_INTERVAL - 1 {
                check_cancellation(is_cancelled)?;
            }
            let (lineage, destinations) = lineages.read_lineage(&path)?;
            self.files.remove(&path);
            if !lineage.steps.is_empty() && path.starts_with(&history.paths.root) {
                let work_tree = path
                    .parent()
                    .and_then(|directory| timelines.find_work_tree(directory));
                let mut timeline = work_tree
                    .as_deref()
                    .map(|work_tree| timelines.load_timeline(work_tree))
                    .transpose()?;
                if let Some((work_tree, timeline)) = work_tree.as_ref().zip(timeline.as_mut())
                    && !self.commit_ids.contains_key(work_tree)
                {
                    self.commit_ids
                        .insert(work_tree.clone(), timeline.list_commit_ids());
                }
                if let Some(tracker) =
                    replay_lineage(history, &mut reader, &lineage, timeline, is_cancelled)?
                    && let Some(review) = FileReview::from_tracker(
                        history,
                        &lineage,
                        tracker,
                        find_metadata(history, &lineage)?,
                    )
                {
                    self.files.insert(
                        path.clone(),
                        CachedFile {
                            review: review.into(),
                            work_tree,
                        },
                    );
                }
            }
            self.stale_paths.remove(&path);
            replayed_paths.insert(path);
            self.stale_paths.extend(
                destinations
                    .into_iter()
                    .filter(|destination| !replayed_paths.contains(destination)),
            );
        }
        Ok(())
    }
}

/// Returns the owner and the attributes that the file of `lineage` had before its deletion, if it is deleted.
fn find_metadata(history: History, lineage: &Lineage) -> Result<FileMetadata, JournalError> {
    let Some(deletion) = lineage
        .steps
        .last()
        .filter(|step| step.version.entry.state == PathState::Absent)
    else {
        return Ok(FileMetadata::default());
    };
    let previous = history
        .journal
        .get_predecessor(&deletion.path, deletion.version.offset)?;
    Ok(previous.map_or_default(|version| version.entry.attachments.metadata))
}
