//! Relates the line ranges of a merge to the lines of a file. All ranges are 0-based.

use std::ops::Range;

use belay_text::diff::Hunk;

/// The label of the current text in conflict markers. It tells belay's markers from git's.
pub const CURRENT_MARKER_LABEL: &str = "current (belay undo)";

/// Maps `range` from the old to the new side of `hunks`. It grows to include each hunk that it overlaps.
pub fn map_range(hunks: &[Hunk], range: &Range<usize>) -> Range<usize> {
    let shift_line = |line: usize, preceding_count: usize| {
        (hunks[..preceding_count].last()).map_or(line, |hunk| line - hunk.old.end + hunk.new.end)
    };
    let first = hunks.partition_point(|hunk| hunk.old.end <= range.start);
    let overlapping = &hunks[first
        ..hunks
            .partition_point(|hunk| hunk.old.start < range.end)
            .max(first)];
    let start = match overlapping.first() {
        Some(hunk) if hunk.old.start <= range.start => hunk.new.start,
        _ => shift_line(range.start, first),
    };
    let end = match overlapping.last() {
        Some(hunk) if hunk.old.end >= range.end => hunk.new.end,
        _ => shift_line(range.end, first + overlapping.len()),
    };
    start..end
}

/// Returns the ranges between belay's conflict markers, including the marker lines.
pub fn find_marked_ranges(lines: &[&str]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = None;
    for (index, line) in lines.iter().enumerate() {
        if line.trim_end().strip_prefix("<<<<<<< ") == Some(CURRENT_MARKER_LABEL) {
            start = start.or(Some(index));
        } else if line.starts_with(">>>>>>> ") {
            ranges.extend(start.take().map(|start| start..index + 1));
        }
    }
    ranges
}

/// Returns whether the ranges share a line, or `range` is empty and borders on `other`.
pub fn is_touching(range: &Range<usize>, other: &Range<usize>) -> bool {
    let margin = usize::from(range.is_empty());
    range.start < other.end + margin && other.start < range.end + margin
}

/// Returns the 1-based first and last line of `range`. For deleted lines, both are the line after the deletion, or the last line.
pub fn to_line_numbers(range: &Range<usize>, line_count: usize) -> (usize, usize) {
    let start_line = (range.start + 1).min(line_count.max(1));
    (start_line, range.end.max(start_line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn map_range_shifts_and_includes_overlapping_hunks() {
        let hunks = [
            Hunk {
                old: 0..0,
                new: 0..2,
            },
            Hunk {
                old: 3..5,
                new: 5..6,
            },
        ];
        let mapped =
            [0..1, 2..3, 2..4, 4..4, 4..7, 5..5, 6..7].map(|range| map_range(&hunks, &range));
        assert_eq!(mapped, [2..3, 4..5, 4..6, 5..6, 5..8, 6..6, 7..8]);
    }

    #[test]
    fn find_marked_ranges_ignores_markers_of_git() {
        let opening = format!("<<<<<<< {CURRENT_MARKER_LABEL}\r\n");
        let lines = [
            "<<<<<<< HEAD\n",
            ">>>>>>> topic\n",
            &opening,
            "=======\n",
            ">>>>>>> before turn 3\n",
        ];
        assert_eq!(find_marked_ranges(&lines), [Range { start: 2, end: 5 }]);
    }
}
