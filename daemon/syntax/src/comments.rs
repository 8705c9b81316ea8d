//! Recognition of single-line comments in any common language.

/// A marker precedes each of its own prefixes, so that the longest one matches.
const COMMENT_MARKERS: [&str; 12] = [
    "{/*", "<!--", "///", "//!", "//", "/**", "/*", "*", "#", "--", ";;", "%",
];

/// Returns the comment's text if the whole line is a comment.
pub fn parse_comment(line: &str) -> Option<&str> {
    let line = line.trim();
    let marker = COMMENT_MARKERS
        .iter()
        .find(|marker| line.starts_with(**marker))?;
    let body = &line[marker.len()..];
    // `#include`, `*pointer` and `--count` are code.
    let is_comment =
        marker.contains('/') || body.is_empty() || body.starts_with([' ', '\t', '.', '…', '/']);
    is_comment.then(|| {
        body.trim_end_matches('}')
            .trim_end_matches("*/")
            .trim_end_matches("-->")
            .trim()
    })
}

/// Returns `line` without its trailing comment.
pub fn strip_trailing_comment(line: &str) -> &str {
    let is_outside_string = |offset: &usize| {
        ['"', '\'', '`'].iter().all(|quote_char| {
            line[..*offset]
                .matches(*quote_char)
                .count()
                .is_multiple_of(2)
        })
    };
    let starts = [" //", "\t//", " # ", " /*"]
        .into_iter()
        .filter_map(|marker| line.find(marker));
    &line[..starts.filter(is_outside_string).min().unwrap_or(line.len())]
}
