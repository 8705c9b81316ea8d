//! Restores the line endings that a tool converted.

use belay_text::{
    diff::{compute_hunks, map_new_to_old},
    encoding::{DecodedText, TextEncoding},
    lines::{has_bare_lf, split_lines, strip_terminator},
};

use super::Damage;

/// Gives each unchanged line of `new` its terminator from `old`, and each other line that of the preceding line.
pub(super) fn restore_line_endings(old: &[u8], new: &[u8]) -> Option<(Vec<u8>, Damage)> {
    if !old.contains(&b'\r') && !new.contains(&b'\r') {
        return None;
    }
    let [old, new] = [old, new].map(|bytes| {
        let decoded = DecodedText::from_bytes(bytes);
        match decoded.encoding {
            // Lines end in the same bytes in each legacy encoding, and `Raw` preserves all others.
            TextEncoding::Legacy(_) => DecodedText::decode_with_hint(bytes, TextEncoding::Raw),
            _ => decoded,
        }
    });
    let (old_lines, old_terminators) = split_terminators(&old.text);
    let (new_lines, new_terminators) = split_terminators(&new.text);
    let old_indices = map_new_to_old(&compute_hunks(&old_lines, &new_lines), new_lines.len());

    // In any other file, a new line's terminator can be content, as in a test fixture.
    let mut is_damaged = !has_bare_lf(&old.text) && has_bare_lf(&new.text);
    let mut terminator = *old_terminators.first().filter(|first| !first.is_empty())?;
    let mut text = String::with_capacity(new.text.len());
    for ((line, new_terminator), old_index) in
        new_lines.iter().zip(new_terminators).zip(old_indices)
    {
        text += line;
        if new_terminator.is_empty() {
            break;
        }
        if let Some(index) = old_index.filter(|index| !old_terminators[*index].is_empty()) {
            terminator = old_terminators[index];
            is_damaged |= terminator != new_terminator;
        }
        text += terminator;
    }

    // In a file with mixed endings, equal lines can be misaligned. A conversion leaves only one kind.
    let is_mixed = |text: &str| text.contains("\r\n") && has_bare_lf(text);
    if !is_damaged || is_mixed(&old.text) && is_mixed(&new.text) {
        return None;
    }
    Some((new.encode_text(text).ok()?, Damage::LineEndings))
}

/// Returns the lines of `text` without their terminators, and the terminators.
fn split_terminators(text: &str) -> (Vec<&str>, Vec<&str>) {
    split_lines(text)
        .into_iter()
        .map(|line| line.split_at(strip_terminator(line).len()))
        .unzip()
}
