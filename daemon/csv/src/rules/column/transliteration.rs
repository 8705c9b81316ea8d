//! Replaces forbidden letters and punctuation with their closest ASCII spelling.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Replaces each forbidden character of `text` whose transliteration is allowed, and keeps the others.
pub fn transliterate_text(
    text: &str,
    expands_umlauts: bool,
    is_allowed: impl Fn(char) -> bool,
) -> String {
    let mut output = String::new();
    for (offset, character) in text.char_indices() {
        if character.is_ascii() || is_allowed(character) {
            output.push(character);
            continue;
        }

        let lowercase = transliterate_char(
            character.to_lowercase().next().unwrap_or(character),
            expands_umlauts,
        );
        let uppercase = lowercase.to_ascii_uppercase();
        let next = text[offset..]
            .chars()
            .nth(1)
            .filter(|next| next.is_alphabetic());
        let is_uppercase_word = next
            .or(text[..offset].chars().next_back())
            .is_some_and(char::is_uppercase);
        let preferred = match lowercase.split_at_checked(1) {
            _ if !character.is_uppercase() => lowercase,
            Some((first, rest)) if !is_uppercase_word => first.to_ascii_uppercase() + rest,
            _ => uppercase.clone(),
        };
        // `upper` keeps `ß`, so an uppercase column needs `SS`.
        let fallback = (character.is_uppercase() || character == 'ß').then_some(uppercase);
        match [Some(preferred), fallback]
            .into_iter()
            .flatten()
            .find(|spelling| spelling.chars().all(&is_allowed))
        {
            Some(spelling) => output += &spelling,
            None => output.push(character),
        }
    }
    output
}

/// Returns the spelling of a lowercase `character`, which is the character itself if none is known.
fn transliterate_char(character: char, expands_umlauts: bool) -> String {
    let spelling = match character {
        'ä' if expands_umlauts => "ae",
        'ö' if expands_umlauts => "oe",
        'ü' if expands_umlauts => "ue",
        'ß' => "ss",
        'æ' => "ae",
        'œ' => "oe",
        'ø' => "o",
        'ł' => "l",
        'đ' | 'ð' => "d",
        'þ' => "th",
        'ı' => "i",
        '‐'..='—' | '−' => "-",
        '‘' | '’' | '‚' => "'",
        '“' | '”' | '„' => "\"",
        _ if character.is_whitespace() => " ",
        _ if character.is_alphabetic() => {
            return character
                .nfkd()
                .filter(|part| !is_combining_mark(*part))
                .collect();
        }
        _ => return character.into(),
    };
    spelling.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transliterate_text_keeps_letter_case() {
        let text = "Müller MÜLLER Übel MENÜ Straße Café Łódź 1–2 ½ 東";
        assert_eq!(
            transliterate_text(text, true, |character| character.is_ascii()),
            "Mueller MUELLER Uebel MENUE Strasse Cafe Lodz 1-2 ½ 東"
        );
        assert_eq!(
            transliterate_text("Üß", false, |character| character.is_ascii_uppercase()),
            "USS"
        );
    }
}
