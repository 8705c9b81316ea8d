//! Conversion between a file's bytes and text, and detection of its encoding.

mod decoded;
mod invalid_bytes;
mod legacy;

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

pub use self::{
    decoded::{BOM, DecodedText, TextEncoding},
    invalid_bytes::{escape_invalid_bytes, restore_invalid_bytes, unescape_invalid_byte},
};
use crate::size_limit::SizeLimitError;

/// With fewer non-ASCII bytes than this, the detected encoding is too uncertain to write new text in.
pub const MIN_EVIDENCE_BYTES: usize = 16;

/// The length of the prefix that git searches for NUL bytes.
const BINARY_SAMPLE_BYTES: usize = 8000;

/// The reason why a text cannot be written in a file's encoding.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EncodingError {
    #[error(
        "cannot insert `{character}`: the file is not valid UTF-8 and has too few non-ASCII bytes to confirm its assumed encoding, {encoding}"
    )]
    UncertainEncoding {
        character: char,
        encoding: &'static str,
    },
    #[error("the file's assumed encoding, {encoding}, has no `{character}` (U+{:04X})", u32::from(*character))]
    UnmappableCharacter {
        character: char,
        encoding: &'static str,
    },
    #[error(transparent)]
    TooLarge(#[from] SizeLimitError),
}

/// A file's text as the engines read it, for a caller to copy targets from.
pub struct DisplayText<'a> {
    /// Invalid bytes are replaced with U+FFFD.
    pub text: Cow<'a, str>,
    /// The name of the assumed encoding, if the bytes are valid in no Unicode encoding.
    pub assumed_encoding: Option<&'static str>,
}

impl<'a> DisplayText<'a> {
    /// Decodes `bytes` in their detected encoding.
    pub fn from_bytes(bytes: &'a [u8]) -> Self {
        let decoded = DecodedText::from_bytes(bytes);
        let assumed_encoding = decoded.get_assumed_encoding();
        let text = if decoded.has_invalid_bytes() {
            String::from_utf8_lossy(bytes)
        } else {
            decoded.text
        };
        Self {
            text,
            assumed_encoding,
        }
    }
}

/// Returns the text of [`DisplayText::from_bytes`].
pub fn decode_for_display(bytes: &[u8]) -> Cow<'_, str> {
    DisplayText::from_bytes(bytes).text
}

/// Returns whether `bytes` have a byte order mark or pass git's test for a text file.
pub fn is_text(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_some() || !contains_nul(bytes)
}

/// Returns whether git treats `bytes` as a binary file.
pub fn contains_nul(bytes: &[u8]) -> bool {
    memchr::memchr(0, &bytes[..bytes.len().min(BINARY_SAMPLE_BYTES)]).is_some()
}

/// Returns the most likely encoding of `bytes`, which have no BOM and are not valid UTF-8.
///
/// `bytes` may be a prefix of the file. The result is a statistical guess, so callers must report it to the user.
pub fn detect_legacy_encoding(bytes: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, false);
    detector.guess(None, Utf8Detection::Deny)
}

#[cfg(test)]
mod tests {
    use encoding_rs::{GBK, SHIFT_JIS, WINDOWS_1250, WINDOWS_1252};

    use super::*;

    #[test]
    fn detect_legacy_encoding_identifies_common_encodings() {
        for (encoding, text) in [
            (SHIFT_JIS, "; 画面の設定を保存します\n"),
            (GBK, "# 这是一个配置文件，请不要修改\n"),
            (WINDOWS_1250, "Příliš žluťoučký kůň úpěl ďábelské ódy\n"),
            (WINDOWS_1252, "Grüße aus Köln, für die Bücher\n"),
        ] {
            assert_eq!(detect_legacy_encoding(&encoding.encode(text).0), encoding);
        }
    }
}
