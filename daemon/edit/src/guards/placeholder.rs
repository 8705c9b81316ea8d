//! The `placeholder` guard: a line such as `// ... existing code ...` is written instead of real content.

use belay_proto::GuardKind;
use belay_syntax::FileType;
use belay_text::{diff::Hunk, lines::is_blank, work::charge_work};

use super::{Guard, input::GuardInput, violation::GuardViolation};
use crate::placeholder::{Placeholder, classify_placeholder};

/// A bare ellipsis is a placeholder only if its hunk removes at least this many more lines than it adds.
pub const MIN_LOST_LINES: usize = 3;

/// Detects placeholders among the added lines.
pub struct PlaceholderGuard;

impl Guard for PlaceholderGuard {
    fn find_violation(&self, input: &GuardInput) -> Option<GuardViolation> {
        let (index, _) = input
            .iter_added_lines()
            .find(|(index, hunk)| is_new_placeholder(input, *index, hunk))?;
        Some(input.build_violation(
            GuardKind::Placeholder,
            index..index + 1,
            "a placeholder would be written in place of real text",
            "Write the unchanged lines in full, or include only the changed lines in the target.",
        ))
    }
}

/// Returns whether the line `index`, which `hunk` adds, is a placeholder for omitted content.
fn is_new_placeholder(input: &GuardInput, index: usize, hunk: &Hunk) -> bool {
    let line = input.new[index];
    // A code sample in a document omits code on purpose.
    let Some(kind) = classify_placeholder(line).filter(|_| !input.is_fenced[index]) else {
        return false;
    };
    charge_work(16 * (hunk.old.len() + hunk.new.len() + input.old.len()));

    let removed_lines = &input.old[hunk.old.clone()];
    let removed_count = count_content_lines(removed_lines);
    let existed_before = || {
        input
            .old
            .iter()
            .any(|old_line| old_line.trim() == line.trim())
    };

    match kind {
        Placeholder::Descriptive if removed_count > 0 => !removed_lines
            .iter()
            .any(|removed| classify_placeholder(removed) == Some(kind)),
        Placeholder::Descriptive => {
            let is_doc_comment =
                line.trim_start().starts_with('*') || line.trim_start().starts_with("///");
            let is_example = input.is_prose() || input.old_text.is_empty() || is_doc_comment;
            !is_example
                && line.contains(['.', '…'])
                && !existed_before()
                && !input.ends_in_string(index)
        }
        Placeholder::Ellipsis => {
            let lost_count =
                removed_count.saturating_sub(count_content_lines(&input.new[hunk.new.clone()]));
            lost_count >= MIN_LOST_LINES
                && input.file_type != FileType::PythonStub
                && !existed_before()
        }
    }
}

/// Counts the lines that are neither blank nor placeholders.
pub fn count_content_lines(lines: &[&str]) -> usize {
    lines
        .iter()
        .filter(|line| !is_blank(line) && classify_placeholder(line).is_none())
        .count()
}
