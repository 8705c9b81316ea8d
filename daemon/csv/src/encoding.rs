//! Detects a file's character encoding, and converts text to and from it.

use std::{borrow::Cow, collections::BTreeSet, io::Read};

use belay_proto::RequestError;
use belay_text::encoding::detect_legacy_encoding;
use encoding_rs::{BIG5, EUC_KR, GBK, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE};

use crate::Result;

pub const UTF8_BOM: &str = "\u{feff}";
const DETECTION_CHUNK_BYTES: u64 = 1 << 20;
/// The most input that the legacy encoding detector receives.
const DETECTION_SAMPLE_BYTES: usize = 16 << 10;
/// Detection is unreliable with fewer distinct non-ASCII bytes, such as a single currency sign.
const MIN_DISTINCT_BYTE_COUNT: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    /// Only ASCII bytes, which UTF-8 and the legacy encodings share.
    Ascii,
    Utf8,
    Legacy(&'static encoding_rs::Encoding),
    /// UTF-16 on disk, and UTF-8 in memory.
    Utf16 {
        is_little_endian: bool,
    },
}

impl Encoding {
    pub const WINDOWS_1252: Self = Self::Legacy(&encoding_rs::WINDOWS_1252_INIT);

    /// Returns the encoding that `label` names. Only UTF-16 and ASCII-compatible encodings are supported.
    pub fn from_label(label: &str) -> Result<Self> {
        [label.replace('_', "-"), label.replace(['-', '_'], "")]
            .iter()
            .find_map(|label| encoding_rs::Encoding::for_label(label.as_bytes()))
            .filter(|encoding| encoding.is_ascii_compatible() || [UTF_16LE, UTF_16BE].contains(encoding))
            .map(Self::from_standard)
            .ok_or_else(|| {
                RequestError::invalid_request(format!("the input encoding {label:?} is not supported"))
                    .with_suggestion("Use a name such as utf-8, utf-16le, windows-1252, iso-8859-15, macintosh or shift_jis.")
            })
    }

    pub fn from_standard(encoding: &'static encoding_rs::Encoding) -> Self {
        if encoding == UTF_8 {
            Self::Utf8
        } else if [UTF_16LE, UTF_16BE].contains(&encoding) {
            Self::Utf16 {
                is_little_endian: encoding == UTF_16LE,
            }
        } else {
            Self::Legacy(encoding)
        }
    }

    /// Detects the encoding of a file without a BOM from its first chunk with a non-ASCII byte.
    pub fn detect_encoding(source: &mut impl Read) -> Result<Self> {
        let mut chunk = Vec::new();
        while source
            .by_ref()
            .take(DETECTION_CHUNK_BYTES)
            .read_to_end(&mut chunk)?
            > 0
            && chunk.is_ascii()
        {
            chunk.clear();
        }
        if chunk.is_empty() {
            return Ok(Self::Ascii);
        }

        // The chunk may end inside a UTF-8 sequence.
        source.take(3).read_to_end(&mut chunk)?;
        let multibyte_count = chunk
            .utf8_chunks()
            .flat_map(|run| run.valid().chars())
            .filter(|character| !character.is_ascii())
            .count();
        let invalid_count = chunk
            .utf8_chunks()
            .filter(|run| !run.invalid().is_empty())
            .count();
        if multibyte_count >= invalid_count {
            return Ok(Self::Utf8);
        }

        let non_ascii_lines = chunk
            .split_inclusive(|byte| *byte == b'\n')
            .filter(|line| !line.is_ascii());
        let sample: Vec<u8> = non_ascii_lines
            .flatten()
            .copied()
            .take(DETECTION_SAMPLE_BYTES)
            .collect();
        Ok(Self::Legacy(detect_legacy_encoding(&sample)))
    }

    /// Returns whether `bytes` decode differently in Windows-1252, and have too few distinct
    /// non-ASCII values to rule that encoding out.
    pub fn is_ambiguous(self, bytes: &[u8]) -> bool {
        let count_distinct_bytes = || {
            bytes
                .iter()
                .filter(|byte| !byte.is_ascii())
                .collect::<BTreeSet<_>>()
                .len()
        };
        matches!(self, Self::Legacy(_))
            && count_distinct_bytes() < MIN_DISTINCT_BYTE_COUNT
            && self.decode_text(bytes) != Self::WINDOWS_1252.decode_text(bytes)
    }

    /// Decodes `bytes`, or returns `None` if they are invalid in this encoding.
    #[inline]
    pub fn decode_text(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        match self {
            Self::Legacy(legacy) => {
                legacy.decode_without_bom_handling_and_without_replacement(bytes)
            }
            _ => str::from_utf8(bytes).ok().map(Into::into),
        }
    }

    /// Returns `bytes` as a string if they are valid and need no transcoding.
    pub fn borrow_as_str(self, bytes: &[u8]) -> Option<&str> {
        if matches!(self, Self::Legacy(_)) && !bytes.is_ascii() {
            return None;
        }
        match UTF_8.decode_without_bom_handling_and_without_replacement(bytes)? {
            Cow::Borrowed(text) => Some(text),
            Cow::Owned(_) => None,
        }
    }

    /// Encodes `text`, or returns `None` if the encoding lacks or substitutes any of its characters.
    pub fn encode_text(self, text: &str) -> Option<Cow<'_, [u8]>> {
        let Self::Legacy(legacy) = self else {
            return Some(text.as_bytes().into());
        };
        let (bytes, _, has_unmappable) = legacy.encode(text);
        let is_lossless = !has_unmappable
            && (legacy.is_single_byte()
                || self
                    .decode_text(&bytes)
                    .is_some_and(|decoded| decoded == text));
        is_lossless.then_some(bytes)
    }

    /// Converts in-memory `bytes` to their on-disk form, which differs only for UTF-16.
    pub fn encode_for_output(self, bytes: Vec<u8>) -> Vec<u8> {
        let Self::Utf16 { is_little_endian } = self else {
            return bytes;
        };
        let to_bytes = if is_little_endian {
            u16::to_le_bytes
        } else {
            u16::to_be_bytes
        };
        String::from_utf8_lossy(&bytes)
            .encode_utf16()
            .flat_map(to_bytes)
            .collect()
    }

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Ascii | Self::Utf8 => "utf-8",
            Self::Legacy(legacy) => legacy.name(),
            Self::Utf16 { .. } => "utf-16",
        }
    }

    /// Returns whether the ASCII `byte` can also be the second byte of a character.
    pub fn is_trail_byte(self, byte: u8) -> bool {
        byte >= 0x40
            && matches!(self, Self::Legacy(legacy) if [SHIFT_JIS, GBK, BIG5, EUC_KR].contains(&legacy))
    }

    /// Returns whether `bytes`, in a double-byte encoding, end with the first byte of a character.
    #[cold]
    pub fn ends_with_lead_byte(self, bytes: &[u8]) -> bool {
        let is_shift_jis = self == Self::Legacy(SHIFT_JIS);
        let is_lead_byte = |byte: &&u8| match **byte {
            0xa0..=0xdf | 0xfd..=0xfe => !is_shift_jis,
            other => (0x81..=0xfc).contains(&other),
        };
        // Any other byte ends a character, so the bytes after it form pairs.
        bytes.iter().rev().take_while(is_lead_byte).count() % 2 == 1
    }
}
