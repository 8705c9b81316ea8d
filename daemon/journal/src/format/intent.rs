//! The write-ahead record from which an interrupted write is recovered.

use belay_proto::FsPath;
use serde::{Deserialize, Serialize};

use super::{BlobRef, ChangeInfo, PathState};

/// A write that is about to start. All blobs that it refers to are already in the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    pub info: ChangeInfo,
    /// The random number from which the names of the temporary files are derived.
    pub temp_name_nonce: u64,
    /// Sorted by path.
    pub steps: Vec<WriteStep>,
}

/// The planned modification of one path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteStep {
    pub path: FsPath,
    pub before: PathState,
    pub after: PathState,
    pub moved_from: Option<FsPath>,
    pub audit_log: Option<BlobRef>,
    /// The number of levels from the parent directory of `path` up to the directory of its temporary file.
    pub temp_ancestor_depth: u16,
    /// The file keeps its inode, because it has other hard links or an owner that belay cannot assign.
    pub is_in_place: bool,
}
