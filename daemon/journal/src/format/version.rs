//! A recorded state of one path.

use belay_proto::{
    ChangeId, FsPath, Timestamp,
    response::{FileAction, FileKind, UntrackedReason},
};
use serde::{Deserialize, Serialize};

use super::{Attachments, BlobRef, FileStat, LogOffset, PathState};

/// A [`VersionEntry`] with its position in history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    pub offset: LogOffset,
    /// `None` if the version belongs to no change, such as one that only marks the path as untracked.
    pub change_id: Option<ChangeId>,
    pub time: Timestamp,
    pub entry: VersionEntry,
}

/// The state of a path and its metadata, as stored in a record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VersionEntry {
    pub state: PathState,
    pub previous_presence: PreviousPresence,
    pub stat: Option<FileStat>,
    /// Git ignores the file, so its content is shown only if a request names its path.
    pub is_ignored: bool,
    pub moved_from: Option<FsPath>,
    pub attachments: Attachments,
}

/// Whether a path existed before a version. This remains known after the earlier versions have expired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PreviousPresence {
    Unknown,
    Absent,
    Present,
}

impl VersionEntry {
    /// Creates the entry for a path that changed from `previous_state` to `state`.
    pub fn new(state: PathState, previous_state: &PathState) -> Self {
        let previous_presence = match previous_state {
            PathState::Untracked(_) => PreviousPresence::Unknown,
            PathState::Absent => PreviousPresence::Absent,
            _ => PreviousPresence::Present,
        };
        Self {
            state,
            previous_presence,
            stat: None,
            is_ignored: false,
            moved_from: None,
            attachments: Attachments::default(),
        }
    }

    /// Returns the entry that replaces a range of expired versions, of which `self` is the first.
    pub(crate) fn to_tombstone(&self) -> Self {
        Self {
            previous_presence: self.previous_presence,
            is_ignored: self.is_ignored,
            ..Self::new(
                PathState::Untracked(UntrackedReason::Expired),
                &PathState::Absent,
            )
        }
    }

    /// Returns whether this entry is from [`Self::to_tombstone`]. A tombstone belongs to no change.
    pub(crate) fn is_tombstone(&self) -> bool {
        self.state == PathState::Untracked(UntrackedReason::Expired)
    }

    /// Returns the content and the audit log, where present.
    pub fn list_blobs(&self) -> impl Iterator<Item = &BlobRef> {
        self.state
            .get_blob()
            .into_iter()
            .chain(&self.attachments.audit_log)
    }

    /// Like [`PathState::get_file_kind`], but also classifies untracked paths, of which only files have a `stat`.
    pub fn get_file_kind(&self) -> FileKind {
        match (self.state, self.stat) {
            (PathState::Untracked(_), Some(_)) => FileKind::File,
            (PathState::Untracked(_), None) => FileKind::Directory,
            (state, _) => state.get_file_kind(),
        }
    }

    /// Classifies the transition from the previous state to this one.
    pub fn get_action(&self) -> FileAction {
        match self.previous_presence {
            _ if self.state == PathState::Absent => FileAction::Deleted,
            _ if self.moved_from.is_some() => FileAction::Moved,
            PreviousPresence::Unknown if !self.state.is_tracked() => FileAction::Modified,
            PreviousPresence::Unknown => FileAction::Found,
            PreviousPresence::Absent => FileAction::Created,
            PreviousPresence::Present => FileAction::Modified,
        }
    }
}
