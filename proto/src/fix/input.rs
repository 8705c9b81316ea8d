//! The format of a CSV file: what the user specifies, and what a fix detected.

use std::{num::NonZeroU64, str::FromStr};

use serde::{Deserialize, Serialize};

/// Overrides for the detected format. A field that is `None` is detected.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InputOptions {
    pub delimiter: Option<Delimiter>,
    /// A label of the WHATWG Encoding Standard, such as `windows-1250`.
    pub encoding: Option<String>,
    pub header: Option<HeaderPosition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HeaderPosition {
    /// The 1-based record number of the header.
    Row(NonZeroU64),
    /// The file has no header, so a schema's fields are bound by position.
    Absent,
}

impl HeaderPosition {
    /// Converts the `header_row` and `no_header` arguments. `no_header` takes precedence.
    pub fn from_arguments(header_row: Option<NonZeroU64>, no_header: bool) -> Option<Self> {
        no_header
            .then_some(Self::Absent)
            .or(header_row.map(Self::Row))
    }
}

/// An ASCII byte that separates fields.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delimiter(pub u8);

impl FromStr for Delimiter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(match text.to_ascii_lowercase().as_bytes() {
            b"comma" => b',',
            b"semicolon" => b';',
            b"pipe" => b'|',
            b"space" => b' ',
            b"tab" | b"\\t" => b'\t',
            &[byte] if !byte.is_ascii_alphanumeric() && !b"\0\r\n\"".contains(&byte) => byte,
            _ => {
                return Err(format!(
                    "delimiter {text:?} is invalid: expected `tab`, or one ASCII character that is not a letter, digit, quote or line break"
                ));
            }
        }))
    }
}

/// The format in which a fix read its input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DetectedFormat {
    pub encoding: String,
    pub has_bom: bool,
    pub delimiter: char,
    /// `None` if the file has no header.
    pub header_row: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_delimiter_accepts_names_and_rejects_reserved_characters() {
        for (text, expected) in [("TAB", b'\t'), ("\\t", b'\t'), ("\t", b'\t'), (":", b':')] {
            assert_eq!(text.parse(), Ok(Delimiter(expected)));
        }
        for text in ["", ";;", "\"", "\n", "a", "§"] {
            assert!(text.parse::<Delimiter>().is_err(), "{text}");
        }
    }
}
