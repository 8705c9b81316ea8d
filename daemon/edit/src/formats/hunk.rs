//! Parses the body of a hunk, which Codex patches and unified diffs share.

use belay_text::lines::{get_indent, is_blank};

use crate::{Edit, HunkHints, TextEdit};

/// Returns the old and new text of a hunk. A line without a space, `-` or `+` prefix is a context
/// line.
pub fn split_old_and_new(lines: &[&str]) -> (String, String) {
    split_with_prefixes(lines, &[' ', '-', '+'])
}

fn split_with_prefixes(lines: &[&str], prefixes: &[char]) -> (String, String) {
    let mut old = String::new();
    let mut new = String::new();
    for (index, line) in lines
        .iter()
        .enumerate()
        .filter(|(_, line)| !is_no_newline_marker(line))
    {
        let terminator = if lines
            .get(index + 1)
            .is_some_and(|next| is_no_newline_marker(next))
        {
            ""
        } else {
            "\n"
        };

        let text = line.strip_prefix(prefixes).unwrap_or(line);
        for (side, excluded_prefix) in [(&mut old, '+'), (&mut new, '-')] {
            if !line.starts_with(excluded_prefix) {
                side.extend([text, terminator]);
            }
        }
    }
    (old, new)
}

/// Converts a hunk to an edit. Returns `None` if it changes nothing.
pub fn build_edit(lines: &[&str], hunk: HunkHints) -> Option<Edit> {
    let (target, replacement) = split_old_and_new(lines);
    let is_at_end = hunk.is_at_end || lines.iter().any(|line| is_no_newline_marker(line));
    let without_context_prefixes =
        lacks_context_prefixes(lines).then(|| split_with_prefixes(lines, &['-', '+']));
    let with_added_blank_lines =
        mark_added_blank_lines(lines).map(|lines| split_old_and_new(&lines));
    let variants = without_context_prefixes
        .into_iter()
        .chain(with_added_blank_lines)
        .collect();

    let hunk = Some(HunkHints {
        follows_previous: true,
        is_at_end,
        variants,
        ..hunk
    });
    (target != replacement).then(|| {
        Edit::Text(TextEdit {
            target,
            replacement,
            hunk,
            ..TextEdit::default()
        })
    })
}

/// Marks each empty line between two added lines as added. Returns `None` if there is none.
fn mark_added_blank_lines<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    let runs: Vec<&[&str]> = lines
        .chunk_by(|left, right| left.is_empty() && right.is_empty())
        .collect();
    let is_addition = |index: usize| runs.get(index).is_some_and(|run| run[0].starts_with('+'));
    let is_added = |index: usize| {
        runs[index][0].is_empty() && is_addition(index.wrapping_sub(1)) && is_addition(index + 1)
    };
    let marked = (0..runs.len()).flat_map(|index| {
        runs[index]
            .iter()
            .map(move |line| if is_added(index) { "+" } else { *line })
    });
    Some(marked.collect()).filter(|marked| marked != lines)
}

/// Returns whether the context lines appear to lack their space prefix. Most lines have an even
/// indentation, which that prefix makes odd.
fn lacks_context_prefixes(lines: &[&str]) -> bool {
    let is_mostly_even = |lines: Vec<&str>| {
        let non_blank = lines
            .iter()
            .map(|line| line.strip_prefix(['-', '+']).unwrap_or(line))
            .filter(|line| !is_blank(line));
        let (even, odd): (Vec<_>, Vec<_>) = non_blank
            .filter(|line| line.starts_with(' '))
            .partition(|line| get_indent(line).len().is_multiple_of(2));
        even.len() >= odd.len()
    };
    let (changes, context) = lines.iter().partition(|line| is_changed_line(line));
    is_mostly_even(changes) && is_mostly_even(context)
}

/// Returns whether `line` is `\ No newline at end of file`, in any language.
pub fn is_no_newline_marker(line: &str) -> bool {
    line.starts_with("\\ ")
}

/// Returns whether `line` is added or removed.
pub fn is_changed_line(line: &str) -> bool {
    line.starts_with(['-', '+'])
}

/// Removes the empty lines that separate a hunk from the following text.
pub fn trim_trailing_empty_lines<'a>(lines: &'a [&'a str]) -> &'a [&'a str] {
    &lines[..lines
        .iter()
        .rposition(|line| !line.is_empty())
        .map_or(0, |last| last + 1)]
}
