//! The journal as one caller sees it: its workspace's changes, and the revisions and paths that it names.

use std::path::{Path, PathBuf};

use belay_journal::{Change, Journal, JournalError, Revision, Version};
use belay_platform::path_map::paths_overlap;
use belay_proto::{
    ChangeId, Timestamp, request::RevisionSpec, response::ChangeKind, turn::ChangeSpec,
};

use super::{HistoryError, resolve_recent_turn, turns::WorkspaceTurns};
use crate::workspace::{PathError, PathResolver, WorkspaceRegistry};

#[derive(Clone, Copy)]
pub struct History<'a> {
    pub journal: &'a Journal,
    pub workspaces: &'a WorkspaceRegistry,
    pub paths: &'a PathResolver,
}

/// Identifies a change in an error message.
#[derive(Clone, Debug)]
pub struct ChangeSummary {
    pub id: ChangeId,
    pub author: String,
    pub time: Timestamp,
}

impl<'a> History<'a> {
    /// Resolves a change number, a turn number, `@N`, a checkpoint name or a time.
    pub fn resolve_revision(self, spec: &RevisionSpec) -> Result<Revision, HistoryError> {
        match spec {
            RevisionSpec::After(id) => {
                Ok(Revision::after_change(&self.list_numbered_changes(*id)?[0]))
            }
            RevisionSpec::Before(id) => {
                let changes = self.list_numbered_changes(*id)?;
                Ok(Revision::before_change(&changes[changes.len() - 1]))
            }
            RevisionSpec::Named { name, time } => {
                let checkpoints = self.journal.list_checkpoints(&self.paths.root)?.into_iter();
                let revisions = checkpoints
                    .filter(|checkpoint| checkpoint.name == *name)
                    .map(|checkpoint| checkpoint.revision);
                let newest = revisions.max_by_key(|revision| revision.offset);
                if newest.is_none()
                    && let Ok(ChangeSpec::RecentTurn(ordinal)) = name.parse()
                {
                    let turn_id = resolve_recent_turn(self, ordinal)?;
                    return self.resolve_revision(&RevisionSpec::After(turn_id));
                }
                newest
                    .or(time.map(Revision::at_time))
                    .ok_or_else(|| HistoryError::UnknownRevision { name: name.clone() })
            }
        }
    }

    pub fn resolve_optional_revision(
        self,
        spec: Option<&RevisionSpec>,
    ) -> Result<Option<Revision>, HistoryError> {
        spec.map(|spec| self.resolve_revision(spec)).transpose()
    }

    /// Returns change `id`, which must belong to the caller's workspace.
    pub fn get_workspace_change(self, id: ChangeId) -> Result<Change, HistoryError> {
        let change = self
            .journal
            .get_change(id)?
            .ok_or_else(|| self.build_missing_change_error(id))?;
        self.check_workspace(&change)?;
        Ok(change)
    }

    /// Returns change `id`, or the changes of turn `id`, newest first. There is at least one.
    pub fn get_change_or_turn(self, id: ChangeId) -> Result<Vec<Change>, HistoryError> {
        let changes = self.list_numbered_changes(id)?;
        self.check_workspace(&changes[0])?;
        Ok(changes)
    }

    /// Lists the changes that touched the caller's root, newest first.
    pub fn list_changes(
        self,
    ) -> Result<impl Iterator<Item = Result<Change, JournalError>> + use<'a>, JournalError> {
        self.list_changes_before(ChangeId::MAX)
    }

    /// Like [`History::list_changes`], for the changes with a number below `before_id`.
    pub fn list_changes_before(
        self,
        before_id: ChangeId,
    ) -> Result<impl Iterator<Item = Result<Change, JournalError>> + use<'a>, JournalError> {
        let changes = self
            .journal
            .list_overlapping_changes(&self.paths.root, before_id)?;
        Ok(self.retain_changes_in_root(changes))
    }

    /// Filters `changes`, whose roots overlap the caller's, to those that touched the caller's root.
    pub(super) fn retain_changes_in_root<I: Iterator<Item = Result<Change, JournalError>>>(
        self,
        changes: I,
    ) -> impl Iterator<Item = Result<Change, JournalError>> + use<'a, I> {
        let root = &self.paths.root;
        let retain_if_in_root = move |change: Change| {
            let is_in_root = change.info.root.starts_with(root)
                || self
                    .journal
                    .filter_change_versions(&change, |path, _| path.starts_with(root))
                    .next()
                    .transpose()?
                    .is_some();
            Ok(is_in_root.then_some(change))
        };
        changes.filter_map(move |change| change.and_then(retain_if_in_root).transpose())
    }

    /// Returns whether `path` is outside the caller's root, and belongs to `change` as the target of a tool call or a fix there.
    pub fn is_external_target(self, change: &Change, path: &Path) -> bool {
        self.paths.can_access_external
            && matches!(
                change.info.kind,
                ChangeKind::Tool
                    | ChangeKind::Fix
                    | ChangeKind::Rollback
                    | ChangeKind::Undo
                    | ChangeKind::Redo
            )
            && change.info.root.starts_with(&self.paths.root)
            && !path.starts_with(&self.paths.root)
    }

    /// Returns the number of the newest change in the caller's root, or 0 if there is none.
    pub fn get_newest_change_id(self) -> Result<ChangeId, JournalError> {
        Ok(self
            .list_changes()?
            .next()
            .transpose()?
            .map_or(0, |change| change.id))
    }

    /// Returns None if there is no `id`, or if that change has expired.
    pub fn find_change_summary(
        self,
        id: Option<ChangeId>,
    ) -> Result<Option<ChangeSummary>, JournalError> {
        let Some(id) = id else { return Ok(None) };
        Ok(self.journal.get_change(id)?.map(|change| ChangeSummary {
            id,
            author: change.info.author,
            time: change.time,
        }))
    }

    /// Resolves `path` to the path whose history the caller means.
    ///
    /// For a symlink that is its target, unless the link itself has changed: since `revision`, or without a
    /// `revision`, after its target did.
    pub fn resolve_history_path(
        self,
        path: &Path,
        revision: Option<&Revision>,
    ) -> Result<PathBuf, HistoryError> {
        let link = match self.paths.resolve_without_following(path) {
            Err(PathError::OutsideAllowedRoot { resolved_path, .. })
                if self.has_external_history(&resolved_path)? =>
            {
                return Ok(resolved_path);
            }
            result => result?,
        };
        // A link whose target cannot be resolved has only its own history.
        let Some(target) = self
            .paths
            .resolve_path(path)
            .ok()
            .filter(|target| *target != link)
        else {
            return Ok(link);
        };
        let Some(link_head) = self.journal.get_head(&link)? else {
            return Ok(target);
        };

        let has_link_changed = match revision {
            Some(revision) => {
                let state = self.journal.get_state_at(&link, revision)?;
                state.exists() && state != link_head.entry.state
            }
            None => {
                self.journal
                    .list_older_versions(&link)
                    .next()
                    .transpose()?
                    .is_some()
                    && self
                        .journal
                        .get_head(&target)?
                        .is_none_or(|head| head.offset < link_head.offset)
            }
        };
        Ok(if has_link_changed { link } else { target })
    }

    /// Resolves the `path` of a query like [`History::resolve_history_path`]. Without one, returns the allowed root.
    pub(super) fn resolve_query_path(self, path: Option<&Path>) -> Result<PathBuf, HistoryError> {
        path.map_or_else(
            || Ok(self.paths.allowed_root.clone()),
            |path| self.resolve_history_path(path, None),
        )
    }

    /// Returns the version of `path` at `revision`, under an earlier name if necessary.
    ///
    /// Without a `revision`, returns the last version in which the path existed.
    pub fn get_existing_version(
        self,
        path: &Path,
        revision: Option<&Revision>,
    ) -> Result<Version, HistoryError> {
        let mut version = revision
            .map(|revision| self.journal.find_version_at(path, revision))
            .transpose()?
            .flatten();
        if version.is_none() {
            let is_match = |version: &Version| {
                revision.map_or(version.entry.state.exists(), |revision| {
                    revision.includes_version(version)
                })
            };
            version = self
                .find_version_across_renames(path, is_match)?
                .map(|(_, version)| version);
        }

        match version.filter(|version| version.entry.state.exists()) {
            Some(version) => Ok(version),
            None => {
                let state = self
                    .journal
                    .get_state_at(path, revision.unwrap_or(&Revision::now()))?;
                Err(HistoryError::from_missing_version(path, state))
            }
        }
    }

    /// Returns the newest version of the file at `path` that matches `predicate`, with the name that it had then.
    pub fn find_version_across_renames(
        self,
        path: &Path,
        predicate: impl Fn(&Version) -> bool,
    ) -> Result<Option<(PathBuf, Version)>, JournalError> {
        self.journal
            .follow_renames(path)
            .find(|result| {
                result
                    .as_ref()
                    .map_or(true, |(_, version)| predicate(version))
            })
            .transpose()
    }

    /// Returns change `id` from any workspace, or else the changes of turn `id` in the caller's, newest first.
    fn list_numbered_changes(self, id: ChangeId) -> Result<Vec<Change>, HistoryError> {
        if let Some(change) = self.journal.get_change(id)? {
            return Ok(vec![change]);
        }

        let turn = WorkspaceTurns::open(self)?.load_turn(id)?;
        turn.map(|turn| turn.changes)
            .ok_or_else(|| self.build_missing_change_error(id))
    }

    /// Returns whether the caller may name `path`, which is outside its root, because a tool call or a fix has used it.
    fn has_external_history(self, path: &Path) -> Result<bool, JournalError> {
        if !self.paths.can_access_external {
            return Ok(false);
        }
        for version in self.journal.list_versions(path) {
            if version?.entry.attachments.audit_log.is_some() {
                return Ok(true);
            }
        }
        Ok(self.workspaces.find_enclosing_workspace(path).is_none()
            && self
                .journal
                .get_head(path)?
                .is_some_and(|head| head.entry.is_ignored))
    }

    fn check_workspace(self, change: &Change) -> Result<(), HistoryError> {
        // The files of a fix can be anywhere, so its root does not limit where the user can address it.
        let is_global = change.info.kind == ChangeKind::Fix && self.paths.can_access_external;
        if is_global || paths_overlap(&change.info.root, &self.paths.root) {
            return Ok(());
        }
        Err(HistoryError::OtherWorkspace {
            id: change.id,
            change_root: change.info.root.0.clone(),
            caller_root: self.paths.root.clone(),
        })
    }

    fn build_missing_change_error(self, id: ChangeId) -> HistoryError {
        if (1..=self.journal.get_last_change_id()).contains(&id) {
            HistoryError::ExpiredChange { id }
        } else {
            HistoryError::UnknownChange { id }
        }
    }
}
