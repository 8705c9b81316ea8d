//! Splits a file into pages that agents pass to the model without truncation.

use belay_proto::{RequestError, response::ReadResponse};

use crate::{
    Result,
    output::read_header::{format_encoding, format_line_range},
};

/// Codex truncates a result at 12,000 bytes for a model that it does not know. That is the lowest limit of all agents.
const MAX_PAGE_BYTES: usize = 11_000;
/// A page also stays below a limit of 1,000 lines per result.
const MAX_PAGE_LINES: usize = 990;

/// Formats the header and the first page of `response`, starting at the 1-based `start_column` of its first line.
///
/// A page ends at the end of a line, unless its first line exceeds the page.
pub fn format_page(mut response: ReadResponse, start_column: usize) -> Result<String> {
    let content = std::mem::take(&mut response.content);
    let remainder = &content[find_column_offset(&content, start_column)?..];
    let page = select_page(remainder);

    let mut notes = String::new();
    if start_column > 1 {
        notes += &format!("  from column {start_column}");
    }
    if page.len() < remainder.len() {
        let requested_end = match response.end_line < response.total_lines {
            true => response.end_line.to_string(),
            false => String::new(),
        };
        response.end_line = response.start_line + page.lines().count() - 1;
        notes += "; truncated, continue with lines ";
        notes += &match page.ends_with('\n') {
            true => format!("{}:{requested_end}", response.end_line + 1),
            false => format!(
                "{}:{requested_end} and start_column {}",
                response.end_line,
                start_column + page.chars().count()
            ),
        };
    }
    Ok(format!(
        "content_hash: {}{}{}{notes}\n{page}",
        response.content_hash,
        format_line_range(&response),
        format_encoding(&response),
    ))
}

/// Returns the byte offset of the character at the 1-based `column` of the first line of `content`.
fn find_column_offset(content: &str, column: usize) -> Result<usize> {
    let first_line = content.split('\n').next().unwrap_or_default();
    let offsets = first_line.char_indices().map(|(offset, _)| offset);
    column
        .checked_sub(1)
        .and_then(|index| offsets.chain([first_line.len()]).nth(index))
        .ok_or_else(|| {
            RequestError::invalid_request(format!(
                "start_column {column} is outside the first line, which has {} characters",
                first_line.chars().count()
            ))
        })
}

/// Returns the prefix of `text` that forms one page.
fn select_page(text: &str) -> &str {
    let prefix = &text[..text.floor_char_boundary(MAX_PAGE_BYTES)];
    let mut line_ends = prefix.match_indices('\n').map(|(offset, _)| offset + 1);
    let end_offset = line_ends.nth(MAX_PAGE_LINES - 1).or_else(|| {
        let last_line_end = prefix.rfind('\n')? + 1;
        (prefix.len() < text.len()).then_some(last_line_end)
    });
    &prefix[..end_offset.unwrap_or(prefix.len())]
}
