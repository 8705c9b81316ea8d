//! Recognizes the lines that a model writes in place of omitted content.

use belay_syntax::comments::parse_comment;

/// The nouns with which a placeholder names the omitted content.
const OMITTED_NOUNS: [&str; 22] = [
    "code",
    "content",
    "contents",
    "implementation",
    "logic",
    "methods",
    "method",
    "functions",
    "function",
    "imports",
    "fields",
    "tests",
    "lines",
    "file",
    "class",
    "body",
    "text",
    "sections",
    "document",
    "config",
    "properties",
    "cases",
];
/// The words with which a placeholder starts.
const RETENTION_WORDS: [&str; 8] = [
    "existing",
    "rest",
    "remaining",
    "previous",
    "original",
    "other",
    "keep",
    "remainder",
];
/// The phrases with which a placeholder states that content is unchanged.
const UNCHANGED_PHRASES: [&str; 6] = [
    "unchanged",
    "omitted",
    "the same",
    "same as before",
    "as before",
    "for brevity",
];

/// The kind of a placeholder line.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Placeholder {
    /// Only three dots, which can also be valid code.
    Ellipsis,
    /// A description of omitted content, such as `// ... existing code ...`.
    Descriptive,
}

/// Returns the kind of placeholder that `line` is, or `None` for ordinary content.
pub fn classify_placeholder(line: &str) -> Option<Placeholder> {
    let line = line.trim();
    let line = line.strip_prefix("pass ").map_or(
        line.trim_start_matches("\"\"\"").trim_end_matches("\"\"\""),
        str::trim_start,
    );
    if line.len() > 120 {
        return None;
    }

    let is_bracketed =
        line.starts_with(['[', '(']) && line.ends_with([']', ')']) && !line.contains("](");
    let body = parse_comment(line)
        .unwrap_or(line)
        .trim_matches(['[', ']', '(', ')', '<', '>', ' '])
        .replace('…', "...");
    if body == "..." {
        return Some(Placeholder::Ellipsis);
    } else if body == "snip" && body.len() < line.len()
        || body.starts_with("...") && body.ends_with("...") && !body.is_ascii()
    {
        return parse_comment(line).map(|_| Placeholder::Descriptive);
    }

    let has_ellipsis = body.starts_with("...") || body.ends_with("...");
    let is_delimited = parse_comment(line).is_some() || is_bracketed || body.starts_with("... ");
    let body = body.to_lowercase();
    let words: Vec<&str> = body
        .split(|character: char| !character.is_alphanumeric() && character != '_')
        .filter(|word| !word.is_empty())
        .collect();

    let starts_with_retention_word = words
        .iter()
        .find(|word| !["the", "your", "all"].contains(word))
        .is_some_and(|word| RETENTION_WORDS.contains(word));
    let has_omitted_noun = words
        .iter()
        .take(6)
        .any(|word| OMITTED_NOUNS.contains(word));

    let has_unchanged_phrase = UNCHANGED_PHRASES.iter().any(|phrase| {
        body.trim_end_matches(['.', ' ', ')']).ends_with(phrase) || body.starts_with(phrase)
    });
    let is_descriptive = match words.len() {
        0 | 13.. => false,
        _ if body.starts_with("...") && body.ends_with("...") => {
            starts_with_retention_word || has_unchanged_phrase || has_omitted_noun
        }
        _ if has_ellipsis => {
            starts_with_retention_word
                && (has_omitted_noun || words.len() <= 3 || body.starts_with("..."))
                || has_unchanged_phrase
        }
        1 => body.starts_with("unchanged"),
        2..=3 if has_omitted_noun && has_unchanged_phrase => true,
        word_count => {
            let has_stock_prefix = matches!(
                words[..],
                ["existing" | "rest" | "remaining", ..]
                    | ["keep", "existing", "code" | "logic" | "implementation", ..]
                    | ["previous" | "original", .., "here"]
            );
            let is_stock_phrase = word_count <= 5 && has_omitted_noun && has_stock_prefix;
            let has_stock_suffix = words
                .last()
                .is_some_and(|last| OMITTED_NOUNS.contains(last) || *last == "here");
            starts_with_retention_word
                && has_unchanged_phrase
                && (has_omitted_noun || words[0] == "rest")
                || is_stock_phrase && has_stock_suffix
                || body.contains("omitted for brevity")
                || body == "same as before"
        }
    };
    (is_delimited && is_descriptive).then_some(Placeholder::Descriptive)
}
