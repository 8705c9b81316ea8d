//! The messages of `belay protect`, and the summary of what a workspace's journal protects.

use serde::{Deserialize, Serialize};

use crate::{FsPath, response::UntrackedReason};

#[derive(Debug, Serialize, Deserialize)]
pub struct ProtectRequest {
    pub paths: Vec<FsPath>,
    pub remove: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProtectResponse {
    /// All protected paths of the caller's workspace.
    pub paths: Vec<FsPath>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProtectionSummary {
    /// The number of files whose current content is stored.
    pub files: u64,
    pub bytes: u64,
    /// The number of ignored and large files that fit the budget, but are not stored yet.
    pub pending_files: u64,
    pub pending_bytes: u64,
    pub unprotected_paths: usize,
    /// The first few of the unprotected paths, largest risk first.
    pub largest_risks: Vec<UnprotectedContent>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnprotectedContent {
    /// Relative to the workspace root.
    pub path: FsPath,
    pub reason: UntrackedReason,
    /// `None` for a directory.
    pub bytes: Option<u64>,
}
