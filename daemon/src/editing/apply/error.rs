//! The reasons for which an edit request is rejected.

use std::path::PathBuf;

use belay_journal::JournalError;
use belay_proto::{ChangeId, ContentHash, ErrorCode, RequestError};

use super::planner::MAX_GROWTH_BYTES;
use crate::{
    editing::{CommitError, FileViolation, ReadOnlyError},
    history::ChangeSummary,
    workspace::PathError,
    writer::WriteError,
};

pub(super) const HASH_MISMATCH_MESSAGE: &str = "the file has changed since it was read";

/// The failure of a request as a whole.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// The input cannot be parsed, the work limit is exceeded, or the request is cancelled.
    #[error("{0}")]
    Engine(RequestError),
    #[error("a SEARCH/REPLACE block could be for {} or for {mentioned_path}", previous_path.display())]
    AmbiguousBlockPath {
        previous_path: PathBuf,
        mentioned_path: String,
    },
    #[error("the diff's paths could be relative to {} or to {}", work_tree.display(), cwd.display())]
    AmbiguousDiffBase {
        path: PathBuf,
        work_tree: PathBuf,
        cwd: PathBuf,
    },
    /// At least one of the three lists is not empty.
    #[error("the request has invalid edits")]
    InvalidEdits {
        path_errors: Vec<EditError>,
        file_failures: Vec<FileFailure>,
        violations: Vec<FileViolation>,
        /// The number of edits in the files whose paths were resolved, including the valid edits.
        edit_count: usize,
    },
    #[error("the request changes nothing: the file already has the requested content")]
    NoEffect { path: PathBuf },
    /// The list is not empty.
    #[error("the request modifies read-only files")]
    ReadOnly(Vec<ReadOnlyError>),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Commit(#[from] CommitError),
}

/// An [`EditError`], and the context that the caller needs to correct its request.
#[derive(Debug)]
pub struct FileFailure {
    pub path: PathBuf,
    /// The hash of the file on disk, if it was read.
    pub current_hash: Option<ContentHash>,
    pub error: EditError,
    /// The change that caused `error`.
    pub conflicting_change: Option<ChangeSummary>,
}

/// The failure of one file's part of a request.
#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("{0}")]
    Engine(RequestError),
    #[error("the path traverses a symlink that the same request changes")]
    TraversesChangedSymlink { path: PathBuf },
    #[error("the path is a symlink; move it and edit its target in separate parts of the request")]
    IsSymlink,
    #[error("the path is a directory; name the files in it")]
    IsDirectory,
    #[error("the diff is for a symlink, but the path is a regular file")]
    ExpectedSymlink,
    #[error("the path already exists")]
    AlreadyExists { path: PathBuf },
    #[error("{}", if deleted_by.is_some() { "the file has been deleted or moved" } else { "there is no such file" })]
    NotFound {
        deleted_by: Option<ChangeId>,
        /// Whether the edit would be valid without its `content_hash`, because the request creates the file.
        is_caused_by_hash: bool,
    },
    #[error("this request requires the content_hash of the version that it was written for")]
    HashRequired,
    /// The request's hash matches a previous version. `diagnostic` has the lines that changed since.
    #[error("{diagnostic}")]
    HashMismatch {
        diagnostic: Box<RequestError>,
        current_hash: ContentHash,
        changed_by: Option<ChangeId>,
    },
    /// The request's hash matches no version in the journal.
    #[error("{HASH_MISMATCH_MESSAGE}")]
    UnknownHash { current_hash: ContentHash },
    #[error("this edit has already been applied")]
    AlreadyApplied { applied_by: Option<ChangeId> },
    #[error("{diagnostic}")]
    MergeConflict {
        diagnostic: RequestError,
        caused_by: Option<ChangeId>,
    },
    #[error("the request adds more than {} GiB to its files", MAX_GROWTH_BYTES >> 30)]
    GrowthLimitExceeded,
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Write(#[from] WriteError),
}

impl From<RequestError> for ApplyError {
    fn from(diagnostic: RequestError) -> Self {
        Self::Engine(diagnostic)
    }
}

impl From<RequestError> for EditError {
    fn from(diagnostic: RequestError) -> Self {
        Self::Engine(diagnostic)
    }
}

impl EditError {
    /// Returns one error for each failed edit. Only the engine reports several failures together.
    pub(super) fn split_failures(self) -> Vec<Self> {
        match self {
            Self::Engine(diagnostic) => diagnostic
                .list_failures()
                .iter()
                .cloned()
                .map(Self::Engine)
                .collect(),
            error => vec![error],
        }
    }

    /// Returns the change that made the edit fail, if it is known.
    pub fn get_conflicting_change_id(&self) -> Option<ChangeId> {
        match self {
            Self::Engine(diagnostic) => diagnostic.details.change,
            Self::NotFound {
                deleted_by: change_id,
                ..
            }
            | Self::HashMismatch {
                changed_by: change_id,
                ..
            }
            | Self::AlreadyApplied {
                applied_by: change_id,
            }
            | Self::MergeConflict {
                caused_by: change_id,
                ..
            } => *change_id,
            _ => None,
        }
    }

    /// Returns whether a size limit was exceeded, after which the remaining files are not planned.
    pub(super) fn is_size_limit(&self) -> bool {
        match self {
            Self::Engine(diagnostic) => diagnostic.error_code == ErrorCode::TooLarge,
            Self::GrowthLimitExceeded | Self::Write(WriteError::FileTooLarge { .. }) => true,
            _ => false,
        }
    }
}
