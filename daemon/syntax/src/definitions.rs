//! Recognition of lines that start a function or type definition.

use belay_text::tokens::is_word_char;

use crate::comments::strip_trailing_comment;

const DEFINITION_KEYWORDS: [&str; 9] = [
    "def", "class", "function", "fn", "func", "struct", "enum", "trait", "sub",
];
const MODIFIER_KEYWORDS: [&str; 8] = [
    "pub",
    "pub(crate)",
    "async",
    "export",
    "default",
    "const",
    "unsafe",
    "local",
];

/// Returns the keyword and name, such as `fn main`, if `line` starts a definition.
pub fn parse_definition_name(line: &str) -> Option<&str> {
    let mut rest = line.trim();
    while let Some((_, after)) = rest
        .split_once(' ')
        .filter(|(keyword, _)| MODIFIER_KEYWORDS.contains(keyword))
    {
        rest = after;
    }

    let (keyword, after) = rest.split_once(' ')?;
    let name = after
        .split(|character| !is_word_char(character) && character != '.' && character != ':')
        .next()?;
    let opens_body = strip_trailing_comment(line)
        .trim_end()
        .ends_with(['{', ':', '(', ',', ')', '}'])
        || keyword == "def";
    (DEFINITION_KEYWORDS.contains(&keyword) && name.len() > 1 && opens_body)
        .then(|| &rest[..keyword.len() + 1 + name.len()])
}
