//! Syntax highlighting for the dashboard.

use belay_proto::{
    RequestError,
    highlight::{HighlightClass, HighlightRequest, HighlightSpan},
};
use belay_syntax::{
    Language,
    lexer::{Token, TokenClass, split_tokens},
};

use super::Call;

const CONSTANTS: [&str; 8] = [
    "true",
    "false",
    "null",
    "nil",
    "undefined",
    "True",
    "False",
    "None",
];

/// Returns the spans in ascending order, or none if the language is unknown.
pub fn handle_highlight(
    _: &Call,
    request: HighlightRequest,
) -> Result<Vec<HighlightSpan>, RequestError> {
    let Some(language) = Language::from_path(&request.path) else {
        return Ok(Vec::new());
    };
    let tokens = split_tokens(Some(language), &request.text).into_iter();
    Ok(tokens
        .filter_map(|token| {
            Some(HighlightSpan {
                class: classify_token(language, &request.text, &token)?,
                range: token.span,
            })
        })
        .collect())
}

fn classify_token(language: Language, text: &str, token: &Token) -> Option<HighlightClass> {
    let word = &text[token.span.clone()];
    let is_member = text[..token.span.start].ends_with('.');
    Some(match token.class {
        TokenClass::Comment => HighlightClass::Comment,
        TokenClass::String => HighlightClass::String,
        _ if word.starts_with(|first: char| first.is_ascii_digit())
            || CONSTANTS.contains(&word) =>
        {
            HighlightClass::Constant
        }
        _ if !language.is_code()
            || !word.starts_with(|first: char| first.is_alphabetic() || first == '_') =>
        {
            return None;
        }
        _ if !is_member && language.is_keyword(word) => HighlightClass::Keyword,
        _ if word.starts_with(char::is_uppercase) => HighlightClass::Type,
        _ if text[token.span.end..].starts_with('(') => HighlightClass::Function,
        _ => return None,
    })
}
