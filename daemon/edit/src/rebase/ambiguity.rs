//! Detects exact matches that are at the wrong location because the file changed after the request
//! was written.

use belay_proto::{ErrorCode, RequestError};
use belay_syntax::comments::parse_comment;
use belay_text::{
    lines::{expand_to_lines, is_blank},
    normalize::normalize_text,
};

use super::{HistoricalMatch, version_cache::VersionCache};
use crate::{
    Edit, Result,
    buffer::EditBuffer,
    matching::{Match, Matcher},
};

/// Rejects `current_match` if the edit's hints were closer to a duplicate of the target that was
/// changed since.
pub fn check_better_historical_match(
    current: &Matcher,
    versions: &VersionCache,
    current_match: &Match,
) -> Result<()> {
    // A target that occurred only once has merely moved. This test also avoids the search for most
    // edits.
    let matched_text = current.text[current_match.span.clone()].trim();
    let find_closer_match = |matcher: &Matcher| {
        matcher.occurs_twice(matched_text).then(|| {
            matcher
                .find_strict_match()
                .ok()?
                .filter(|matched| matched.hint_distance < current_match.hint_distance)
        })?
    };

    let base = (current_match.hint_distance > 0)
        .then(|| versions.find_in_unread_versions(current, find_closer_match))
        .flatten();
    let Some(base) = base.filter(|base| !base.maps_to_span(current.text, &current_match.span))
    else {
        return Ok(());
    };
    base.rebase_edit(current, None)?;

    let error = RequestError::new(
        ErrorCode::AmbiguousMatch,
        "before a recent change, the edit matched another location better",
    )
    .with_suggestion("If this is the intended location, specify its line number.");
    Err(current.attach_span_excerpt(error, &current_match.span))
}

/// Finds a previous version in which the target was whole lines, if it is now part of a longer line
/// that the edit would corrupt, or of a comment.
pub fn find_whole_line_base<'a>(
    current: &Matcher<'a>,
    versions: &'a VersionCache,
    current_match: &Match,
) -> Option<HistoricalMatch<'a>> {
    let get_surrounding_text = |matcher: &Matcher<'_>, matched: &Match| {
        let text = matcher.text;
        let lines = expand_to_lines(matcher.text, &matched.span);
        [
            &text[lines.start..matched.span.start],
            &text[matched.span.end..lines.end],
        ]
        .map(|side| side.trim().to_owned())
    };

    let [before, after] = get_surrounding_text(current, current_match);
    let edit = current.edit;
    let is_commented_out = !current.buffer.is_prose && parse_comment(&before) == Some("");
    let changes_line_count = is_blank(&edit.replacement)
        || edit.target.lines().count() != edit.replacement.lines().count();
    let splits_number = edit.target.ends_with(char::is_numeric) && after.starts_with('.');
    let find_whole_lines = |matcher: &Matcher| {
        matcher
            .find_strict_match()
            .ok()
            .flatten()
            .filter(|matched| get_surrounding_text(matcher, matched) == ["", ""])
    };
    (is_commented_out || splits_number || changes_line_count && [before, after] != ["", ""])
        .then(|| versions.find_in_unread_versions(current, find_whole_lines))?
}

/// Rejects a hunk without context lines if another hunk shows that the diff's line numbers are
/// incorrect.
pub fn validate_hunk_line_numbers(buffer: &EditBuffer, edits: &[Edit]) -> Result<()> {
    let Some(unanchored_index) = edits.iter().position(Edit::has_no_context) else {
        return Ok(());
    };

    let is_mismatched = |(line, target): &(usize, &str)| {
        let end = line.saturating_add(target.lines().count());
        normalize_text(
            &buffer.original
                [buffer.find_original_line_start(*line)..buffer.find_original_line_start(end)],
        ) != normalize_text(target)
    };

    let Some((line, _)) = edits
        .iter()
        .filter_map(Edit::get_numbered_target)
        .find(is_mismatched)
    else {
        return Ok(());
    };
    Err(
        build_unanchored_hunk_error(&format!("the hunk for line {line} does not match there"))
            .with_details(|details| details.edit = Some(unanchored_index + 1)),
    )
}

/// Builds the error for a hunk without context lines whose line number is unreliable because of
/// `reason`.
pub fn build_unanchored_hunk_error(reason: &str) -> RequestError {
    RequestError::new(
        ErrorCode::TargetNotFound,
        format!("a hunk has no context lines, and {reason}"),
    )
    .with_suggestion("Add a few context lines to each hunk.")
}
