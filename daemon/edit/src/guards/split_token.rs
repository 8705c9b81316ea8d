//! The `split_token` guard: an edit starts or ends inside a word.

use belay_proto::GuardKind;
use belay_text::{
    Span,
    tokens::{find_enclosing_word, is_inside_word, is_word_char},
};

use super::{Guard, input::GuardInput, violation::GuardViolation};
use crate::{buffer::Splice, messages::truncate_for_message};

/// Detects a `target` that starts or ends inside a word that `splice` changes.
pub fn check_split_token(text: &str, target: &Span, splice: &Splice) -> Option<GuardViolation> {
    if splice.span.is_empty() && splice.text.is_empty() {
        return None;
    }

    let split_offsets = [target.start, target.end]
        .into_iter()
        .filter(|offset| is_inside_word(text, *offset));
    let word = split_offsets
        .map(|offset| find_enclosing_word(text, offset))
        .find(|word| {
            let is_adjacent = splice.span.start == word.end || splice.span.end == word.start;
            let boundary_char = if splice.span.start == word.end {
                splice.text.chars().next()
            } else {
                splice.text.chars().next_back()
            };
            word.start <= splice.span.end
                && splice.span.start <= word.end
                && (!is_adjacent || boundary_char.is_some_and(is_word_char))
        })?;
    Some(build_split_token_violation(&text[word]))
}

/// Detects lines that are inserted inside a word.
pub struct SplitTokenGuard;

impl Guard for SplitTokenGuard {
    fn find_violation(&self, input: &GuardInput) -> Option<GuardViolation> {
        input.hunks.iter().find_map(|hunk| {
            let ([old], [first, .., last]) =
                (&input.old[hunk.old.clone()], &input.new[hunk.new.clone()])
            else {
                return None;
            };
            let first = first.trim_end();
            let last = last.trim_start();
            let is_split =
                old.strip_prefix(first) == Some(last) && is_inside_word(old, first.len());
            is_split
                .then(|| build_split_token_violation(&old[find_enclosing_word(old, first.len())]))
        })
    }
}

fn build_split_token_violation(word: &str) -> GuardViolation {
    let message = format!(
        "the change starts or ends inside the word `{}`",
        truncate_for_message(word)
    );
    GuardViolation::new(
        GuardKind::SplitToken,
        &message,
        "Use whole words in the target and in the replacement.",
    )
}
