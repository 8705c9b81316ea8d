//! A scrollable document, wrapped to the width of the screen.

use std::ops::Range;

use unicode_width::UnicodeWidthChar;

use super::{
    document::{Document, DocumentLine, LineKind},
    highlight::Highlighter,
    search::find_matches,
};

/// The part of a line that fits in one row of the screen.
pub struct PaneRow {
    pub line_index: usize,
    pub byte_range: Range<usize>,
}

#[derive(Default)]
pub struct Pane {
    pub document: Document,
    pub highlighter: Highlighter,
    pub rows: Vec<PaneRow>,
    /// The index of the first visible row.
    pub scroll_offset: usize,
    pub height: usize,
    /// The number of digits in the highest line number.
    pub number_width: usize,
    width: usize,
    /// The line of the last jump, until the user scrolls. It may be below the first row at the end of the document.
    cursor_line: Option<usize>,
}

impl Pane {
    pub fn new(document: Document) -> Self {
        Self {
            document,
            ..Self::default()
        }
    }

    /// Replaces the document and keeps the scroll offset.
    pub fn replace_document(&mut self, document: Document) {
        self.document = document;
        self.highlighter = Highlighter::default();
        self.cursor_line = self
            .cursor_line
            .filter(|index| *index < self.document.lines.len());
        self.wrap_lines();
        self.clamp_scroll_offset();
    }

    pub fn set_size(&mut self, width: usize, height: usize) {
        self.height = height;
        if width != self.width {
            let line_index = self.get_first_line_index();
            self.width = width;
            self.wrap_lines();
            self.scroll_offset = self.rows.partition_point(|row| row.line_index < line_index);
        }
        self.clamp_scroll_offset();
    }

    pub fn get_visible_range(&self) -> Range<usize> {
        self.scroll_offset..self.rows.len().min(self.scroll_offset + self.height)
    }

    pub fn get_first_line_index(&self) -> usize {
        self.rows
            .get(self.scroll_offset)
            .map_or(0, |row| row.line_index)
    }

    /// Returns whether the next page is the last one.
    pub fn is_near_end(&self) -> bool {
        self.height > 0 && self.scroll_offset + 2 * self.height >= self.rows.len()
    }

    pub fn scroll_rows(&mut self, row_delta: isize) {
        self.cursor_line = None;
        self.scroll_offset = self.scroll_offset.saturating_add_signed(row_delta);
        self.clamp_scroll_offset();
    }

    /// Scrolls by one page, which overlaps the previous one by a row. `direction` is 1 or -1.
    pub fn scroll_page(&mut self, direction: isize) {
        self.scroll_rows(direction * (self.height.cast_signed() - 1).max(1));
    }

    pub fn jump_to_hunk(&mut self, is_forward: bool) {
        let lines = &self.document.lines;
        let is_section_start = |index: &usize| match lines[*index].kind {
            LineKind::FileHeader => true,
            LineKind::HunkHeader => *index == 0 || lines[index - 1].kind != LineKind::FileHeader,
            _ => false,
        };
        let first_index = self.get_first_line_index();
        let target = if is_forward {
            (first_index + 1..lines.len()).find(is_section_start)
        } else {
            (0..first_index).rfind(is_section_start)
        };
        if let Some(line_index) = target {
            self.scroll_to_line(line_index);
        }
    }

    /// Scrolls to the next or previous line that contains `query`. Returns whether there is one.
    pub fn jump_to_match(&mut self, query: &str, is_forward: bool) -> bool {
        let lines = &self.document.lines;
        let is_match = |index: &usize| !find_matches(&lines[*index].text, query).is_empty();
        let first_index = self.get_first_line_index();
        let target = if is_forward {
            (self.cursor_line.map_or(first_index, |index| index + 1)..lines.len()).find(is_match)
        } else {
            (0..self.cursor_line.unwrap_or(first_index)).rfind(is_match)
        };
        target
            .map(|line_index| self.scroll_to_line(line_index))
            .is_some()
    }

    fn scroll_to_line(&mut self, line_index: usize) {
        self.cursor_line = Some(line_index);
        self.scroll_offset = self.rows.partition_point(|row| row.line_index < line_index);
        self.clamp_scroll_offset();
    }

    fn clamp_scroll_offset(&mut self) {
        self.scroll_offset = self
            .scroll_offset
            .min(self.rows.len().saturating_sub(self.height.max(1)));
    }

    fn wrap_lines(&mut self) {
        let max_number = self
            .document
            .lines
            .iter()
            .filter_map(|line| line.number)
            .max();
        self.number_width = max_number.unwrap_or(0).to_string().len();
        self.rows.clear();
        if self.width == 0 {
            return;
        }
        for (line_index, line) in self.document.lines.iter().enumerate() {
            // The gutter has the line number, a space and the prefix.
            let gutter_width = if line.kind.is_content() {
                self.number_width + 2
            } else {
                0
            };
            let mut start = usize::from(line.kind.is_content());
            loop {
                let end = find_row_end(line, start, self.width.saturating_sub(gutter_width).max(2));
                self.rows.push(PaneRow {
                    line_index,
                    byte_range: start..end,
                });
                if end == line.text.len() {
                    break;
                }
                start = end;
            }
        }
    }
}

/// Returns the end of the row of `width` columns that begins at byte `start`. Messages wrap between words.
fn find_row_end(line: &DocumentLine, start: usize, width: usize) -> usize {
    let rest = &line.text[start..];
    if rest.len() <= width {
        return line.text.len();
    }
    let mut column = 0;
    let overflow_index = rest.find(|character: char| {
        // The emoji presentation selector widens the preceding character.
        column += if character == '\u{fe0f}' {
            1
        } else {
            character.width().unwrap_or(0)
        };
        column > width
    });
    start
        + match overflow_index {
            None => rest.len(),
            Some(index) if line.kind.is_content() => index.max(rest.ceil_char_boundary(1)),
            Some(index) => rest[..index]
                .rfind(' ')
                .map_or(index, |space_index| space_index + 1)
                .max(rest.ceil_char_boundary(1)),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_size_wraps_by_terminal_columns() {
        let mut pane = Pane::new(Document::from_text("東京都庁\nab cd ef"));
        pane.set_size(7, 2);
        let rows: Vec<_> = pane
            .rows
            .iter()
            .map(|row| &pane.document.lines[row.line_index].text[row.byte_range.clone()])
            .collect();
        assert_eq!(rows, ["東京都", "庁", "ab cd ", "ef"]);
    }
}
