//! LSP's lines and UTF-16 positions, and the mapping of a file's lines to those of its buffer.

use std::{iter, ops::Range};

use gen_lsp_types::Position;
use imara_diff::{Algorithm, Diff, Hunk, InternedInput};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Maps between the 0-based lines of a file, which end at LF, and those of a buffer, which can also end at CR.
pub struct LineMap {
    /// For each file line and for the end of the file, its index among the file's LSP lines.
    line_starts: Vec<u32>,
    /// The differences between the LSP lines of the file and of the buffer.
    edits: Vec<Hunk>,
}

impl LineMap {
    pub fn new(file_text: &str, buffer_text: &str) -> Self {
        let mut input = InternedInput::default();
        input.update_before(list_line_contents(file_text));
        input.update_after(list_line_contents(buffer_text));
        let mut line_starts = vec![0];
        line_starts.extend(
            split_lines(file_text)
                .zip(1..)
                .filter(|(line, _)| !line.ends_with('\r'))
                .map(|(_, index)| index),
        );
        Self {
            line_starts,
            edits: Diff::compute(Algorithm::Myers, &input).hunks().collect(),
        }
    }

    /// Returns the buffer's lines for `file_lines`, without the lines that were inserted just before or after them.
    pub fn map_to_buffer(&self, file_lines: Range<usize>) -> Range<u32> {
        let [start, end] = [file_lines.start, file_lines.end]
            .map(|line| self.line_starts[line.min(self.line_starts.len() - 1)]);
        let shift_line = |line: u32, edit_count: usize| {
            let shifted_line = edit_count.checked_sub(1).map_or(line, |index| {
                line - self.edits[index].before.end + self.edits[index].after.end
            });
            // A line inside an edit stays within the edit's replacement.
            match self.edits.get(edit_count) {
                Some(edit) if edit.before.start < line => shifted_line.min(edit.after.end),
                _ => shifted_line,
            }
        };
        let mapped_start = shift_line(
            start,
            self.edits.partition_point(|edit| edit.before.end <= start),
        );
        let mapped_end = shift_line(
            end,
            self.edits
                .partition_point(|edit| edit.before.end <= end && edit.before.start < end),
        );
        mapped_start..mapped_end.max(mapped_start)
    }

    /// Returns the file's line for `buffer_line`, or `None` if that line has unsaved edits.
    pub fn map_to_file(&self, buffer_line: u32) -> Option<usize> {
        let line = match self
            .edits
            .iter()
            .rfind(|edit| edit.after.start <= buffer_line)
        {
            Some(edit) => buffer_line
                .checked_sub(edit.after.end)?
                .checked_add(edit.before.end)?,
            None => buffer_line,
        };
        Some(self.line_starts.partition_point(|start| *start <= line) - 1)
    }
}

/// Returns the byte offset of `position` in `text`. A position past the end of its line or of `text` is clamped.
pub fn find_offset(text: &str, position: Position) -> usize {
    let line_offset: usize = split_lines(text)
        .take(position.line as usize)
        .map(str::len)
        .sum();
    let mut unit_count = 0;
    let characters = text[line_offset..].chars().take_while(|character| {
        unit_count += character.len_utf16();
        unit_count <= position.character as usize && !matches!(character, '\r' | '\n')
    });
    line_offset + characters.map(char::len_utf8).sum::<usize>()
}

/// Returns whether two texts differ only in a byte order mark and in line terminators.
pub fn is_same_text(left: &str, right: &str) -> bool {
    list_line_contents(left).eq(list_line_contents(right))
}

fn list_line_contents(text: &str) -> impl Iterator<Item = &str> {
    split_lines(text.trim_start_matches(BYTE_ORDER_MARK))
        .map(|line| line.trim_end_matches(['\r', '\n']))
}

/// Splits `text` after each LF, CRLF and CR.
fn split_lines(mut text: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let line_len = match text.bytes().position(|byte| matches!(byte, b'\r' | b'\n')) {
            Some(offset) if text[offset..].starts_with("\r\n") => offset + 2,
            Some(offset) => offset + 1,
            None => text.len(),
        };
        let (line, remainder) = text.split_at(line_len);
        text = remainder;
        (!line.is_empty()).then_some(line)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_offset_counts_utf16_units_and_clamps() {
        let text = "a\r\n😀é\rz";
        let offsets = [(0, 9), (1, 1), (1, 2), (1, 3), (2, 1), (7, 0)]
            .map(|(line, character)| find_offset(text, Position { line, character }));
        assert_eq!(offsets, [1, 3, 7, 9, 11, 11]);
    }

    #[test]
    fn map_to_buffer_follows_unsaved_edits() {
        let cases = [
            ("x\na\nb\nc\nd\n", 2..4),
            ("a\nx\nb\nc\ny\nd\n", 2..4),
            ("a\nb\nx\nc\nd\n", 1..4),
            ("a\nB\nC\nd\n", 1..3),
            ("A\nB\nc\nd\n", 1..3),
            ("a\nd\n", 1..1),
            ("", 0..0),
            ("\u{feff}a\r\nb\r\nc\r\nd", 1..3),
        ];
        for (buffer_text, expected) in cases {
            assert_eq!(
                LineMap::new("a\nb\nc\nd\n", buffer_text).map_to_buffer(1..3),
                expected,
                "{buffer_text:?}"
            );
        }
        assert_eq!(
            LineMap::new("a\rb\nc\n", "a\nb\nc\n").map_to_buffer(1..2),
            2..3
        );
    }

    #[test]
    fn map_to_file_omits_unsaved_lines() {
        let map = LineMap::new("a\nb\nc\nd\n", "x\na\nc\nD\n");
        assert_eq!(
            [0, 1, 2, 3].map(|line| map.map_to_file(line)),
            [None, Some(0), Some(2), None]
        );
    }
}
