//! Maps [`CommitError`] to the wire.

use belay_proto::{ConflictRange, ErrorCode, RequestError, write::format_target_ids};

use super::{combine_errors, convert_journal_error};
use crate::commit::{CommitConflict, CommitConflictCause, CommitError};

impl From<CommitError> for RequestError {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::History(source) => source.into(),
            CommitError::Journal(source) => convert_journal_error(source),
            CommitError::Io(source) => source.into(),
            CommitError::Conflicts(conflicts) => combine_errors(conflicts),
        }
    }
}

impl From<CommitConflict> for RequestError {
    fn from(conflict: CommitConflict) -> Self {
        let suggestion = if conflict.other_turn_ids.is_empty() {
            "Nothing was committed. Commit your own version of this file first, or commit the file as it is now with `git add` and `git commit`. Then run `belay commit` again.".into()
        } else {
            format!(
                "Nothing was committed. To commit it together with the earlier turns that changed this file, run `belay commit {} {}`.",
                format_target_ids(&conflict.other_turn_ids),
                conflict.turn_id
            )
        };
        let lines = match &conflict.cause {
            CommitConflictCause::Lines(lines) => Some(lines),
            _ => None,
        };
        let range = ConflictRange {
            path: conflict.path.clone().into(),
            start_line: lines.map(|lines| *lines.start()),
            end_line: lines.map(|lines| *lines.end()),
            change: None,
            turn: conflict.other_turn_ids.last().copied(),
            author: None,
        };
        Self::new(ErrorCode::Conflict, conflict.to_string())
            .with_path(conflict.path)
            .with_suggestion(suggestion)
            .with_details(|details| details.conflicts = Some(vec![range]))
    }
}
