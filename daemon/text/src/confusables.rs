//! Names the invisible and look-alike characters that distinguish two texts that appear equal.

use crate::{
    lines::{contains_text, count_newlines},
    normalize::{is_invisible, normalize_text},
    work::charge_work,
};

/// Cyrillic and Greek letters, and the ASCII letter that each resembles at the same index.
const HOMOGLYPHS: [&str; 2] = [
    "аеорсухіјѕАВЕКМНОРСТХІοινΑΒΕΖΗΙΚΜΝΟΡΤΥΧ",
    "aeopcyxijsABEKMHOPCTXIoivABEZHIKMNOPTYX",
];
/// The distance from a fullwidth form to its ASCII character.
const FULLWIDTH_OFFSET: u32 = 0xfee0;
const MAX_NAMED_CHARACTERS: usize = 4;
const MAX_SEARCHED_BYTES: usize = 4 << 20;
const MAX_SEARCHED_TARGET_LINES: usize = 50;

/// Describes the characters that distinguish `actual` from `requested`, if the two appear equal. `labels` name them
/// in that order.
pub fn describe_confusion(actual: &str, requested: &str, labels: [&str; 2]) -> Option<String> {
    (compute_skeleton(actual) == compute_skeleton(requested))
        .then(|| describe_characters(actual, requested, labels))?
}

/// Describes each line of `target` that differs from a line of `text` only in invisible or look-alike characters.
pub fn list_confused_lines(text: &str, target: &str) -> Vec<String> {
    let is_plain = |text: &str| {
        text.chars()
            .all(|character| classify_character(character).is_none())
    };
    if text.len().max(target.len()) > MAX_SEARCHED_BYTES || is_plain(text) && is_plain(target) {
        return Vec::new();
    }

    let skeleton = text
        .lines()
        .map(compute_skeleton)
        .collect::<Vec<_>>()
        .join("\n");
    let describe_line = |target_line: &str| {
        charge_work(text.len() / 2);
        let needle = compute_skeleton(target_line);
        if needle.is_empty() || contains_text(text, target_line.trim_ascii()) {
            return None;
        }
        let index = count_newlines(&skeleton[..skeleton.find(&needle)?]);
        let label = format!("line {}", index + 1);
        describe_characters(
            text.lines().nth(index)?,
            target_line,
            [&label, "the target"],
        )
    };
    target
        .lines()
        .take(MAX_SEARCHED_TARGET_LINES)
        .filter_map(describe_line)
        .take(MAX_NAMED_CHARACTERS)
        .collect()
}

/// Lists the confusable characters that only one of the texts contains.
fn describe_characters(actual: &str, requested: &str, labels: [&str; 2]) -> Option<String> {
    let describe_side = |(text, other, label): (&str, &str, &str)| {
        let mut characters: Vec<char> = text.chars().collect();
        characters.sort_unstable();
        characters.dedup();
        let names: Vec<String> = characters
            .into_iter()
            .filter_map(|character| Some((character, classify_character(character)?)))
            .filter(|(character, _)| {
                text.matches(*character).count() > other.matches(*character).count()
            })
            .take(MAX_NAMED_CHARACTERS)
            .map(|(character, kind)| format!("U+{:04X} ({kind})", u32::from(character)))
            .collect();
        (!names.is_empty()).then(|| format!("{label} has {}", names.join(", ")))
    };
    let sides: Vec<String> = [
        (actual, requested, labels[0]),
        (requested, actual, labels[1]),
    ]
    .into_iter()
    .filter_map(describe_side)
    .collect();
    (!sides.is_empty()).then(|| sides.join(", and "))
}

/// Returns the kind of a character that a reader can overlook or mistake for another one.
fn classify_character(character: char) -> Option<&'static str> {
    Some(match character {
        ' '..='~' | '\t' | '\n' | '\r' => return None,
        '\u{a0}' | '\u{202f}' => "a no-break space",
        '\u{e000}'..='\u{f8ff}' | '\u{f0000}'.. => "a private-use character",
        '\u{300}'..='\u{36f}' => "a combining accent",
        '\u{2010}'..='\u{2015}' | '\u{2212}' => "a typographic dash",
        '\u{2018}'..='\u{201f}' => "a typographic quote",
        '\u{2026}' => "an ellipsis",
        _ if character.is_control() => "a control character",
        _ if character.is_whitespace() => "a non-ASCII space",
        _ if is_hidden(character) => "an invisible character",
        _ => find_ascii_homoglyph(character).map(|_| "a look-alike of an ASCII character")?,
    })
}

/// Returns whether `character` has no glyph in common fonts.
fn is_hidden(character: char) -> bool {
    is_invisible(character)
        || character.is_control()
        || matches!(
            character,
            '\u{202a}'..='\u{202e}'
                | '\u{2061}'..='\u{2069}'
                | '\u{e000}'..='\u{f8ff}'
                | '\u{fe00}'..='\u{fe0e}'
                | '\u{e0000}'..
        )
}

fn find_ascii_homoglyph(character: char) -> Option<char> {
    match character {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(character) - FULLWIDTH_OFFSET),
        '\u{37e}' => Some(';'),
        '\u{2044}' | '\u{2215}' => Some('/'),
        '\u{370}'..='\u{45f}' => {
            let mut pairs = HOMOGLYPHS[0].chars().zip(HOMOGLYPHS[1].chars());
            Some(pairs.find(|(homoglyph, _)| *homoglyph == character)?.1)
        }
        _ => None,
    }
}

/// Returns a text that is equal for all texts that appear equal.
fn compute_skeleton(text: &str) -> String {
    let visible: String = text
        .chars()
        .filter(|character| !is_hidden(*character))
        .map(|character| find_ascii_homoglyph(character).unwrap_or(character))
        .collect();
    String::from_utf8_lossy(&normalize_text(&visible)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn describe_confusion_names_code_points_of_both_texts() {
        let describe = |actual, requested| describe_confusion(actual, requested, ["a", "b"]);
        assert_eq!(
            describe("10\u{202f}AM.png", "10 \u{410}M.png").unwrap(),
            "a has U+202F (a no-break space), and b has U+0410 (a look-alike of an ASCII character)"
        );
        assert_eq!(
            describe("cafe\u{301}", "café").unwrap(),
            "a has U+0301 (a combining accent)"
        );
        assert_eq!(describe("10\u{202f}AM.png", "11 AM.png"), None);
        assert_eq!(describe("a b", "ab"), None);
        assert_eq!(HOMOGLYPHS[0].chars().count(), HOMOGLYPHS[1].len());
    }
}
