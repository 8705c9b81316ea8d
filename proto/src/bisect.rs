//! The requests that list a workspace's states and export them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ChangeId, FsPath, Timestamp, commit::StreamedFile, request::RevisionSpec};

/// A point in the journal. Only the daemon interprets it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StatePosition {
    pub offset: Option<u64>,
    pub time: Timestamp,
}

/// Requests the changes between two revisions.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListStatesRequest {
    /// By default, the oldest recorded state.
    pub from: Option<RevisionSpec>,
    /// By default, the current state.
    pub to: Option<RevisionSpec>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListStatesResponse {
    /// The workspace's absolute path.
    pub root: FsPath,
    pub start: StatePosition,
    pub current: StatePosition,
    /// Oldest first.
    pub changes: Vec<ChangeState>,
    /// The first line of each turn's prompt.
    pub prompts: BTreeMap<ChangeId, Option<String>>,
    pub warnings: Vec<String>,
}

/// The state after a change.
#[derive(Debug, Serialize, Deserialize)]
pub struct ChangeState {
    pub change: ChangeId,
    pub turn: Option<ChangeId>,
    pub author: String,
    pub position: StatePosition,
}

/// Requests the paths that differ between two states, except ignored and regenerable ones.
///
/// The output frames have the files' content.
#[derive(Debug, Serialize, Deserialize)]
pub struct ExportStateRequest {
    pub from: StatePosition,
    pub to: StatePosition,
    /// Further paths to export, relative to the workspace.
    pub extra_paths: Vec<FsPath>,
    /// Whether to also export the paths that differ between `from` and the current state.
    pub includes_later_changes: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ExportStateResponse {
    /// Relative to the workspace, and sorted.
    pub entries: Vec<(FsPath, ExportedEntry)>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ExportedEntry {
    Absent,
    Directory,
    File(StreamedFile),
    /// The journal lacks the path's content in that state.
    NotStored,
}
