//! Diffs and messages as lines that are safe to draw.

use std::path::Path;

use crate::output::style::escape_line;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineKind {
    Text,
    Warning,
    FileHeader,
    HunkHeader,
    Context,
    Added,
    Removed,
}

impl LineKind {
    /// Returns whether the line is file content after a one-byte prefix.
    pub fn is_content(self) -> bool {
        matches!(self, Self::Context | Self::Added | Self::Removed)
    }
}

pub struct DocumentLine {
    pub kind: LineKind,
    /// Has no control characters.
    pub text: String,
    /// The line number in the new version of the file.
    pub number: Option<usize>,
    /// The index in [`Document::paths`] of the line's file.
    pub path_index: Option<usize>,
}

#[derive(Default)]
pub struct Document {
    pub lines: Vec<DocumentLine>,
    pub paths: Vec<String>,
    /// Whether a higher size limit would add lines.
    pub is_truncated: bool,
}

/// Escapes control characters and expands tabs.
pub fn sanitize_text(text: &str) -> String {
    escape_line(text).replace('\t', "    ")
}

impl Document {
    pub fn from_text(text: &str) -> Self {
        let mut document = Self::default();
        document.push_text(LineKind::Text, text);
        document
    }

    pub fn push_text(&mut self, kind: LineKind, text: &str) {
        self.lines.extend(text.lines().map(|line| DocumentLine {
            kind,
            text: sanitize_text(line),
            number: None,
            path_index: None,
        }));
    }

    pub fn push_warnings(&mut self, warnings: &[String]) {
        for warning in warnings {
            self.push_text(LineKind::Warning, &format!("warning: {warning}"));
        }
    }

    /// Starts the section of the file at `path`.
    pub fn push_file_header(&mut self, path: &str, title: &str) {
        self.paths.push(path.into());
        self.push_file_line(LineKind::FileHeader, title, None);
    }

    /// Appends hunks of a unified diff to the current file. Any other line is appended as text.
    pub fn push_hunks(&mut self, hunks: &str) {
        let mut next_number = None;
        for line in hunks.split_terminator('\n') {
            let kind = match line.as_bytes().first() {
                Some(b'@') => LineKind::HunkHeader,
                Some(b' ') if next_number.is_some() => LineKind::Context,
                Some(b'+') if next_number.is_some() => LineKind::Added,
                Some(b'-') if next_number.is_some() => LineKind::Removed,
                _ => LineKind::Text,
            };
            let number =
                next_number.filter(|_| matches!(kind, LineKind::Context | LineKind::Added));
            if kind == LineKind::HunkHeader {
                next_number = line
                    .split('+')
                    .nth(1)
                    .and_then(|range| range.split([',', ' ']).next()?.parse::<usize>().ok());
            } else if let Some(number) = number {
                next_number = Some(number + 1);
            }
            // A carriage return is visible only in a changed line, where it may be the change.
            let text = if kind == LineKind::Context {
                line.trim_end_matches('\r')
            } else {
                line
            };
            self.push_file_line(kind, text, number);
        }
    }

    /// Appends the files of a git diff. With `only_path`, appends only the file whose new path ends with it.
    pub fn push_diff(&mut self, diff: &str, only_path: Option<&Path>) {
        let sections = diff
            .strip_prefix("diff --git ")
            .into_iter()
            .flat_map(|text| text.split("\ndiff --git "));
        for section in sections {
            let (header, hunks) = section.split_at(
                section
                    .find("\n@@")
                    .map_or(section.len(), |index| index + 1),
            );
            let (path, title) = parse_file_header(header);
            if only_path.is_none_or(|suffix| Path::new(&path).ends_with(suffix)) {
                self.push_file_header(&path, &title);
                self.push_hunks(hunks);
            }
        }
    }

    fn push_file_line(&mut self, kind: LineKind, text: &str, number: Option<usize>) {
        self.lines.push(DocumentLine {
            kind,
            text: sanitize_text(text),
            number,
            path_index: self.paths.len().checked_sub(1),
        });
    }
}

/// Returns the new path and a one-line summary of `header`, which starts after `diff --git `.
fn parse_file_header(header: &str) -> (String, String) {
    let find_value = |prefix: &str| {
        header
            .lines()
            .skip(1)
            .find_map(|line| line.strip_prefix(prefix))
    };
    // Except for a rename, both halves of the first line name the same path.
    let names = header.lines().next().unwrap_or_default();
    let path = names[names.ceil_char_boundary(names.len() / 2 + 1)..].replacen("b/", "", 1);

    let (path, mut title) = match find_value("rename from ").zip(find_value("rename to ")) {
        Some((source, destination)) => (destination.into(), format!("R {source} -> {destination}")),
        None if find_value("new file").is_some() => (path.clone(), format!("A {path}")),
        None if find_value("deleted file").is_some() => (path.clone(), format!("D {path}")),
        None => (path.clone(), format!("M {path}")),
    };
    if let Some((old_mode, new_mode)) = find_value("old mode ").zip(find_value("new mode ")) {
        title += &format!(" (mode {old_mode} -> {new_mode})");
    }
    if find_value("Binary files").is_some() {
        title += " (binary)";
    }
    (path, title)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn push_diff_summarizes_headers_and_numbers_lines() {
        let mut document = Document::default();
        document.push_diff(
            "diff --git a/x b/y\nrename from x\nrename to y\ndiff --git a/é b/c b/é b/c\n--- a/é b/c\n+++ b/é b/c\n@@ -7,2 +9,2 @@\n a\r\n--- \x1b\n+\tb\n",
            None,
        );
        let lines: Vec<_> = document
            .lines
            .iter()
            .map(|line| (line.kind, &*line.text, line.number))
            .collect();
        assert_eq!(
            lines,
            [
                (LineKind::FileHeader, "R x -> y", None),
                (LineKind::FileHeader, "M é b/c", None),
                (LineKind::HunkHeader, "@@ -7,2 +9,2 @@", None),
                (LineKind::Context, " a", Some(9)),
                (LineKind::Removed, r"--- \u{1b}", None),
                (LineKind::Added, "+    b", Some(10)),
            ]
        );
    }
}
