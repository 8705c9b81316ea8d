//! Locates and rewrites the hunks of an `apply_patch` input. All other lines stay as they are.

use std::ops::Range;

use belay_proto::repair::Replacement;

const UPDATE_HEADER: &str = "*** Update File:";
const MOVE_HEADER: &str = "*** Move to:";
const END_OF_FILE_MARKER: &str = "*** End of File";
const ANCHOR_PREFIX: &str = "@@";

/// A hunk that changes existing lines.
pub struct Hunk<'a> {
    pub path: &'a str,
    /// The indexes of its lines in the patch, including the anchor and the end-of-file marker.
    pub line_range: Range<usize>,
    /// The text after `@@`: a line of the file that precedes the hunk.
    anchor: &'a str,
    pub old_lines: Vec<&'a str>,
    new_lines: Vec<&'a str>,
}

impl<'a> Hunk<'a> {
    /// Returns `None` if `lines` are malformed, change nothing or only append to the file.
    fn parse(path: &'a str, start_index: usize, lines: &[&'a str]) -> Option<Self> {
        let line_count = lines.iter().rposition(|line| !line.is_empty())? + 1;
        let anchor = lines[0].strip_prefix(ANCHOR_PREFIX);
        let (mut old_lines, mut new_lines) = (Vec::new(), Vec::new());
        for line in &lines[usize::from(anchor.is_some())..line_count] {
            match line.split_at_checked(line.len().min(1))? {
                ("-", text) => old_lines.push(text),
                ("+", text) => new_lines.push(text),
                (" " | "", text) => {
                    old_lines.push(text);
                    new_lines.push(text);
                }
                _ if line.trim_end() == END_OF_FILE_MARKER => {}
                _ => return None,
            }
        }
        (!old_lines.is_empty() && old_lines != new_lines).then(|| Self {
            path,
            line_range: start_index..start_index + line_count,
            anchor: anchor.unwrap_or_default().trim(),
            old_lines,
            new_lines,
        })
    }

    pub fn to_replacement(&self) -> Replacement {
        let join_lines = |lines: &[&str]| lines.iter().flat_map(|line| [*line, "\n"]).collect();
        Replacement {
            old_text: join_lines(&self.old_lines),
            new_text: join_lines(&self.new_lines),
        }
    }

    /// Returns the lines that replace [`Self::line_range`], for a `replacement` of whole lines.
    pub fn format_lines(&self, replacement: &Replacement) -> Vec<String> {
        let old_lines: Vec<&str> = replacement.old_text.lines().collect();
        let new_lines: Vec<&str> = replacement.new_text.lines().collect();
        // Codex searches for the old lines only after the anchor.
        let has_anchor =
            !self.anchor.is_empty() && old_lines.iter().all(|line| line.trim() != self.anchor);
        let header = match has_anchor {
            true => format!("{ANCHOR_PREFIX} {}", self.anchor),
            false => ANCHOR_PREFIX.into(),
        };
        let removed_lines = old_lines.iter().map(|line| format!("-{line}"));
        let added_lines = new_lines.iter().map(|line| format!("+{line}"));
        [header]
            .into_iter()
            .chain(removed_lines)
            .chain(added_lines)
            .collect()
    }
}

/// Returns the hunks in the `lines` of a patch, in order.
pub fn parse_hunks<'a>(lines: &[&'a str]) -> Vec<Hunk<'a>> {
    let is_header = |line: &str| line.starts_with("***") && line.trim_end() != END_OF_FILE_MARKER;
    let mut hunks = Vec::new();
    let mut path = None;
    let mut start_index = 0;
    for chunk in lines.chunk_by(|previous, next| {
        !is_header(previous) && !is_header(next) && !next.starts_with(ANCHOR_PREFIX)
    }) {
        if !is_header(chunk[0]) {
            hunks.extend(path.and_then(|path| Hunk::parse(path, start_index, chunk)));
        } else if !chunk[0].starts_with(MOVE_HEADER) {
            path = chunk[0].strip_prefix(UPDATE_HEADER).map(str::trim);
        }
        start_index += chunk.len();
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATCH: &str = "*** Begin Patch\n*** Add File: new\n+text\n*** Update File: a\n*** Move to: b\n x\n\n-y\n\n@@\n+appended\n\
        *** Update File: c\n@@ def load_rows():\n-é\n+e\n*** End of File\n*** End Patch";

    #[test]
    fn parse_hunks_returns_only_changes_of_existing_lines() {
        let lines: Vec<&str> = PATCH.lines().collect();
        let summaries: Vec<_> = parse_hunks(&lines)
            .iter()
            .map(|hunk| {
                let Replacement { old_text, new_text } = hunk.to_replacement();
                format!("{} {:?} {old_text}>{new_text}", hunk.path, hunk.line_range)
            })
            .collect();
        assert_eq!(summaries, ["a 5..8 x\n\ny\n>x\n\n", "c 12..16 é\n>e\n"]);
    }

    #[test]
    fn format_lines_keeps_anchor_unless_replacement_contains_it() {
        let lines: Vec<&str> = PATCH.lines().collect();
        let hunk = &parse_hunks(&lines)[1];
        for (old_text, expected) in [
            ("\tx\n", "@@ def load_rows():|-\tx|+y"),
            ("def load_rows():\n\tx", "@@|-def load_rows():|-\tx|+y"),
        ] {
            let replacement = Replacement {
                old_text: old_text.into(),
                new_text: "y\n".into(),
            };
            assert_eq!(hunk.format_lines(&replacement).join("|"), expected);
        }
    }
}
