//! Builds matching errors that include the relevant file text, so that a retry needs no additional
//! read.

use belay_proto::{ErrorCode, RequestError};
use belay_text::{
    Span,
    confusables::list_confused_lines,
    diff,
    lines::{expand_to_lines, find_line_start, is_blank, split_lines},
    normalize::normalize_text,
    work::charge_work,
};

use super::{Match, Matcher, find_occurrences, target_variants::generate_variants};
use crate::{
    Excerpt, HunkHints, Result, TextEdit,
    excerpt::MAX_EXCERPT_LINES,
    messages::{format_list, truncate_for_message},
};

const MAX_DIFFERENCES: usize = 8;

impl Matcher<'_> {
    /// Builds the `target_not_found` error, which states whether a hint excluded an existing match.
    pub fn build_not_found_error(&self) -> RequestError {
        let edit = self.edit;
        let is_anchored = edit
            .hunk
            .as_ref()
            .is_some_and(|hunk| !hunk.anchors.is_empty());
        if is_anchored
            || edit.line_range.is_some()
            || edit.before_context.is_some()
            || edit.after_context.is_some()
        {
            let hunk = edit.hunk.as_ref().map(|_| HunkHints::default());
            let unconstrained = TextEdit {
                line_range: None,
                before_context: None,
                after_context: None,
                hunk,
                ..edit.clone()
            };

            let lines = match Matcher::new(self.buffer, &unconstrained).find_strict_match() {
                Ok(matched) => matched
                    .map(|matched| vec![self.buffer.find_original_line_number(matched.span.start)]),
                Err(error) => error.details.conflicting_lines,
            };
            if let Some(lines) = lines {
                let (constraint, suggestion) = if is_anchored {
                    (
                        "after its `@@` anchor",
                        "To edit that line, remove the anchor.",
                    )
                } else {
                    (
                        "in its line_range or adjacent to its context",
                        "Set line_range to include the intended line, and remove the context.",
                    )
                };

                let message = format!(
                    "the target is at line {}, but not {constraint}",
                    format_list(&lines)
                );
                return RequestError::new(ErrorCode::TargetNotFound, message)
                    .with_suggestion(suggestion)
                    .with_details(|details| details.conflicting_lines = Some(lines));
            }
        }
        self.attach_nearest_text(RequestError::new(
            ErrorCode::TargetNotFound,
            "the target is not in the file",
        ))
    }

    /// Rejects an inexact match if another location equals the target in all but one line,
    /// including indentation. That location is then the intended one, and it differs in content.
    pub fn check_competing_match(&self, matched: &Match) -> Result<()> {
        let target: Vec<&str> = self.edit.target.lines().map(str::trim_end).collect();
        let count_equal_lines = |start: usize| {
            charge_work(2 * self.edit.target.len());
            let file_lines = self.text[start..]
                .lines()
                .inspect(|line| charge_work(16 + line.len() / 8))
                .map(str::trim_end)
                .filter(|line| !line.is_empty());
            file_lines
                .zip(target.iter().filter(|line| !line.is_empty()))
                .filter(|(match_start, target_line)| match_start == *target_line)
                .count()
        };

        let match_start = find_line_start(self.text, matched.span.start);
        let mut indexes_by_length: Vec<usize> = (0..target.len())
            .filter(|index| !target[*index].is_empty())
            .collect();
        let non_blank_count = indexes_by_length.len();
        if non_blank_count < 3
            || self.edit.has_location_hint()
            || 2 * count_equal_lines(match_start) > non_blank_count
        {
            return Ok(());
        }
        indexes_by_length.sort_by_key(|index| std::cmp::Reverse(target[*index].len()));

        let starts = indexes_by_length.into_iter().take(2).flat_map(|index| {
            let find_target_start = move |offset: usize| {
                (0..index).try_fold(find_line_start(self.text, offset), |start, _| {
                    Some(find_line_start(self.text, start.checked_sub(1)?))
                })
            };
            find_occurrences(self.text.as_bytes(), target[index].as_bytes())
                .filter_map(find_target_start)
        });

        let mut competitors = starts.filter(|start| {
            !(match_start..matched.span.end).contains(start)
                && count_equal_lines(*start) + 1 >= non_blank_count
        });
        competitors.next().map_or(Ok(()), |start| {
            let lines = vec![
                self.buffer.find_original_line_number(start),
                self.buffer.find_original_line_number(match_start),
            ];
            let message = format!(
                "the target nearly matches the text at line {}, and matches the text at line {} with different formatting",
                lines[0], lines[1]
            );

            let end = start
                + self.text[start..]
                    .split_inclusive('\n')
                    .take(target.len())
                    .map(str::len)
                    .sum::<usize>();
            let error = RequestError::new(ErrorCode::AmbiguousMatch, message)
                .with_details(|details| details.conflicting_lines = Some(lines));
            Err(self.attach_span_excerpt(
                error.with_suggestion(
                    "Copy the target exactly from the intended location, or add line_range.",
                ),
                &(start..end),
            ))
        })
    }

    /// Adds the most similar text and its differences to a `target_not_found` error that has no
    /// suggestion yet.
    pub fn attach_nearest_text(&self, error: RequestError) -> RequestError {
        let variant = generate_variants(self.edit)
            .take_while(|variant| variant.notes.len() < 2)
            .filter(|variant| variant.line.is_some() || variant.notes.is_empty())
            .last();
        let Some(variant) = variant.filter(|_| {
            error.error_code == ErrorCode::TargetNotFound && error.suggestion.is_none()
        }) else {
            return error;
        };

        let mut differences = list_confused_lines(self.text, &variant.target);
        let target: Vec<&str> = variant
            .target
            .trim_end()
            .lines()
            .take(10 * MAX_EXCERPT_LINES)
            .collect();
        let line_starts = self.get_line_starts();

        let line_count = line_starts.len() - 1;
        let Some(nearest_line) = self
            .rank_candidate_lines(&target)
            .first()
            .copied()
            .or((line_count <= MAX_EXCERPT_LINES / 4).then_some(0))
        else {
            if differences.is_empty() {
                return error.with_suggestion(
                    "The file has no similar text. Check the path, and read the file again.",
                );
            }
            return error
                .with_suggestion(
                    "Write the target with the file's characters, as `\\u` escapes in JSON.",
                )
                .with_details(|details| details.differences = Some(differences));
        };

        let region = nearest_line.saturating_sub(2)
            ..(nearest_line + target.len() + 2)
                .max(if line_count <= 20 { line_count } else { 0 })
                .min(line_count);
        let span = line_starts[region.start]..line_starts[region.end];
        let first_line_number = self
            .buffer
            .find_original_line_number(line_starts[region.start]);

        let file: Vec<&str> = self.text[span.clone()].lines().collect();
        differences.extend(describe_differences(&target, &file, first_line_number));
        self.attach_span_excerpt(error, &span)
            .with_suggestion("The nearest text is included here. If that is the intended location, copy the target from it exactly.")
            .with_details(|details| details.differences = Some(differences))
    }

    /// Adds the whole lines that `span` touches to the details of `error`.
    pub fn attach_span_excerpt(&self, error: RequestError, span: &Span) -> RequestError {
        let lines = split_lines(&self.text[expand_to_lines(self.text, span)]);
        let first_line_index = self.buffer.find_original_line_number(span.start) - 1;
        Excerpt::new(&lines, first_line_index, 0..lines.len()).attach_to(error)
    }
}

/// Describes the lines in which `target` differs from `file`, which starts at line number
/// `first_line`.
fn describe_differences(target: &[&str], file: &[&str], first_line: usize) -> Vec<String> {
    let normalize_lines = |lines: &[&str]| {
        lines
            .iter()
            .map(|line| normalize_text(line))
            .collect::<Vec<_>>()
    };

    let mut differences = Vec::new();
    for hunk in diff::compute_hunks(&normalize_lines(target), &normalize_lines(file)) {
        let is_at_boundary = hunk.new.start == 0 || hunk.new.end == file.len();
        let mut unmatched_indexes: Vec<usize> =
            hunk.new.filter(|index| !is_blank(file[*index])).collect();
        for target_line in target[hunk.old]
            .iter()
            .filter(|line| !is_blank(line))
            .take(MAX_DIFFERENCES)
        {
            let target_line = truncate_for_message(target_line.trim());
            let measure_similarity = |index: &usize| {
                (strsim::sorensen_dice(&target_line, &truncate_for_message(file[*index].trim()))
                    * 100.0) as u32
            };
            let best_index = unmatched_indexes
                .iter()
                .take(20)
                .copied()
                .max_by_key(measure_similarity)
                .filter(|index| measure_similarity(index) >= 40);
            unmatched_indexes.retain(|index| Some(*index) != best_index);
            differences.push(match best_index {
                Some(index) => format!(
                    "line {} is `{}`, and the target has `{target_line}`",
                    first_line + index,
                    truncate_for_message(file[index].trim())
                ),
                None => format!("the file has no `{target_line}` there"),
            });
        }

        let omitted_indexes = unmatched_indexes.into_iter().filter(|_| !is_at_boundary);
        differences.extend(
            omitted_indexes.map(|index| format!("the target omits line {}", first_line + index)),
        );
    }
    differences.truncate(MAX_DIFFERENCES);
    differences
}
