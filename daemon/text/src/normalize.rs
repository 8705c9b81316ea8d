//! Removes formatting from text for comparison: whitespace is dropped, and quotes, dashes and
//! accented letters each get one representation.

use crate::{
    Span,
    encoding::{DecodedText, unescape_invalid_byte},
    work::charge_work,
};

/// The distance between the checkpoints from which a normalized offset is mapped to the source
/// text.
const CHECKPOINT_INTERVAL_BYTES: usize = 256;

/// Normalized bytes with a mapping to their source text.
pub struct NormalizedText {
    pub bytes: Vec<u8>,
    /// Pairs of a normalized offset and its source offset.
    offset_checkpoints: Vec<(usize, usize)>,
}

/// Returns the normalized bytes of `text`.
pub fn normalize_text(text: &str) -> Vec<u8> {
    let mut normalized = Vec::with_capacity(text.len());
    append_normalized(text, &mut normalized);
    normalized
}

impl NormalizedText {
    /// Normalizes `text` and records the checkpoints.
    pub fn new(text: &str) -> Self {
        let mut bytes = Vec::with_capacity(text.len());
        let mut offset_checkpoints = Vec::new();
        let mut offset = 0;
        while offset < text.len() {
            let end = text.ceil_char_boundary(offset + CHECKPOINT_INTERVAL_BYTES);
            offset_checkpoints.push((bytes.len(), offset));
            append_normalized(&text[offset..end], &mut bytes);
            offset = end;
        }
        Self {
            bytes,
            offset_checkpoints,
        }
    }

    /// Maps a normalized `span` to `text`. Returns `None` if it splits the bytes of one source
    /// character.
    pub fn map_to_source(&self, text: &str, span: Span) -> Option<Span> {
        let first = self.locate_character(text, span.start);
        let last = self.locate_character(text, span.end - 1);
        (first.0.start == span.start && last.0.end == span.end).then_some(first.1.start..last.1.end)
    }

    /// Returns the normalized span and the source span of the character that produced the
    /// normalized byte `offset`.
    fn locate_character(&self, text: &str, offset: usize) -> (Span, Span) {
        let (mut normalized_offset, source_offset) = self.offset_checkpoints[self
            .offset_checkpoints
            .partition_point(|(normalized_offset, _)| *normalized_offset <= offset)
            - 1];
        for (relative, character) in text[source_offset..].char_indices() {
            let start = normalized_offset;
            normalize_char(character, |emitted| normalized_offset += emitted.len_utf8());
            if normalized_offset > offset {
                return (
                    start..normalized_offset,
                    source_offset + relative..source_offset + relative + character.len_utf8(),
                );
            }
        }
        (normalized_offset..normalized_offset, text.len()..text.len())
    }
}

/// Appends the normalized bytes of `text` to `normalized`.
pub fn append_normalized(text: &str, normalized: &mut Vec<u8>) {
    charge_work(24 + text.len());
    if !text.is_ascii() {
        charge_work(4 * text.len());
        return text.chars().for_each(|character| {
            normalize_char(character, |character| {
                normalized.extend(character.encode_utf8(&mut [0; 4]).as_bytes())
            })
        });
    }

    // This loop is branchless, because the positions of whitespace are unpredictable.
    let mut buffer = [0; 256];
    for chunk in text.as_bytes().chunks(255) {
        let mut len = 0u8;
        for byte in chunk {
            let (mapped, increment) = ASCII_TABLE[usize::from(*byte)];
            buffer[usize::from(len)] = mapped;
            len = len.wrapping_add(increment);
        }
        normalized.extend_from_slice(&buffer[..len.into()]);
    }
}

/// For each ASCII byte, its normalized byte and its normalized length, which is 0 or 1.
const ASCII_TABLE: [(u8, u8); 256] = {
    let mut table = [(0, 0); 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = (
            if byte == b'"' { b'\'' } else { byte },
            !matches!(byte, b' ' | b'\t'..=b'\r') as u8,
        );
        byte += 1;
    }
    table
};

fn normalize_char(character: char, mut emit: impl FnMut(char)) {
    match character {
        _ if is_invisible(character) => {}
        _ if is_quote(character) => emit('\''),
        _ if character.is_ascii() => emit(character),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => emit('-'),
        '\u{2026}' => "...".chars().for_each(emit),
        _ if unescape_invalid_byte(character).is_some() => emit(char::REPLACEMENT_CHARACTER),
        _ => unicode_normalization::char::decompose_canonical(character, emit),
    }
}

/// Returns whether `character` is a straight or typographic quote.
pub fn is_quote(character: char) -> bool {
    matches!(character, '\'' | '"' | '\u{2018}'..='\u{201f}')
}

/// Returns whether `character` is whitespace or has no width.
pub fn is_invisible(character: char) -> bool {
    character.is_whitespace()
        || matches!(
            character,
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}'
        )
}

/// Returns whether two files differ only in formatting, including the punctuation that formatters
/// add and remove.
pub fn is_formatting_change(old: &[u8], new: &[u8]) -> bool {
    let [old, new] = [old, new].map(|bytes| normalize_text(&DecodedText::from_bytes(bytes).text));
    let is_significant = |byte: &&u8| !b",;()\\".contains(byte);
    old.iter()
        .filter(is_significant)
        .eq(new.iter().filter(is_significant))
}
