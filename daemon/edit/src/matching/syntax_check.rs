//! Detects an inexact match that adds a syntax error.

use std::path::Path;

use belay_proto::{ErrorCode, RequestError};
use belay_syntax::{Language, MAX_PARSED_BYTES, find_syntax_errors, is_change_well_formed};
use belay_text::{
    Span,
    diff::count_changed_lines,
    lines::{find_line_start, get_indent, get_outer_whitespace, is_blank, split_lines},
    work::charge_work,
};

use crate::{Excerpt, Result, TextEdit, find_added_syntax_error, guards::count_unclosed_brackets};

const PARSE_WORK_PER_BYTE: usize = 50;

/// Returns the 0-based line of a syntax error in `new`, if it has more errors than `old`.
pub fn find_added_error(language: Language, old: &str, new: &str) -> Option<usize> {
    if is_change_well_formed(language, old, new) {
        return None;
    }
    let list_errors = |text: &str| {
        charge_work(PARSE_WORK_PER_BYTE * text.len().min(MAX_PARSED_BYTES));
        find_syntax_errors(language, text)
    };
    let new_lines = list_errors(new).filter(|lines| !lines.is_empty())?;
    let old_lines = list_errors(old).filter(|lines| lines.len() < new_lines.len())?;
    new_lines
        .iter()
        .find(|line| old_lines.binary_search(line).is_err())
        .or(new_lines.first())
        .copied()
}

/// Rejects the inexact match of `edit` at `span` of `old`, if its result `new` has an added syntax error.
///
/// It accepts an error that the edit would also add to an exact match, if that may be intended or may not be an error.
pub fn check_inexact_match(
    path: &Path,
    language: Language,
    edit: &TextEdit,
    span: &Span,
    [old, new]: [&str; 2],
) -> Result<()> {
    let Some(line) = find_added_error(language, old, new) else {
        return Ok(());
    };
    let [with_target, with_replacement] = substitute_literally(edit, old, span);
    if (is_partial_restructuring(edit) || !is_certain_error(path, language, [old, new]))
        && find_added_error(language, &with_target, &with_replacement).is_some()
    {
        return Ok(());
    }

    let matched_lines = split_lines(&old[find_line_start(old, span.start)..span.end]);
    let first_index = old[..span.start].matches('\n').count();
    let message = format!(
        "the target matches line {} only inexactly, and the result would have a syntax error at line {}",
        first_index + 1,
        line + 1
    );
    let error = RequestError::new(ErrorCode::TargetNotFound, message).with_suggestion(
        "The matched text is included here. Copy the target from it exactly, and check the replacement against it.",
    );
    Err(Excerpt::new(&matched_lines, first_index, 0..matched_lines.len()).attach_to(error))
}

/// Returns whether `edit` changes the nesting in several lines of a construct that continues outside its target, so
/// that another edit must complete it.
fn is_partial_restructuring(edit: &TextEdit) -> bool {
    let [old_depth, new_depth] =
        [&edit.target, &edit.replacement].map(|text| count_unclosed_brackets(text));
    let counts = count_changed_lines(edit.target.as_bytes(), edit.replacement.as_bytes());
    old_depth != 0 && old_depth != new_depth && counts.added.max(counts.removed) > 1
}

/// Returns whether the error that `new` adds is unlikely to be a valid construct that the grammar does not know.
fn is_certain_error(path: &Path, language: Language, [old, new]: [&str; 2]) -> bool {
    use Language::*;

    let is_grammar_incomplete = matches!(language, C | Cpp | Shell | TypeScript | Tsx);
    (!is_grammar_incomplete || count_unclosed_brackets(old) != count_unclosed_brackets(new))
        && find_added_syntax_error(path, old.as_bytes(), new.as_bytes()).is_some()
}

/// Returns `text` with the target, and with the replacement, in place of `span`. Both are shifted by the indentation
/// that the target lacks.
fn substitute_literally(edit: &TextEdit, text: &str, span: &Span) -> [String; 2] {
    let matched_text = &text[span.clone()];
    let start = span.start + get_outer_whitespace(matched_text).0.len();
    let end = start.max(span.start + matched_text.trim_end().len());
    let first_line = edit.target.lines().find(|line| !is_blank(line));
    let missing_indent = get_indent(&text[find_line_start(text, start)..])
        .strip_suffix(get_indent(first_line.unwrap_or_default()))
        .unwrap_or_default();

    [&edit.target, &edit.replacement].map(|part| {
        let part = part.trim().replace('\n', &format!("\n{missing_indent}"));
        [&text[..start], &part, &text[end..]].concat()
    })
}
