//! The requests that compute git commits from turns. Paths are relative to the git work tree.

use serde::{Deserialize, Serialize};

use crate::{ChangeId, FsPath, Timestamp};

/// The turns to commit, and the repository to commit them to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitScope {
    /// An absolute path.
    pub work_tree: FsPath,
    /// Turns or changes. Empty for all turns.
    pub ids: Vec<ChangeId>,
    /// The base contains no change that was made after this time.
    pub base_time: Timestamp,
}

/// Requests the paths that the commits can affect.
#[derive(Debug, Serialize, Deserialize)]
pub struct CommitPathsRequest {
    pub scope: CommitScope,
    /// The paths that differ from `HEAD`.
    pub dirty_paths: Vec<FsPath>,
    pub submodules: Vec<FsPath>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CommitPathsResponse {
    pub paths: Vec<FsPath>,
    pub warnings: Vec<String>,
}

/// Applies turns to a base. The output frames have each [`PlannedContent::Streamed`], in order.
#[derive(Debug, Serialize, Deserialize)]
pub struct PlanCommitsRequest {
    pub scope: CommitScope,
    pub paths: Vec<FsPath>,
    /// An absolute path to a checkout of `paths` from the base.
    pub base_directory: FsPath,
    pub is_each_turn: bool,
    /// Whether git records the executable bit, as `core.fileMode` says.
    pub has_file_modes: bool,
    /// Whether the base is the index, whose lines stay where a turn conflicts with them. A conflict with `HEAD` is an error.
    pub is_index: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PlanCommitsResponse {
    /// Oldest first.
    pub commits: Vec<PlannedCommit>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlannedCommit {
    /// Oldest first. There is at least one.
    pub turns: Vec<PlannedTurn>,
    pub files: Vec<PlannedFile>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlannedTurn {
    pub id: ChangeId,
    /// The first line of the prompt, or else the label of the first change.
    pub title: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlannedFile {
    pub path: FsPath,
    pub content: PlannedContent,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum PlannedContent {
    Absent,
    Streamed(StreamedFile),
    /// The file in the work tree, which is too large for the journal.
    WorkTree,
}

/// A file whose content, or a symlink whose target, is the next `size` bytes of a response's output.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StreamedFile {
    /// The permission bits, or `None` for a symlink.
    pub mode: Option<u32>,
    pub size: u64,
}
