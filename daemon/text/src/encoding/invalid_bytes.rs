//! A reversible representation of invalid UTF-8 bytes as private-use characters.

/// An invalid byte is represented by this code point plus its value.
const INVALID_BYTE_BASE: u32 = 0x10_ff00;

/// Decodes UTF-8, replacing each invalid byte with a private-use character.
pub fn escape_invalid_bytes(bytes: &[u8]) -> String {
    let escape_byte = |byte: &u8| char::from_u32(INVALID_BYTE_BASE + u32::from(*byte));
    bytes
        .utf8_chunks()
        .flat_map(|chunk| {
            chunk
                .valid()
                .chars()
                .chain(chunk.invalid().iter().filter_map(escape_byte))
        })
        .collect()
}

/// Reverses [`escape_invalid_bytes`] for the UTF-8 bytes of any part of its result.
pub fn restore_invalid_bytes(text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        chunk
            .valid()
            .chars()
            .for_each(|character| match unescape_invalid_byte(character) {
                Some(byte) => bytes.push(byte),
                None => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
            });
        bytes.extend(chunk.invalid());
    }
    bytes
}

/// Returns the invalid byte that `character` represents, if any.
pub fn unescape_invalid_byte(character: char) -> Option<u8> {
    u32::from(character)
        .checked_sub(INVALID_BYTE_BASE)
        .map(|byte| byte as u8)
}

/// Returns whether `bytes` can be escaped reversibly, and have at least as many valid non-ASCII
/// characters as invalid bytes.
pub fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let mut valid_count = 0;
    let mut invalid_count = 0;
    for chunk in bytes.utf8_chunks() {
        if chunk
            .valid()
            .contains(|character| unescape_invalid_byte(character).is_some())
        {
            return false;
        }
        valid_count += chunk
            .valid()
            .chars()
            .filter(|character| !character.is_ascii())
            .count();
        invalid_count += chunk.invalid().len();
    }
    valid_count >= invalid_count
}
