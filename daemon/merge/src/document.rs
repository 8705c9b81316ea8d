//! One version of a file as a sequence of tokens, from which the tokens that formatters add and remove are set apart.

use std::{hash::BuildHasher, ops::Range};

use belay_syntax::{
    Language,
    lexer::{Token, TokenClass, split_tokens},
};
use belay_text::{lines::split_lines, tokens::is_word_char};

use crate::optional_tokens::mark_optional_tokens;

pub struct Document<'a> {
    pub text: &'a str,
    pub lines: Vec<&'a str>,
    /// The tokens that formatting does not change.
    pub tokens: Vec<Token>,
    /// For each of `tokens`, a hash that ignores the style of quotes. A comment after code differs from one on its own line.
    pub keys: Vec<u64>,
    /// Trailing commas, grouping parentheses and the like.
    pub optional_tokens: Vec<Token>,
}

impl<'a> Document<'a> {
    pub fn new(language: Option<Language>, text: &'a str) -> Self {
        let all_tokens = split_tokens(language, text);
        let optional_flags = mark_optional_tokens(language, text, &all_tokens);
        let has_quote_styles = language.is_some_and(|language| {
            language.is_javascript_dialect()
                || matches!(
                    language,
                    Language::Python
                        | Language::Yaml
                        | Language::Toml
                        | Language::Ruby
                        | Language::Php
                )
        });

        let mut document = Self {
            text,
            lines: split_lines(text),
            tokens: Vec::with_capacity(all_tokens.len()),
            keys: Vec::with_capacity(all_tokens.len()),
            optional_tokens: Vec::new(),
        };
        let mut last_code_line = None;
        for (token, is_optional) in all_tokens.into_iter().zip(optional_flags) {
            if token.class != TokenClass::Comment {
                last_code_line = Some(token.line);
            }
            if is_optional {
                document.optional_tokens.push(token);
                continue;
            }
            let token_text = match &text[token.span.clone()] {
                "'" if has_quote_styles => "\"",
                token_text => token_text,
            };
            document
                .keys
                .push(foldhash::quality::FixedState::default().hash_one((
                    token.class,
                    last_code_line == Some(token.line),
                    token_text,
                )));
            document.tokens.push(token);
        }
        document
    }

    pub fn get_text(&self, token: &Token) -> &'a str {
        &self.text[token.span.clone()]
    }

    /// Returns the text of the token at `index`, or an empty string if there is none.
    pub fn get_token_text(&self, index: usize) -> &'a str {
        self.tokens
            .get(index)
            .map_or("", |token| self.get_text(token))
    }

    pub fn is_identifier(&self, index: usize) -> bool {
        self.get_token_text(index)
            .starts_with(|character: char| is_word_char(character) && !character.is_ascii_digit())
    }

    pub fn is_code(&self, index: usize) -> bool {
        self.tokens[index].class == TokenClass::Code
    }

    /// Returns the index of the first token in or after `line`.
    pub fn find_first_token(&self, line: usize) -> usize {
        self.tokens.partition_point(|token| token.line < line)
    }

    /// Returns the indexes of the tokens in `lines`.
    pub fn find_tokens(&self, lines: &Range<usize>) -> Range<usize> {
        self.find_first_token(lines.start)..self.find_first_token(lines.end)
    }

    /// Returns the indexes of the tokens in the line of the token at `index`.
    pub fn find_line_tokens(&self, index: usize) -> Range<usize> {
        let line = self.tokens[index].line;
        self.find_tokens(&(line..line + 1))
    }

    pub fn list_optional_tokens(&self, lines: &Range<usize>) -> &[Token] {
        let find_first = |line| {
            self.optional_tokens
                .partition_point(|token| token.line < line)
        };
        &self.optional_tokens[find_first(lines.start)..find_first(lines.end)]
    }

    /// Returns the optional tokens between the token at `index` and its predecessor.
    pub fn list_optional_tokens_before(&self, index: usize) -> &[Token] {
        let find_first = |offset| {
            self.optional_tokens
                .partition_point(|token| token.span.start < offset)
        };
        let start = index
            .checked_sub(1)
            .map_or(0, |previous| self.tokens[previous].span.end);
        let end = self
            .tokens
            .get(index)
            .map_or(self.text.len(), |token| token.span.start);
        &self.optional_tokens[find_first(start)..find_first(end)]
    }

    /// Returns the offset at which `line` starts, or the length of the text if it is past the end.
    pub fn get_line_offset(&self, line: usize) -> usize {
        self.lines.get(line).map_or(self.text.len(), |line| {
            line.as_ptr().addr() - self.text.as_ptr().addr()
        })
    }

    pub fn get_lines_text(&self, lines: &Range<usize>) -> &'a str {
        &self.text[self.get_line_offset(lines.start)..self.get_line_offset(lines.end)]
    }
}

/// Returns 1 for an opening bracket, -1 for a closing one, and 0 for any other token.
pub fn get_depth_change(token_text: &str) -> isize {
    match token_text {
        "(" | "[" | "{" => 1,
        ")" | "]" | "}" => -1,
        _ => 0,
    }
}

/// Returns the numbers of closing and of opening brackets among `token_texts` that have no partner.
pub fn count_unmatched_brackets<'a>(token_texts: impl Iterator<Item = &'a str>) -> (usize, usize) {
    token_texts.fold(
        (0, 0),
        |(closing_count, opening_count), text| match get_depth_change(text) {
            1 => (closing_count, opening_count + 1),
            -1 if opening_count > 0 => (closing_count, opening_count - 1),
            -1 => (closing_count + 1, opening_count),
            _ => (closing_count, opening_count),
        },
    )
}
