//! The `duplicate` guard for code: a block that is repeated consecutively, or a definition next to
//! its previous version.
//!
//! Code often repeats for valid reasons, so a copy is reported only if it can have no other
//! purpose.

use belay_proto::GuardKind;
use belay_syntax::{FileType, definitions::parse_definition_name};
use belay_text::{
    diff::Hunk,
    lines::{get_indent, is_blank},
    normalize::normalize_text,
    work::charge_work,
};
use foldhash::{HashMap, HashMapExt};

use super::{
    Guard,
    input::{GUARD_CONTEXT_LINES, GuardInput},
    violation::GuardViolation,
};
use crate::messages::truncate_for_message;

/// The minimum normalized size of a repeated block of several lines.
const MIN_BLOCK_BYTES: usize = 30;
/// The minimum normalized size of a repeated single line.
const MIN_LINE_BYTES: usize = 50;
/// The number of preceding copies of a line that are compared.
const MAX_COMPARED_COPIES: usize = 4;

/// The advice for every duplicate that a partial target can cause.
pub const DUPLICATE_ADVICE: &str =
    "To replace a block, include the entire old block in the target.";

/// Detects repeated blocks and repeated definitions.
pub struct DuplicateGuard;

impl Guard for DuplicateGuard {
    fn find_violation(&self, input: &GuardInput) -> Option<GuardViolation> {
        if input.file_type.allows_repeated_lines() || input.old_text.is_empty() {
            return None;
        }
        find_adjacent_duplicate(input).or_else(|| find_redefinition(input))
    }
}

/// Detects a block that the change causes to occur exactly twice in a row, ignoring blank lines.
fn find_adjacent_duplicate(input: &GuardInput) -> Option<GuardViolation> {
    let non_blank: Vec<usize> = (0..input.new.len())
        .filter(|index| !is_blank(input.new[*index]))
        .collect();
    let get_line = |index: usize| input.new[non_blank[index]].trim_end();
    let mut copies: HashMap<&str, Vec<usize>> = HashMap::new();
    // For each period, the index up to which lines are known to repeat with that period.
    let mut compared_until = [0; GUARD_CONTEXT_LINES + 1];

    for index in 0..non_blank.len() {
        let earlier_copies = copies.entry(get_line(index)).or_default();
        for period in earlier_copies
            .iter()
            .rev()
            .take(MAX_COMPARED_COPIES)
            .map(|copy_index| index - copy_index)
            .filter(|period| *period <= GUARD_CONTEXT_LINES)
        {
            if index < compared_until[period] {
                continue;
            }

            let run_len = (index..non_blank.len())
                .take_while(|other| get_line(*other) == get_line(other - period))
                .count();
            compared_until[period] = index + run_len;
            let repeated = &non_blank[index - period..index + run_len];
            let added_count = repeated
                .iter()
                .filter(|other| input.is_added(**other))
                .count();

            // Edits to parallel blocks can make their lines equal without adding a copy.
            let adds_copy = || {
                repeated
                    .split(|other| !input.is_added(*other))
                    .any(|added| added.len() >= period)
            };

            // Three or more copies are a pattern, and a mostly new pair was written intentionally.
            if !(period..2 * period).contains(&run_len)
                || !adds_copy()
                || added_count > repeated.len() - period.div_ceil(2)
            {
                continue;
            }

            let size: usize = (index..index + period)
                .map(|other| normalize_text(get_line(other)).len())
                .sum();
            let has_words =
                (index..index + period).any(|other| get_line(other).contains(char::is_alphabetic));
            let block: Vec<&str> = (index - period..index + period).map(get_line).collect();
            // Overload stubs repeat a signature without a body.
            let is_stub = get_line(index + period - 1).ends_with(": ...")
                || get_line(index).ends_with(": ...");
            if has_words
                && !is_stub
                && size
                    >= if period == 1 {
                        MIN_LINE_BYTES
                    } else {
                        MIN_BLOCK_BYTES
                    }
                && !existed_before(input, &block)
            {
                let lines = repeated[0]..non_blank[index + period - 1] + 1;
                return Some(input.build_violation(
                    GuardKind::Duplicate,
                    lines,
                    "the same lines would occur twice in a row",
                    DUPLICATE_ADVICE,
                ));
            }
        }
        earlier_copies.push(index);
    }
    None
}

/// Returns whether the old text contains `block`, ignoring blank lines.
fn existed_before(input: &GuardInput, block: &[&str]) -> bool {
    charge_work(input.old.len() * (8 + block.len()));
    let old: Vec<&str> = input
        .old
        .iter()
        .filter(|line| !is_blank(line))
        .map(|line| line.trim_end())
        .collect();
    old.windows(block.len()).any(|window| window == block)
}

/// Detects two adjacent definitions with the same name in one scope.
fn find_redefinition(input: &GuardInput) -> Option<GuardViolation> {
    if input.is_prose() {
        return None;
    }

    input.iter_added_lines().find_map(|(index, hunk)| {
        let duplicate_index = find_duplicate_definition(input, index, hunk)?;
        let definition = input.new[index];
        let lines = index.min(duplicate_index)..index.max(duplicate_index);

        charge_work(64 * input.old.len());
        let old_count = input
            .old
            .iter()
            .filter(|line| {
                parse_definition_name(line) == parse_definition_name(definition)
                    && get_indent(line).len() == get_indent(definition).len()
            })
            .count();

        let is_in_string = input.new[lines.clone()]
            .iter()
            .any(|line| line.contains("r#\"") || line.ends_with('`') || line.contains("```"));
        if old_count != 1 || is_in_string {
            return None;
        }

        let message = format!(
            "`{}` would be defined twice, with the new version adjacent to the old one",
            truncate_for_message(definition.trim())
        );
        Some(input.build_violation(
            GuardKind::Duplicate,
            lines.start..lines.end + 1,
            &message,
            DUPLICATE_ADVICE,
        ))
    })
}

/// Returns the index of an adjacent definition that equals the one that `hunk` adds at `index`.
fn find_duplicate_definition(input: &GuardInput, index: usize, hunk: &Hunk) -> Option<usize> {
    // Where overloading is possible, the complete signature must be equal.
    let allows_overloading = input.file_type != FileType::CodeWithoutOverloading;
    let get_signature =
        |line| parse_definition_name(line).map(|name| if allows_overloading { line } else { name });
    let definition = input.new[index];
    let signature = get_signature(definition)?;
    if has_attribute(&input.new[..index]) {
        return None;
    }

    // A definition that replaces another is a rename, whose second half may be a later edit.
    let indent = get_indent(definition);
    let is_rename = input.old[hunk.old.clone()]
        .iter()
        .inspect(|_| charge_work(32))
        .any(|line| parse_definition_name(line).is_some() && get_indent(line) == indent);
    if is_rename {
        return None;
    }

    // Only the nearest siblings count: a more distant definition is probably being moved.
    let is_in_scope = |other: &usize| {
        is_blank(input.new[*other]) || get_indent(input.new[*other]).len() >= indent.len()
    };

    let is_sibling = |other: &usize| {
        let line = input.new[*other];
        let opens_block = line.trim_start().starts_with(char::is_alphabetic) && line.ends_with('{');
        (parse_definition_name(line).is_some() || opens_block)
            && get_indent(line).len() == indent.len()
    };

    let previous = (0..index)
        .rev()
        .take(GUARD_CONTEXT_LINES)
        .take_while(is_in_scope)
        .find(is_sibling);
    let next = (index + 1..input.new.len())
        .take(GUARD_CONTEXT_LINES)
        .take_while(is_in_scope)
        .find(is_sibling);

    previous.into_iter().chain(next).find(|other| {
        get_signature(input.new[*other]) == Some(signature) && !has_attribute(&input.new[..*other])
    })
}

/// Returns whether `preceding_lines` end in a paragraph with an attribute such as `#[cfg]` or
/// `@overload`, which can distinguish two definitions.
fn has_attribute(preceding_lines: &[&str]) -> bool {
    const MAX_ATTRIBUTE_LINES: usize = 12;
    const ATTRIBUTE_PREFIXES: [&str; 4] = ["@", "#[cfg", "#if", "#el"];

    preceding_lines
        .iter()
        .rev()
        .take(MAX_ATTRIBUTE_LINES)
        .take_while(|line| !is_blank(line))
        .any(|line| {
            ATTRIBUTE_PREFIXES
                .iter()
                .any(|prefix| line.trim_start().starts_with(prefix))
        })
}
