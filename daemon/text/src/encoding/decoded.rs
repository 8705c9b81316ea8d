//! Decodes a file's bytes to text and encodes the edited text. Unchanged text keeps its original
//! bytes.

use std::borrow::Cow;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use foldhash::{HashMap, HashSet};

use super::{
    EncodingError, MIN_EVIDENCE_BYTES, contains_nul,
    invalid_bytes::{escape_invalid_bytes, is_mostly_utf8, restore_invalid_bytes},
    legacy,
};
use crate::{size_limit::check_size_limit, work::charge_work};

/// The byte order mark.
pub const BOM: char = '\u{feff}';

/// A file's text, with the information needed to encode it again.
pub struct DecodedText<'a> {
    /// Excludes the byte order mark, unless the encoding is `Utf8WithBomAsText`.
    pub text: Cow<'a, str>,
    bytes: &'a [u8],
    bom: &'a [u8],
    pub encoding: TextEncoding,
}

/// The representation of a file's text as bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextEncoding {
    Utf8,
    /// For a diff whose target includes the byte order mark.
    Utf8WithBomAsText,
    /// Mostly UTF-8. Each invalid byte is escaped as a private-use character.
    Utf8WithInvalidBytes,
    Utf16 {
        big_endian: bool,
    },
    /// A detected encoding, which may be incorrect.
    Legacy(&'static encoding_rs::Encoding),
    /// One character per byte, as in Windows-1252, which round-trips any bytes.
    Raw,
}

impl<'a> DecodedText<'a> {
    /// Decodes `bytes` in their detected encoding.
    pub fn from_bytes(bytes: &'a [u8]) -> Self {
        Self::decode_with_hint(bytes, TextEncoding::Utf8)
    }

    /// Decodes another version of a file that was decoded as `hint`, so that equal bytes give equal text.
    pub fn decode_with_hint(bytes: &'a [u8], hint: TextEncoding) -> Self {
        charge_work(bytes.len() / 8);
        let build = |text, encoding| Self {
            text,
            bytes,
            bom: &[],
            encoding,
        };
        if hint == TextEncoding::Raw {
            return build(WINDOWS_1252.decode_without_bom_handling(bytes).0, hint);
        } else if hint != TextEncoding::Utf8WithBomAsText
            && let Some((encoding, len)) = encoding_rs::Encoding::for_bom(bytes)
            && let Some(text) =
                encoding.decode_without_bom_handling_and_without_replacement(&bytes[len..])
        {
            let is_utf16 = encoding == UTF_16LE || encoding == UTF_16BE;
            let encoding = if is_utf16 {
                TextEncoding::Utf16 {
                    big_endian: encoding == UTF_16BE,
                }
            } else {
                TextEncoding::Utf8
            };
            return Self {
                bom: &bytes[..len],
                ..build(text, encoding)
            };
        }

        let build_legacy = |encoding| {
            build(
                legacy::decode_text(encoding, bytes),
                TextEncoding::Legacy(encoding),
            )
        };

        match (
            UTF_8.decode_without_bom_handling_and_without_replacement(bytes),
            hint,
        ) {
            (Some(text), TextEncoding::Utf8WithBomAsText) => build(text, hint),
            (Some(text), _) => build(text, TextEncoding::Utf8),
            (None, TextEncoding::Legacy(encoding)) => build_legacy(encoding),
            (None, _) if is_mostly_utf8(bytes) => build(
                escape_invalid_bytes(bytes).into(),
                TextEncoding::Utf8WithInvalidBytes,
            ),
            (None, _) if contains_nul(bytes) => Self::decode_with_hint(bytes, TextEncoding::Raw),
            (None, _) => build_legacy(legacy::detect_encoding(bytes)),
        }
    }

    /// Returns whether the text contains escaped invalid bytes.
    pub fn has_invalid_bytes(&self) -> bool {
        self.encoding == TextEncoding::Utf8WithInvalidBytes
    }

    /// Returns the encoding's name if the bytes are valid in no Unicode encoding.
    pub fn get_assumed_encoding(&self) -> Option<&'static str> {
        match self.encoding {
            TextEncoding::Legacy(encoding) => Some(encoding.name()),
            TextEncoding::Raw => Some(WINDOWS_1252.name()),
            TextEncoding::Utf8WithInvalidBytes => Some(UTF_8.name()),
            _ => None,
        }
    }

    /// Returns whether the encoding is assumed from too few non-ASCII bytes.
    pub fn is_encoding_uncertain(&self) -> bool {
        let mut non_ascii_bytes = self.bytes.iter().filter(|byte| !byte.is_ascii());
        self.get_assumed_encoding().is_some()
            && non_ascii_bytes.nth(MIN_EVIDENCE_BYTES - 1).is_none()
    }

    /// Returns whether `text` has one of this document's non-ASCII lines, which confirms the encoding.
    pub fn shares_non_ascii_line(&self, text: &str) -> bool {
        let lines: HashSet<&str> = self.text.lines().filter(|line| !line.is_ascii()).collect();
        text.lines().any(|line| lines.contains(line))
    }

    /// Fails if `new_text` adds a non-ASCII character while the encoding is uncertain and not
    /// confirmed.
    pub fn check_insertion(
        &self,
        new_text: &str,
        is_confirmed: impl FnOnce() -> bool,
    ) -> Result<(), EncodingError> {
        if !self.is_encoding_uncertain() || is_confirmed() {
            return Ok(());
        }

        let mut counts: HashMap<char, isize> = HashMap::default();
        self.text
            .chars()
            .filter(|character| !character.is_ascii())
            .for_each(|character| *counts.entry(character).or_default() += 1);
        let is_added = |character: &char| {
            let count = counts.entry(*character).or_default();
            *count -= 1;
            *count < 0
        };

        let Some(added) = new_text
            .chars()
            .filter(|character| !character.is_ascii())
            .find(is_added)
        else {
            return Ok(());
        };
        Err(EncodingError::UncertainEncoding {
            character: added,
            encoding: self.get_assumed_encoding().unwrap_or_default(),
        })
    }

    /// Returns whether both have the same encoding and byte order mark.
    pub fn has_same_format(&self, other: &Self) -> bool {
        let get_format = |decoded: &Self| {
            if decoded.has_invalid_bytes() {
                TextEncoding::Utf8
            } else {
                decoded.encoding
            }
        };
        self.bom == other.bom && get_format(self) == get_format(other)
    }

    /// Returns whether the bytes are ASCII, and so valid in UTF-8 and in every legacy encoding.
    pub fn is_ascii(&self) -> bool {
        self.bytes.is_ascii()
    }

    /// Returns whether a byte order mark was removed from the text.
    pub fn has_bom(&self) -> bool {
        !self.bom.is_empty()
    }

    /// Encodes the edited `text` with the original encoding and byte order mark.
    pub fn encode_text(&self, text: String) -> Result<Vec<u8>, EncodingError> {
        let without_bom = text
            .strip_prefix(BOM)
            .filter(|_| self.has_bom())
            .unwrap_or(&text);
        match self.encoding {
            TextEncoding::Utf16 { big_endian } => {
                check_size_limit(
                    self.bytes.len(),
                    self.bom.len() + 2 * without_bom.encode_utf16().count(),
                )?;
                let units = without_bom.encode_utf16().flat_map(if big_endian {
                    u16::to_be_bytes
                } else {
                    u16::to_le_bytes
                });
                Ok(self.bom.iter().copied().chain(units).collect())
            }
            TextEncoding::Legacy(encoding) => {
                legacy::encode_text(encoding, self.bytes, &self.text, &text)
            }
            TextEncoding::Raw => legacy::encode_exactly(WINDOWS_1252, &text),
            TextEncoding::Utf8WithInvalidBytes => Ok(restore_invalid_bytes(text.as_bytes())),
            _ if self.has_bom() => Ok([self.bom, without_bom.as_bytes()].concat()),
            _ => Ok(text.into()),
        }
    }
}
