//! Parses unified and git diffs. In diffs that models write, line counts and line numbers may be
//! incorrect or missing.

use std::path::Path;

use belay_proto::RequestError;
use belay_text::work::charge_work;

use super::{
    build_unexpected_line_error,
    hunk::{is_changed_line, is_no_newline_marker, trim_trailing_empty_lines},
    is_edit_marker, is_fence,
    section::FileSection,
};
use crate::{FileRequest, Result, patch::MAX_BINARY_BYTES};

const GIT_HEADER: &str = "diff --git ";

/// A parsed `@@` line.
pub struct HunkHeader<'a> {
    pub ranges: Option<HunkRanges>,
    /// The text after the ranges, usually the enclosing definition.
    pub heading: &'a str,
}

/// The line ranges of a hunk header.
#[derive(Clone, Copy)]
pub struct HunkRanges {
    old_start: usize,
    old_count: usize,
    new_count: usize,
}

/// Returns whether `line`, followed by `next`, starts a file section or a hunk.
pub fn is_start_line(line: &str, next: Option<&str>) -> bool {
    line.starts_with(GIT_HEADER) || line.starts_with("@@") || has_file_markers(line, next)
}

/// Parses each file section in `lines`. `has_final_terminator` is whether the input ends with a
/// line break.
pub fn parse(
    lines: &[&str],
    default_path: Option<&Path>,
    has_final_terminator: bool,
) -> Result<Vec<FileRequest>> {
    let mut sections = Vec::<FileSection>::new();
    let mut index = 0;
    let mut remaining_bytes = MAX_BINARY_BYTES;
    let mut in_email_text = false;
    let mut in_diff_fence = false;
    while let Some(&line) = lines.get(index) {
        index += 1;
        // `git format-patch` writes free text between two diffs.
        in_email_text = (in_email_text || line.starts_with("From ") || line == "-- ")
            && !line.starts_with(GIT_HEADER);
        in_diff_fence = if is_fence(line) {
            line.trim_end().ends_with("diff")
        } else {
            in_diff_fence
        };
        if is_edit_marker(line) && !in_email_text {
            return Err(build_unexpected_line_error(line));
        }

        let has_markers = has_file_markers(line, lines.get(index).copied());
        let is_complete = |section: &FileSection| !section.hunks.is_empty() || section.has_markers;
        if line.starts_with(GIT_HEADER)
            || has_markers && sections.last().is_none_or(is_complete)
            || line.starts_with("@@") && sections.is_empty()
        {
            sections.push(FileSection::default());
        }

        if line.starts_with("Binary files ")
            && !sections.last().is_some_and(FileSection::awaits_deletion)
        {
            let error =
                RequestError::invalid_request("the diff only says that a binary file differs");
            return Err(error.with_suggestion("Generate the diff with `git diff --binary`."));
        }

        let Some(section) = sections.last_mut() else {
            continue;
        };
        if let Some(paths) = line.strip_prefix(GIT_HEADER) {
            section.read_git_header(paths);
        } else if has_markers {
            section.read_markers(&line[4..], &lines[index][4..]);
            index += 1;
        } else if line.starts_with("@@") {
            let header = parse_hunk_header(line);
            let (line_count, has_valid_counts) = measure_hunk(&lines[index..], header.ranges);
            if !has_final_terminator
                && index + line_count == lines.len()
                && header
                    .ranges
                    .is_some_and(|ranges| ranges.count_missing_lines(&lines[index..]) > 1)
            {
                let error = RequestError::invalid_request(
                    "the diff ends in the middle of a line, with fewer lines than its hunk header counts, so it may be truncated",
                );
                return Err(error.with_suggestion(
                    "Send the complete diff. If it is complete, end it with a line break.",
                ));
            }
            section.add_hunk(header, &lines[index..index + line_count], has_valid_counts)?;
            index += line_count;
        } else if line == "GIT binary patch" {
            section.read_binary(&lines[index..], &mut remaining_bytes)?;
        } else if section.hunks.is_empty() {
            // A model may omit the `@@` line.
            if section.has_markers && line.starts_with([' ', '-', '+']) {
                let (line_count, _) = measure_hunk(&lines[index - 1..], None);
                section.add_hunk(
                    parse_hunk_header("@@"),
                    &lines[index - 1..index - 1 + line_count],
                    false,
                )?;
                index += line_count.saturating_sub(1);
            } else {
                section.read_header(line)?;
            }
        } else if !in_email_text && is_change_outside_hunk(line, in_diff_fence) {
            return Err(build_unexpected_line_error(line));
        }
    }

    // A copy reads its source before the diff's other changes.
    sections.sort_by_key(|section| !section.is_copied);
    sections
        .into_iter()
        .map(|section| section.into_request(default_path))
        .collect()
}

/// Parses an `@@` line, whose ranges are optional.
pub fn parse_hunk_header(line: &str) -> HunkHeader<'_> {
    let rest = line.trim_start_matches('@').trim();
    let (range_text, heading) = rest
        .split_once("@@")
        .filter(|(text, _)| text.starts_with(['-', '.']) || text.is_empty())
        .unwrap_or(("", rest));
    let parse_range = |text: &str| {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        Some((start.trim().parse().ok()?, count.trim().parse().ok()?))
    };

    let ranges = range_text
        .strip_prefix('-')
        .and_then(|text| text.split_once('+'))
        .and_then(|(old, new)| {
            let (old_start, old_count) = parse_range(old)?;
            let (_, new_count) = parse_range(new)?;
            Some(HunkRanges {
                old_start,
                old_count,
                new_count,
            })
        });
    HunkHeader {
        ranges,
        heading: heading.trim_end_matches("@@").trim().trim_matches('.'),
    }
}

impl HunkRanges {
    /// Returns the number of the first old line. The header of a pure insertion has the preceding
    /// line's number.
    pub fn get_first_line(self) -> usize {
        self.old_start
            .saturating_add(usize::from(self.old_count == 0))
    }

    /// Returns how many lines the new side lacks, or 0 unless `lines` end with a changed line.
    fn count_missing_lines(self, lines: &[&str]) -> usize {
        let new_line_count = lines.iter().filter(|line| !line.starts_with('-')).count();
        if lines.last().is_some_and(|last| is_changed_line(last)) {
            self.new_count.saturating_sub(new_line_count)
        } else {
            0
        }
    }
}

/// Returns whether a line outside every hunk is a changed line. List items, options and numbers in
/// prose have the same prefixes.
fn is_change_outside_hunk(line: &str, in_diff_fence: bool) -> bool {
    let is_addition = line
        .strip_prefix('+')
        .is_some_and(|rest| rest.starts_with("    ") || rest.starts_with(char::is_alphabetic));
    is_addition || line.starts_with("-    ") || in_diff_fence && is_changed_line(line)
}

/// Returns whether `lines` start with the `-- ` and version lines that end `git format-patch`
/// output.
fn is_signature(lines: &[&str]) -> bool {
    matches!(lines, ["-- ", version, ..] if version.starts_with(char::is_numeric))
}

fn has_file_markers(line: &str, next: Option<&str>) -> bool {
    line.starts_with("--- ") && next.is_some_and(|next| next.starts_with("+++ "))
}

/// Returns the number of `lines` that belong to a hunk, and whether its header's counts agree.
fn measure_hunk(lines: &[&str], ranges: Option<HunkRanges>) -> (usize, bool) {
    match ranges.and_then(|ranges| measure_by_counts(lines, ranges)) {
        Some(line_count) => (line_count, true),
        None => (measure_by_content(lines, ranges), false),
    }
}

/// Returns the hunk length that `ranges` specify, or `None` if `lines` contradict them.
fn measure_by_counts(lines: &[&str], ranges: HunkRanges) -> Option<usize> {
    let mut remaining_old = ranges.old_count;
    let mut remaining_new = ranges.new_count;
    let mut line_count = 0;
    while remaining_old + remaining_new > 0
        || lines
            .get(line_count)
            .is_some_and(|line| is_no_newline_marker(line))
    {
        charge_work(8);
        let line = lines
            .get(line_count)
            .filter(|line| is_body_line(line) || line.is_empty())?;
        if !is_no_newline_marker(line) {
            remaining_old = remaining_old.checked_sub(usize::from(!line.starts_with('+')))?;
            remaining_new = remaining_new.checked_sub(usize::from(!line.starts_with('-')))?;
        }
        line_count += 1;
    }

    let includes_next_header = line_count > 1
        && is_hunk_end(&lines[line_count - 2..])
        && lines
            .get(line_count)
            .is_some_and(|line| line.starts_with("@@"))
        && lines[line_count - 2].starts_with("--- a/");
    let next_index = (line_count..lines.len()).find(|index| !lines[*index].is_empty());

    let is_complete =
        next_index.is_none_or(|index| is_hunk_end(&lines[index..]) || !is_body_line(lines[index]));
    (is_complete && !includes_next_header).then_some(line_count)
}

/// Infers the hunk length from the line prefixes, for a header with missing or incorrect counts.
fn measure_by_content(lines: &[&str], ranges: Option<HunkRanges>) -> usize {
    let end = (0..lines.len())
        .find(|index| is_hunk_end(&lines[*index..]))
        .unwrap_or(lines.len());

    // Trailing prose follows an empty line. Any other line without a prefix is context if a changed
    // line follows it.
    let is_prose_line = |line: &&str| {
        charge_work(4);
        !is_changed_line(line) || line.starts_with("- ")
    };

    let starts_prose = |index: &usize| {
        let line = lines[*index];
        let starts_paragraph =
            !is_body_line(line) && !line.is_empty() && *index > 0 && lines[index - 1].is_empty();
        starts_paragraph
            && lines[*index..end].iter().all(is_prose_line)
            && line.ends_with(['.', ':', '!'])
            && end == lines.len()
    };

    let end = (0..end).find(starts_prose).unwrap_or(end);
    let changes_end = lines[..end]
        .iter()
        .rposition(|line| is_changed_line(line))
        .map_or(0, |index| index + 1);

    // A line without a prefix belongs to the hunk if the counts require it. Dropping it would lose an
    // added line.
    let is_required_by_counts = |index: usize| {
        ranges.is_some_and(|ranges| ranges.count_missing_lines(&lines[..index]) > 0)
            && !lines[index].starts_with(['<', '*'])
            && !lines[index].starts_with(char::is_uppercase)
    };

    let is_context = |index: &usize| {
        is_body_line(lines[*index])
            || lines[*index].is_empty()
            || *index == changes_end && is_required_by_counts(*index)
    };
    let context_count = (changes_end..end).take_while(is_context).count();
    trim_trailing_empty_lines(&lines[..changes_end + context_count]).len()
}

/// Returns whether the first of `lines` terminates the preceding hunk.
fn is_hunk_end(lines: &[&str]) -> bool {
    charge_work(16);
    is_fence(lines[0]) || is_start_line(lines[0], lines.get(1).copied()) || is_signature(lines)
}

fn is_body_line(line: &str) -> bool {
    line.starts_with([' ', '-', '+']) || is_no_newline_marker(line)
}
