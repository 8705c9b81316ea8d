//! Applies an edit that identifies its location by line and column numbers.

use belay_proto::RequestError;
use belay_text::{
    Span,
    lines::{
        convert_terminators, detect_terminator, expand_to_lines, get_indent, is_blank,
        strip_terminator,
    },
    tokens::find_enclosing_word,
};

use crate::{
    LineEdit, LineTarget, Result,
    apply::EditOutcome,
    buffer::{EditBuffer, Splice},
    guards::check_repeated_neighbor,
    messages::truncate_for_message,
};

/// Replaces the range of `edit`. Its numbers refer to the original text of `buffer`.
pub fn apply_line_edit(buffer: &mut EditBuffer, edit: &LineEdit) -> Result<EditOutcome> {
    let (first, last) = match edit.lines {
        LineTarget::Replace(first, last) => (first, last),
        LineTarget::InsertAfter(line) => (line.saturating_add(1), line),
    };

    let line_count = buffer.count_original_lines();
    if last > line_count.max(usize::from(first == 1)) {
        return Err(RequestError::invalid_request(format!(
            "there is no line {last}: the file has {line_count}"
        ))
        .with_suggestion(format!(
            "Line numbers are 1-based and inclusive. To append, use \"after_line\": {line_count}."
        )));
    }

    let text = buffer.original;
    let has_columns = edit.start_column.is_some() || edit.end_column.is_some();
    let requested = match has_columns {
        true => {
            find_column_offset(buffer, first, edit.start_column.or(Some(1)))?
                ..find_column_offset(buffer, last, edit.end_column)?
        }
        false => buffer.find_original_line_start(first)..buffer.find_original_line_start(last + 1),
    };

    if requested.start > requested.end {
        return Err(
            RequestError::invalid_request("end_column is before start_column")
                .with_suggestion("Columns are 1-based, and end_column is exclusive."),
        );
    }

    let (splice, note) = if has_columns {
        build_selection_splice(text, requested, edit)
    } else {
        build_line_splice(text, requested, edit)
    };

    let violation = check_repeated_neighbor(text, &splice);
    buffer.apply_original_splice(splice)?;
    Ok(EditOutcome {
        note,
        violation,
        inexact_span: None,
    })
}

/// Returns the byte offset of a 1-based `column`, or of the end of the line for `None`.
fn find_column_offset(buffer: &EditBuffer, line: usize, column: Option<usize>) -> Result<usize> {
    let start = buffer.find_original_line_start(line);
    let text = strip_terminator(&buffer.original[start..buffer.find_original_line_start(line + 1)]);
    let mut offsets = text
        .char_indices()
        .map(|(offset, _)| offset)
        .chain([text.len()]);
    let offset = column.map_or(Some(text.len()), |column| {
        offsets.nth(column.checked_sub(1)?)
    });
    offset.map(|offset| start + offset).ok_or_else(|| {
        let char_count = text.chars().count();
        RequestError::invalid_request(format!(
            "line {line} has {char_count} characters, so its columns range from 1 to {}",
            char_count + 1
        ))
    })
}

/// Replaces whole lines, with a note if the range was expanded to its paragraph.
fn build_line_splice(text: &str, requested: Span, edit: &LineEdit) -> (Splice, Option<String>) {
    let span = if edit.expands_to_paragraph && !requested.is_empty() {
        find_enclosing_paragraph(text, &requested)
    } else {
        requested.clone()
    };
    let note = (span != requested).then(|| "expanded to the whole paragraph".into());
    (build_whole_line_splice(text, span, &edit.replacement), note)
}

/// Replaces a column range, with a note if it was expanded or moved to a word or paragraph
/// boundary.
fn build_selection_splice(
    text: &str,
    requested: Span,
    edit: &LineEdit,
) -> (Splice, Option<String>) {
    let find_word = |offset| find_enclosing_word(text, offset);
    let paragraph = find_enclosing_paragraph(text, &requested);
    let paragraph =
        paragraph.start..paragraph.start + strip_terminator(&text[paragraph.clone()]).len();
    let find_nearer_boundary = |enclosing: Span| {
        if requested.start - enclosing.start < enclosing.end - requested.start {
            enclosing.start
        } else {
            enclosing.end
        }
    };

    let (span, unit) = match (requested.is_empty(), edit.expands_to_paragraph) {
        (true, true) => (
            Some(find_nearer_boundary(paragraph))
                .map_or(requested.clone(), |offset| offset..offset),
            "paragraph",
        ),
        (true, false) => (
            Some(find_nearer_boundary(find_word(requested.start)))
                .map_or(requested.clone(), |offset| offset..offset),
            "word",
        ),
        (false, true) => (
            paragraph.start + get_indent(&text[paragraph.start..requested.start]).len()
                ..paragraph.end,
            "paragraph",
        ),
        (false, false) => (
            find_word(requested.start).start..find_word(requested.end).end,
            "word",
        ),
    };

    let note = (span != requested).then(|| match span.is_empty() {
        true => format!("moved to the boundary of the {unit}"),
        false => format!(
            "expanded to the whole {unit}: `{}`",
            truncate_for_message(&text[span.clone()])
        ),
    });

    let new = if edit.expands_to_paragraph && !span.is_empty() {
        strip_terminator(&edit.replacement)
    } else {
        &edit.replacement
    };
    (
        Splice {
            text: convert_terminators(new, detect_terminator(text, span.start)).into(),
            span,
        },
        note,
    )
}

/// Extends `span` over whole lines up to a blank line on each side.
fn find_enclosing_paragraph(text: &str, span: &Span) -> Span {
    let lines = expand_to_lines(text, span);
    let is_non_blank = |line: &&str| !is_blank(line);
    let preceding_len: usize = text[..lines.start]
        .split_inclusive('\n')
        .rev()
        .take_while(is_non_blank)
        .map(str::len)
        .sum();
    let following_len: usize = text[lines.end..]
        .split_inclusive('\n')
        .take_while(is_non_blank)
        .map(str::len)
        .sum();
    lines.start - preceding_len..lines.end + following_len
}

/// Replaces the whole lines `span`, whether or not `replacement` ends with a terminator. A file
/// without a final terminator remains without one.
pub fn build_whole_line_splice(text: &str, span: Span, replacement: &str) -> Splice {
    let terminator = detect_terminator(text, span.start);
    let body = convert_terminators(strip_terminator(replacement), terminator);
    let is_unterminated = span.end == text.len() && !text.is_empty() && !text.ends_with('\n');
    let text = match (is_unterminated, span.is_empty()) {
        _ if replacement.is_empty() => String::new(),
        (false, _) => format!("{body}{terminator}"),
        (true, false) => body.into(),
        (true, true) => format!("{terminator}{body}"),
    };
    Splice { span, text }
}
