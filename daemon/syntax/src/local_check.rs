//! Checks a change by parsing only the top-level items around it, so that the cost does not grow with the file.

use belay_text::diff::find_changed_region;

use crate::{Language, find_syntax_errors};

/// At the start of a line, these continue the previous item.
const CONTINUATION_PREFIXES: [&str; 11] = [
    "else", "elif", "elsif", "except", "finally", "catch", "rescue", "ensure", "end", "where",
    "while",
];

/// Returns whether the top-level items around the change parse in both `old` and `new`, so that it adds no error.
///
/// `false` is inconclusive: the caller must then compare the whole texts.
pub fn is_change_well_formed(language: Language, old: &str, new: &str) -> bool {
    // Outside its tags, a part of a PHP file always parses.
    if !language.is_code() || language == Language::Php {
        return false;
    }
    let region = find_changed_region(old.as_bytes(), new.as_bytes(), 0);
    let (prefix, suffix) = (&new[..region.start], &new[region.new_end..]);
    let start = prefix
        .rmatch_indices('\n')
        .map(|(offset, _)| offset + 1)
        .find(|offset| starts_item(prefix, *offset))
        .unwrap_or(0);
    let suffix_len = suffix
        .match_indices('\n')
        .map(|(offset, _)| offset + 1)
        .find(|offset| starts_item(suffix, *offset))
        .unwrap_or(suffix.len());

    let [old_part, new_part] = [(old, region.old_end), (new, region.new_end)]
        .map(|(text, end)| &text[start..end + suffix_len]);
    old_part.len() + new_part.len() < new.len()
        && [new_part, old_part]
            .into_iter()
            .all(|part| find_syntax_errors(language, part).is_some_and(|lines| lines.is_empty()))
}

/// Returns whether the line at `offset` follows an empty line, and starts an item without indentation.
fn starts_item(text: &str, offset: usize) -> bool {
    let (before, line) = text.split_at(offset);
    (before.ends_with("\n\n") || before.ends_with("\n\r\n"))
        && line.starts_with(|character: char| {
            character.is_alphabetic() || character == '@' || character == '/' || character == '#'
        })
        && !CONTINUATION_PREFIXES
            .iter()
            .any(|prefix| line.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_change_well_formed_accepts_only_changes_that_add_no_error() {
        let padding = "x = 1\n\n".repeat(40);
        let old = format!("{padding}if a:\n    b(1)\n\nelse:\n    c\n\n{padding}");
        for (target, replacement, expected) in [
            ("b(1)", "b(2)", true),
            ("b(1)", "b(1", false),
            ("    b(1)\n", "", false),
            ("if a:\n    b(1)\n", "", false),
            ("if a:", "\"\"\"\nif a:", false),
        ] {
            let new = old.replace(target, replacement);
            assert_eq!(
                is_change_well_formed(Language::Python, &old, &new),
                expected,
                "{replacement}"
            );
        }
    }
}
