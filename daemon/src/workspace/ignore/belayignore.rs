//! Translates `.belayignore` to gitignore syntax. It adds `{a,b}` alternatives, takes an unclosed
//! `[` literally, and ignores all trailing whitespace.

/// A line with more expansions than this excludes a superset instead: see [`translate_line`].
const MAX_EXPANSION_COUNT: usize = 4096;

/// Returns the gitignore patterns that are equivalent to the `.belayignore` file `content`.
pub fn translate_to_gitignore(content: &[u8]) -> Vec<u8> {
    let content = content
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(content);
    let lines = content
        .split(|byte| *byte == b'\n')
        .filter(|line| !line.starts_with(b"#"));
    lines
        .flat_map(translate_line)
        .collect::<Vec<_>>()
        .join(&b'\n')
}

/// Returns one gitignore pattern for each combination of the alternatives in `line`.
fn translate_line(line: &[u8]) -> Vec<Vec<u8>> {
    let trimmed = line.trim_ascii_end();
    let line = if trimmed.ends_with(b"\\") {
        line.get(..=trimmed.len()).unwrap_or(line)
    } else {
        trimmed
    };
    let (negation, pattern) = line.split_at(usize::from(line.starts_with(b"!")));
    let tokens = split_tokens(pattern);
    if !tokens.contains(&&b"{"[..]) {
        return vec![[negation, &tokens.concat()].concat()];
    }

    // A slash in any alternative anchors all of them. The prefix also keeps a leading `!` or `#`
    // literal.
    let anchor: &[u8] = match pattern.strip_suffix(b"/").unwrap_or(pattern) {
        [b'/', ..] => b"",
        body if body.contains(&b'/') => b"/",
        _ => b"**/",
    };
    let expansions = match expand_braces(&tokens, negation.is_empty()) {
        Ok(expansions) => expansions,
        Err(ExpansionError::Unbalanced) => vec![tokens.concat()],
        Err(ExpansionError::TooMany) if !negation.is_empty() => Vec::new(),
        Err(ExpansionError::TooMany) => {
            let prefix = tokens
                .split(|token| *token == b"{")
                .next()
                .unwrap_or_default();
            vec![[&prefix.concat(), &b"*"[..]].concat()]
        }
    };
    expansions
        .iter()
        .map(|expansion| [negation, anchor, expansion].concat())
        .collect()
}

/// Splits `pattern` into escape sequences, character classes and single bytes.
fn split_tokens(mut pattern: &[u8]) -> Vec<&[u8]> {
    let mut tokens = Vec::new();
    let mut has_unclosed_class = false;
    while let Some(first) = pattern.first() {
        let token_len = match first {
            b'\\' => pattern.len().min(2),
            b'[' if !has_unclosed_class => {
                let start = if matches!(pattern.get(1), Some(b'!' | b'^')) {
                    3
                } else {
                    2
                };
                let end = pattern.iter().skip(start).position(|byte| *byte == b']');
                has_unclosed_class = end.is_none();
                end.map_or(1, |end| start + end + 1)
            }
            _ => 1,
        };
        let (token, rest) = pattern.split_at(token_len);
        tokens.push(if token == b"[" { b"\\[" } else { token });
        pattern = rest;
    }
    tokens
}

enum ExpansionError {
    Unbalanced,
    TooMany,
}

/// Expands each `{a,b}` group in `tokens`.
///
/// Empty alternatives count only if `keep_empty`, so that a negated line never re-includes more
/// than it lists.
fn expand_braces(tokens: &[&[u8]], keep_empty: bool) -> Result<Vec<Vec<u8>>, ExpansionError> {
    type Expansions = Vec<Vec<u8>>;
    let mut current = vec![Vec::new()];
    // For each open brace: the expansions before it, and its finished alternatives.
    let mut groups: Vec<(Expansions, Expansions)> = Vec::new();
    for &token in tokens {
        match (token, groups.last_mut()) {
            (b"{", _) => groups.push((
                std::mem::replace(&mut current, vec![Vec::new()]),
                Vec::new(),
            )),
            (b",", Some((_, alternatives))) => {
                alternatives.extend(std::mem::replace(&mut current, vec![Vec::new()]))
            }
            (b"}", _) => {
                let (prefixes, mut alternatives) =
                    groups.pop().ok_or(ExpansionError::Unbalanced)?;
                alternatives.append(&mut current);
                alternatives.retain(|alternative| keep_empty || !alternative.is_empty());
                if prefixes.len() * alternatives.len() > MAX_EXPANSION_COUNT {
                    return Err(ExpansionError::TooMany);
                }
                for prefix in &prefixes {
                    current.extend(
                        alternatives
                            .iter()
                            .map(|alternative| [&prefix[..], alternative].concat()),
                    );
                }
            }
            _ => current
                .iter_mut()
                .for_each(|expansion| expansion.extend_from_slice(token)),
        }
    }
    if groups.is_empty() {
        Ok(current)
    } else {
        Err(ExpansionError::Unbalanced)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn translate_converts_extensions_to_gitignore_syntax() {
        for (line, expected) in [
            ("*.{pem,key}", "**/*.pem\n**/*.key"),
            ("{a,b/c}", "/a\n/b/c"),
            ("/{a,b{1,2}}/", "/a/\n/b1/\n/b2/"),
            (".env{,.local}", "**/.env\n**/.env.local"),
            ("!.env{,.example}", "!**/.env.example"),
            ("{!a,#b}", "**/!a\n**/#b"),
            ("\\{a,b\\}", "\\{a,b\\}"),
            ("[{]a,b", "[{]a,b"),
            ("{a,b", "**/{a,b"),
            ("a[b", "a\\[b"),
            ("\u{feff}a \t\r", "a"),
            ("a\\ \r", "a\\ "),
            ("# {a,b}", ""),
            (&format!("key{}", "{a,b}".repeat(40)), "**/key*"),
        ] {
            assert_eq!(
                String::from_utf8(translate_to_gitignore(line.as_bytes())).unwrap(),
                expected,
                "{line}"
            );
        }
    }
}
