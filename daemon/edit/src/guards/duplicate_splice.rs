//! The checks of the `duplicate` guard that need the span of a single edit.

use belay_proto::GuardKind;
use belay_text::{
    Span,
    lines::{find_line_start, is_blank},
    tokens::find_token_spans,
};

use super::violation::GuardViolation;
use crate::{buffer::Splice, formats::is_fence, messages::truncate_for_message};

/// A shorter insertion, such as a closing bracket, may repeat the adjacent text.
const MIN_INSERTED_ALPHANUMERICS: usize = 8;

/// Detects a replacement that starts with the line before its range, or ends with the line after
/// it.
pub fn check_repeated_neighbor(text: &str, splice: &Splice) -> Option<GuardViolation> {
    let Span { start, end } = splice.span;
    if find_line_start(text, start) != start {
        return None;
    }

    let is_non_blank = |line: &&str| !is_blank(line);
    let old = &text[start..end];
    let new = &splice.text;

    let find_repeated_line =
        |neighbor: Option<&str>, old_line: Option<&str>, new_line: Option<&str>| {
            // A line of brackets may repeat, unless that unbalances the text.
            let is_significant = |line: &&str| {
                if line.contains(char::is_alphanumeric) {
                    find_token_spans(line).len() > 2
                } else {
                    count_unclosed_brackets(old) != count_unclosed_brackets(new)
                        && count_unclosed_brackets(line) != 0
                }
            };
            neighbor
                .filter(|line| Some(*line) == new_line && old_line != new_line)
                .filter(is_significant)
                .map(str::to_owned)
        };

    let line = find_repeated_line(
        text[..start].lines().next_back(),
        old.lines().find(is_non_blank),
        new.lines().next(),
    )
    .or_else(|| {
        find_repeated_line(
            text[end..].lines().next(),
            old.lines().rfind(is_non_blank),
            new.lines().next_back(),
        )
    })?;

    let message = format!(
        "the replacement repeats `{}`, which is adjacent to its range",
        truncate_for_message(line.trim())
    );
    Some(GuardViolation::new(
        GuardKind::Duplicate,
        &message,
        "Remove that line, or extend the range to include it.",
    ))
}

/// Returns the number of opening brackets in `text` minus the number of closing ones.
pub fn count_unclosed_brackets(text: &str) -> isize {
    text.matches(['(', '[', '{']).count() as isize - text.matches([')', ']', '}']).count() as isize
}

/// Reports an insertion whose text is already present, unless it has few alphanumeric characters or is
/// the language of a code fence.
pub fn check_repeated_insertion(text: &str, splice: &Splice) -> Option<GuardViolation> {
    let alphanumeric_count = splice.text.matches(char::is_alphanumeric).count();
    let line_prefix = &text[find_line_start(text, splice.span.start)..splice.span.start];
    let is_fence_language = is_fence(line_prefix.trim_start()) && !splice.text.contains('\n');
    let is_significant = splice.span.is_empty()
        && !is_fence_language
        && alphanumeric_count >= MIN_INSERTED_ALPHANUMERICS;
    is_significant.then(|| {
        GuardViolation::new(
            GuardKind::Duplicate,
            "the text that the edit adds is already present",
            "Remove this edit.",
        )
    })
}

/// Reports an insertion next to its earlier version, which starts with `first_line`.
pub fn build_revised_insertion_violation(first_line: &str) -> GuardViolation {
    let message = format!(
        "a recent change already inserted nearly the same text there, starting with `{}`",
        truncate_for_message(first_line.trim())
    );
    GuardViolation::new(
        GuardKind::Duplicate,
        &message,
        "To revise the inserted text, use that text as the target.",
    )
}
