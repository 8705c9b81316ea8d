//! A change: a group of versions with a common author and cause.

use std::path::Path;

use belay_proto::{ChangeId, FsPath, Timestamp, response::ChangeKind};
use serde::{Deserialize, Serialize};

use super::{
    Attribution, LogOffset,
    proto_types::{StoredAs, StoredChangeKind},
};

/// A recorded change, as the index stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub id: ChangeId,
    pub info: ChangeInfo,
    /// The time at which the last version was recorded.
    pub time: Timestamp,
    pub first_offset: LogOffset,
    pub last_offset: LogOffset,
    /// The number of retained versions.
    pub version_count: u64,
    /// The number of versions that expired or were purged.
    pub expired_count: u64,
    /// The frame with the description: the first, or the latest that amended the change.
    pub description_offset: LogOffset,
}

/// The metadata of a change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangeInfo {
    #[serde(with = "StoredAs::<StoredChangeKind>")]
    pub kind: ChangeKind,
    pub author: String,
    pub root: FsPath,
    /// Stored only in the change's first record and its amendments, and never in the index. See [`crate::Journal::load_description`].
    pub description: ChangeDescription,
    pub turn_id: Option<ChangeId>,
    /// The id that the client assigned to its request.
    pub request_id: Option<u64>,
    /// The id of the MCP server that sent the request.
    pub mcp_client_id: Option<u64>,
    /// For an undo or a redo, the changes that it reverted.
    pub reverted_changes: Vec<ChangeId>,
    /// For a partial revert, the reverted paths relative to `root`.
    pub reverted_paths: Vec<FsPath>,
    pub attribution: Attribution,
}

/// The text that a user or an agent supplied for a change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChangeDescription {
    pub label: Option<String>,
    pub prompt: Option<String>,
}

impl ChangeInfo {
    pub fn new(kind: ChangeKind, author: &str, root: &Path) -> Self {
        Self {
            kind,
            author: author.into(),
            root: root.into(),
            description: ChangeDescription::default(),
            turn_id: None,
            request_id: None,
            mcp_client_id: None,
            reverted_changes: Vec::new(),
            reverted_paths: Vec::new(),
            attribution: Attribution::default(),
        }
    }
}
