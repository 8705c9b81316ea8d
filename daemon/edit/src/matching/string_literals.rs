//! Checks that an inexact match treats the whitespace inside string literals as content.

use belay_proto::{ErrorCode, RequestError};
use belay_syntax::{Language, lexer::list_literal_spans};
use belay_text::{
    Span, diff,
    lines::{expand_to_lines, list_line_starts, split_lines},
    normalize::{NormalizedText, append_normalized, normalize_text},
    work::charge_work,
};

use super::{Match, Matcher};
use crate::{MatchMode, Result, messages::truncate_for_message};

/// Rejects `matched` if the target misquotes the whitespace of a literal in a line that the edit changes, or if the
/// result would misquote a literal of the replacement. A misquoted literal in another line adds a note.
pub fn check_literal_whitespace(matcher: &Matcher, matched: &mut Match) -> Result<()> {
    let Matcher { text, edit, .. } = *matcher;
    let Some(language) = Language::from_path(matcher.buffer.path)
        .filter(|_| !matched.is_exact() && edit.mode != MatchMode::Levenshtein)
    else {
        return Ok(());
    };

    let splice = &matched.splice;
    let old_window = expand_to_lines(text, &splice.span);
    charge_work(text.len() / 16);
    let new_text = splice.apply_to(text);
    let new_window = old_window.start..new_text.len() - (text.len() - old_window.end);
    let hunks = diff::compute_hunks(
        &split_lines(&text[old_window.clone()]),
        &split_lines(&new_text[new_window.clone()]),
    );
    let line_starts = list_line_starts(&text[old_window.clone()]);
    let is_changed = |literal: &Span| {
        charge_work(hunks.len());
        hunks.iter().any(|hunk| {
            (line_starts[hunk.old.start]..line_starts[hunk.old.end])
                .contains(&literal.start.wrapping_sub(old_window.start))
        })
    };
    let build_error = |message: String| {
        matcher.attach_span_excerpt(
            RequestError::new(ErrorCode::TargetNotFound, message).with_suggestion(
                "Whitespace inside a string is content. Copy the target exactly from the text that is included here.",
            ),
            &matched.span,
        )
    };

    let mut notes = Vec::new();
    for (literal, quotation) in list_misquoted(language, text, &matched.span, &edit.target) {
        let line_number = matcher.buffer.find_original_line_number(literal.start);
        if is_changed(&literal) {
            return Err(build_error(format!(
                "the string at line {line_number} is `{}`, and the target has `{}`",
                truncate_for_message(&text[literal]),
                truncate_for_message(quotation),
            )));
        } else if notes.is_empty() {
            notes.push(format!(
                "with different whitespace in the unchanged string at line {line_number}"
            ));
        }
    }

    let rewritten = list_misquoted(language, &new_text, &new_window, &edit.replacement)
        .into_iter()
        .inspect(|_| charge_work(old_window.len() / 8))
        .find(|(literal, _)| !text[old_window.clone()].contains(&new_text[literal.clone()]));
    if let Some((_, quotation)) = rewritten {
        return Err(build_error(format!(
            "the target differs from the file in spacing, which would change the new string `{}`",
            truncate_for_message(quotation)
        )));
    }
    matched.normalizations.extend(notes);
    Ok(())
}

/// Lists the literals in `text[range]` that `request_text` contains only with different whitespace, each with that
/// quotation.
fn list_misquoted<'a>(
    language: Language,
    text: &str,
    range: &Span,
    request_text: &'a str,
) -> Vec<(Span, &'a str)> {
    let is_quoted = |part: &str| {
        charge_work(request_text.len() / 8);
        request_text.contains(part.trim())
    };
    if text[range.clone()].lines().all(is_quoted) {
        return Vec::new();
    }

    let normalized = NormalizedText::new(request_text);
    let find_misquotation = |span: Span| {
        let literal = text[span.clone()].trim();
        let needle = normalize_text(literal);
        if needle.is_empty() || is_quoted(literal) {
            return None;
        }

        let quotations: Vec<&str> = memchr::memmem::find_iter(&normalized.bytes, &needle)
            .inspect(|_| charge_work(500))
            .filter_map(|offset| {
                normalized.map_to_source(request_text, offset..offset + needle.len())
            })
            .map(|source| &request_text[source])
            .collect();
        let expected = normalize_keeping_whitespace(literal);
        let is_faithful = |quotation: &&str| {
            quotation.contains('\n') || normalize_keeping_whitespace(quotation) == expected
        };
        let first = *quotations.first()?;
        (!quotations.iter().any(is_faithful)).then_some((span, first))
    };
    list_literal_spans(language, text, range)
        .into_iter()
        .filter_map(find_misquotation)
        .collect()
}

/// Normalizes `text`, but keeps tabs and spaces. A non-ASCII space, which a model cannot see, becomes a space.
fn normalize_keeping_whitespace(text: &str) -> Vec<u8> {
    let mut normalized = Vec::new();
    for part in text.split_inclusive(char::is_whitespace) {
        append_normalized(part, &mut normalized);
        if part.ends_with(char::is_whitespace) {
            normalized.push(if part.ends_with('\t') { b'\t' } else { b' ' });
        }
    }
    normalized
}
