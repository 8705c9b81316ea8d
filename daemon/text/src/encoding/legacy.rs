//! Text in a legacy encoding. Decoding and encoding need not round-trip, so unchanged text is copied as bytes.

use std::borrow::Cow;

use encoding_rs::Encoding;

use super::{EncodingError, detect_legacy_encoding};
use crate::{
    diff,
    lines::{split_byte_lines, split_lines},
    work::charge_work,
};

const MAX_SAMPLE_BYTES: usize = 32 << 10;
const MAX_CHARACTER_BYTES: usize = 4;

/// Detects the encoding from the first lines that have non-ASCII bytes, since detection is slow.
pub fn detect_encoding(bytes: &[u8]) -> &'static Encoding {
    let lines = bytes
        .split_inclusive(|byte| *byte == b'\n')
        .filter(|line| !line.is_ascii());
    let trimmed =
        lines.flat_map(|line| &line[Encoding::ascii_valid_up_to(line).saturating_sub(80)..]);
    let sample: Vec<u8> = trimmed.take(MAX_SAMPLE_BYTES).copied().collect();
    charge_work(200 * sample.len());
    detect_legacy_encoding(&sample)
}

/// Decodes `bytes`, replacing each malformed byte with U+FFFD.
pub fn decode_text<'a>(encoding: &'static Encoding, bytes: &'a [u8]) -> Cow<'a, str> {
    let decode_characters = || {
        split_characters(encoding, bytes)
            .map(|(character, _)| character)
            .collect()
    };
    encoding
        .decode_without_bom_handling_and_without_replacement(bytes)
        .unwrap_or_else(decode_characters)
}

/// Encodes `new_text`. The characters that it keeps from `old_text` keep the bytes that they have in `old_bytes`.
pub fn encode_text(
    encoding: &'static Encoding,
    old_bytes: &[u8],
    old_text: &str,
    new_text: &str,
) -> Result<Vec<u8>, EncodingError> {
    let byte_lines = split_byte_lines(old_bytes);
    let new_lines = split_lines(new_text);
    let mut output = Vec::with_capacity(new_text.len());
    let mut copied_count = 0;
    let old_lines = split_lines(old_text);
    for hunk in diff::compute_hunks(&old_lines, &new_lines) {
        output.extend(byte_lines[copied_count..hunk.old.start].concat());
        copied_count = hunk.old.end;
        let bytes = byte_lines[hunk.old.clone()].concat();
        let new = new_lines[hunk.new].concat();
        if encoding.encode(&old_lines[hunk.old].concat()).0 == bytes {
            output.extend(encode_exactly(encoding, &new)?);
        } else {
            encode_changed_characters(encoding, &bytes, &new, &mut output)?;
        }
    }
    output.extend(byte_lines[copied_count..].concat());
    Ok(output)
}

fn encode_changed_characters(
    encoding: &'static Encoding,
    old: &[u8],
    new: &str,
    output: &mut Vec<u8>,
) -> Result<(), EncodingError> {
    let (old_characters, old_bytes): (Vec<char>, Vec<&[u8]>) =
        split_characters(encoding, old).unzip();
    let new_characters = Vec::from_iter(new.chars());
    let mut copied_count = 0;
    for hunk in diff::compute_hunks(&old_characters, &new_characters) {
        output.extend(old_bytes[copied_count..hunk.old.start].concat());
        output.extend(encode_exactly(
            encoding,
            &String::from_iter(&new_characters[hunk.new]),
        )?);
        copied_count = hunk.old.end;
    }
    output.extend(old_bytes[copied_count..].concat());
    Ok(())
}

/// Returns each character with its bytes. Where one sequence decodes to two characters, the second has no bytes.
fn split_characters<'a>(
    encoding: &'static Encoding,
    mut bytes: &'a [u8],
) -> impl Iterator<Item = (char, &'a [u8])> {
    let mut pending = None;
    std::iter::from_fn(move || {
        if let Some(character) = pending.take() {
            return Some((character, &[][..]));
        }
        charge_work(32);
        let decode_prefix = |size: usize| {
            let text =
                encoding.decode_without_bom_handling_and_without_replacement(bytes.get(..size)?)?;
            Some((size, text.chars().next()?, text.chars().nth(1)))
        };

        let (size, first, second) = (1..=MAX_CHARACTER_BYTES)
            .find_map(decode_prefix)
            .unwrap_or((1, char::REPLACEMENT_CHARACTER, None));
        pending = second;
        Some((first, bytes.split_off(..size)?))
    })
}

/// Encodes `text`. Fails on a character that `encoding` lacks or would replace with a similar one.
pub fn encode_exactly(encoding: &'static Encoding, text: &str) -> Result<Vec<u8>, EncodingError> {
    let try_encode = |text: &str| {
        let bytes = encoding.encode(text).0;
        (encoding.decode_without_bom_handling(&bytes).0 == text).then(|| bytes.into_owned())
    };
    try_encode(text).ok_or_else(|| {
        let character = text
            .chars()
            .find(|candidate| !candidate.is_ascii() && try_encode(&candidate.to_string()).is_none())
            .unwrap_or_default();
        EncodingError::UnmappableCharacter {
            character,
            encoding: encoding.name(),
        }
    })
}

#[cfg(test)]
mod tests {
    use encoding_rs::{BIG5, EUC_JP, EUC_KR, GBK, SHIFT_JIS, WINDOWS_1253};

    use super::*;

    #[test]
    fn encode_text_preserves_bytes_that_do_not_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        for encoding in [SHIFT_JIS, GBK, BIG5, EUC_JP, EUC_KR, WINDOWS_1253].repeat(50) {
            let noise: Vec<u8> = (0..20).map(|_| random.u8(0x80..)).collect();
            let build_file =
                |word: &[u8]| [&noise[..], b"\n", &noise, b" ", word, b" ", &noise].concat();
            let bytes = build_file(b"old");
            let text = decode_text(encoding, &bytes);
            assert_eq!(
                encode_text(encoding, &bytes, &text, &text.replace("old", "new")).unwrap(),
                build_file(b"new")
            );
        }
    }

    #[test]
    fn encode_exactly_rejects_lossy_mapping() {
        assert!(
            encode_exactly(SHIFT_JIS, "¥")
                .unwrap_err()
                .to_string()
                .contains("U+00A5")
        );
    }
}
