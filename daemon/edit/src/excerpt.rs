//! Bounded excerpts of a file for error details, so that a retry needs no additional read.

use std::ops::Range;

use belay_proto::RequestError;
use belay_text::{
    lines::{count_newlines, strip_terminator},
    truncate_text,
};

pub(crate) const MAX_EXCERPT_LINES: usize = 80;
const MAX_EXCERPT_BYTES: usize = 8000;

/// Consecutive lines of a file. Line numbers are 1-based and inclusive.
#[derive(Clone, Debug, PartialEq)]
pub struct Excerpt {
    pub start_line: usize,
    pub end_line: usize,
    pub text: String,
}

impl Excerpt {
    /// Copies `lines[range]` up to the size limits. `lines[0]` has the index `first_line_index` in the file.
    pub(crate) fn new(lines: &[&str], first_line_index: usize, range: Range<usize>) -> Self {
        let mut text = String::new();
        for line in lines[range.clone()].iter().take(MAX_EXCERPT_LINES) {
            let line = strip_terminator(line);
            let remaining_bytes = MAX_EXCERPT_BYTES.saturating_sub(text.len());
            text += &truncate_text(line, remaining_bytes, "…");
            text.push('\n');
            if line.len() > remaining_bytes {
                break;
            }
        }

        let start_index = first_line_index + range.start;
        Self {
            start_line: start_index + 1,
            end_line: start_index + count_newlines(&text),
            text,
        }
    }

    /// Stores this excerpt in the details of `error`.
    pub(crate) fn attach_to(self, error: RequestError) -> RequestError {
        error.with_details(|details| {
            details.start_line = Some(self.start_line);
            details.end_line = Some(self.end_line);
            details.text = Some(self.text);
        })
    }
}
