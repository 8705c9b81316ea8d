//! `belay verify`. Each finding is one failure of the error that it returns.

use belay_journal::CorruptVersion;
use belay_proto::{ErrorCode, RequestError, request::VerifyRequest, response::VerifyResponse};

use super::{Call, errors::convert_journal_error};
use crate::history::check_cancellation;

const MAX_LISTED_FAILURES: usize = 1000;

pub fn handle_verify(call: &Call, _request: VerifyRequest) -> Result<VerifyResponse, RequestError> {
    let journal = &call.services.journal;
    let losses = journal.get_losses();
    let is_cancelled = || check_cancellation(call.get_cancel_check()).is_err();
    let report = journal
        .lock_maintenance()
        .verify_journal(&is_cancelled)
        .map_err(convert_journal_error)?;
    let build_error = |message: String| RequestError::new(ErrorCode::JournalCorrupt, message);

    let mut failures = Vec::new();
    for message in &losses.errors {
        failures.push(
            build_error(format!("the journal is corrupt: {message}")).with_suggestion(
                "Restore the state directory from a backup, or run `belay gc` to accept the loss.",
            ),
        );
    }
    for corrupt_version in &report.corrupt_versions {
        check_cancellation(call.get_cancel_check())?;
        let failure = repair_and_report_version(call, corrupt_version)?;
        if failures.len() < MAX_LISTED_FAILURES {
            failures.push(failure);
        }
    }
    journal.sync().map_err(convert_journal_error)?;

    if let Some(unlisted_count @ 1..) = report
        .corrupt_versions
        .len()
        .checked_sub(MAX_LISTED_FAILURES)
    {
        failures.push(build_error(format!(
            "{unlisted_count} more versions cannot be read"
        )));
    }
    for frame in report.corrupt_frames.iter().take(MAX_LISTED_FAILURES) {
        failures.push(
            build_error(format!(
                "{} is corrupt at byte {}",
                frame.pack_path.display(),
                frame.file_offset
            ))
            .with_suggestion("Check the disk. `belay gc` drops the corrupt bytes."),
        );
    }

    RequestError::combine_errors(failures)?;
    Ok(VerifyResponse {
        versions: report.version_count,
        bytes: report.byte_count,
        warnings: losses.torn_tail_warning.into_iter().collect(),
    })
}

/// Stores the version again if it is the newest one and the file still has that content. Returns the failure to report.
fn repair_and_report_version(
    call: &Call,
    CorruptVersion {
        path,
        version,
        error,
    }: &CorruptVersion,
) -> Result<RequestError, RequestError> {
    let head = call
        .services
        .journal
        .get_head(path)
        .map_err(convert_journal_error)?;
    let is_head = head.is_some_and(|head| head.offset == version.offset);
    // Reading a file through a transaction stores it if its blob is corrupt. An unreadable file is simply not repaired.
    let read_state = || {
        call.services
            .writer
            .begin_transaction(&call.paths.root, [path.as_path()])
            .read_state(path)
    };
    let suggestion = if is_head && read_state().is_ok_and(|state| state == version.entry.state) {
        "The file still has that content, and is in the journal again."
    } else {
        "Its other versions are listed here if they are corrupt too."
    };

    let cause = convert_journal_error(&**error);
    let message = format!(
        "the version in change {} cannot be read: {}",
        version.change_id.unwrap_or(0),
        cause.message
    );
    Ok(RequestError { message, ..cause }
        .with_suggestion(suggestion)
        .with_details(|details| details.change = version.change_id)
        .with_path(path))
}
