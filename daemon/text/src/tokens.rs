//! Words and tokens.

use unicode_segmentation::UnicodeSegmentation;

use crate::{Span, normalize::is_invisible, work::charge_work};

/// Returns the spans of the words and of each other visible character.
pub fn find_token_spans(text: &str) -> Vec<Span> {
    charge_work(16 * text.len());
    let mut tokens: Vec<Span> = Vec::new();
    let mut previous = ' ';
    for (position, character) in text.char_indices() {
        match tokens.last_mut() {
            _ if is_invisible(character) => {}
            Some(last) if are_in_same_word(previous, character) => {
                last.end = position + character.len_utf8()
            }
            _ => tokens.push(position..position + character.len_utf8()),
        }
        previous = character;
    }
    tokens
}

/// Returns the substring for each of `spans`.
pub fn slice_spans<'a>(text: &'a str, spans: &[Span]) -> Vec<&'a str> {
    spans.iter().map(|span| &text[span.clone()]).collect()
}

/// Returns whether `character` can be part of a word or an identifier.
pub fn is_word_char(character: char) -> bool {
    character.is_alphanumeric()
        || character == '_'
        || unicode_normalization::char::is_combining_mark(character)
}

/// Returns whether two consecutive characters belong to one word. Each Chinese character is a
/// separate word, since the script has no spaces.
fn are_in_same_word(left: char, right: char) -> bool {
    is_word_char(left)
        && is_word_char(right)
        && (left.is_ascii() && right.is_ascii()
            || String::from_iter([left, right]).split_word_bounds().count() == 1)
}

/// Returns whether `offset` is between two characters of one word.
pub fn is_inside_word(text: &str, offset: usize) -> bool {
    charge_work(8);
    text[..offset]
        .chars()
        .next_back()
        .zip(text[offset..].chars().next())
        .is_some_and(|(left, right)| are_in_same_word(left, right))
}

/// Returns the word that contains `offset`, or an empty span at a word boundary. `don't` is one
/// word.
pub fn find_enclosing_word(text: &str, offset: usize) -> Span {
    let is_at_apostrophe = |position: usize| {
        let is_letter = |character: Option<char>| character.is_some_and(char::is_alphabetic);
        let after = text[position..]
            .strip_prefix(['\'', '’'])
            .filter(|_| is_letter(text[..position].chars().next_back()));
        let before = text[..position]
            .strip_suffix(['\'', '’'])
            .filter(|_| is_letter(text[position..].chars().next()));
        after.is_some_and(|rest| is_letter(rest.chars().next()))
            || before.is_some_and(|rest| is_letter(rest.chars().next_back()))
    };

    let is_boundary = |position: &usize| {
        text.is_char_boundary(*position)
            && !is_inside_word(text, *position)
            && !is_at_apostrophe(*position)
    };
    (0..=offset).rfind(is_boundary).unwrap_or(0)
        ..(offset..text.len()).find(is_boundary).unwrap_or(text.len())
}

/// Returns whether `word` occurs in `text` between word boundaries.
pub fn contains_word(text: &str, word: &str) -> bool {
    charge_work(text.len() / 8);
    let mut occurrences = memchr::memmem::find_iter(text.as_bytes(), word);
    occurrences.any(|position| {
        !is_inside_word(text, position) && !is_inside_word(text, position + word.len())
    })
}
