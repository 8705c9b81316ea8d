//! Repairs the bytes that an edit tool changed as a side effect, and keeps the change that the model intended.

mod characters;
mod line_endings;

use belay_text::encoding::{DecodedText, is_text};

pub use self::characters::restore_characters;
use self::line_endings::restore_line_endings;

/// A part of a file's format or content that a tool rewrote.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Damage {
    /// Characters became U+FFFD. `unrepaired_count` non-ASCII sequences are still wrong after the repair.
    ReplacedCharacters {
        unrepaired_count: usize,
    },
    Encoding,
    ByteOrderMark,
    LineEndings,
}

#[derive(Debug, PartialEq)]
pub struct RepairedContent {
    pub bytes: Vec<u8>,
    pub damages: Vec<Damage>,
}

impl Damage {
    /// Describes what the repair restored. It quotes no content.
    pub fn describe_repair(self) -> String {
        match self {
            Self::ReplacedCharacters {
                unrepaired_count: 0,
            } => "the characters that became U+FFFD".into(),
            Self::ReplacedCharacters { unrepaired_count } => format!(
                "the characters that became U+FFFD (check the edited lines: {unrepaired_count} non-ASCII sequences are still wrong)"
            ),
            Self::Encoding => "the encoding".into(),
            Self::ByteOrderMark => "the presence or absence of the byte order mark".into(),
            Self::LineEndings => "the line endings".into(),
        }
    }
}

/// Returns `new` in the format of `old`. Returns `None` if nothing is damaged, or if the edit only converts the format.
pub fn repair_damage(old: &[u8], new: &[u8]) -> Option<RepairedContent> {
    if old.is_empty() || new.is_empty() || !is_text(old) || !is_text(new) {
        return None;
    }
    let mut repaired: Option<RepairedContent> = None;
    for restore in [restore_characters, restore_encoding, restore_line_endings] {
        let current = repaired.as_ref().map_or(new, |content| &content.bytes);
        if let Some((bytes, damage)) = restore(old, current) {
            let mut damages = repaired.map_or_default(|content| content.damages);
            damages.push(damage);
            repaired = Some(RepairedContent { bytes, damages });
        }
    }
    repaired.filter(|content| {
        matches!(content.damages[0], Damage::ReplacedCharacters { .. })
            || content.bytes.trim_ascii_end() != old.trim_ascii_end()
    })
}

/// Returns `new` with the encoding and the byte order mark of `old`, if they differ and its text allows that.
fn restore_encoding(old: &[u8], new: &[u8]) -> Option<(Vec<u8>, Damage)> {
    let old = DecodedText::from_bytes(old);
    let new = DecodedText::decode_with_hint(new, old.encoding);
    let count_declarations = |text: &str| {
        let text = text.to_ascii_lowercase();
        text.matches("utf-8").count() + text.matches("utf8").count()
    };
    if old.has_same_format(&new) {
        return None;
    }

    // An assumed encoding is confirmed if both versions decode to the same non-ASCII word.
    let is_assumed = old.get_assumed_encoding().is_some() || new.get_assumed_encoding().is_some();
    if is_assumed && !shares_non_ascii_word(&old.text, &new.text) {
        return None;
    }
    let damage = match old.encoding == new.encoding {
        true => Damage::ByteOrderMark,
        false => Damage::Encoding,
    };
    // The file now declares its new encoding, so the conversion is deliberate.
    if damage == Damage::Encoding && count_declarations(&new.text) > count_declarations(&old.text) {
        return None;
    }
    // If the old encoding lacks a new character, the conversion was necessary.
    let bytes = old.encode_text(new.text.into_owned()).ok()?;
    Some((bytes, damage))
}

fn shares_non_ascii_word(left: &str, right: &str) -> bool {
    fn list_words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|character: char| character.is_ascii() && !character.is_ascii_alphabetic())
            .filter(|word| !word.is_ascii())
    }
    let words: foldhash::HashSet<&str> = list_words(left).collect();
    list_words(right).any(|word| words.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_repair(old: &[u8], new: impl AsRef<[u8]>, expected: &[u8]) {
        let repaired = repair_damage(old, new.as_ref()).expect("no repair");
        assert_eq!(
            repaired.bytes.escape_ascii().to_string(),
            expected.escape_ascii().to_string()
        );
    }

    #[test]
    fn repair_damage_restores_line_endings() {
        assert_repair(b"a\r\nb\r\n", "a\nB\nc\n", b"a\r\nB\r\nc\r\n");
        assert_repair(b"a\r\nb\r\n", "a\r\nx\nb\r\n", b"a\r\nx\r\nb\r\n");
        assert_repair(b"a\nb\n", "a\r\nB\r\n", b"a\nB\n");
        assert_repair(b"a\nb\r\nc\r\nd\n", "a\nb\nC\nd", b"a\nb\r\nC\r\nd");
    }

    #[test]
    fn repair_damage_restores_byte_order_mark_and_encoding() {
        assert_repair(
            b"\xef\xbb\xbfa\r\nb\r\n",
            "a\nB\n",
            b"\xef\xbb\xbfa\r\nB\r\n",
        );
        assert_repair(b"a\nb\n", "\u{feff}a\nB\n", b"a\nB\n");
        assert_repair(b"\xff\xfea\0\r\0\n\0", "b\n", b"\xff\xfeb\0\r\0\n\0");
        assert_repair(
            b"Pr\xfcfung der L\xe4nge\nx = 1\n",
            "Prüfung der Länge\nx = 2\n",
            b"Pr\xfcfung der L\xe4nge\nx = 2\n",
        );
    }

    #[test]
    fn repair_damage_restores_replaced_characters() {
        assert_repair(
            b"Pr\xfcfung der L\xe4nge\nf(\"Gr\xf6\xdfe\", 1)\n",
            "Pr\u{fffd}fung der L\u{fffd}nge\nf(\"Gr\u{fffd}\u{fffd}e\", 2) für\n",
            b"Pr\xfcfung der L\xe4nge\nf(\"Gr\xf6\xdfe\", 2) f\xfcr\n",
        );
        assert_repair(
            "日本語\nx = 1\n".as_bytes(),
            "日\u{fffd}\u{fffd}語\nx = 2\n",
            "日本語\nx = 2\n".as_bytes(),
        );
        // Shift_JIS, whose second bytes can be ASCII.
        let old = b"// \x83\x65\x83\x58\x83\x67\x82\xc5\x82\xb7\nx = 1\n";
        let new = String::from_utf8_lossy(old).replace('1', "2");
        assert_repair(
            old,
            new,
            b"// \x83\x65\x83\x58\x83\x67\x82\xc5\x82\xb7\nx = 2\n",
        );
    }

    #[test]
    fn repair_damage_keeps_deliberate_changes() {
        let cases: [(&[u8], &str); _] = [
            (b"a\nb\n", "a\nB é\n"),
            (b"a\r\nb\r\n", "a\nb\n"),
            (b"a\r\nb\r\n", "a\r\nB\r\n"),
            (b"a\nb\n", "a\nfixture\r\nb\n"),
            (b"\xef\xbb\xbfa\n", "a\n"),
            (b"Pr\xfcfung der L\xe4nge\n", "Prüfung der Länge\n"),
            (b"# latin-1\nder L\xe4nge\n", "# utf-8\nder Länge\n"),
            (b"c = '?'\n", "c = '\u{fffd}'\n"),
            ("é\n".as_bytes(), "é\nc = '\u{fffd}'\n"),
        ];
        for (old, new) in cases {
            assert_eq!(repair_damage(old, new.as_bytes()), None, "{new:?}");
        }
    }
}
