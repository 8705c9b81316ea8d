//! Queries about the state of paths at a revision.

use std::{
    iter,
    path::{Path, PathBuf},
    time::Duration,
};

use belay_proto::{ChangeId, response::UntrackedReason};

use crate::{
    Journal, LogOffset, PathState, PreviousPresence, Result, Revision, Transition, Version,
    VersionEntry,
};

/// The maximum lag of the file system's clock behind the daemon's clock.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(2);

impl Journal {
    /// Returns a revision that includes all existing records and, unlike [`Revision::now`], no later ones.
    pub fn get_current_revision(&self) -> Revision {
        let _append_guard = self.append_lock.blocking_lock();
        Revision {
            offset: Some(self.log.get_end_offset() - 1),
            ..Revision::now()
        }
    }

    /// Returns the version of `path` that was current at `revision`.
    pub fn find_version_at(&self, path: &Path, revision: &Revision) -> Result<Option<Version>> {
        for version in self
            .index
            .list_versions_through(path, revision.offset.unwrap_or(LogOffset::MAX))
        {
            let version = version?;
            if revision.includes_version(&version) {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    /// Returns the state of `path` at `revision`. It is `Absent` only if the journal proves that nothing existed.
    pub fn get_state_at(&self, path: &Path, revision: &Revision) -> Result<PathState> {
        if let Some(version) = self.find_version_at(path, revision)? {
            return Ok(version.entry.state);
        }
        if let Some(state) = self.infer_state_from_oldest_version(path, revision)? {
            return Ok(state);
        }

        let Some(parent) = path.parent() else {
            return Ok(PathState::NOT_WATCHED);
        };
        let parent_state = self.get_state_at(parent, revision)?;
        Ok(if parent_state.is_tracked() {
            PathState::Absent
        } else {
            parent_state
        })
    }

    /// Returns the state of `path` that `version` replaced.
    pub fn get_state_before(&self, path: &Path, version: &Version) -> Result<PathState> {
        Ok(self.find_replaced_version(path, version)?.map_or_else(
            || infer_previous_state(&version.entry),
            |replaced| replaced.entry.state,
        ))
    }

    /// Returns the transition that `version` made at `path`.
    pub(super) fn build_transition(&self, path: PathBuf, version: Version) -> Result<Transition> {
        let replaced = self.find_replaced_version(&path, &version)?;
        let entry = version.entry;
        let before = replaced.as_ref().map_or_else(
            || infer_previous_state(&entry),
            |replaced| replaced.entry.state,
        );
        let previous_metadata = match replaced {
            // Versions in format 1 have no metadata.
            Some(replaced)
                if replaced.time < self.migration_time
                    && replaced.entry.attachments.metadata.is_empty() =>
            {
                None
            }
            replaced => {
                Some(replaced.map_or_default(|replaced| replaced.entry.attachments.metadata))
            }
        };
        Ok(Transition {
            path,
            before,
            after: entry.state,
            is_ignored: entry.is_ignored,
            moved_from: entry.moved_from,
            metadata: previous_metadata
                .filter(|previous| *previous != entry.attachments.metadata)
                .map(|previous| Box::new([previous, entry.attachments.metadata])),
        })
    }

    fn find_replaced_version(&self, path: &Path, version: &Version) -> Result<Option<Version>> {
        Ok(self
            .index
            .get_predecessor(path, version.offset)?
            .filter(|_| version.entry.previous_presence != PreviousPresence::Absent))
    }

    /// Returns the differences in the subtree of `root` between `from` and `to`, sorted by path.
    pub fn diff_revisions(
        &self,
        root: &Path,
        from: &Revision,
        to: &Revision,
    ) -> Result<Vec<Transition>> {
        let earlier_revision = if from.time <= to.time { from } else { to };
        let mut transitions = Vec::new();
        for (path, head) in self.list_heads_since(root, earlier_revision)? {
            if from.includes_version(&head) && to.includes_version(&head) {
                continue;
            }

            let before = self.get_state_at(&path, from)?;
            let after = self.get_state_at(&path, to)?;
            if before != after {
                transitions.push(Transition {
                    path,
                    before,
                    after,
                    is_ignored: head.entry.is_ignored,
                    moved_from: None,
                    metadata: None,
                });
            }
        }

        transitions.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(transitions)
    }

    /// Returns the lowest id among the changes that recorded a version in the subtree of `root` after `revision`.
    pub fn find_oldest_change_since(
        &self,
        root: &Path,
        revision: &Revision,
    ) -> Result<Option<ChangeId>> {
        let mut oldest_id = None;
        for (path, _) in self.list_heads_since(root, revision)? {
            for version in self.index.list_versions(&path) {
                let version = version?;
                if revision.includes_version(&version) {
                    break;
                }
                oldest_id = oldest_id.into_iter().chain(version.change_id).min();
            }
        }
        Ok(oldest_id)
    }

    /// Iterates over the versions of `path`, newest first, and continues with those of the file's previous paths.
    pub fn follow_renames(
        &self,
        path: &Path,
    ) -> impl Iterator<Item = Result<(PathBuf, Version)>> + use<'_> {
        let mut versions = self.index.list_versions_through(path, LogOffset::MAX);
        let mut current_path = path.to_owned();
        // The path from which the last returned version was moved, and the last offset before that move.
        let mut move_source: Option<(PathBuf, LogOffset)> = None;

        iter::from_fn(move || {
            loop {
                let Some(version) = versions.next() else {
                    let (previous_path, last_offset) = move_source.take()?;
                    versions = self
                        .index
                        .list_versions_through(&previous_path, last_offset);
                    current_path = previous_path;
                    continue;
                };

                if let Ok(version) = &version {
                    move_source = version
                        .entry
                        .moved_from
                        .as_ref()
                        .map(|source| (source.0.clone(), version.offset - 1));
                }
                return Some(version.map(|version| (current_path.clone(), version)));
            }
        })
    }

    /// Infers the state of `path` at a `revision` that precedes all of its versions.
    ///
    /// Returns `None` if the state depends on whether the parent directory was tracked.
    fn infer_state_from_oldest_version(
        &self,
        path: &Path,
        revision: &Revision,
    ) -> Result<Option<PathState>> {
        let oldest = self
            .index
            .list_older_versions(path)
            .next()
            .or_else(|| self.index.get_head(path).transpose());
        let Some(oldest) = oldest.transpose()? else {
            return Ok(None);
        };

        let is_next_change = revision
            .before_change
            .is_some_and(|id| oldest.change_id == Some(id));
        if oldest.entry.previous_presence != PreviousPresence::Absent || is_next_change {
            return Ok(Some(infer_previous_state(&oldest.entry)));
        }

        if oldest.entry.moved_from.is_some() {
            // If the state is unknown under the file's original path, it is also unknown under `path`.
            let original = self
                .follow_renames(path)
                .last()
                .transpose()?
                .map_or(oldest, |(_, version)| version);
            let is_unknown = original.entry.previous_presence != PreviousPresence::Absent
                && !revision.includes_version(&original);
            return Ok(is_unknown.then(|| infer_previous_state(&original.entry)));
        }

        // A file that was created while the daemon was not running is recorded later than its `ctime`.
        let existed_unrecorded = oldest.entry.state.has_content()
            && oldest
                .entry
                .stat
                .is_some_and(|stat| stat.ctime < revision.time.saturating_sub(MAX_CLOCK_SKEW));
        Ok(existed_unrecorded.then_some(PathState::NOT_WATCHED))
    }
}

/// Returns the state before `entry`, if no earlier version is available.
fn infer_previous_state(entry: &VersionEntry) -> PathState {
    match entry.previous_presence {
        PreviousPresence::Unknown => PathState::NOT_WATCHED,
        PreviousPresence::Absent => PathState::Absent,
        PreviousPresence::Present => PathState::Untracked(UntrackedReason::Expired),
    }
}
