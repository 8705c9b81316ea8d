//! Keeps the content of files that `.belayignore` excludes out of the journal.

use std::path::Path;

use belay_journal::{PathState, PendingChange};
use belay_proto::response::UntrackedReason;

use super::{ExclusionViolation, PreImage, Result, Transaction, WriteError, Writer};
use crate::{
    snapshot::{LockedPaths, PathSnapshot},
    workspace::ignore::Exclusions,
};

/// The state that the journal records instead of an excluded file's version.
pub(super) const EXCLUDED_STATE: PathState = PathState::Untracked(UntrackedReason::Belayignore);

/// Returns `state` as the journal may record it.
pub(super) fn redact_state(state: PathState, is_excluded: bool) -> PathState {
    if is_excluded && state.has_content() {
        EXCLUDED_STATE
    } else {
        state
    }
}

impl Writer {
    /// Fails if `path` is excluded. Call it before a fix reads the file, since the audit log holds the file's values.
    pub fn reject_excluded_fix(&self, path: &Path) -> Result<()> {
        if Exclusions::new(&self.workspaces).is_excluded(path) {
            return Err(WriteError::Excluded {
                path: path.into(),
                violation: ExclusionViolation::StoredInAuditLog,
            });
        }
        Ok(())
    }

    /// Durably records `snapshot` as a version of `path`, unless `path` is excluded. Returns the state of `snapshot`.
    pub(super) fn record_unless_excluded(
        &self,
        locked_paths: &LockedPaths,
        path: &Path,
        snapshot: PathSnapshot,
        change: &PendingChange,
    ) -> Result<PathState> {
        if Exclusions::new(&self.workspaces).is_excluded(path) {
            return Ok(snapshot.state);
        }
        Ok(self
            .recorder
            .record_displaced_version(locked_paths, path, snapshot, change)?)
    }
}

impl Transaction<'_> {
    /// Returns the planned paths that are excluded. Neither version is stored, so these writes cannot be undone.
    pub fn list_excluded_paths(&self) -> impl Iterator<Item = &Path> {
        self.list_writes()
            .filter(|(_, pre_image, write)| {
                pre_image.is_excluded
                    && (pre_image.state.has_content()
                        || pre_image.state == EXCLUDED_STATE
                        || write.state.has_content())
            })
            .map(|(path, ..)| path)
    }

    /// Fails if the planned writes would store an excluded file's content, or destroy it without having read it.
    pub(super) fn check_exclusions(&self) -> Result<()> {
        let is_excluded_file =
            |pre_image: &PreImage| pre_image.is_excluded && pre_image.state.has_content();
        // A file that was read and stays unchanged is the source of a copy.
        let copy_source = self
            .pre_images
            .iter_subtree(Path::new("/"))
            .find(|(path, pre_image)| {
                is_excluded_file(pre_image) && !self.planned_writes.contains_key(*path)
            })
            .map(|(path, _)| path);

        for (path, pre_image, write) in self.list_writes() {
            if pre_image.state == EXCLUDED_STATE {
                return Err(WriteError::Excluded {
                    path: path.into(),
                    violation: ExclusionViolation::ContentLost,
                });
            }

            let rename_source = write
                .moved_from
                .as_deref()
                .filter(|source| is_excluded_file(self.get_pre_image(source)));
            let excluded_source =
                rename_source.or(copy_source.filter(|_| !pre_image.state.has_content()));
            if let Some(source) = excluded_source
                && !pre_image.is_excluded
                && write.state.has_content()
            {
                return Err(WriteError::Excluded {
                    path: source.into(),
                    violation: ExclusionViolation::StoredUnderNewName,
                });
            }
        }
        Ok(())
    }
}
