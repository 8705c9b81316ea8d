//! Computes the state that each path gets in a restore.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use belay_journal::{JournalError, LOOKUPS_PER_TASK, PathState, Revision, Version};
use belay_platform::{parallel::map_items_batched, path_map::split_file_name};
use belay_proto::Timestamp;

use super::{UndoError, deletion::list_deletion_changes, restore_bulk::get_state_with_baseline};
use crate::{editing::Committer, history::HistoryError, workspace::WorkspaceRegistry};

pub type TargetStates = BTreeMap<PathBuf, PathState>;

#[derive(Clone, Copy, PartialEq)]
pub enum RestoreDestination {
    /// Paths that are known to have their target state already are left out of the plan.
    InPlace,
    OutputDirectory,
}

pub struct RestorePlanner<'a> {
    pub committer: &'a Committer<'a>,
    pub destination: RestoreDestination,
    pub target_states: TargetStates,
}

/// Caches whether the watcher tracks the entries of the most recently checked directory.
struct TrackingCache<'a> {
    workspaces: &'a WorkspaceRegistry,
    last_directory: Option<(Vec<u8>, bool)>,
}

impl RestorePlanner<'_> {
    /// Plans `root_path` and its descendants as they were at `revision`.
    pub fn plan_tree(&mut self, root_path: &Path, revision: &Revision) -> Result<(), UndoError> {
        let history = self.committer.history;
        let journal = history.journal;
        let is_in_place = self.destination == RestoreDestination::InPlace;
        // In a tracked directory, a path without a version since `revision` is unchanged.
        let is_incremental = is_in_place
            && history.workspaces.is_directory_tracked(root_path)?
            && journal.get_state_at(root_path, revision)?.is_directory();

        let mut heads: Vec<(PathBuf, Version)> = Vec::new();
        let mut full_scan_roots = vec![root_path.to_owned()];
        if is_incremental {
            heads = journal.list_heads_since(root_path, revision)?;
            full_scan_roots = journal
                .list_untracked(root_path)?
                .into_iter()
                .map(|(path, _)| path)
                .collect();
        }
        for head in full_scan_roots
            .iter()
            .flat_map(|path| journal.list_subtree_heads(path))
        {
            heads.push(head?);
        }
        let target_states = map_items_batched(&heads, LOOKUPS_PER_TASK, |(path, head)| {
            if revision.includes_version(head) {
                Ok(head.entry.state)
            } else {
                get_state_with_baseline(journal, path, revision)
            }
        })?;

        let mut has_history = is_incremental;
        let mut tracking = TrackingCache {
            workspaces: history.workspaces,
            last_directory: None,
        };
        for ((path, head), target) in heads.into_iter().zip(target_states) {
            let current = head.entry.state;
            let is_unchanged = target == current
                && (!target.is_tracked() || is_in_place && tracking.is_path_tracked(&path)?);
            // An untracked path is not removed, since that could not be undone. Nor is an untracked directory recorded,
            // which would claim that all of its entries had been read.
            let is_protected = !current.is_tracked()
                && (target == PathState::Absent
                    || is_in_place && target.is_directory() && path.is_dir());
            let is_unstored_loss = !target.is_tracked()
                && !current.exists()
                && head.change_id.is_some()
                && !revision.includes_version(&head);

            has_history |= target.exists() || is_unstored_loss;
            if is_unstored_loss
                || !is_unchanged && !is_protected && (target.is_tracked() || current.has_content())
            {
                self.target_states.insert(path, target);
            }
        }
        if has_history {
            Ok(())
        } else {
            self.plan_renamed_file(root_path, revision)
        }
    }

    /// Plans a file's previous version, or a deleted directory as it was before its deletion.
    ///
    /// Returns the time at which that state ended.
    pub fn plan_previous_version(&mut self, path: &Path) -> Result<Timestamp, UndoError> {
        let history = self.committer.history;
        let current = self.committer.begin_transaction([path]).read_state(path)?;
        if current.is_directory() {
            return Err(UndoError::DirectoryWithoutRevision { path: path.into() });
        }

        let mut deletion_id = None;
        let mut end_time = Timestamp::now();
        for result in history.journal.follow_renames(path) {
            let (_, version) = result?;
            match version.entry.state {
                PathState::Absent => deletion_id = version.change_id,
                PathState::Directory { .. } => {
                    let id = deletion_id.or(version.change_id).ok_or_else(|| {
                        HistoryError::from_missing_version(path, PathState::NOT_WATCHED)
                    })?;
                    let changes =
                        list_deletion_changes(history, history.get_workspace_change(id)?)?;
                    let revision = Revision::before_change(&changes[changes.len() - 1]);
                    self.plan_tree(path, &revision)?;
                    return Ok(revision.time);
                }
                state if state.has_content() && state != current => {
                    self.target_states.insert(path.into(), state);
                    return Ok(end_time);
                }
                _ => {}
            }
            end_time = version.time;
        }
        Err(UndoError::NoEarlierVersion { path: path.into() })
    }

    /// Fails if one of `root_paths` had another name at `revision`: it would be deleted, and restored nowhere.
    pub fn reject_partial_rename(
        &self,
        root_paths: &[PathBuf],
        revision: &Revision,
    ) -> Result<(), UndoError> {
        let history = self.committer.history;
        for root_path in root_paths
            .iter()
            .filter(|path| self.target_states.get(*path) == Some(&PathState::Absent))
        {
            for (path, _) in self
                .target_states
                .range(root_path.clone()..)
                .take_while(|(path, _)| path.starts_with(root_path))
            {
                if let Some((former_path, version)) = history
                    .find_version_across_renames(path, |version| {
                        revision.includes_version(version)
                    })?
                    && version.entry.state.has_content()
                    && !self.target_states.contains_key(&former_path)
                    && !former_path.exists()
                {
                    return Err(UndoError::PartialRename {
                        path: path.clone(),
                        former_path: history.paths.to_display_path(&former_path),
                    });
                }
            }
        }
        Ok(())
    }

    /// Plans a `path` that did not exist at `revision`, but whose file may have had another name then.
    fn plan_renamed_file(&mut self, path: &Path, revision: &Revision) -> Result<(), UndoError> {
        let history = self.committer.history;
        match history.get_existing_version(path, Some(revision)) {
            Ok(version) => {
                self.target_states.insert(path.into(), version.entry.state);
                Ok(())
            }
            // The path is newer than `revision`, and its deletion is planned already.
            Err(HistoryError::AbsentAtRevision { .. })
                if self.destination == RestoreDestination::InPlace
                    && history.journal.get_head(path)?.is_some() =>
            {
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl TrackingCache<'_> {
    fn is_path_tracked(&mut self, path: &Path) -> Result<bool, JournalError> {
        let (directory, _) = split_file_name(path);
        if let Some((cached_directory, is_tracked)) = &self.last_directory
            && cached_directory == directory
        {
            return Ok(*is_tracked);
        }
        let is_tracked = self.workspaces.is_path_tracked(path)?;
        self.last_directory = Some((directory.into(), is_tracked));
        Ok(is_tracked)
    }
}
