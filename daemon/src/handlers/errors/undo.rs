//! Maps [`UndoError`] to the wire.

use belay_proto::{ErrorCode, RequestError, response::UntrackedReason};

use super::{
    add_conflicting_change, combine_errors, convert_journal_error,
    history::LIST_VERSIONS_SUGGESTION, undo_conflicts::convert_conflicts,
};
use crate::{repository::RepositoryError, undo::UndoError};

impl From<RepositoryError> for RequestError {
    fn from(error: RepositoryError) -> Self {
        match error {
            RepositoryError::Journal(source) => convert_journal_error(source),
            RepositoryError::Corrupt { .. } => {
                Self::new(ErrorCode::JournalCorrupt, error.to_string())
            }
            RepositoryError::Io(_) | RepositoryError::OverBudget { .. } => {
                Self::new(ErrorCode::DiskFailed, error.to_string())
            }
        }
    }
}

impl From<UndoError> for RequestError {
    fn from(error: UndoError) -> Self {
        let message = error.to_string();
        let build_error = |code| Self::new(code, message);
        match error {
            UndoError::Journal(source) => convert_journal_error(source),
            UndoError::History(source) => source.into(),
            UndoError::Write(source) => source.into(),
            UndoError::Commit(source) => source.into(),
            UndoError::Repository(source) => source.into(),
            UndoError::Engine(diagnostic) => diagnostic,
            UndoError::Multiple(errors) => combine_errors(errors),
            UndoError::Conflicts { conflicts, command } => convert_conflicts(conflicts, command.as_deref()),
            UndoError::HunkQuestions(hunks) => build_error(ErrorCode::NeedsConfirmation).with_details(|details| details.hunks = Some(hunks)),
            UndoError::StaleHunks => build_error(ErrorCode::ModifiedSince).with_suggestion("Nothing was changed. Run the command again."),
            UndoError::NoHunkAtLine { path, .. } | UndoError::UnknownExcludedPath { path } => build_error(ErrorCode::NotInHistory).with_path(path),
            UndoError::NothingSelected { .. } => build_error(ErrorCode::AlreadyApplied),

            UndoError::NothingToUndo { filter_path: Some(path), .. } => build_error(ErrorCode::NotInHistory)
                .with_suggestion("No change that is still in effect wrote this path. `belay log PATH` lists its changes.")
                .with_path(path),
            UndoError::NothingToUndo { is_in_workspace: true, .. } => build_error(ErrorCode::NotInHistory),
            UndoError::NothingToUndo { .. } => build_error(ErrorCode::NotInHistory)
                .with_suggestion("This directory is in no workspace. Run the command inside the project, or restore a deleted project with `belay restore DIRECTORY`."),
            UndoError::AlreadyUndone { .. } => build_error(ErrorCode::AlreadyApplied),
            UndoError::NoEffect { id } => build_error(ErrorCode::NotInHistory).with_suggestion(format_diff_suggestion(id)),
            UndoError::UnmatchedPath { id, path, .. } => build_error(ErrorCode::NotInHistory).with_suggestion(format_diff_suggestion(id)).with_path(path),
            UndoError::PartlyExpired { id, .. } => build_error(ErrorCode::JournalCorrupt).with_suggestion(format!("`belay undo {id} --only .` reverts the rest.")),
            UndoError::PreviousVersionMissing { path, reason, .. } => {
                let code = if reason == UntrackedReason::Expired { ErrorCode::JournalCorrupt } else { ErrorCode::NotInHistory };
                build_error(code).with_suggestion(LIST_VERSIONS_SUGGESTION).with_path(path)
            }
            UndoError::Unrevertible { path, .. } => build_error(ErrorCode::Conflict).with_path(path),
            UndoError::GitHeadChanged(_) => build_error(ErrorCode::NeedsConfirmation),
            UndoError::UncertainAuthor { target, .. } => build_error(ErrorCode::NeedsConfirmation).with_details(|details| details.change = Some(target.get_id())),

            UndoError::RollbackOfTurn { id } => build_error(ErrorCode::InvalidRequest).with_suggestion(format!("`belay undo {id}` reverts the turn.")),
            UndoError::ModifiedSince { id, path, content_hash, later_change } => {
                let error = build_error(ErrorCode::ModifiedSince)
                    .with_suggestion(format!("`belay undo {id}` keeps the later edits; `belay restore PATH --before {id}` overwrites them."))
                    .with_details(|details| details.content_hash = content_hash);
                add_conflicting_change(error, later_change).with_path(path)
            }

            UndoError::DirectoryWithoutRevision { path } => build_error(ErrorCode::InvalidRequest).with_suggestion("Pass a revision: --at WHEN, or --before N.").with_path(path),
            UndoError::NoEarlierVersion { path } => build_error(ErrorCode::NotInHistory).with_path(path),
            UndoError::PartialRename { path, .. } => build_error(ErrorCode::InvalidRequest).with_suggestion("Pass its former directory too.").with_path(path),
            UndoError::OutputExists { path } => build_error(ErrorCode::FileExists).with_suggestion("Pass a new or empty directory to --to.").with_path(path),
        }
    }
}

fn format_diff_suggestion(id: belay_proto::ChangeId) -> String {
    format!("`belay diff {id}` shows what it changed.")
}
