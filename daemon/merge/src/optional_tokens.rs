//! Recognizes the tokens that a formatter can add or remove without changing the meaning.

use belay_syntax::{
    Language,
    lexer::{Token, TokenClass},
};
use belay_text::tokens::is_word_char;

use crate::document::get_depth_change;

/// A parenthesis after any other word starts an argument list.
const EXPRESSION_KEYWORDS: [&str; 21] = [
    "and", "as", "assert", "async", "await", "case", "del", "elif", "else", "for", "if", "import",
    "in", "is", "not", "or", "return", "throw", "while", "with", "yield",
];

struct OpenBracket<'a> {
    text: &'a str,
    is_optional: bool,
    has_match_arms: bool,
}

/// Returns for each of `tokens` whether it is optional.
pub fn mark_optional_tokens(language: Option<Language>, text: &str, tokens: &[Token]) -> Vec<bool> {
    let mut flags = vec![false; tokens.len()];
    let Some(language) = language else {
        mark_quote_markers(text, tokens, &mut flags);
        return flags;
    };
    mark_literal_tokens(text, tokens, &mut flags);

    let indexes: Vec<usize> = (0..tokens.len())
        .filter(|index| tokens[*index].class != TokenClass::Comment)
        .collect();
    let get_text = |position: usize| {
        indexes
            .get(position)
            .map_or("", |index| &text[tokens[*index].span.clone()])
    };
    let is_rust = language == Language::Rust;
    let mut open_brackets: Vec<OpenBracket> = Vec::new();
    for (position, &index) in indexes
        .iter()
        .enumerate()
        .filter(|(_, index)| tokens[**index].class == TokenClass::Code)
    {
        let [before_previous, previous, next] = [
            position.wrapping_sub(2),
            position.wrapping_sub(1),
            position + 1,
        ]
        .map(get_text);
        let follows_arrow = [before_previous, previous] == ["=", ">"];
        let token_text = get_text(position);
        flags[index] = match token_text {
            "(" if language.is_code() && language != Language::Shell => {
                let is_call = previous.starts_with(is_word_char)
                    && !EXPRESSION_KEYWORDS.contains(&previous)
                    || matches!(previous, ")" | "]" | ">" | "." | "!") && !follows_arrow;
                !is_call
            }
            "{" => is_rust && (follows_arrow || previous == "|"),
            ")" | "]" | "}" => open_brackets
                .pop()
                .is_some_and(|bracket| bracket.is_optional),
            "," => {
                get_depth_change(next) < 0
                    || next == ">"
                    || is_rust
                        && (next == "{"
                            || open_brackets
                                .last()
                                .is_some_and(|bracket| bracket.has_match_arms))
            }
            ";" => {
                language.is_javascript_dialect()
                    && open_brackets
                        .last()
                        .is_none_or(|bracket| bracket.text != "(")
            }
            "|" => {
                language.is_javascript_dialect()
                    && (follows_arrow
                        || matches!(previous, "=" | ":" | "<" | "(" | "," | "extends"))
            }
            "\\" => text[tokens[index].span.end..].starts_with(['\r', '\n']),
            _ => false,
        };

        if get_depth_change(token_text) > 0 {
            open_brackets.push(OpenBracket {
                text: token_text,
                is_optional: flags[index],
                has_match_arms: false,
            });
        } else if [previous, token_text] == ["=", ">"]
            && let Some(bracket) = open_brackets.last_mut()
        {
            bracket.has_match_arms = true;
        }
    }
    flags
}

/// Marks the backslash of an escaped quote, and the markers that continue a comment on its next line.
fn mark_literal_tokens(text: &str, tokens: &[Token], flags: &mut [bool]) {
    let mut last_code_line = None;
    for (index, token) in tokens.iter().enumerate().skip(1) {
        let previous = &tokens[index - 1];
        if previous.class != TokenClass::Comment {
            last_code_line = Some(previous.line);
        }
        let rest = &text[token.span.start..];
        flags[index] = match token.class {
            TokenClass::String => rest.starts_with("\\\"") || rest.starts_with("\\'"),
            TokenClass::Comment
                if previous.class == TokenClass::Comment
                    && rest.starts_with(['#', '/', '*', '!']) =>
            {
                let continues_marker = flags[index - 1] && previous.span.end == token.span.start;
                continues_marker
                    || previous.line + 1 == token.line
                        && last_code_line != Some(previous.line)
                        && !rest.starts_with("*/")
                        && !rest.starts_with("/*")
            }
            _ => false,
        };
    }
}

/// Marks the `>` that continues a Markdown block quote.
fn mark_quote_markers(text: &str, tokens: &[Token], flags: &mut [bool]) {
    let mut last_quoted_line = None;
    for (index, token) in tokens.iter().enumerate() {
        if &text[token.span.clone()] == ">" && (index == 0 || tokens[index - 1].line < token.line) {
            flags[index] = last_quoted_line
                .replace(token.line)
                .is_some_and(|line| line + 1 == token.line);
        }
    }
}
