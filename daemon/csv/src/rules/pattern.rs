//! Regular expressions that a whole value must match, and the characters that they allow.

use regex::Regex;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};

use super::xsd;

#[derive(Clone)]
pub struct Pattern {
    /// The expression as shown in messages.
    source: String,
    regex: Regex,
    /// Every character that can occur in a matching value.
    alphabet: ClassUnicode,
    /// For a pattern of the form `[...]+` or `[...]*`, a lookup table of the ASCII bytes in the
    /// class. It is faster than `regex`.
    ascii_table: Option<[bool; 256]>,
}

impl Pattern {
    /// Compiles `source`, which has the syntax of the `regex` crate.
    pub fn new(source: &str) -> Result<Self, String> {
        let hir = regex_syntax::parse(source).map_err(|error| error.to_string())?;
        let regex = Regex::new(&format!("^(?:{source})$")).map_err(|error| error.to_string())?;
        let mut pattern = Self {
            source: source.into(),
            regex,
            alphabet: ClassUnicode::empty(),
            ascii_table: None,
        };
        pattern.extend_alphabet(&hir);

        if let HirKind::Repetition(repetition) = hir.kind()
            && repetition.min <= 1
            && repetition.max.is_none()
            && matches!(repetition.sub.kind(), HirKind::Class(_))
        {
            pattern.ascii_table = Some(std::array::from_fn(|byte| {
                byte < 128 && pattern.allows_char(char::from(byte as u8))
            }));
        }
        Ok(pattern)
    }

    /// Compiles `source`, which is an XML Schema regular expression.
    pub fn from_xsd(source: &str) -> Result<Self, String> {
        let pattern = Self::new(&xsd::translate_pattern(source)?)?;
        Ok(Self {
            source: source.into(),
            ..pattern
        })
    }

    /// Returns whether all of `value` matches. `value` must not be empty.
    pub fn is_match(&self, value: &str) -> bool {
        self.ascii_table
            .as_ref()
            .is_some_and(|table| value.bytes().all(|byte| table[usize::from(byte)]))
            || self.regex.is_match(value)
    }

    /// Returns whether `character` can occur anywhere in a matching value.
    pub fn allows_char(&self, character: char) -> bool {
        let ranges = self.alphabet.ranges();
        let index = ranges.partition_point(|range| range.end() < character);
        ranges
            .get(index)
            .is_some_and(|range| range.start() <= character)
    }

    pub fn describe_mismatch(&self, value: &str) -> String {
        match value
            .chars()
            .find(|character| !self.allows_char(*character))
        {
            Some(character) => format!("the character {character:?} is not allowed"),
            None => format!("the value does not match the pattern {}", self.source),
        }
    }

    fn extend_alphabet(&mut self, hir: &Hir) {
        match hir.kind() {
            HirKind::Literal(literal) => {
                for character in String::from_utf8_lossy(&literal.0).chars() {
                    self.alphabet
                        .push(ClassUnicodeRange::new(character, character));
                }
            }
            HirKind::Class(Class::Unicode(class)) => self.alphabet.union(class),
            HirKind::Class(Class::Bytes(class)) if let Some(class) = class.to_unicode_class() => {
                self.alphabet.union(&class)
            }
            other => {
                for child in other.subs() {
                    self.extend_alphabet(child);
                }
            }
        }
    }
}
