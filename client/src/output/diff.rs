//! Coloring of unified diffs, with changed words highlighted.

use std::{
    borrow::Cow,
    io::{self, IsTerminal},
    iter,
};

use anstyle::Style;
use imara_diff::{Algorithm, Diff, InternedInput};

use super::{
    style::{ACCENT, BOLD, ERROR, SUCCESS, Styler},
    write_stdout,
};

/// Larger blocks of changed lines are colored without word highlighting.
const MAX_HIGHLIGHTED_BYTES: usize = 20_000;

/// A line as consecutive segments, each with its style.
pub type StyledLine<'a> = Vec<(Style, &'a str)>;

/// Prints `diff`: colored and escaped on a terminal, and unchanged otherwise.
pub fn print_diff(diff: &[u8]) {
    write_stdout(format_diff(diff));
}

/// Returns the bytes that [`print_diff`] prints.
pub fn format_diff(diff: &[u8]) -> Cow<'_, [u8]> {
    if !io::stdout().is_terminal() {
        return diff.into();
    }

    let styler = Styler::for_stdout();
    let mut text = String::new();
    for line in style_diff(&String::from_utf8_lossy(diff)) {
        text.extend(
            line.iter()
                .map(|(style, segment)| styler.apply_style(*style, segment)),
        );
        text.push('\n');
    }
    text.into_bytes().into()
}

/// Splits `diff` into styled lines.
pub fn style_diff(diff: &str) -> Vec<StyledLine<'_>> {
    let lines: Vec<_> = diff.lines().collect();
    let mut remaining_lines = &lines[..];
    let mut styled_lines = Vec::new();
    let mut is_in_header = false;

    while let Some(&line) = remaining_lines.first() {
        is_in_header = line.starts_with("diff --git") || (is_in_header && !line.starts_with("@@"));
        if !is_in_header && line.starts_with(['-', '+']) {
            let removed_lines = take_lines_with_prefix(&mut remaining_lines, '-');
            let added_lines = take_lines_with_prefix(&mut remaining_lines, '+');
            styled_lines.extend(highlight_word_changes(removed_lines, added_lines));
            continue;
        }

        remaining_lines = &remaining_lines[1..];
        if !is_in_header {
            let style = if line.starts_with('@') {
                ACCENT
            } else {
                Style::new()
            };
            styled_lines.push(vec![(style, line)]);
        } else {
            styled_lines.push(vec![(BOLD, line)]);
        }
    }
    styled_lines
}

fn take_lines_with_prefix<'a, 'b>(lines: &mut &'b [&'a str], prefix: char) -> &'b [&'a str] {
    let line_count = lines
        .iter()
        .take_while(|line| line.starts_with(prefix))
        .count();
    let (taken, remaining) = lines.split_at(line_count);
    *lines = remaining;
    taken
}

/// Styles a block of removed lines and the added lines that follow it.
fn highlight_word_changes<'a>(
    removed_lines: &[&'a str],
    added_lines: &[&'a str],
) -> Vec<StyledLine<'a>> {
    let Some(diff) = compute_word_diff(removed_lines, added_lines) else {
        let removed = removed_lines.iter().map(|line| vec![(ERROR, *line)]);
        let added = added_lines.iter().map(|line| vec![(SUCCESS, *line)]);
        return removed.chain(added).collect();
    };

    let mut styled_lines = highlight_words(removed_lines, ERROR, |index| diff.is_removed(index));
    styled_lines.extend(highlight_words(added_lines, SUCCESS, |index| {
        diff.is_added(index)
    }));
    styled_lines
}

/// Compares the words of two blocks. Returns `None` if a block is empty, too large, or mostly changed.
fn compute_word_diff(removed_lines: &[&str], added_lines: &[&str]) -> Option<Diff> {
    let byte_count: usize = removed_lines
        .iter()
        .chain(added_lines)
        .map(|line| line.len())
        .sum();
    if removed_lines.is_empty() || added_lines.is_empty() || byte_count > MAX_HIGHLIGHTED_BYTES {
        return None;
    }

    let mut input = InternedInput::default();
    input.update_before(
        removed_lines
            .iter()
            .flat_map(|line| split_words(&line[1..])),
    );
    input.update_after(added_lines.iter().flat_map(|line| split_words(&line[1..])));
    let diff = Diff::compute(Algorithm::Myers, &input);

    // If more than three quarters of the words changed, highlighting them does not help the reader.
    let changed_word_count = (diff.count_additions() + diff.count_removals()) as usize;
    (4 * changed_word_count <= 3 * (input.before.len() + input.after.len())).then_some(diff)
}

/// Inverts `style` for changed words. `is_changed` receives a word's index among the words of all `lines`.
fn highlight_words<'a>(
    lines: &[&'a str],
    style: Style,
    is_changed: impl Fn(u32) -> bool,
) -> Vec<StyledLine<'a>> {
    let mut word_styles = (0..).map(|index| {
        if is_changed(index) {
            style.invert()
        } else {
            style
        }
    });
    let mut styled_lines = Vec::new();

    for line in lines {
        let mut segments = Vec::new();
        let mut segment_style = style;
        // The first segment starts with the `-` or `+` prefix.
        let mut range = 0..1;
        for (word, word_style) in split_words(&line[1..]).zip(&mut word_styles) {
            if word_style != segment_style {
                segments.push((segment_style, &line[range.clone()]));
                segment_style = word_style;
                range.start = range.end;
            }
            range.end += word.len();
        }
        segments.push((segment_style, &line[range]));
        styled_lines.push(segments);
    }
    styled_lines
}

/// Splits `text` into identifiers, runs of spaces, and single other characters.
fn split_words(mut text: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let first = text.chars().next()?;
        let is_boundary = |character: char| {
            if first == ' ' {
                character != ' '
            } else {
                !character.is_alphanumeric() && character != '_'
            }
        };
        let (word, remainder) = text.split_at(
            text.find(is_boundary)
                .unwrap_or(text.len())
                .max(first.len_utf8()),
        );
        text = remainder;
        Some(word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn style_diff_highlights_changed_words() {
        let diff =
            "diff --git a/a b/a\nindex 1..2\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-x = old;\n+x = new;\n";
        let lines = style_diff(diff);

        assert_eq!(lines.len(), 7);
        assert_eq!(
            lines[6],
            [
                (SUCCESS, "+x = "),
                (SUCCESS.invert(), "new"),
                (SUCCESS, ";")
            ]
        );
    }
}
