//! The requests that list, accept and reject the agents' pending hunks.

use serde::{Deserialize, Serialize};

use crate::{ChangeId, FsPath, response::FileAction};

/// Requests the hunks that agents wrote and that are neither accepted, reverted nor committed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReviewRequest {
    /// Empty for the whole workspace.
    pub selectors: Vec<HunkSelector>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum HunkSelector {
    /// The hunk with this [`PendingHunk::id`].
    Id(String),
    /// The hunks of this file, or of the files in this directory.
    Path(FsPath),
    /// The hunks of this turn or change.
    Turn(ChangeId),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ReviewResponse {
    /// Sorted by path.
    pub files: Vec<PendingFile>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PendingFile {
    pub path: FsPath,
    pub action: FileAction,
    pub moved_from: Option<FsPath>,
    /// In file order. A binary file, a symlink, a rename or a mode change is one hunk without lines.
    pub hunks: Vec<PendingHunk>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PendingHunk {
    /// Stays valid while the hunk is unchanged, also if its line numbers shift.
    pub id: String,
    /// The first changed line of the current file, from 1. For a deletion, the line that follows it.
    pub start_line: usize,
    /// The last changed line. For a deletion, it equals `start_line`.
    pub end_line: usize,
    pub added: usize,
    pub removed: usize,
    /// The newest change that wrote the hunk.
    pub change: ChangeId,
    pub turn: Option<ChangeId>,
    pub author: String,
    /// The first line of the turn's prompt.
    pub prompt: Option<String>,
    /// One hunk of a unified diff, with its `@@` line and context, or else a description of the change.
    pub diff: String,
}

/// Marks pending hunks as reviewed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AcceptHunksRequest {
    /// Empty for all pending hunks.
    pub selectors: Vec<HunkSelector>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct AcceptHunksResponse {
    /// The IDs of the accepted hunks.
    pub accepted: Vec<String>,
    pub warnings: Vec<String>,
}

/// Reverts pending hunks as one undo. The response is a [`crate::write::WriteResponse`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RejectHunksRequest {
    /// Must not be empty.
    pub selectors: Vec<HunkSelector>,
    pub dry_run: bool,
}
