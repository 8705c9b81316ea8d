//! Maps the layers' typed errors to the wire: error codes, paths, details and suggestions.

mod agents;
mod commit;
mod editing;
mod file_name;
mod history;
mod journal;
mod review;
mod services;
mod snapshot;
mod undo;
mod undo_conflicts;
mod watcher;
mod workspace;
mod writer;

use belay_platform::IoError;
use belay_proto::RequestError;

pub use self::{file_name::explain_missing_file, journal::convert_journal_error};
use crate::{history::ChangeSummary, snapshot::EXTERNAL_AUTHOR, workspace::PathResolver};

pub fn convert_io_error(error: IoError) -> RequestError {
    let message = error.to_string();
    RequestError {
        message,
        ..error.source.into()
    }
}

/// Adds the number, author and time of the `change` that caused `error`.
pub fn add_conflicting_change(
    mut error: RequestError,
    change: Option<ChangeSummary>,
) -> RequestError {
    let Some(ChangeSummary { id, author, time }) = change else {
        return error;
    };
    let origin = if author == EXTERNAL_AUTHOR {
        "saved outside belay".into()
    } else {
        format!("by {author}")
    };
    error.message += &format!(" (change {id}, {origin}, at {time:.0})");
    error.with_details(|details| {
        details.change = Some(id);
        details.author = Some(author);
        details.time = Some(time);
    })
}

/// Rewrites the paths in `error` and in its nested failures as the caller would type them.
pub fn relativize_error_paths(mut error: RequestError, paths: &PathResolver) -> RequestError {
    error.path = error.path.map(|path| paths.to_display_path(&path));
    for conflict in error.details.conflicts.iter_mut().flatten() {
        conflict.path = paths.to_display_path(&conflict.path);
    }
    error.details.failures = error.details.failures.take().map(|failures| {
        failures
            .into_iter()
            .map(|failure| relativize_error_paths(failure, paths))
            .collect()
    });
    error
}

/// Combines the `errors` of several paths into one. There must be at least one.
fn combine_errors<E: Into<RequestError>>(errors: Vec<E>) -> RequestError {
    RequestError::combine_errors(errors.into_iter().map(Into::into).collect())
        .expect_err("an error list is never empty")
}
