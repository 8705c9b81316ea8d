//! Shortens versions that are too large to parse, by omitting the statements that all of them have in common.
//!
//! An omitted range consists of whole sibling statements, so the changed lines keep their enclosing blocks.

use std::ops::Range;

use belay_text::{
    diff::compute_hunks,
    lines::{is_blank, measure_indent},
    tokens::is_word_char,
    work::charge_work,
};

use crate::three_way::map_after_insertions;

/// The number of lines that are retained on each side of a change.
const CONTEXT_LINES: usize = 3;
/// The number of earlier boundaries with which a boundary is compared.
const MAX_CANDIDATE_COUNT: usize = 8;
/// The words that continue or end a statement.
const CONTINUATION_WORDS: [&str; 15] = [
    "catch", "done", "elif", "else", "elsif", "end", "ensure", "esac", "except", "fi", "finally",
    "rescue", "then", "when", "do",
];

/// The lexical state at the start of a line. The lines between two equal states can be omitted.
#[derive(Clone, Copy, Default, PartialEq)]
struct Boundary {
    indent: usize,
    /// The number of open brackets and block comments.
    depth: isize,
    is_quoted: bool,
    /// The last character of the preceding text, if it joins that text to this line.
    connector: Option<u8>,
}

/// Returns `versions` without the same unchanged statements.
pub fn omit_common_statements(versions: [&str; 4]) -> [String; 4] {
    let lines = versions.map(|text| text.lines().collect::<Vec<_>>());
    let hunks = lines
        .each_ref()
        .map(|other| compute_hunks(&lines[0], other));
    let mut changes: Vec<_> = hunks
        .iter()
        .flatten()
        .map(|hunk| hunk.old.clone())
        .collect();
    changes.push(lines[0].len()..lines[0].len());
    changes.sort_unstable_by_key(|change| change.start);

    let mut omitted_ranges = Vec::new();
    let mut start = 0;
    for change in changes {
        let gap = start..change.start.saturating_sub(CONTEXT_LINES);
        omitted_ranges.extend(find_sibling_ranges(&lines[0], gap));
        start = start.max(change.end + CONTEXT_LINES);
    }

    std::array::from_fn(|index| {
        let mut retained_lines = Vec::new();
        let mut copied_count = 0;
        for range in &omitted_ranges {
            let start = map_after_insertions(&hunks[index], range.start);
            retained_lines.extend_from_slice(&lines[index][copied_count..start]);
            copied_count = start + range.len();
        }
        retained_lines.extend_from_slice(&lines[index][copied_count..]);
        retained_lines.join("\n") + "\n"
    })
}

/// Returns the longest ranges in `gap` that start and end at equal boundaries, and do not leave their block.
fn find_sibling_ranges(lines: &[&str], gap: Range<usize>) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    let mut candidates: Vec<(Boundary, usize)> = Vec::new();
    let mut boundary = Boundary::default();
    // The state at the first line of the gap is unknown.
    let mut is_attached = true;
    for index in gap.filter(|index| !is_blank(lines[*index])) {
        let text = lines[index].trim();
        charge_work(4 * text.len());
        boundary.indent = measure_indent(lines[index]);
        candidates
            .truncate(candidates.partition_point(|(other, _)| other.indent <= boundary.indent));

        let first_word = text
            .split(|character| !is_word_char(character))
            .next()
            .unwrap_or_default();
        if !is_attached
            && !text.starts_with([')', ']', '}', '.'])
            && !CONTINUATION_WORDS.contains(&first_word)
        {
            let mut positions = (0..candidates.len()).rev().take(MAX_CANDIDATE_COUNT);
            match positions.find(|position| candidates[*position].0 == boundary) {
                Some(position) => {
                    let start = candidates[position].1;
                    candidates.truncate(position + 1);
                    ranges.truncate(ranges.partition_point(|range| range.start < start));
                    ranges.push(start..index);
                }
                None => candidates.push((boundary, index)),
            }
        }
        is_attached = text.starts_with('@') || text.starts_with("#[");
        boundary.skip_line(text);
    }
    ranges
}

impl Boundary {
    /// Advances the state over `text`, a trimmed line.
    fn skip_line(&mut self, text: &str) {
        let mut previous = b' ';
        for byte in text.bytes() {
            match (previous, byte) {
                (b'\\', _) => {}
                (_, b'"' | b'`') => self.is_quoted ^= true,
                (_, b'(' | b'[' | b'{') | (b'/', b'*') => self.depth += 1,
                (_, b')' | b']' | b'}') | (b'*', b'/') => self.depth -= 1,
                _ => {}
            }
            previous = byte;
        }
        self.connector = Some(previous).filter(|byte| b",:=([{\\+&|".contains(byte));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn omit_common_statements_retains_enclosing_blocks() {
        let items = "    {\n      \"id\": 0\n    },\n".repeat(100);
        let build_text = |value: u8| {
            format!("{{\n  \"items\": [\n{items}    {value},\n{items}    null\n  ]\n}}\n")
        };
        let versions = [1, 2, 3, 4].map(build_text);

        let excerpts = omit_common_statements(versions.each_ref().map(String::as_str));

        for (excerpt, value) in excerpts.iter().zip(1..) {
            assert!(
                excerpt.lines().count() < 40 && excerpt.contains(&format!("    {value},\n")),
                "{excerpt}"
            );
            assert_eq!(
                belay_syntax::find_syntax_errors(belay_syntax::Language::Json, excerpt),
                Some(Vec::new())
            );
        }
    }
}
