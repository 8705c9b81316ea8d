//! The queries that the index answers directly.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_proto::{ChangeId, response::UntrackedReason};
use tokio::sync::watch;

use crate::{
    AcceptedPart, Change, Checkpoint, GitHeadRecord, Intent, Journal, LogOffset, RequestEvents,
    Result, TurnIndex, Version, WorkspaceIdentity,
};

impl Journal {
    /// Returns the newest version of `path`.
    pub fn get_head(&self, path: &Path) -> Result<Option<Version>> {
        self.index.get_head(path)
    }

    /// Returns the version of `path` at `offset`, if it is retained.
    pub fn get_version(&self, path: &Path, offset: LogOffset) -> Result<Option<Version>> {
        self.index.get_version(path, offset)
    }

    /// Returns the version that the version of `path` at `offset` replaced, if it is retained.
    pub fn get_predecessor(&self, path: &Path, offset: LogOffset) -> Result<Option<Version>> {
        self.index.get_predecessor(path, offset)
    }

    /// Iterates over the versions of `path`, newest first.
    pub fn list_versions(&self, path: &Path) -> impl Iterator<Item = Result<Version>> + use<> {
        self.index.list_versions(path)
    }

    /// Iterates over the versions of `path` up to and including `last_offset`, newest first.
    pub fn list_versions_through(
        &self,
        path: &Path,
        last_offset: LogOffset,
    ) -> impl Iterator<Item = Result<Version>> + use<> {
        self.index.list_versions_through(path, last_offset)
    }

    /// Iterates over all versions of `path` except its head, oldest first.
    pub fn list_older_versions(
        &self,
        path: &Path,
    ) -> impl Iterator<Item = Result<Version>> + use<> {
        self.index.list_older_versions(path)
    }

    /// Returns the heads of all current and former children of `directory`, sorted by name.
    pub fn list_children(&self, directory: &Path) -> Result<Vec<(PathBuf, Version)>> {
        self.index.list_children(directory)
    }

    /// Iterates over the directories in the subtree of `root` that have a recorded child, and possibly others that had one.
    pub fn list_directories(&self, root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        self.index.list_directories(root)
    }

    /// Iterates over the heads of `root` and of all its current and former descendants.
    pub fn list_subtree_heads(
        &self,
        root: &Path,
    ) -> impl Iterator<Item = Result<(PathBuf, Version)>> + use<'_> {
        self.index.list_subtree_heads(root)
    }

    /// Applies `map_head` in parallel to the heads in the subtree of `root`, and collects the `Some` results.
    ///
    /// The first argument of `map_head` builds the head's path on demand.
    pub fn filter_map_heads<T: Send>(
        &self,
        root: &Path,
        map_head: impl Fn(&dyn Fn() -> PathBuf, Version) -> Option<T> + Sync,
    ) -> Result<Vec<T>> {
        self.index.filter_map_heads(root, map_head)
    }

    /// Iterates over every version in the subtree of `root`.
    ///
    /// A head that is replaced during the iteration is returned at least once.
    pub fn list_subtree_versions(
        &self,
        root: &Path,
    ) -> impl Iterator<Item = Result<(PathBuf, Version)>> + use<'_> {
        self.index.list_subtree_versions(root)
    }

    /// Returns the untracked paths in the subtree of `root`, sorted by path.
    pub fn list_untracked(&self, root: &Path) -> Result<Vec<(PathBuf, UntrackedReason)>> {
        self.index.list_untracked(root)
    }

    /// Returns the parts of the version of `path` at `offset` that the user has accepted.
    pub fn list_accepted_parts(&self, path: &Path, offset: LogOffset) -> Result<Vec<AcceptedPart>> {
        self.index.list_accepted_parts(path, offset)
    }

    /// Returns the current path for `recorded_path`, following the workspace renames after `offset`.
    pub fn translate_recorded_path(&self, recorded_path: &Path, offset: LogOffset) -> PathBuf {
        self.index.translate_renamed_path(recorded_path, offset)
    }

    /// Returns the change with `id`, if any of its versions is retained.
    pub fn get_change(&self, id: ChangeId) -> Result<Option<Change>> {
        self.index.get_change(id)
    }

    /// Returns the change that recorded `version`, if there is one.
    pub fn get_version_change(&self, version: &Version) -> Result<Option<Change>> {
        version.change_id.map_or(Ok(None), |id| self.get_change(id))
    }

    /// Returns the last id that was allocated to a change or a turn, or 0 if there is none.
    pub fn get_last_change_id(&self) -> ChangeId {
        self.index.get_last_change_id()
    }

    /// Iterates over the changes before `before_id` whose root is `directory`, an ancestor or a descendant.
    ///
    /// The newest change comes first.
    pub fn list_overlapping_changes(
        &self,
        directory: &Path,
        before_id: ChangeId,
    ) -> Result<impl Iterator<Item = Result<Change>> + use<'_>> {
        self.index.list_overlapping_changes(directory, before_id)
    }

    /// Returns the turns whose changes have `directory`, an ancestor or a descendant as their root.
    pub fn open_turn_index(&self, directory: &Path) -> Result<TurnIndex<'_>> {
        TurnIndex::new(&self.index, directory)
    }

    /// Returns the unresolved intents, by offset.
    pub fn list_open_intents(&self) -> BTreeMap<LogOffset, Arc<Intent>> {
        self.index.list_open_intents()
    }

    /// Returns the watched workspaces.
    pub fn list_workspaces(&self) -> Result<Vec<WorkspaceIdentity>> {
        self.index.list_workspaces()
    }

    /// Returns the checkpoints whose root is `root`, an ancestor or a descendant.
    pub fn list_checkpoints(&self, root: &Path) -> Result<Vec<Checkpoint>> {
        self.index.list_checkpoints(root)
    }

    /// Iterates over the events of each request after `after_offset`, oldest first.
    pub fn list_events(
        &self,
        after_offset: LogOffset,
    ) -> impl DoubleEndedIterator<Item = Result<(LogOffset, RequestEvents)>> + use<> {
        self.index.list_events(after_offset)
    }

    /// Iterates over the recorded git heads of all workspaces, newest first.
    pub fn list_git_heads(
        &self,
    ) -> impl DoubleEndedIterator<Item = Result<(LogOffset, GitHeadRecord)>> + use<> {
        self.index.list_git_heads()
    }

    /// Returns an offset that includes every record, and that increases with each new record.
    pub fn get_last_offset(&self) -> LogOffset {
        *self.last_offset.borrow()
    }

    /// Returns a receiver for the values of [`Journal::get_last_offset`].
    pub fn subscribe_to_appends(&self) -> watch::Receiver<LogOffset> {
        self.last_offset.subscribe()
    }
}
