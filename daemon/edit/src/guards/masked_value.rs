//! The `placeholder` guard for a mask, such as `[REDACTED]`, that a secret filter showed to the model in place of a value.

use belay_proto::GuardKind;
use belay_syntax::{FileType, comments::parse_comment};
use belay_text::{Span, work::charge_work};

use super::{Guard, input::GuardInput, violation::GuardViolation};

/// The words that identify a mask, in lowercase.
const MASK_WORDS: [&str; 5] = ["redacted", "masked", "filtered", "scrubbed", "censored"];
const MASK_DELIMITERS: [(char, char); 4] = [('[', ']'), ('<', '>'), ('«', '»'), ('*', '*')];
/// A run of asterisks is a mask only after one of these texts, in lowercase.
const CREDENTIAL_HINTS: [&str; 6] = ["key", "token", "secret", "pass", "auth", "://"];
const MAX_MASK_BYTES: usize = 60;
const MIN_VALUE_BYTES: usize = 4;

/// Detects a line in which a mask replaces a literal value.
pub struct MaskedValueGuard;

impl Guard for MaskedValueGuard {
    fn find_violation(&self, input: &GuardInput) -> Option<GuardViolation> {
        if input.is_example || input.file_type == FileType::Patch {
            return None;
        }

        input.iter_added_lines().find_map(|(index, hunk)| {
            let line = input.new[index].trim();
            if hunk.old.is_empty() || parse_comment(line).is_some() {
                return None;
            }
            let mask = find_named_mask(line).or_else(|| find_asterisk_mask(line))?;
            charge_work(hunk.old.len() * (32 + line.len()));
            input.old[hunk.old.clone()]
                .iter()
                .filter_map(|old_line| find_replaced_value(old_line.trim(), line, &mask))
                .any(is_literal_value)
                .then(|| {
                    input.build_violation(
                        GuardKind::Placeholder,
                        index..index + 1,
                        &format!("the mask `{}` would be written over a real value", &line[mask]),
                        "The file has a value that was masked when you read it. Edit the file without rewriting that line.",
                    )
                })
        })
    }
}

/// Finds a delimited mask word, as in `[REDACTED]`, `<redacted:api-key>` or `***MASKED***`.
fn find_named_mask(line: &str) -> Option<Span> {
    let lowercase = line.to_ascii_lowercase();
    let word_start = MASK_WORDS.iter().find_map(|word| lowercase.find(word))?;
    let (before, after) = line.split_at(word_start);
    MASK_DELIMITERS.iter().find_map(|(opening, closing)| {
        let label_start = before.rfind(*opening)?;
        let label_end = word_start + after.find(*closing)?;
        let is_label = line[label_start + opening.len_utf8()..label_end]
            .chars()
            .all(|character| character.is_alphanumeric() || " _-:".contains(character));
        let start = line[..label_start].trim_end_matches(*opening).len();
        let end = line.len() - line[label_end..].trim_start_matches(*closing).len();
        (is_label && end - start <= MAX_MASK_BYTES).then_some(start..end)
    })
}

/// Finds a run of asterisks in the value of a credential.
fn find_asterisk_mask(line: &str) -> Option<Span> {
    let start = line.find("***")?;
    let prefix = line[..start].to_ascii_lowercase();
    let is_credential =
        prefix.contains(['=', ':']) && CREDENTIAL_HINTS.iter().any(|hint| prefix.contains(hint));
    is_credential.then(|| start..line.len() - line[start..].trim_start_matches('*').len())
}

/// Returns the text that `old_line` has where `new_line` has `mask`.
fn find_replaced_value<'a>(old_line: &'a str, new_line: &str, mask: &Span) -> Option<&'a str> {
    let (prefix, suffix) = (&new_line[..mask.start], &new_line[mask.end..]);
    let rest = old_line.strip_prefix(prefix)?;
    // The edit may also change the rest of the line, if the prefix identifies the line.
    rest.strip_suffix(suffix).or_else(|| {
        let (value, _) = rest.split_once(suffix.chars().next()?)?;
        prefix.contains(char::is_alphanumeric).then_some(value)
    })
}

/// Returns whether `value` is data, as opposed to an expression, a template variable or another mask.
fn is_literal_value(value: &str) -> bool {
    let lowercase = value.to_ascii_lowercase();
    value.len() >= MIN_VALUE_BYTES
        && value.contains(char::is_alphanumeric)
        && !value.starts_with(['[', '<', '(', '{', '%'])
        && !["${", "#{", "{}", "***"]
            .iter()
            .any(|text| value.contains(text))
        && !MASK_WORDS.iter().any(|word| lowercase.contains(word))
}
