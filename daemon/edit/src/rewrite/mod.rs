//! Applies the difference between a target and its replacement to the matched lines of the file.
//!
//! Lines that the edit does not change are copied from the file, never from the request.

mod alignment;
mod indent;
mod preserve_format;

use std::ops::Range;

use belay_proto::{ErrorCode, RequestError};
use belay_syntax::comments::parse_comment;
use belay_text::{
    Span,
    diff::{self, Hunk},
    lines::{detect_terminator, get_indent, is_blank, split_lines, strip_terminator},
    normalize::{is_invisible, normalize_text},
    work::charge_work,
};
use foldhash::{HashMap, HashSet};

pub(crate) use self::alignment::{
    AlignedRange, Alignment, EditLines, MatchQuality, align_blank_lines, extend_over_blank_lines,
};
use self::{indent::IndentMapping, preserve_format::rewrite_preserving_format};
use crate::{Result, buffer::Splice, limits::check_growth, matching::Match};

/// Builds the match for `span` by applying the edit to the lines of `alignment`.
pub fn rewrite_match(text: &str, span: Span, alignment: Alignment) -> Result<Match> {
    let window = alignment.window.clone();
    // Terminate the file's last line temporarily, so that lines can be added after it.
    let temporary_terminator = if text[..window.end].ends_with('\n') {
        ""
    } else {
        detect_terminator(text, window.end)
    };

    let terminated_text = [&text[window.clone()], temporary_terminator].concat();
    let file = split_lines(&terminated_text);
    if text[span.clone()].replace("\r\n", "").contains('\r') {
        return Err(build_unsafe_match_error(
            "the file's lines end in CR alone, so the target must match exactly",
        )
        .with_suggestion("Write the line endings as `\\r`."));
    }

    let uncorrected = Rewriter {
        indents: IndentMapping::infer_mapping(text, &alignment, &file),
        alignment: &alignment,
        file: &file,
    };

    let [old, new] = correct_inexact_lines(&alignment, &file)?;
    let lines = EditLines {
        old: old.iter().map(String::as_str).collect(),
        new: new.iter().map(String::as_str).collect(),
    };

    let alignment = Alignment {
        lines,
        groups: alignment.groups.clone(),
        window: window.clone(),
        ..alignment
    };

    let rewriter = Rewriter {
        indents: IndentMapping::infer_mapping(text, &alignment, &file),
        alignment: &alignment,
        file: &file,
    };

    let mut new = rewriter.rewrite_window()?;
    if !temporary_terminator.is_empty() {
        new.truncate(strip_terminator(&new).len());
    }

    let splice = Splice {
        span: window,
        text: new,
    }
    .trim_common_ends(text);
    Ok(Match {
        span,
        splice,
        normalizations: uncorrected.describe_normalizations(),
        cost: 1,
        hint_distance: 0,
    })
}

/// Returns the old and new lines, with the file's text substituted for each inexact line that
/// occurs in both. Such a line then stays correct if the edit moves it.
fn correct_inexact_lines(alignment: &Alignment, file: &[&str]) -> Result<[Vec<String>; 2]> {
    let Alignment { lines, groups, .. } = alignment;
    let iter_single_line_groups = || {
        groups.iter().filter(|group| {
            group.old.len() == 1 && group.file.len() == 1 && group.quality != MatchQuality::Elided
        })
    };

    let get_line_pair = |group: &AlignedRange| {
        (
            lines.old[group.old.start].trim_start(),
            strip_terminator(file[group.file.start]).trim_start(),
        )
    };

    let (exact_lines, mut corrections): (HashMap<_, _>, HashMap<_, _>) = iter_single_line_groups()
        .map(get_line_pair)
        .partition(|(target_line, file_line)| target_line == file_line);
    let new_lines: HashSet<&str> = lines.new.iter().map(|line| line.trim_start()).collect();
    corrections.retain(|target_line, _| {
        new_lines.contains(target_line)
            && !exact_lines.contains_key(target_line)
            && !target_line.is_empty()
    });

    let corrected_size = |line: &&str| {
        corrections
            .get(line.trim_start())
            .map_or(0, |file_line| file_line.len())
    };
    check_growth(
        0,
        lines.old.iter().chain(&lines.new).map(corrected_size).sum(),
    )?;

    let correct_line = |line: &&str| {
        corrections
            .get(line.trim_start())
            .map_or(line.to_string(), |file_line| {
                [get_indent(line), file_line].concat()
            })
    };

    let [mut old, new] =
        [&lines.old, &lines.new].map(|lines| lines.iter().map(correct_line).collect::<Vec<_>>());
    if indent::uses_file_indentation(alignment, file) {
        for group in groups
            .iter()
            .filter(|group| !group.file.is_empty() && group.quality != MatchQuality::Elided)
        {
            let line = &mut old[group.old.start];
            *line = [get_indent(file[group.file.start]), line.trim_start()].concat();
        }
    }
    Ok([old, new])
}

/// Computes the new text of the aligned lines.
struct Rewriter<'a> {
    alignment: &'a Alignment<'a>,
    file: &'a [&'a str],
    indents: IndentMapping<'a>,
}

impl Rewriter<'_> {
    /// Returns the edited text of the alignment's window.
    fn rewrite_window(&self) -> Result<String> {
        let mut output = String::new();
        let mut copied_count = 0;
        let elided = self
            .alignment
            .groups
            .iter()
            .find(|group| group.quality == MatchQuality::Elided);

        let first_placeholder = elided.map(|group| self.alignment.lines.old[group.old.start]);
        for region in self.compute_regions() {
            let (replaced, new) = self.resolve_region(&region, first_placeholder)?;
            output.extend(self.file[copied_count..replaced.start].iter().copied());
            let nearest_line = self.file[replaced.start.min(self.file.len() - 1)];
            let terminator = &nearest_line[strip_terminator(nearest_line).len()..];
            let is_reflowed = self.get_groups(&region.old).iter().any(|group| {
                group.quality == MatchQuality::Equivalent
                    && group.old.len().max(group.file.len()) > 1
            });
            let old = &self.alignment.lines.old[region.old];
            output += &rewrite_preserving_format(
                old,
                new,
                &self.file[replaced.clone()].concat(),
                terminator,
                is_reflowed,
                &self.indents,
            )?;
            check_growth(self.alignment.window.len(), output.len())?;
            copied_count = replaced.end;
        }
        output.extend(self.file[copied_count..].iter().copied());
        Ok(output)
    }

    /// Returns the edit's hunks, extended to whole groups.
    fn compute_regions(&self) -> Vec<Hunk> {
        let Alignment { lines, groups, .. } = self.alignment;
        let find_enclosing_group = |line: usize| {
            groups
                .get(groups.partition_point(|group| group.old.end <= line))
                .filter(|group| group.old.start < line)
        };

        let round_down = |line| find_enclosing_group(line).map_or(line, |group| group.old.start);
        let round_up = |line| find_enclosing_group(line).map_or(line, |group| group.old.end);
        // Blank lines between two changes that the file does not have are added lines without a `+`
        // prefix.
        let is_unmarked_addition = |old: Range<usize>| {
            let is_missing_from_file = |group: &AlignedRange| {
                group.file.is_empty() && group.quality == MatchQuality::Equivalent
            };
            self.get_groups(&old).iter().all(is_missing_from_file)
                && self.find_gap_before(old.end).is_empty()
        };

        let mut regions: Vec<Hunk> = Vec::new();
        for hunk in diff::compute_anchored_hunks(&lines.old, &lines.new) {
            match regions.last_mut() {
                Some(last)
                    if round_down(hunk.old.start) < round_up(last.old.end)
                        || is_unmarked_addition(last.old.end..hunk.old.start) =>
                {
                    last.old.end = hunk.old.end;
                    last.new.end = hunk.new.end;
                }
                _ => regions.push(hunk),
            }
        }

        for Hunk { old, new } in &mut regions {
            *new = new.start - (old.start - round_down(old.start))
                ..new.end + (round_up(old.end) - old.end);
            *old = round_down(old.start)..round_up(old.end);
        }
        regions
    }

    /// Returns the groups that start in the target lines `old`.
    fn get_groups(&self, old: &Range<usize>) -> &[AlignedRange] {
        let groups = &self.alignment.groups;
        &groups[groups.partition_point(|group| group.old.start < old.start)
            ..groups.partition_point(|group| group.old.start < old.end)]
    }

    /// Returns the file lines that the target omits immediately before its line `line`.
    fn find_gap_before(&self, line: usize) -> Range<usize> {
        let groups = &self.alignment.groups;
        let next = groups.partition_point(|group| group.old.start < line);
        let start = next
            .checked_sub(1)
            .map_or(0, |previous| groups[previous].file.end);
        start
            ..groups
                .get(next)
                .map_or(self.file.len(), |next| next.file.start)
    }

    /// Returns the file lines that `region` replaces, and their replacement. It is an error if the
    /// region changes or borders on lines that the target does not reproduce.
    fn resolve_region(
        &self,
        region: &Hunk,
        first_placeholder: Option<&str>,
    ) -> Result<(Range<usize>, &[&str])> {
        charge_work(100);
        let mut new = &self.alignment.lines.new[region.new.clone()];
        let gap_before = self.find_gap_before(region.old.start);
        let gap_after = self.find_gap_before(region.old.end);
        let are_equivalent = |left: &[&str], right: &[&str]| {
            left.len() == right.len()
                && left
                    .iter()
                    .zip(right)
                    .all(|(left, right)| normalize_text(left) == normalize_text(right))
        };

        let is_in_replacement = |line: &&str| {
            new.iter()
                .any(|new_line| normalize_text(new_line) == normalize_text(line))
        };

        if first_placeholder.is_some_and(|line| new.contains(&line)) {
            return Err(build_unsafe_match_error(
                "the placeholders of the target and of the replacement do not correspond",
            ));
        }

        let adjacent_groups =
            self.get_groups(&(region.old.start.saturating_sub(1)..region.old.end + 1));
        if adjacent_groups.iter().any(|group| {
            matches!(group.quality, MatchQuality::Approximate(_)) && group.file.is_empty()
        }) {
            return Err(build_unsafe_match_error(
                "the target has a comment adjacent to the change that is not in the file; if the comment is new, mark it as added",
            ));
        }

        if region.old.is_empty() {
            // An insertion at a gap could go before or after the omitted lines, unless the new
            // lines include them.
            let gap = &self.file[gap_before.clone()];
            let are_blank =
                |ends: [Option<&&str>; 2]| ends.iter().flatten().all(|line| is_blank(line));
            let includes_gap = gap.iter().all(is_in_replacement)
                && (!gap.iter().all(|line| is_blank(line)) || are_blank([new.first(), new.last()]));
            return if gap.is_empty() || includes_gap {
                Ok((gap_before, new))
            } else {
                Err(build_unsafe_match_error(
                    "the target omits lines at the position where the edit inserts lines",
                ))
            };
        }

        for group in self.get_groups(&region.old) {
            match group.quality {
                MatchQuality::Approximate(_)
                    if !self.file[group.file.clone()].iter().all(is_in_replacement) =>
                {
                    return Err(build_unsafe_match_error(
                        "a line that the edit changes differs between the target and the file",
                    ));
                }
                MatchQuality::Elided if new.is_empty() && region.old.len() == 1 => {
                    return Err(build_unsafe_match_error(
                        "the replacement lacks the target's placeholder",
                    ));
                }
                _ => {}
            }
        }

        for pair in self.get_groups(&region.old).windows(2) {
            if !self.file[pair[0].file.end..pair[1].file.start]
                .iter()
                .all(|line| is_blank(line) || is_in_replacement(line))
            {
                return Err(build_unsafe_match_error(
                    "the target omits a line among those that the edit replaces",
                ));
            }
        }

        let before = &self.file[gap_before.clone()];
        let after = &self.file[gap_after.clone()];
        // Targets often omit a comment above changed code. Other omitted lines may belong to the
        // intended change.
        let is_comment = |line: &&str| parse_comment(line).is_some();
        let omitted_lines: Vec<&str> = before
            .iter()
            .chain(after)
            .filter(|line| !is_blank(line) && !is_in_replacement(line))
            .copied()
            .collect();
        if !omitted_lines.iter().all(is_comment)
            || !omitted_lines.is_empty()
                && self.alignment.lines.old[region.old.clone()]
                    .iter()
                    .all(is_comment)
        {
            return Err(build_unsafe_match_error(
                "the target omits lines adjacent to those that the edit replaces",
            ));
        }

        // Do not duplicate omitted lines that the replacement contains.
        let prefix_len = (1..=before.len().min(new.len()))
            .rev()
            .find(|len| are_equivalent(&before[before.len() - len..], &new[..*len]));
        new = &new[prefix_len.unwrap_or(0)..];
        let suffix_len = (1..=after.len().min(new.len()))
            .rev()
            .find(|len| are_equivalent(&after[..*len], &new[new.len() - len..]));
        Ok((
            gap_before.end..gap_after.start,
            &new[..new.len() - suffix_len.unwrap_or(0)],
        ))
    }

    /// Lists each kind of difference between the target and the file once.
    fn describe_normalizations(&self) -> Vec<String> {
        let Alignment { lines, groups, .. } = self.alignment;
        let mut normalizations = Vec::from_iter(self.indents.describe_mapping());
        let mut add_note = |description: &str| {
            if !normalizations.iter().any(|known| known == description) {
                normalizations.push(description.into());
            }
        };

        for group in groups {
            let old = &lines.old[group.old.clone()];
            let file = &self.file[group.file.clone()];
            let strip_invisible = |line: &str| {
                line.chars()
                    .filter(|character| !is_invisible(*character))
                    .collect::<String>()
            };
            for omitted_line in &self.file[self.find_gap_before(group.old.start)] {
                add_note(if is_blank(omitted_line) {
                    "with different blank lines"
                } else {
                    "with a line that the target omitted"
                });
            }
            match (group.quality, old, file) {
                (MatchQuality::Typo, ..) => add_note("with a misspelled word"),
                (MatchQuality::Approximate(note), ..) => add_note(note),
                (MatchQuality::Elided, ..) => add_note("with a placeholder for some lines"),
                (MatchQuality::Equivalent, _, []) => add_note("with different blank lines"),
                (MatchQuality::Equivalent, [old], [file])
                    if strip_invisible(old) != strip_invisible(file) =>
                {
                    add_note("with different quotes, dashes or accents")
                }
                (MatchQuality::Equivalent, [old], [file])
                    if old.trim_start() != strip_terminator(file).trim_start() =>
                {
                    add_note("with different spacing")
                }
                (MatchQuality::Equivalent, [_], [_]) => {}
                (MatchQuality::Equivalent, ..) => add_note("with different line breaks"),
            }
        }
        if normalizations.is_empty() {
            normalizations.push("with the file's line endings".into());
        }
        normalizations
    }
}

/// Builds the error for a match at which the edit cannot be applied safely.
fn build_unsafe_match_error(reason: &str) -> RequestError {
    RequestError::new(ErrorCode::TargetNotFound, reason)
}
