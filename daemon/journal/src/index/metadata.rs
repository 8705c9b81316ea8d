//! The rows for workspaces, checkpoints, events and git heads.

use std::{os::unix::ffi::OsStrExt, path::Path};

use belay_platform::path_map::paths_overlap;

use super::Index;
use crate::{Checkpoint, GitHeadRecord, LogOffset, RequestEvents, Result, WorkspaceIdentity};

impl Index {
    pub fn list_workspaces(&self) -> Result<Vec<WorkspaceIdentity>> {
        self.workspaces.scan_all().map(|row| Ok(row?.1)).collect()
    }

    pub fn list_checkpoints(&self, root: &Path) -> Result<Vec<Checkpoint>> {
        let mut checkpoints = self
            .checkpoints
            .scan_all()
            .map(|row| Ok(row?.1))
            .collect::<Result<Vec<_>>>()?;
        checkpoints.retain(|checkpoint| paths_overlap(&checkpoint.root, root));
        Ok(checkpoints)
    }

    pub fn list_events(
        &self,
        after_offset: LogOffset,
    ) -> impl DoubleEndedIterator<Item = Result<(LogOffset, RequestEvents)>> + use<> {
        self.events.scan_from_offset(after_offset.saturating_add(1))
    }

    pub fn list_git_heads(
        &self,
    ) -> impl DoubleEndedIterator<Item = Result<(LogOffset, GitHeadRecord)>> + use<> {
        self.git_heads.scan_from_offset(0).rev()
    }

    pub fn get_events(&self, offset: LogOffset) -> Result<Option<RequestEvents>> {
        self.events.get(offset.to_be_bytes())
    }

    pub fn has_git_head(&self, offset: LogOffset) -> Result<bool> {
        Ok(self.git_heads.get(offset.to_be_bytes())?.is_some())
    }

    /// Removes the paths that `is_purged` accepts from all events, which are retained for statistics.
    ///
    /// Compaction later removes the same paths from the records.
    pub fn redact_event_paths(&self, is_purged: impl Fn(&Path) -> bool) -> Result<()> {
        self.events.update_values(|request| {
            let mut is_modified = false;
            for event in &mut request.events {
                is_modified |= event.path.take_if(|path| is_purged(path)).is_some();
            }
            is_modified
        })
    }

    pub(super) fn insert_workspace(&self, identity: &WorkspaceIdentity) -> Result<()> {
        self.workspaces
            .insert(identity.path.as_os_str().as_bytes(), identity)
    }

    pub(super) fn remove_workspace(&self, root: &Path) -> Result<()> {
        self.workspaces.remove(root.as_os_str().as_bytes())
    }

    pub(super) fn insert_checkpoint(&self, checkpoint: &Checkpoint) -> Result<()> {
        let key = [
            checkpoint.name.as_bytes(),
            b"\0",
            checkpoint.root.as_os_str().as_bytes(),
        ]
        .concat();
        self.checkpoints.insert(key, checkpoint)
    }
}
