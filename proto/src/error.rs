//! The error type of every request, and the guards that can reject an edit.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ChangeId, ContentHash, FsPath, Timestamp, write::UndoHunk};

/// A failed request, with the information that the caller needs to correct it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestError {
    pub error_code: ErrorCode,
    pub message: String,
    pub path: Option<FsPath>,
    pub details: Box<ErrorDetails>,
    pub suggestion: Option<String>,
}

/// The machine-readable category of a [`RequestError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    InvalidRequest,
    TargetNotFound,
    AmbiguousMatch,
    TargetTooLong,
    TooManyCandidates,
    NoCloseMatch,
    HashMismatch,
    HashRequired,
    Conflict,
    AlreadyApplied,
    DuplicateDetected,
    SplitToken,
    Placeholder,
    EditMarkers,
    CheckFailed,
    FileExists,
    FileNotFound,
    OutsideWorkspace,
    ModifiedSince,
    JournalCorrupt,
    TooLarge,
    /// The journal has no such change, checkpoint or version.
    NotInHistory,
    /// The command-line arguments are invalid.
    Usage,
    DiskFailed,
    DaemonFailed,
    /// The operation requires the user's confirmation.
    NeedsConfirmation,
    /// The file has no write permission bit.
    ReadOnly,
}

/// Structured context for an error. JSON output omits the fields that are `None`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ErrorDetails {
    /// The 1-based number of the failed edit within its file.
    pub edit: Option<usize>,
    pub conflicting_lines: Option<Vec<usize>>,
    /// The hash of the file's current content.
    pub content_hash: Option<ContentHash>,
    /// The first relevant line of the current file. `text` has the lines through `end_line`.
    pub start_line: Option<usize>,
    pub end_line: Option<usize>,
    pub text: Option<String>,
    /// The differences between `text` and what the request expected.
    pub differences: Option<Vec<String>>,
    /// The last output lines of a failed check command.
    pub output: Option<Vec<String>>,
    /// The conflicting change, which `author` and `time` describe.
    pub change: Option<ChangeId>,
    pub author: Option<String>,
    pub time: Option<Timestamp>,
    /// Every range that prevents an undo.
    pub conflicts: Option<Vec<ConflictRange>>,
    /// The hunks to ask the user about.
    pub hunks: Option<Vec<UndoHunk>>,
    /// All errors, if the request had more than one.
    pub failures: Option<Vec<RequestError>>,
}

/// Lines of a current file that conflict with an undo, and the change that wrote them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConflictRange {
    pub path: FsPath,
    /// 1-based and inclusive. `None` if the whole file conflicts.
    pub start_line: Option<usize>,
    pub end_line: Option<usize>,
    /// `None` if the change has expired.
    pub change: Option<ChangeId>,
    pub turn: Option<ChangeId>,
    pub author: Option<String>,
}

impl RequestError {
    pub fn new(error_code: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            error_code,
            message: message.into(),
            path: None,
            details: Box::default(),
            suggestion: None,
        }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidRequest, message)
    }

    pub fn with_suggestion(mut self, suggestion: impl Into<String>) -> Self {
        self.suggestion = Some(suggestion.into());
        self
    }

    /// Sets `path` unless it is already set.
    pub fn with_path(mut self, path: impl Into<FsPath>) -> Self {
        self.path.get_or_insert_with(|| path.into());
        self
    }

    pub fn with_details(mut self, set_details: impl FnOnce(&mut ErrorDetails)) -> Self {
        set_details(&mut self.details);
        self
    }

    /// Returns `Ok` if `failures` is empty. Otherwise returns the first error, with all of them in
    /// `details.failures` if there are several.
    pub fn combine_errors(failures: Vec<Self>) -> Result<(), Self> {
        let Some(first) = failures.first().cloned() else {
            return Ok(());
        };
        Err(if failures.len() == 1 {
            first
        } else {
            first.with_details(|details| details.failures = Some(failures))
        })
    }

    /// Returns the errors that this error combines, or else only this error.
    pub fn list_failures(&self) -> &[Self] {
        self.details
            .failures
            .as_deref()
            .unwrap_or(std::slice::from_ref(self))
    }
}

impl ErrorCode {
    pub fn get_exit_status(self) -> u8 {
        match self {
            Self::Usage => 2,
            Self::DiskFailed | Self::DaemonFailed => 3,
            _ => 1,
        }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for RequestError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.path {
            Some(path) => write!(formatter, "{path}: {}", self.message),
            None => formatter.write_str(&self.message),
        }
    }
}

impl From<std::io::Error> for RequestError {
    fn from(error: std::io::Error) -> Self {
        let error_code = match error.kind() {
            std::io::ErrorKind::FileTooLarge => ErrorCode::TooLarge,
            _ => ErrorCode::DiskFailed,
        };
        Self::new(error_code, error.to_string())
    }
}

/// A safety check on the result of an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuardKind {
    Duplicate,
    SplitToken,
    Placeholder,
    EditMarkers,
    /// Unlike the other guards, this one applies regardless of `safe_ai_edits`.
    ReadOnly,
}

impl GuardKind {
    pub fn list_all() -> Vec<Self> {
        Self::ERROR_CODES.map(|(guard, _)| guard).into()
    }

    const ERROR_CODES: [(Self, ErrorCode); 5] = [
        (Self::Duplicate, ErrorCode::DuplicateDetected),
        (Self::SplitToken, ErrorCode::SplitToken),
        (Self::Placeholder, ErrorCode::Placeholder),
        (Self::EditMarkers, ErrorCode::EditMarkers),
        (Self::ReadOnly, ErrorCode::ReadOnly),
    ];

    /// Returns the content guard that fails with `code`. `ReadOnly` is not a content guard.
    pub fn from_error_code(code: ErrorCode) -> Option<Self> {
        Self::ERROR_CODES
            .iter()
            .find(|(guard, guard_code)| *guard_code == code && *guard != Self::ReadOnly)
            .map(|(guard, _)| *guard)
    }
}

impl std::str::FromStr for GuardKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.to_lowercase().replace('-', "_");
        let entry = Self::ERROR_CODES
            .iter()
            .find(|(guard, code)| guard.to_string() == name || code.to_string() == name);
        entry.map(|(guard, _)| *guard).ok_or(
            "unknown guard: expected duplicate, split_token, placeholder, edit_markers or read_only".into(),
        )
    }
}

impl fmt::Display for GuardKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}
