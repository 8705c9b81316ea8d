//! The `edit_markers` guard: markers, diff prefixes, escapes or line numbers of the edit format are
//! written into the file.

use belay_proto::GuardKind;
use belay_syntax::FileType;
use belay_text::{diff::Hunk, lines::is_blank, work::charge_work};

use super::{
    Guard,
    input::{GUARD_CONTEXT_LINES, GuardInput},
    violation::GuardViolation,
};
use crate::{
    formats::is_edit_marker,
    gutter::{Gutter, parse_gutter},
};

/// Detects markers and other artifacts of the edit format.
pub struct EditMarkersGuard;

impl Guard for EditMarkersGuard {
    fn find_violation(&self, input: &GuardInput) -> Option<GuardViolation> {
        if input.file_type == FileType::Patch {
            return None;
        }

        let is_new_marker = |index: usize| {
            !input.is_fenced[index]
                && (is_edit_marker(input.new[index]) || is_unexpected_divider(input, index))
        };

        let marker = input
            .iter_added_lines()
            .find(|(index, _)| is_new_marker(*index))
            .filter(|_| !input.old_text.lines().any(is_edit_marker));
        if let Some((index, _)) = marker {
            let advice = "Send only the file's text between the markers.";
            return Some(input.build_violation(
                GuardKind::EditMarkers,
                index..index + 1,
                "an edit or conflict marker would be written into the file",
                advice,
            ));
        }
        ARTIFACT_CHECKS.iter().find_map(|(find, artifact, advice)| {
            let index = input.hunks.iter().find_map(|hunk| find(input, hunk))?;
            Some(input.build_violation(
                GuardKind::EditMarkers,
                index..index + 1,
                &format!("{artifact} would be written into the file"),
                advice,
            ))
        })
    }
}

/// Returns the index of the first new line in a hunk that has the artifact.
type ArtifactFinder = fn(&GuardInput, &Hunk) -> Option<usize>;

/// Each artifact's finder, description and advice.
const ARTIFACT_CHECKS: [(ArtifactFinder, &str, &str); 4] = [
    (
        find_line_numbers,
        "line numbers",
        "Send the text without the numbers that the reading tool put before each line.",
    ),
    (
        find_diff_prefixes,
        "diff prefixes",
        "Send the new lines without `+` before them, or send a diff.",
    ),
    (
        find_escaped_newlines,
        "line breaks as `\\n`",
        "The replacement is escaped twice. Escape it once.",
    ),
    (
        find_control_escapes,
        "a backspace or a form feed",
        "In JSON, write a backslash as two: `\\\\begin`.",
    ),
];

/// Finds an indented line with a `+` prefix in a file that had none.
fn find_diff_prefixes(input: &GuardInput, hunk: &Hunk) -> Option<usize> {
    let has_prefix = |line: &&str| line.starts_with("+  ") || line.starts_with("+\t");
    let index = hunk
        .new
        .clone()
        .find(|index| has_prefix(&input.new[*index]))?;
    charge_work(input.old.len());
    (!input.is_prose()
        && !input.old_text.is_empty()
        && !input.old.iter().any(|line| line.starts_with('+')))
    .then_some(index)
}

/// Finds a single new line that contains a complete old line delimited by `\n` escapes.
fn find_escaped_newlines(input: &GuardInput, hunk: &Hunk) -> Option<usize> {
    let ([new], old) = (&input.new[hunk.new.clone()], &input.old[hunk.old.clone()]) else {
        return None;
    };
    let is_old_line = |segment: &str| segment.trim().len() > 3 && old.contains(&segment);
    (new.contains("\\n") && new.split("\\n").take(GUARD_CONTEXT_LINES).any(is_old_line))
        .then_some(hunk.new.start)
}

/// Finds the control characters that JSON decodes from `\begin` or `\frac`.
fn find_control_escapes(input: &GuardInput, hunk: &Hunk) -> Option<usize> {
    const CONTROLS: [char; 2] = ['\x08', '\x0c'];
    let has_control_escape = |line: &str| {
        line.split(CONTROLS)
            .skip(1)
            .any(|rest| rest.starts_with(char::is_lowercase))
    };
    hunk.new
        .clone()
        .find(|index| has_control_escape(input.new[*index]))
        .filter(|_| {
            !input
                .old
                .iter()
                .inspect(|line| charge_work(4 + line.len()))
                .any(|line| line.contains(CONTROLS))
        })
}

/// Returns whether line `index` is `=======`, unless it underlines a title of seven characters.
fn is_unexpected_divider(input: &GuardInput, index: usize) -> bool {
    let is_title = |line: Option<&&str>| line.is_some_and(|line| line.trim().chars().count() == 7);
    input.new[index] == "======="
        && !input.is_prose()
        && !is_title(input.new.get(index.wrapping_sub(1)))
        && !is_title(input.new.get(index + 1))
}

/// Finds line number prefixes.
///
/// Data can also have numbered lines. A number is a prefix if the file had the line without it, or
/// if it equals the line's own number in a region that had no numbers.
fn find_line_numbers(input: &GuardInput, hunk: &Hunk) -> Option<usize> {
    let context =
        &input.old[hunk.old.start.saturating_sub(3)..(hunk.old.end + 3).min(input.old.len())];
    let numbered: Vec<_> = hunk
        .new
        .clone()
        .filter_map(|index| Some((index, parse_gutter(input.new[index])?)))
        .collect();
    if numbered.is_empty() || context.iter().any(|line| parse_gutter(line).is_some()) {
        return None;
    }

    let is_data = input.file_type.allows_numbered_lines();
    let removed: foldhash::HashSet<&str> = input.old[hunk.old.clone()]
        .iter()
        .map(|line| line.trim())
        .collect();
    let runs = numbered.chunk_by(|(previous_index, first), (next_index, second)| {
        previous_index + 1 == *next_index && first.number + 1 == second.number
    });

    let is_gutter = |run: &&[(usize, Gutter)]| {
        let (index, first) = &run[0];
        let matches_line_number = first.number.abs_diff(input.first_line_index + index + 1) <= 1;
        let existed_unnumbered = run.iter().any(|(_, gutter)| {
            !is_blank(gutter.content) && removed.contains(gutter.content.trim())
        });
        let could_be_data = is_data
            || input.is_fenced[*index]
            || first.separator == ':' && input.new[*index].starts_with(' ');
        existed_unnumbered && (matches_line_number || run.len() > 1)
            || matches_line_number && !could_be_data && (run.len() > 1 || first.separator == '→')
    };
    runs.into_iter().find(is_gutter).map(|run| run[0].0)
}
