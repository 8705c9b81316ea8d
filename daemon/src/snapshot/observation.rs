//! Compares a snapshot with the journal's newest version of its path.

use std::path::PathBuf;

use belay_journal::{BlobRef, PathState, Version, VersionEntry};
use belay_proto::response::UntrackedReason;

use super::PathSnapshot;

/// The snapshot of a locked path, together with its head in the journal.
pub struct Observation {
    pub path: PathBuf,
    pub snapshot: PathSnapshot,
    pub head: Option<Version>,
    /// Whether the parent directory was tracked until now, so that a path without a head is known to be new.
    pub is_parent_tracked: bool,
    pub is_ignored: bool,
    /// The previous path of a renamed file, and its content at that path.
    pub moved_from: Option<(PathBuf, BlobRef)>,
}

impl Observation {
    /// Returns the state of the path according to the journal.
    pub fn get_previous_state(&self) -> PathState {
        match &self.head {
            Some(head) => head.entry.state,
            None if self.is_parent_tracked => PathState::Absent,
            None => PathState::NOT_WATCHED,
        }
    }

    pub(super) fn to_entry(&self) -> VersionEntry {
        VersionEntry {
            stat: self.snapshot.stat,
            is_ignored: self.is_ignored,
            moved_from: self.moved_from.as_ref().map(|(source, _)| source.into()),
            attachments: self.snapshot.to_attachments(),
            ..VersionEntry::new(self.snapshot.state, &self.get_previous_state())
        }
    }

    pub fn differs_from_head(&self) -> bool {
        match &self.head {
            Some(head) => head.entry.state != self.snapshot.state,
            None => self.snapshot.state != PathState::Absent,
        }
    }

    /// Returns whether the head has the same content, but has another owner or other attributes, or is wrongly torn.
    pub fn has_outdated_attachments(&self) -> bool {
        self.head.as_ref().is_some_and(|head| {
            let attachments = &head.entry.attachments;
            head.entry.state == self.snapshot.state
                && self.snapshot.state.exists()
                && (attachments.metadata != self.snapshot.metadata
                    || attachments.is_torn && !self.snapshot.is_torn)
        })
    }

    /// Returns whether the head has the same content and mode, but has another owner or other attributes.
    pub fn has_metadata_change(&self) -> bool {
        self.has_outdated_attachments()
            && self
                .head
                .as_ref()
                .is_some_and(|head| head.entry.attachments.metadata != self.snapshot.metadata)
    }

    /// Returns whether the snapshot must become a version, even if it is not a modification.
    pub fn supersedes_head(&self) -> bool {
        self.differs_from_head() || self.has_outdated_attachments()
    }

    /// Returns whether the metadata shows that a file was written since its head. The content may be unstored.
    pub fn is_overwritten(&self) -> bool {
        let (Some(head), Some(stat)) = (&self.head, self.snapshot.stat) else {
            return false;
        };
        match head.entry.stat {
            Some(head_stat) => head_stat.has_other_content(&stat),
            None => head
                .entry
                .state
                .get_blob()
                .is_some_and(|blob| blob.size != stat.size),
        }
    }

    /// Returns whether the file was modified, as opposed to becoming tracked or untracked.
    ///
    /// Only a modification is part of a change. `is_in_scope` returns whether the path is in an attribution scope.
    /// Other programs write ignored files constantly, so outside a scope only the deletion of one counts.
    pub(super) fn is_modification(&self, is_in_scope: impl Fn() -> bool) -> bool {
        use PathState::{Absent, Untracked};
        use UntrackedReason::{
            Belayignore, Gitignore, NotWatched, SpecialFile, TooLarge, VersionControl,
        };

        match (self.get_previous_state(), self.snapshot.state) {
            (Untracked(reason), Absent) => !matches!(reason, NotWatched | SpecialFile),
            (previous_state, Absent) => previous_state.exists(),
            (Absent, Untracked(TooLarge)) => true,
            (Absent, Untracked(Gitignore | VersionControl)) => is_in_scope(),
            (Untracked(_), Untracked(TooLarge)) => self.is_overwritten(),
            (Untracked(_), Untracked(Gitignore | Belayignore)) => {
                self.is_overwritten() && is_in_scope()
            }
            (previous_state, Untracked(_)) => previous_state.has_content() && self.is_overwritten(),
            _ => !self.has_outdated_attachments() || self.has_metadata_change() && is_in_scope(),
        }
    }
}
