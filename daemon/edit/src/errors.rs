//! Conversion of merge conflicts and encoding errors to [`RequestError`].

use std::ops::Range;

use belay_merge::{LineConflict, MergeConflict};
use belay_proto::{ErrorCode, RequestError};
use belay_text::{
    diff,
    encoding::{DecodedText, EncodingError},
    lines::split_lines,
    size_limit::SizeLimitError,
};

use crate::{Excerpt, messages::truncate_for_message};

/// The number of unchanged lines on each side of a conflict excerpt.
const EXCERPT_CONTEXT_LINES: usize = 2;
pub const MAX_LISTED_LINES: usize = 20;

/// Describes a conflict that [`belay_merge::merge_versions`] returned for `ours` and `theirs`.
pub fn build_conflict_error(conflict: &MergeConflict, ours: &[u8], theirs: &[u8]) -> RequestError {
    let message = match conflict {
        MergeConflict::Lines {
            ranges,
            cause,
            encoding_hint,
        } => {
            let [ours, theirs] =
                [ours, theirs].map(|bytes| DecodedText::decode_with_hint(bytes, *encoding_hint));
            let differences =
                describe_unapplied_lines(&split_lines(&ours.text)[ranges.ours.clone()]);
            return build_line_conflict_error(
                &split_lines(&theirs.text),
                ranges.theirs.clone(),
                &cause.to_string(),
            )
            .with_details(|details| details.differences = Some(differences));
        }
        MergeConflict::TooManyLines { max_lines } => {
            let message = format!(
                "the file has changed, and its versions exceed the merge limit of {max_lines} lines"
            );
            return RequestError::new(ErrorCode::TooLarge, message);
        }
        MergeConflict::Binary => {
            "the file has changed, and it is not text, so it cannot be merged".into()
        }
        MergeConflict::EncodingChanged => {
            "a later change converted the file's encoding or byte order mark".into()
        }
        MergeConflict::UncertainEncoding => {
            "the file's versions differ in encoding, and one encoding is uncertain".into()
        }
        MergeConflict::Unencodable(error) => error.to_string(),
    };
    RequestError::new(ErrorCode::Conflict, message)
}

/// Builds a `conflict` error that quotes one hunk in all three versions: base, ours and theirs.
pub fn build_hunk_conflict_error(
    [base, ours, theirs]: &[Vec<&str>; 3],
    ranges: &LineConflict,
    message: &str,
) -> RequestError {
    let mut differences = quote_lines("expected", &base[ranges.base.clone()]);
    differences.extend(describe_unapplied_lines(&ours[ranges.ours.clone()]));
    build_line_conflict_error(theirs, ranges.theirs.clone(), message)
        .with_details(|details| details.differences = Some(differences))
}

/// Builds a `conflict` error with an excerpt of `current_lines[range]`.
pub(crate) fn build_line_conflict_error(
    current_lines: &[&str],
    range: Range<usize>,
    message: &str,
) -> RequestError {
    let error = RequestError::new(ErrorCode::Conflict, message)
        .with_details(|details| details.conflicting_lines = Some(vec![range.start + 1]));
    build_context_excerpt(current_lines, range).attach_to(error)
}

/// Adds the lines of `current` that differ from `base` to the details of `error`.
pub fn attach_changed_lines(base: &[u8], current: &[u8], error: RequestError) -> RequestError {
    let current = DecodedText::from_bytes(current);
    let base = DecodedText::decode_with_hint(base, current.encoding);
    let lines = split_lines(&current.text);
    let hunks = diff::compute_hunks(&split_lines(&base.text), &lines);
    let Some((first, last)) = hunks.first().zip(hunks.last()) else {
        return error;
    };

    let line_numbers = hunks
        .iter()
        .take(MAX_LISTED_LINES)
        .map(|hunk| hunk.new.start + 1)
        .collect();
    build_context_excerpt(&lines, first.new.start..last.new.end)
        .attach_to(error)
        .with_details(|details| details.conflicting_lines = Some(line_numbers))
}

/// Adds an error code and a suggestion to `error`.
pub(crate) fn convert_encoding_error(error: EncodingError) -> RequestError {
    let suggestion = match error {
        EncodingError::UncertainEncoding { .. } => {
            "Include some of the file's non-ASCII text in a target, insert only ASCII, or convert the file to UTF-8."
        }
        EncodingError::UnmappableCharacter { .. } => {
            "Write the new text without that character, or convert the file to UTF-8 first."
        }
        EncodingError::TooLarge(error) => return convert_size_limit_error(error),
    };
    RequestError::invalid_request(error.to_string()).with_suggestion(suggestion)
}

/// Adds an error code and a suggestion to `error`.
pub(crate) fn convert_size_limit_error(error: SizeLimitError) -> RequestError {
    RequestError::new(ErrorCode::TooLarge, error.to_string())
        .with_suggestion("Use a shorter replacement, or replace fewer occurrences.")
}

fn describe_unapplied_lines(lines: &[&str]) -> Vec<String> {
    if lines.is_empty() {
        return vec!["would delete these lines".into()];
    }
    quote_lines("would write", lines)
}

fn quote_lines(label: &str, lines: &[&str]) -> Vec<String> {
    lines
        .iter()
        .take(MAX_LISTED_LINES)
        .map(|line| format!("{label}: {}", truncate_for_message(line.trim_end())))
        .collect()
}

fn build_context_excerpt(lines: &[&str], range: Range<usize>) -> Excerpt {
    let start = range.start.saturating_sub(EXCERPT_CONTEXT_LINES);
    let end = (range.end + EXCERPT_CONTEXT_LINES).min(lines.len());
    Excerpt::new(lines, 0, start..end)
}
