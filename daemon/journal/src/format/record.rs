//! The records in the log. Replaying them rebuilds the index. They contain no file content.

use std::sync::Arc;

use belay_proto::{ChangeId, FsPath, Timestamp, event::Event, response::GitHead};
use serde::{Deserialize, Serialize};

use super::{
    Acceptance, ChangeInfo, Intent, LogOffset, Revision, VersionEntry,
    compression::{compress_bytes, decompress_bytes},
    decode_value, encode_value,
    proto_types::{StoredAs, StoredEvents, StoredGitHead, StoredOptionalGitHead},
};
use crate::{Corruption, Result};

const MAX_UNCOMPRESSED_RECORD_BYTES: usize = 200;
/// The last byte of a payload whose records are not compressed.
const UNCOMPRESSED_TAG: u8 = 0;
/// The last byte of a payload whose records are compressed.
const COMPRESSED_TAG: u8 = 1;

/// One modification of the journal.
#[derive(Debug, Serialize, Deserialize)]
pub enum Record {
    /// New versions, at most one for each path. A change can span many of these records.
    Versions {
        change: Option<(ChangeId, ChangeInfo)>,
        time: Timestamp,
        entries: Vec<(FsPath, VersionEntry)>,
        /// The number of entries that compaction has removed from this record.
        expired_count: u64,
    },
    Intent(Arc<Intent>),
    /// The intent at this offset was executed, or completely rolled back.
    IntentResolved(LogOffset),
    WorkspaceAdded(WorkspaceIdentity),
    WorkspaceRemoved(FsPath),
    CheckpointNamed {
        root: FsPath,
        name: String,
        change_id: ChangeId,
        revision: Revision,
    },
    /// Removes each path's versions up to and including its offset.
    VersionsExpired(Vec<(FsPath, LogOffset)>),
    /// The outcome of one request. A frame contains at most one of these records.
    Events(RequestEvents),
    GitHead(GitHeadRecord),
    /// Removes the events and git heads up to and including this offset.
    EventsExpired(LogOffset),
    /// Moves everything that was recorded in the subtree of `from` to the subtree of `to`.
    WorkspaceRenamed {
        from: FsPath,
        to: FsPath,
    },
    /// The last allocated id, which must not be reused even after its change has expired.
    IdAllocated(ChangeId),
    /// Replaces the metadata of a change, except its root.
    ChangeAmended(ChangeId, ChangeInfo),
    HunksAccepted(Vec<Acceptance>),
    /// Replaces the versions of `path` in this inclusive range with one tombstone at `first_offset`.
    VersionRangeExpired {
        path: FsPath,
        first_offset: LogOffset,
        last_offset: LogOffset,
    },
}

/// A change of a workspace's git branch or commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GitHeadRecord {
    pub root: FsPath,
    pub time: Timestamp,
    /// `None` for the first head that was observed.
    #[serde(with = "StoredAs::<StoredOptionalGitHead>")]
    pub from: Option<GitHead>,
    #[serde(with = "StoredAs::<StoredGitHead>")]
    pub to: GitHead,
}

/// The events of one request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestEvents {
    pub root: FsPath,
    #[serde(with = "StoredAs::<StoredEvents>")]
    pub events: Vec<Event>,
}

/// A workspace root, with the metadata that distinguishes it from another directory at the same path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkspaceIdentity {
    pub path: FsPath,
    pub device: u64,
    pub inode: u64,
    pub birth_time: Option<Timestamp>,
}

/// A [`Record::WorkspaceRenamed`], as the index stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkspaceRename {
    pub from: FsPath,
    pub to: FsPath,
}

/// Encodes `records` as the payload of one frame, which makes them atomic.
pub fn encode_records(records: &[Record]) -> Result<Vec<u8>> {
    let mut payload = encode_value(&records);
    if payload.len() > MAX_UNCOMPRESSED_RECORD_BYTES {
        payload = compress_bytes(&payload, &[])?;
        payload.push(COMPRESSED_TAG);
    } else {
        payload.push(UNCOMPRESSED_TAG);
    }
    Ok(payload)
}

pub fn decode_records(payload: &[u8]) -> Result<Vec<Record>> {
    match payload.split_last() {
        Some((&UNCOMPRESSED_TAG, bytes)) => decode_value(bytes),
        Some((&COMPRESSED_TAG, data)) => decode_value(&decompress_bytes(data, &[])?),
        _ => Err(Corruption::UnknownRecordEncoding.into()),
    }
}
