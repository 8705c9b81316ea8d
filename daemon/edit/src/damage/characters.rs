//! Restores the characters that a tool replaced with U+FFFD, usually by reading a legacy encoding as UTF-8.
//!
//! Such a tool preserves every ASCII byte, so two versions are aligned with each non-ASCII run taken as one symbol.

use std::{borrow::Cow, ops::Range};

use belay_text::{
    diff::{compute_hunks, map_new_to_old},
    encoding::{DecodedText, TextEncoding},
    lines::split_byte_lines,
};
use foldhash::HashMap;
use memchr::memmem;

use super::Damage;

const REPLACEMENT: &str = "\u{fffd}";
/// The symbol for any non-ASCII run.
const RUN_SYMBOL: u8 = 0x80;

/// A version as tokens, each of which is one ASCII byte or a maximal run of other bytes.
struct Tokens<'a> {
    tokens: Vec<&'a [u8]>,
    /// One for each token.
    symbols: Vec<u8>,
}

/// Returns `new` with the bytes of `old` in place of each U+FFFD that stands for them, or `None` if there is none.
pub fn restore_characters(old: &[u8], new: &[u8]) -> Option<(Vec<u8>, Damage)> {
    let count_replacements = |bytes| memmem::find_iter(bytes, REPLACEMENT).count();
    if count_replacements(new) <= count_replacements(old) || str::from_utf8(new).is_err() {
        return None;
    }
    let legacy_encoding = match DecodedText::from_bytes(old).encoding {
        TextEncoding::Legacy(encoding) => Some(encoding),
        TextEncoding::Utf16 { .. } => return None,
        _ => None,
    };

    let [old, new] = [old, new].map(Tokens::new);
    let moved_runs = old.index_invalid_runs();
    let mut bytes = Vec::new();
    let (mut restored_count, mut unrepaired_count) = (0, 0);
    for (index, old_index) in align_tokens(&old, &new).into_iter().enumerate() {
        let token = new.tokens[index];
        if token.is_ascii() {
            bytes.extend(token);
            continue;
        }

        let text = String::from_utf8_lossy(token);
        let original = old_index
            .map(|old_index| old.tokens[old_index])
            .filter(|original| is_damaged_copy(original, &text))
            .or_else(|| *moved_runs.get(&new.build_context(index))?);
        if let Some(original) = original {
            restored_count += usize::from(original != token);
            bytes.extend(original);
        } else if let Some((encoded, _, false)) =
            legacy_encoding.map(|encoding| encoding.encode(&text))
        {
            bytes.extend(&*encoded);
        } else {
            unrepaired_count +=
                usize::from(legacy_encoding.is_some() || text.contains(REPLACEMENT));
            bytes.extend(token);
        }
    }
    (restored_count > 0).then_some((bytes, Damage::ReplacedCharacters { unrepaired_count }))
}

impl<'a> Tokens<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let tokens: Vec<&[u8]> = bytes
            .chunk_by(|left, right| !left.is_ascii() && !right.is_ascii())
            .collect();
        let symbols = tokens
            .iter()
            .map(|token| token[0].min(RUN_SYMBOL))
            .collect();
        Self { tokens, symbols }
    }

    /// Returns the token at `index` and its two neighbors, as a tool that reads UTF-8 shows them.
    fn build_context(&self, index: usize) -> String {
        let range = index.saturating_sub(1)..(index + 2).min(self.tokens.len());
        String::from_utf8_lossy(&self.tokens[range].concat()).into_owned()
    }

    /// Maps the context of each run that is not UTF-8 to that run, or to `None` if different runs have the context.
    fn index_invalid_runs(&self) -> HashMap<String, Option<&'a [u8]>> {
        let mut runs = HashMap::default();
        for (index, &token) in self.tokens.iter().enumerate() {
            if str::from_utf8(token).is_err() {
                let run = runs.entry(self.build_context(index)).or_insert(Some(token));
                *run = run.filter(|other| *other == token);
            }
        }
        runs
    }

    /// Returns each line as a tool that reads UTF-8 shows it, and the index of each line's first token and of the end.
    fn split_lines(&self) -> (Vec<String>, Vec<usize>) {
        let mut starts = vec![0];
        let mut lines = Vec::new();
        for symbols in split_byte_lines(&self.symbols) {
            let start = starts[lines.len()];
            let bytes = self.tokens[start..start + symbols.len()].concat();
            lines.push(String::from_utf8_lossy(bytes.trim_ascii_end()).into_owned());
            starts.push(start + symbols.len());
        }
        (lines, starts)
    }
}

/// Returns the index in `old` of each token of `new`. Lines are aligned first, and then the tokens between equal lines.
fn align_tokens(old: &Tokens, new: &Tokens) -> Vec<Option<usize>> {
    let (old_lines, old_starts) = old.split_lines();
    let (new_lines, new_starts) = new.split_lines();
    let mut old_indices = vec![None; new.tokens.len()];
    let mut align_lines = |old_range: Range<usize>, new_range: Range<usize>| {
        let (old_start, new_start) = (old_starts[old_range.start], new_starts[new_range.start]);
        let old_symbols = &old.symbols[old_start..old_starts[old_range.end]];
        let new_symbols = &new.symbols[new_start..new_starts[new_range.end]];
        if new_symbols.contains(&RUN_SYMBOL) {
            let hunks = compute_hunks(old_symbols, new_symbols);
            for (offset, old_offset) in map_new_to_old(&hunks, new_symbols.len())
                .into_iter()
                .enumerate()
            {
                old_indices[new_start + offset] =
                    old_offset.map(|old_offset| old_start + old_offset);
            }
        }
    };

    let hunks = compute_hunks(&old_lines, &new_lines);
    for (new_line, old_line) in map_new_to_old(&hunks, new_lines.len())
        .into_iter()
        .enumerate()
    {
        if let Some(old_line) = old_line {
            align_lines(old_line..old_line + 1, new_line..new_line + 1);
        }
    }
    for hunk in hunks {
        align_lines(hunk.old, hunk.new);
    }
    old_indices
}

/// Returns whether `text` is the run `original`, with U+FFFD in place of any of its characters.
fn is_damaged_copy(original: &[u8], text: &str) -> bool {
    let original = match String::from_utf8_lossy(original) {
        Cow::Borrowed(original) if text.contains(REPLACEMENT) => original,
        decoded => return decoded == text,
    };
    // A character becomes at most one U+FFFD for each of its bytes.
    let mut parts = text.split(char::REPLACEMENT_CHARACTER);
    let max_lost_bytes = 4 * text.matches(REPLACEMENT).count();
    let kept_bytes: usize = parts.clone().map(str::len).sum();
    let middle = original
        .strip_prefix(parts.next().unwrap_or_default())
        .and_then(|rest| rest.strip_suffix(parts.next_back().unwrap_or_default()));
    (kept_bytes + 1..=kept_bytes + max_lost_bytes).contains(&original.len())
        && middle.is_some_and(|middle| {
            parts
                .try_fold(middle, |rest, part| Some(rest.split_once(part)?.1))
                .is_some()
        })
}
