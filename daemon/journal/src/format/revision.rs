//! Points in history.

use belay_proto::{ChangeId, FsPath, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Change, LogOffset, Version};

/// A point in history, identified by a log offset or by a time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Revision {
    /// The last included offset, or `None` if `time` determines what is included.
    pub offset: Option<LogOffset>,
    pub time: Timestamp,
    /// The change that immediately follows this revision, if the revision was derived from that change.
    pub before_change: Option<ChangeId>,
}

/// A named revision of a directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub name: String,
    pub root: FsPath,
    pub change_id: ChangeId,
    pub revision: Revision,
}

impl Revision {
    /// Returns a revision that includes every version, even those that are recorded later.
    pub fn now() -> Self {
        Self {
            offset: Some(LogOffset::MAX),
            time: Timestamp::now(),
            before_change: None,
        }
    }

    pub fn at_time(time: Timestamp) -> Self {
        Self {
            offset: None,
            time,
            before_change: None,
        }
    }

    pub fn after_change(change: &Change) -> Self {
        Self {
            offset: Some(change.last_offset),
            time: change.time,
            before_change: None,
        }
    }

    pub fn before_change(change: &Change) -> Self {
        Self {
            offset: Some(change.first_offset - 1),
            time: change.time,
            before_change: Some(change.id),
        }
    }

    /// Returns whether a record with `offset` and `time` is at or before this revision.
    pub fn includes(&self, offset: LogOffset, time: Timestamp) -> bool {
        self.offset
            .map_or(time <= self.time, |last_offset| offset <= last_offset)
    }

    /// Returns whether `version` was recorded at or before this revision.
    pub fn includes_version(&self, version: &Version) -> bool {
        self.includes(version.offset, version.time)
    }
}
