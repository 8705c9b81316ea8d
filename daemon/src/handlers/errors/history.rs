//! Maps [`HistoryError`] to the wire.

use belay_proto::{ErrorCode, RequestError};

use super::convert_journal_error;
use crate::history::HistoryError;

pub const LIST_VERSIONS_SUGGESTION: &str = "`belay log PATH` lists the stored versions.";
const LIST_TURNS_SUGGESTION: &str = "`belay log --turns` lists the turns.";

impl From<HistoryError> for RequestError {
    fn from(error: HistoryError) -> Self {
        let message = error.to_string();
        let build_error = |code| Self::new(code, message);
        match error {
            HistoryError::Journal(source) => convert_journal_error(source),
            HistoryError::Path(source) => source.into(),
            HistoryError::Io(source) => source.into(),
            HistoryError::Content { path, source } => convert_journal_error(source).with_path(path),
            HistoryError::Cancelled => build_error(ErrorCode::DaemonFailed),
            HistoryError::UnknownRevision { .. } => build_error(ErrorCode::NotInHistory)
                .with_suggestion("Examples of times: 20m, \"2 hours ago\", \"yesterday 17:00\", 2027-01-04T09:00."),
            HistoryError::UnknownChange { .. } | HistoryError::ExpiredChange { .. } => {
                build_error(ErrorCode::NotInHistory).with_suggestion("`belay log` lists the changes.")
            }
            HistoryError::UnknownRun { .. } => build_error(ErrorCode::NotInHistory).with_suggestion("`belay audit` lists the runs."),
            HistoryError::UnknownTurn { .. } => build_error(ErrorCode::NotInHistory).with_suggestion(LIST_TURNS_SUGGESTION),
            HistoryError::NotTurn { .. } => build_error(ErrorCode::InvalidRequest).with_suggestion(LIST_TURNS_SUGGESTION),
            HistoryError::OtherWorkspace { .. } => build_error(ErrorCode::OutsideWorkspace).with_suggestion("Run the command in that workspace."),
            HistoryError::NoChanges | HistoryError::UnknownSession { .. } => build_error(ErrorCode::NotInHistory),
            HistoryError::UntrackedAtRevision { path, .. } => build_error(ErrorCode::NotInHistory).with_suggestion(LIST_VERSIONS_SUGGESTION).with_path(path),
            HistoryError::AbsentAtRevision { path } => build_error(ErrorCode::FileNotFound).with_suggestion(LIST_VERSIONS_SUGGESTION).with_path(path),
            HistoryError::NoHistory { path } => build_error(ErrorCode::NotInHistory).with_path(path),
            HistoryError::IsDirectory { path } | HistoryError::NotText { path } => build_error(ErrorCode::InvalidRequest).with_path(path),
            HistoryError::EmptySearchText | HistoryError::AmbiguousSession { .. } => build_error(ErrorCode::InvalidRequest),
        }
    }
}
