//! The user's acceptance of the agents' hunks.

use std::ops::Range;

use belay_proto::FsPath;
use serde::{Deserialize, Serialize};

use super::LogOffset;

/// The accepted parts of one version. It contains no content, and expires with that version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acceptance {
    /// In a record, the path with which the version was recorded, even if its workspace was renamed since.
    pub path: FsPath,
    pub version_offset: LogOffset,
    pub parts: Vec<AcceptedPart>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AcceptedPart {
    /// Everything that was pending in the version.
    All,
    /// The hunk at these 0-based lines of the version. The range is empty for a deletion.
    Lines(Range<u64>),
    /// The creation, deletion or replacement of the file as a whole.
    Content,
    Name,
    Mode,
}
