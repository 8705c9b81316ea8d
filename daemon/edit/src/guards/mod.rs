//! Guards detect common editing mistakes by comparing a file's new text with its old text.
//!
//! A guard reports only what the edit introduces, never what the file already contained. To add one, implement
//! [`Guard`] in a new file and list it in [`GUARDS`].

mod duplicate;
mod duplicate_prose;
mod duplicate_splice;
mod edit_markers;
mod example_path;
mod input;
mod masked_value;
mod placeholder;
mod split_token;
mod tool_call_tags;
mod truncation_notice;
mod violation;

use std::path::Path;

use belay_text::{
    encoding::{DecodedText, is_text},
    work::charge_work,
};

pub use self::violation::GuardViolation;
use self::{
    duplicate::DuplicateGuard, duplicate_prose::DuplicateProseGuard,
    edit_markers::EditMarkersGuard, input::GuardInput, masked_value::MaskedValueGuard,
    placeholder::PlaceholderGuard, split_token::SplitTokenGuard, tool_call_tags::ToolCallTagsGuard,
    truncation_notice::TruncationNoticeGuard,
};
pub(crate) use self::{
    duplicate_splice::{
        build_revised_insertion_violation, check_repeated_insertion, check_repeated_neighbor,
        count_unclosed_brackets,
    },
    split_token::check_split_token,
};

/// A check on the changed region of a file.
pub(crate) trait Guard {
    /// Returns the first violation that the change introduces.
    fn find_violation(&self, input: &GuardInput) -> Option<GuardViolation>;
}

/// In reporting order. Of adjacent guards with the same [`belay_proto::GuardKind`], only the first violation is reported.
const GUARDS: [&dyn Guard; 8] = [
    &EditMarkersGuard,
    &ToolCallTagsGuard,
    &TruncationNoticeGuard,
    &MaskedValueGuard,
    &PlaceholderGuard,
    &DuplicateGuard,
    &DuplicateProseGuard,
    &SplitTokenGuard,
];

/// Runs every guard on the change from `old` to `new`. A binary file has no violations.
pub fn run_guards(path: &Path, old: &[u8], new: &[u8]) -> Vec<GuardViolation> {
    if !is_text(new) {
        return Vec::new();
    }

    let new = DecodedText::from_bytes(new);
    let old = DecodedText::decode_with_hint(old, new.encoding);
    run_text_guards(path, &old.text, &new.text)
}

/// Like [`run_guards`], for decoded text.
pub fn run_text_guards(path: &Path, old: &str, new: &str) -> Vec<GuardViolation> {
    charge_work((old.len() + new.len()) / 8);
    let input = GuardInput::new(path, old, new);

    let mut violations: Vec<_> = GUARDS
        .iter()
        .filter_map(|guard| guard.find_violation(&input))
        .collect();
    violations.dedup_by_key(|violation| violation.guard);
    violations
}
