//! Tests the engine through its public API: a request and a file are the input, and new bytes or an
//! error are the output.

mod formats;
mod guards;
mod inexact_matches;
mod limits;
mod matching;
mod properties;
mod ranges;
mod rebase;

use std::path::Path;

use belay_edit::{EditInput, EditOutput, FileOperation, PreviousVersion};
use belay_proto::{ErrorCode, RequestError};
use serde_json::json;

/// Parses `request` and applies it to `file`. `previous_versions` are ordered from the most recent,
/// and the change that replaced each has the id 100 plus its age.
fn run_request(
    file_name: &str,
    file: &str,
    previous_versions: &[&str],
    request: &str,
) -> Result<EditOutput, RequestError> {
    let get_version = |age: usize| {
        Some(PreviousVersion {
            bytes: previous_versions.get(age)?.as_bytes().into(),
            replaced_by: Some(100 + age as u64),
            is_replaced_by_caller: false,
        })
    };

    let mut files = belay_edit::parse_request(request.as_bytes(), Some(Path::new(file_name)))?
        .files
        .into_iter();
    let mut first = files.next().unwrap();
    files.for_each(|mut later| assert!(first.try_merge_edits(&mut later)));
    let file = EditInput {
        path: &first.path,
        bytes: file.as_bytes(),
        versions: &get_version,
    };

    match &first.operation {
        FileOperation::Edit(edits) => {
            belay_edit::apply_edits(file, edits, belay_edit::RepeatPolicy::Reject)
        }
        FileOperation::Write(content) => belay_edit::replace_content(file, content),
        other => panic!("{other:?} is not an edit or a write"),
    }
}

/// Builds a JSON request that replaces `old` with `new`.
fn build_replacement(old: &str, new: &str) -> String {
    json!({"edits": [{"target_string": old, "replacement_string": new}]}).to_string()
}

/// Asserts that the edit succeeded without violations, and returns the new text.
#[track_caller]
fn assert_applied(result: Result<EditOutput, RequestError>) -> String {
    let result = result.unwrap();
    assert!(result.violations.is_empty(), "{:?}", result.violations);
    String::from_utf8(result.bytes).unwrap()
}

/// Asserts that the error, or else the first guard violation, has `code`, and returns it.
#[track_caller]
fn assert_rejected(result: Result<EditOutput, RequestError>, code: ErrorCode) -> RequestError {
    let error = result
        .map_or_else(Some, |result| {
            result
                .violations
                .first()
                .map(belay_edit::GuardViolation::to_error)
        })
        .expect("expected an error or a guard violation");
    assert_eq!(error.error_code, code, "{error:?}");
    assert!(
        code == ErrorCode::InvalidRequest || error.suggestion.is_some(),
        "{error:?}"
    );
    error
}
