//! The changed region of a file, as the guards read it.

use std::{cell::OnceCell, ops::Range, path::Path};

use belay_proto::GuardKind;
use belay_syntax::{FileType, Language, MAX_PARSED_BYTES, lexer::list_literal_spans};
use belay_text::{
    Span,
    diff::{self, Hunk, find_changed_region},
    lines::count_newlines,
    work::charge_work,
};

use super::{example_path::is_example_path, violation::GuardViolation};
use crate::{Excerpt, formats::is_fence};

/// The number of unchanged lines on each side of a change that the guards examine.
pub const GUARD_CONTEXT_LINES: usize = 200;

/// The changed lines of a file with their context. Line indexes are relative to the start of that region.
pub struct GuardInput<'a> {
    pub file_type: FileType,
    pub language: Option<Language>,
    /// Whether the file is documentation, a test or a template.
    pub is_example: bool,
    /// The complete text before the change.
    pub old_text: &'a str,
    /// The complete text after the change.
    pub new_text: &'a str,
    /// The index in the file of the region's first line.
    pub first_line_index: usize,
    /// The region's lines before the change, without terminators.
    pub old: Vec<&'a str>,
    /// The region's lines after the change, without terminators.
    pub new: Vec<&'a str>,
    pub hunks: Vec<Hunk>,
    /// For each new line, whether it is in a fenced code block of a prose file.
    pub is_fenced: Vec<bool>,
    /// The string literals of `new_text`, computed on first use.
    literal_spans: OnceCell<Vec<Span>>,
}

impl<'a> GuardInput<'a> {
    /// Extracts and diffs the region in which `old_text` and `new_text` differ.
    pub fn new(path: &Path, old_text: &'a str, new_text: &'a str) -> Self {
        let region = find_changed_region(
            old_text.as_bytes(),
            new_text.as_bytes(),
            GUARD_CONTEXT_LINES,
        );
        let preceding_text = &old_text[..region.start];
        let old_region = &old_text[region.start..region.old_end];

        let new_region = &new_text[region.start..region.new_end];
        charge_work(128 * (count_newlines(old_region) + count_newlines(new_region)));

        let old: Vec<_> = old_region.lines().collect();
        let new: Vec<_> = new_region.lines().collect();
        let mut input = Self {
            file_type: FileType::from_path(path),
            language: Language::from_path(path),
            is_example: is_example_path(path),
            old_text,
            new_text,
            first_line_index: count_newlines(preceding_text),
            hunks: diff::compute_hunks(&strip_fence_languages(&old), &strip_fence_languages(&new)),
            is_fenced: vec![false; new.len()],
            literal_spans: OnceCell::new(),
            old,
            new,
        };
        if input.is_prose() {
            input.is_fenced = mark_fenced_lines(preceding_text, &input.new);
        }
        input
    }

    /// Returns whether to check the file as prose, which includes files without an extension.
    pub fn is_prose(&self) -> bool {
        self.file_type == FileType::NoExtension || self.file_type.is_prose()
    }

    /// Returns the offset in `new_text` after the last visible character of the new line `index`.
    pub fn find_new_line_end(&self, index: usize) -> usize {
        self.new[index].as_ptr().addr() - self.new_text.as_ptr().addr()
            + self.new[index].trim_end().len()
    }

    /// Returns whether the new line `index` ends inside a string literal. Large files are not lexed.
    pub fn ends_in_string(&self, index: usize) -> bool {
        let spans = self.literal_spans.get_or_init(|| {
            self.language
                .filter(|_| self.new_text.len() <= MAX_PARSED_BYTES)
                .map(|language| {
                    list_literal_spans(language, self.new_text, &(0..self.new_text.len()))
                })
                .unwrap_or_default()
        });
        let line_end = self.find_new_line_end(index);
        spans
            .get(spans.partition_point(|span| span.end < line_end))
            .is_some_and(|span| span.start < line_end)
    }

    /// Iterates over the indexes of the added lines, each with its hunk.
    pub fn iter_added_lines(&self) -> impl Iterator<Item = (usize, &Hunk)> {
        self.hunks
            .iter()
            .flat_map(|hunk| hunk.new.clone().map(move |index| (index, hunk)))
    }

    /// Returns whether the change added the new line `index`.
    pub fn is_added(&self, index: usize) -> bool {
        let hunk_index = self.hunks.partition_point(|hunk| hunk.new.end <= index);
        self.hunks
            .get(hunk_index)
            .is_some_and(|hunk| hunk.new.contains(&index))
    }

    /// Builds a violation with an excerpt of the new lines in `lines`.
    pub fn build_violation(
        &self,
        guard: GuardKind,
        lines: Range<usize>,
        message: &str,
        advice: &'static str,
    ) -> GuardViolation {
        GuardViolation {
            excerpt: Some(Excerpt::new(&self.new, self.first_line_index, lines)),
            ..GuardViolation::new(guard, message, advice)
        }
    }
}

/// Removes the language from each code fence, so that a fence that only gains or changes one is not an added line.
fn strip_fence_languages<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let strip_language = |line: &&'a str| match is_fence(line.trim_start()) {
        true => line.trim_end_matches(|character: char| {
            character.is_alphanumeric() || " +#-_".contains(character)
        }),
        false => *line,
    };
    lines.iter().map(strip_language).collect()
}

/// Returns for each of `lines`, which follow `preceding_text`, whether it is a code fence or between two fences.
fn mark_fenced_lines(preceding_text: &str, lines: &[&str]) -> Vec<bool> {
    let is_fence_line = |line: &&str| is_fence(line.trim_start());
    let mut is_inside = preceding_text.lines().filter(is_fence_line).count() % 2 == 1;
    lines
        .iter()
        .map(|line| {
            is_inside ^= is_fence_line(line);
            is_inside || is_fence_line(line)
        })
        .collect()
}
