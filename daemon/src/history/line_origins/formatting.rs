//! Finds the lines of a hunk that differ only in formatting: whitespace, line breaks, quotes, and the punctuation that
//! a formatter adds with a line break.

use belay_text::{
    diff::{compute_hunks, map_new_to_old},
    normalize::is_quote,
    tokens::find_token_spans,
};

/// A larger hunk is not compared by tokens.
const MAX_HUNK_BYTES: usize = 1 << 20;

pub struct ReformattedLines {
    /// For each new line, the old line in which its tokens start, if it differs only in formatting.
    pub sources: Vec<Option<usize>>,
    /// For each old line, whether it is the source of a new line, and no part of it was edited.
    pub is_old_line_kept: Vec<bool>,
    /// Whether the hunk changes nothing but formatting.
    pub is_formatting_only: bool,
}

struct Token<'a> {
    text: &'a str,
    line_index: usize,
    /// A formatter can add or remove the token at this position.
    is_optional: bool,
}

/// Compares the lines that a hunk removed with those that it added.
pub fn find_reformatted_lines(old_lines: &[&str], new_lines: &[&str]) -> ReformattedLines {
    let mut result = ReformattedLines {
        sources: vec![None; new_lines.len()],
        is_old_line_kept: vec![false; old_lines.len()],
        is_formatting_only: false,
    };
    let byte_count: usize = old_lines
        .iter()
        .chain(new_lines)
        .map(|line| line.len())
        .sum();
    if byte_count > MAX_HUNK_BYTES {
        return result;
    }

    let [old_tokens, new_tokens] = [old_lines, new_lines].map(split_tokens);
    let [old_texts, new_texts] = [&old_tokens, &new_tokens]
        .map(|tokens| tokens.iter().map(|token| token.text).collect::<Vec<_>>());
    let hunks = compute_hunks(&old_texts, &new_texts);
    let mut is_new_line_edited = vec![false; new_lines.len()];
    let mut is_old_line_edited = vec![false; old_lines.len()];
    result.is_formatting_only = true;
    for hunk in &hunks {
        for (tokens, is_edited) in [
            (&old_tokens[hunk.old.clone()], &mut is_old_line_edited),
            (&new_tokens[hunk.new.clone()], &mut is_new_line_edited),
        ] {
            for token in tokens.iter().filter(|token| !token.is_optional) {
                is_edited[token.line_index] = true;
                result.is_formatting_only = false;
            }
        }
    }

    for (token, old_index) in new_tokens
        .iter()
        .zip(map_new_to_old(&hunks, new_tokens.len()))
    {
        if let Some(old_index) = old_index {
            let source = old_tokens[old_index].line_index;
            is_new_line_edited[token.line_index] |= is_old_line_edited[source];
            result.sources[token.line_index].get_or_insert(source);
        }
    }
    for (source, is_edited) in result.sources.iter_mut().zip(is_new_line_edited) {
        if is_edited && let Some(source) = source.take() {
            is_old_line_edited[source] = true;
        }
    }
    for &source in result.sources.iter().flatten() {
        result.is_old_line_kept[source] = !is_old_line_edited[source];
    }
    result
}

fn split_tokens<'a>(lines: &[&'a str]) -> Vec<Token<'a>> {
    let mut tokens: Vec<Token> = Vec::new();
    for (line_index, line) in lines.iter().enumerate() {
        let spans = find_token_spans(line);
        for (index, span) in spans.iter().enumerate() {
            let text = &line[span.clone()];
            if matches!(text, ")" | "]" | "}")
                && let Some(previous) = tokens.last_mut().filter(|token| token.text == ",")
            {
                previous.is_optional = true;
            }
            tokens.push(Token {
                text: if text.starts_with(is_quote) {
                    "'"
                } else {
                    text
                },
                line_index,
                is_optional: match text {
                    "," | ";" | "(" | "\\" => index + 1 == spans.len(),
                    ")" => index == 0,
                    _ => false,
                },
            });
        }
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_reformatted_lines_maps_only_lines_with_the_same_tokens() {
        let find_sources = |old: &[&str], new: &[&str]| find_reformatted_lines(old, new).sources;
        assert_eq!(
            find_sources(&["f('a', b)", "x=1"], &["f(", "\"a\",", "b,", ")", "x = 2"]),
            [Some(0), Some(0), Some(0), Some(0), None]
        );
        for (old, new) in [
            ("(a + b) * c", "a + (b * c)"),
            ("f(a, b)", "f(a)"),
            ("a b", "ab"),
        ] {
            assert_eq!(find_sources(&[old], &[new]), [None], "{old} -> {new}");
        }
    }
}
