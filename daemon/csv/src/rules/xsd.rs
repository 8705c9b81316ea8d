//! Translates XML Schema regular expressions into the syntax of the `regex` crate.

use std::{iter::Peekable, str::Chars};

type Input<'a> = Peekable<Chars<'a>>;

const MAX_SUBTRACTION_DEPTH: usize = 16;
/// The supported Unicode blocks and their code point ranges.
const UNICODE_BLOCKS: [(&str, &str); 6] = [
    ("IsBasicLatin", r"\x00-\x7f"),
    ("IsLatin-1Supplement", r"\x80-\xff"),
    ("IsLatinExtended-A", r"\u0100-\u017f"),
    ("IsLatinExtended-B", r"\u0180-\u024f"),
    ("IsGreek", r"\u0370-\u03ff"),
    ("IsCyrillic", r"\u0400-\u04ff"),
];

/// Translates the XML Schema pattern `source`.
///
/// XML Schema treats `^` and `$` as literals. At the start or end of a branch they remain anchors
/// here, as schema authors intend.
pub fn translate_pattern(source: &str) -> Result<String, String> {
    let mut input = source.chars().peekable();
    let mut output = String::new();
    let mut starts_branch = true;
    while let Some(character) = input.next() {
        match character {
            '\\' => output += &translate_escape(&mut input)?,
            '[' => output += &translate_class(&mut input, 0)?,
            '.' => output += r"[^\n\r]",
            '^' if !starts_branch => output += r"\^",
            '$' if input.peek().is_some_and(|next| !matches!(next, '|' | ')')) => output += r"\$",
            _ => output.push(character),
        }
        let ends_flags = ["(?:", "(?i)", "(?i:"]
            .iter()
            .any(|prefix| output.ends_with(prefix));
        starts_branch = matches!(character, '|' | '(') || ends_flags;
    }
    Ok(output)
}

/// Translates one escape sequence. `input` starts after the backslash.
fn translate_escape(input: &mut Input) -> Result<String, String> {
    let character = input.next().ok_or("the pattern ends with a backslash")?;
    let members = match character.to_ascii_lowercase() {
        's' => r" \t\n\r",
        'w' => r"\p{L}\p{M}\p{N}\p{S}",
        'i' => r"\p{L}\p{Nl}_:",
        'c' => r"\p{L}\p{Nl}\p{M}\p{Nd}_:.\-\xb7",
        'p' if input.next_if_eq(&'{').is_some() => {
            let name: String = input
                .by_ref()
                .take_while(|character| *character != '}')
                .collect();
            if !name.starts_with("Is") {
                return Ok(format!(r"\{character}{{{name}}}"));
            }
            let block = UNICODE_BLOCKS.iter().find(|(known, _)| *known == name);
            block
                .ok_or_else(|| format!("the Unicode block `{name}` is not supported"))?
                .1
        }
        '<' | '>' => return Ok(character.into()),
        _ => return Ok(format!(r"\{character}")),
    };
    Ok(format!(
        "[{}{members}]",
        if character.is_ascii_uppercase() {
            "^"
        } else {
            ""
        }
    ))
}

/// Translates one character class.
///
/// `input` starts after the opening bracket. `depth` is the number of enclosing subtractions.
fn translate_class(input: &mut Input, depth: usize) -> Result<String, String> {
    let mut output = String::from(if input.next_if_eq(&'^').is_some() {
        "[^"
    } else {
        "["
    });
    let mut can_start_range = false;
    loop {
        let character = input.next().ok_or("a character class is not closed")?;
        let is_range = character == '-' && can_start_range && input.peek() != Some(&']');
        match character {
            ']' => return Ok(output + "]"),
            '-' if depth < MAX_SUBTRACTION_DEPTH && input.next_if_eq(&'[').is_some() => {
                let subtracted = translate_class(input, depth + 1)?;
                input
                    .next_if_eq(&']')
                    .ok_or("a subtraction must end its character class")?;
                return Ok(format!("[{output}]--{subtracted}]"));
            }
            '[' => return Err("`[` in a character class must be escaped in XML Schema".into()),
            '\\' => output += &translate_escape(input)?,
            '-' if is_range => output.push('-'),
            '-' | '&' | '~' | '^' => output.extend(['\\', character]),
            _ => output.push(character),
        }
        let is_class_escape =
            character == '\\' && output.ends_with(']') && !output.ends_with(r"\]");
        can_start_range = !is_range && !is_class_escape;
    }
}

#[cfg(test)]
mod tests {
    use crate::rules::pattern::Pattern;

    #[test]
    fn translate_pattern_follows_xml_schema_semantics() {
        for (source, valid, invalid) in [
            ("[a-z-[aeiou]]+", "xyz", "abc"),
            ("[^a-z-[0-9]]", "A", "5"),
            (r"\i\c*", "_a-1", "1a"),
            (r"\w+", "a+ü", "a_b"),
            (r"a\sb", "a b", "a\u{a0}b"),
            ("a.b", "a-b", "a\rb"),
            ("$[0-9]+", "$5", "5"),
            ("a^b", "a^b", "ab"),
            ("^a$|^b$", "b", "^b$"),
            ("[a&&b~~]+", "a&~", "c"),
            (r"[\w-.]+", "a-b.", "a b"),
            ("[+--]", ",", "."),
            (r"\p{IsBasicLatin}+", "abc", "ä"),
        ] {
            let pattern = Pattern::from_xsd(source).unwrap();
            assert!(
                pattern.is_match(valid) && !pattern.is_match(invalid),
                "{source}"
            );
        }
    }

    #[test]
    fn translate_pattern_rejects_unsupported_syntax() {
        for source in [r"\p{IsThai}", "[[:alpha:]]", "[a-z", "[a-z-[b]c]"] {
            assert!(Pattern::from_xsd(source).is_err(), "{source}");
        }
    }
}
