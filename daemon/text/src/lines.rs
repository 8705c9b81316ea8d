//! Lines, line terminators and indentation. Offsets are in bytes.

use std::borrow::Cow;

use crate::{Span, normalize::is_invisible, work::charge_work};

/// Counts the LF bytes in `text`.
pub fn count_newlines(text: impl AsRef<[u8]>) -> usize {
    charge_work(text.as_ref().len() / 16);
    memchr::memchr_iter(b'\n', text.as_ref()).count()
}

/// Like `str::contains`, and several times faster on a whole file.
pub fn contains_text(text: &str, needle: &str) -> bool {
    charge_work(text.len() / 16);
    memchr::memmem::find(text.as_bytes(), needle.as_bytes()).is_some()
}

/// Returns the start of the line that contains `offset`.
pub fn find_line_start(text: &str, offset: usize) -> usize {
    let start = memchr::memrchr(b'\n', &text.as_bytes()[..offset]).map_or(0, |newline| newline + 1);
    charge_work((offset - start) / 16);
    start
}

/// Returns the end of the line that contains `offset`, including its terminator.
pub fn find_line_end(text: &str, offset: usize) -> usize {
    let end = memchr::memchr(b'\n', &text.as_bytes()[offset..])
        .map_or(text.len(), |newline| offset + newline + 1);
    charge_work((end - offset) / 16);
    end
}

/// Extends `span` to the whole lines that it touches.
pub fn expand_to_lines(text: &str, span: &Span) -> Span {
    find_line_start(text, span.start)
        ..find_line_end(text, span.end.saturating_sub(1).max(span.start))
}

/// Splits `text` into lines, including their terminators.
pub fn split_lines(text: &str) -> Vec<&str> {
    charge_work(text.len() + 16 * count_newlines(text));
    text.split_inclusive('\n').collect()
}

/// Returns the start of each line, followed by the length of `text`.
pub fn list_line_starts(text: &str) -> Vec<usize> {
    charge_work(8 * count_newlines(text));
    let later_starts = memchr::memchr_iter(b'\n', text.as_bytes())
        .map(|offset| offset + 1)
        .filter(|offset| *offset < text.len());
    (!text.is_empty())
        .then_some(0)
        .into_iter()
        .chain(later_starts)
        .chain([text.len()])
        .collect()
}

/// Removes a final LF or CRLF.
pub fn strip_terminator(line: &str) -> &str {
    line.strip_suffix('\n')
        .map_or(line, |line| line.strip_suffix('\r').unwrap_or(line))
}

/// Returns the terminator of the line that contains `offset`, or of the previous line if it has
/// none.
pub fn detect_terminator(text: &str, offset: usize) -> &'static str {
    let end = find_line_end(text, offset);
    if text[..find_line_start(text, end)].ends_with("\r\n") {
        "\r\n"
    } else {
        "\n"
    }
}

/// Returns whether `text` has an LF that does not follow a CR.
pub fn has_bare_lf(text: &str) -> bool {
    memchr::memchr_iter(b'\n', text.as_bytes()).any(|newline| !text[..newline].ends_with('\r'))
}

/// Replaces every LF and CRLF with `terminator`.
pub fn convert_terminators<'a>(text: &'a str, terminator: &str) -> Cow<'a, str> {
    if terminator == "\n" && !text.contains('\r') {
        text.into()
    } else {
        text.replace("\r\n", "\n").replace('\n', terminator).into()
    }
}

/// Returns whether `text` has only whitespace and other invisible characters.
pub fn is_blank(text: &str) -> bool {
    let blank_size = text
        .find(|character| !is_invisible(character))
        .unwrap_or(text.len());
    charge_work(4 + 2 * blank_size);
    blank_size == text.len()
}

/// Returns the leading and the trailing whitespace of `text`.
pub fn get_outer_whitespace(text: &str) -> (&str, &str) {
    let leading = &text[..text.len() - text.trim_start().len()];
    let trailing = &text[text.trim_end().len()..];
    charge_work(leading.len() + trailing.len());
    (leading, trailing)
}

/// Returns the leading spaces, tabs and no-break spaces of `line`.
pub fn get_indent(line: &str) -> &str {
    let size = line.len() - line.trim_start_matches([' ', '\t', '\u{a0}']).len();
    charge_work(4 + size);
    &line[..size]
}

/// Returns the width of the indentation, counting a tab as four columns.
pub fn measure_indent(line: &str) -> usize {
    get_indent(line)
        .chars()
        .map(|character| if character == '\t' { 4 } else { 1 })
        .sum()
}

/// Splits `bytes` into lines, including their terminators.
pub fn split_byte_lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n').collect()
}
