//! The wire form of the errors of [`crate::editing`].

use belay_proto::{ErrorCode, RequestError};

use super::{
    add_conflicting_change, combine_errors, convert_io_error, convert_journal_error,
    explain_missing_file,
};
use crate::editing::{
    ApplyError, AuditError, CommitError, EditError, FileFailure, FileViolation, FixError,
    ReadError, ReadOnlyError,
};

impl From<CommitError> for RequestError {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::Write(error) => error.into(),
            CommitError::History(error) => error.into(),
            CommitError::Journal(error) => convert_journal_error(error),
        }
    }
}

impl From<ReadError> for RequestError {
    fn from(error: ReadError) -> Self {
        let message = error.to_string();
        match error {
            ReadError::NotFound => Self::new(ErrorCode::FileNotFound, message),
            ReadError::IsDirectory
            | ReadError::LineOutOfRange { .. }
            | ReadError::VersionTooLarge { .. } => Self::invalid_request(message),
            ReadError::HiddenVersion => Self::new(ErrorCode::OutsideWorkspace, message)
                .with_suggestion("Ask the user to restore the file."),
            ReadError::History(error) => error.into(),
            ReadError::Write(error) => error.into(),
        }
    }
}

impl From<ApplyError> for RequestError {
    fn from(error: ApplyError) -> Self {
        let message = error.to_string();
        match error {
            ApplyError::Engine(diagnostic) => diagnostic,
            ApplyError::AmbiguousBlockPath { .. } => Self::invalid_request(message)
                .with_suggestion("Put the file's path on a line of its own above the block."),
            ApplyError::AmbiguousDiffBase { path, .. } => Self::invalid_request(message)
                .with_suggestion(
                    "Write the paths relative to the root of the work tree, \
                 and apply the diff there.",
                )
                .with_path(path),
            ApplyError::InvalidEdits {
                path_errors,
                file_failures,
                violations,
                edit_count,
            } => {
                let mut failures: Vec<Self> = path_errors.into_iter().map(Self::from).collect();
                failures.extend(file_failures.into_iter().map(Self::from));
                failures.extend(violations.iter().map(FileViolation::to_error));
                if failures.len() < edit_count {
                    suggest_resending_valid_edits(&mut failures);
                }
                combine_errors(failures)
            }
            ApplyError::NoEffect { path } => Self::new(ErrorCode::AlreadyApplied, message)
                .with_suggestion("To change the file, the old and the new text must differ.")
                .with_path(path),
            ApplyError::ReadOnly(errors) => combine_errors(errors),
            ApplyError::Journal(error) => convert_journal_error(error),
            ApplyError::Commit(error) => error.into(),
        }
    }
}

impl From<FileFailure> for RequestError {
    fn from(failure: FileFailure) -> Self {
        let mut error =
            explain_missing_file(failure.error.into(), &failure.path).with_path(&failure.path);
        // The error can be about another path, such as the destination of a move.
        if error.path.as_deref() == Some(&failure.path) {
            error.details.content_hash = failure.current_hash;
        }
        add_conflicting_change(error, failure.conflicting_change)
    }
}

impl From<EditError> for RequestError {
    fn from(error: EditError) -> Self {
        let message = error.to_string();
        let conflicting_change_id = error.get_conflicting_change_id();
        let error = match error {
            EditError::Engine(diagnostic) => diagnostic,
            EditError::TraversesChangedSymlink { path } => Self::invalid_request(message)
                .with_suggestion("Change the symlink first, in a separate request.")
                .with_path(path),
            EditError::IsSymlink | EditError::IsDirectory => Self::invalid_request(message),
            EditError::ExpectedSymlink => Self::new(ErrorCode::Conflict, message),
            EditError::AlreadyExists { path } => Self::new(ErrorCode::FileExists, message)
                .with_suggestion(
                    "Edit it, replace it with \"op\": \"write\" and its content_hash, \
                 or choose another path.",
                )
                .with_path(path),
            EditError::NotFound {
                is_caused_by_hash: true,
                ..
            } => Self::new(ErrorCode::FileNotFound, message)
                .with_suggestion("To create the file, omit content_hash."),
            EditError::NotFound { .. } => Self::new(ErrorCode::FileNotFound, message)
                .with_suggestion("Check the path, or create the file with \"op\": \"create\"."),
            EditError::HashRequired => Self::new(ErrorCode::HashRequired, message).with_suggestion(
                "Send the hash that `belay read` returned. The details contain \
                 the current file's hash: use it only if you read that version.",
            ),
            EditError::HashMismatch {
                diagnostic,
                current_hash,
                ..
            } => diagnostic.with_suggestion(format!(
                "Make the edit on the current text, with content_hash {current_hash}. \
                 Or send it again with \"retry\": true, to have it merged."
            )),
            EditError::UnknownHash { current_hash } => Self::new(ErrorCode::HashMismatch, message)
                .with_suggestion(format!(
                    "The journal has no version with that hash. Read the file again. \
                 Make the edit on the current text, with content_hash {current_hash}."
                )),
            EditError::AlreadyApplied { .. } => Self::new(ErrorCode::AlreadyApplied, message)
                .with_suggestion("The file has the new text, so do not send the edit again."),
            EditError::MergeConflict { diagnostic, .. } => {
                diagnostic.with_suggestion("Make the edit again on the current text.")
            }
            EditError::GrowthLimitExceeded => Self::new(ErrorCode::TooLarge, message)
                .with_suggestion("Split it into several requests."),
            EditError::Path(error) => return error.into(),
            EditError::Journal(error) => return convert_journal_error(error),
            EditError::Write(error) => return error.into(),
        };
        error.with_details(|details| details.change = conflicting_change_id)
    }
}

impl From<ReadOnlyError> for RequestError {
    fn from(error: ReadOnlyError) -> Self {
        Self::new(ErrorCode::ReadOnly, error.to_string())
            .with_suggestion(
                "To change the file, make it writable, \
                 or send the request again with \"allow\": [\"read_only\"].",
            )
            .with_path(error.path)
    }
}

impl From<FixError> for RequestError {
    fn from(error: FixError) -> Self {
        let message = error.to_string();
        match error {
            FixError::Engine(diagnostic) => diagnostic,
            FixError::NotFound => Self::new(ErrorCode::FileNotFound, message),
            FixError::NotRegularFile => Self::invalid_request(message),
            FixError::FileTooLarge { .. } => Self::new(ErrorCode::TooLarge, message),
            FixError::HashMismatch => Self::new(ErrorCode::HashMismatch, message)
                .with_suggestion("Run the command again."),
            FixError::PartExists { path } => Self::new(ErrorCode::FileExists, message)
                .with_suggestion("Move or rename the existing file.")
                .with_path(path),
            FixError::OutputNotRegularFile { path } | FixError::OutputLinksToInput { path } => {
                Self::invalid_request(message).with_path(path)
            }
            FixError::SplitToStdout => {
                Self::invalid_request(message).with_suggestion("Pass --output PATH.")
            }
            FixError::PipelineStopped => Self::new(ErrorCode::DaemonFailed, message),
            FixError::ReadOnly(error) => Self::from(error).with_suggestion(
                "To change the file, make it writable or pass `--allow read_only`.",
            ),
            FixError::File(error) => convert_io_error(error),
            FixError::Io(error) => error.into(),
            FixError::History(error) => error.into(),
            FixError::Write(error) => error.into(),
            FixError::Commit(error) => error.into(),
        }
    }
}

impl From<AuditError> for RequestError {
    fn from(error: AuditError) -> Self {
        match error {
            AuditError::NotAFix { .. } => Self::new(ErrorCode::NotInHistory, error.to_string()),
            AuditError::History(error) => error.into(),
            AuditError::Journal(error) => convert_journal_error(error),
            AuditError::Io(error) => error.into(),
        }
    }
}

/// Replaces the suggestion of each `already_applied` failure, which would imply that the request needs no retry.
fn suggest_resending_valid_edits(failures: &mut [RequestError]) {
    for failure in failures
        .iter_mut()
        .filter(|failure| failure.error_code == ErrorCode::AlreadyApplied)
    {
        let failed_part = failure
            .details
            .edit
            .map_or("this file".into(), |edit_number| {
                format!("edit {edit_number}")
            });
        failure.suggestion = Some(format!(
            "The other edits were not written. Send them again without {failed_part}."
        ));
    }
}
