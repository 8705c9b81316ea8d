//! Splits a text into words and single symbols, and tells code from comments and strings.
//!
//! It needs no valid input. A construct that it misreads, such as a regular expression, affects at most its own line.

use belay_text::{Span, lines::expand_to_lines, tokens::is_word_char, work::charge_work};

use crate::{Language, MAX_PARSED_BYTES};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TokenClass {
    Code,
    /// A part of a comment, including its markers.
    Comment,
    /// A part of a string literal, including its quotes and the whitespace inside its lines.
    String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub span: Span,
    /// 0-based.
    pub line: usize,
    pub class: TokenClass,
}

struct Lexer<'a> {
    text: &'a str,
    language: Option<Language>,
    tokens: Vec<Token>,
    line: usize,
}

/// Returns the tokens of `text`. Without a `language`, all of them are code.
pub fn split_tokens(language: Option<Language>, text: &str) -> Vec<Token> {
    charge_work(16 * text.len());
    let mut lexer = Lexer {
        text,
        language,
        tokens: Vec::with_capacity(text.len() / 4),
        line: 0,
    };
    lexer.push_tokens(0..text.len());
    lexer.tokens
}

/// Returns the spans of the string literals in `range`, clipped to it. A literal has one span for each of its lines.
pub fn list_literal_spans(language: Language, text: &str, range: &Span) -> Vec<Span> {
    let lexed = if text.len() <= MAX_PARSED_BYTES {
        0..text.len()
    } else {
        expand_to_lines(text, range)
    };

    let mut lexer = Lexer {
        text: &text[lexed.clone()],
        language: Some(language),
        tokens: Vec::new(),
        line: 0,
    };
    let start = lexer.skip_to(range.start - lexed.start);
    charge_work(lexed.len() + 16 * range.len());
    lexer.push_tokens(start..range.end - lexed.start);

    let mut spans: Vec<Span> = Vec::new();
    for token in lexer.tokens {
        let start = (lexed.start + token.span.start).max(range.start);
        let end = (lexed.start + token.span.end).min(range.end);
        match spans.last_mut() {
            _ if token.class != TokenClass::String || start >= end => {}
            Some(last) if last.end == start => last.end = end,
            _ => spans.push(start..end),
        }
    }
    spans
}

impl Lexer<'_> {
    /// Consumes the tokens that start in `range`, and the rest of a literal that does.
    fn push_tokens(&mut self, range: Span) {
        let mut offset = range.start;
        while offset < range.end {
            offset = match self.find_literal(offset) {
                Some((class, end)) => {
                    while offset < end {
                        offset = self.push_token(offset, class);
                    }
                    offset
                }
                None => self.push_token(offset, TokenClass::Code),
            };
        }
    }

    /// Returns the start of the comment or the string that contains `target`, or else `target`.
    fn skip_to(&self, target: usize) -> usize {
        let mut offset = 0;
        while offset < target {
            offset = match self.find_literal(offset) {
                Some((_, end)) if end > target => return offset,
                Some((_, end)) => end,
                None => offset + 1,
            };
        }
        target
    }

    /// Consumes the token or the whitespace at `start`, and returns its end.
    fn push_token(&mut self, start: usize, class: TokenClass) -> usize {
        let rest = &self.text[start..];
        let measure_run = |is_member: fn(char) -> bool| {
            rest.find(|character| !is_member(character))
                .unwrap_or(rest.len())
        };
        let first = rest.chars().next().unwrap_or_default();
        let len = match first {
            '\n' => {
                self.line += 1;
                return start + 1;
            }
            _ if first.is_whitespace() => {
                let len = measure_run(|character| character.is_whitespace() && character != '\n');
                let is_at_line_edge =
                    rest[len..].starts_with('\n') || self.text[..start].ends_with('\n');
                if class != TokenClass::String || is_at_line_edge {
                    return start + len;
                }
                len
            }
            _ if is_word_char(first) => measure_run(is_word_char),
            _ => first.len_utf8(),
        };
        self.tokens.push(Token {
            span: start..start + len,
            line: self.line,
            class,
        });
        start + len
    }

    /// Returns the class and the end of the comment or the string that starts at `start`, if one does.
    fn find_literal(&self, start: usize) -> Option<(TokenClass, usize)> {
        use Language::*;

        let rest = &self.text.as_bytes()[start..];
        let language = self.language.filter(|_| b"#/\"'`".contains(&rest[0]))?;
        let find_end = |delimiter: &str, skipped_len: usize| {
            self.text[start + skipped_len..]
                .find(delimiter)
                .map(|index| start + skipped_len + index + delimiter.len())
        };
        let has_hash_comments = matches!(language, Python | Ruby | Shell | Toml | Yaml);
        let follows_space = || start == 0 || self.text.as_bytes()[start - 1].is_ascii_whitespace();
        let line_comment = || {
            Some((
                TokenClass::Comment,
                find_end("\n", 0).unwrap_or(self.text.len()),
            ))
        };

        let end = match rest {
            [b'#', ..] if has_hash_comments && (language == Python || follows_space()) => {
                return line_comment();
            }
            [b'/', b'/', ..] if !has_hash_comments => return line_comment(),
            [b'/', b'*', ..] if !has_hash_comments => {
                return Some((TokenClass::Comment, find_end("*/", 2)?));
            }
            [b'"', b'"', b'"', ..] => find_end("\"\"\"", 3)?,
            [b'\'', b'\'', b'\'', ..] if matches!(language, Python | Toml) => find_end("'''", 3)?,
            [b'`', ..] if language == Go => find_end("`", 1)?,
            [b'`', ..] if language.is_javascript_dialect() => {
                start + measure_string(rest, usize::MAX, true)?
            }
            // Any other apostrophe in Rust starts a lifetime.
            [b'\'', second, ..] if language == Rust => {
                start + measure_string(rest, if *second == b'\\' { 12 } else { 3 }, false)?
            }
            [b'"' | b'\'', ..] => start + measure_string(rest, usize::MAX, false)?,
            _ => return None,
        };
        Some((TokenClass::String, end))
    }
}

/// Returns the length of the string literal whose opening quote starts `bytes`, if it has at most `max_len` bytes.
fn measure_string(bytes: &[u8], max_len: usize, is_multiline: bool) -> Option<usize> {
    let mut index = 1;
    while index < max_len.min(bytes.len()) {
        match bytes[index] {
            b'\\' => index += 2,
            b'\n' if !is_multiline => break,
            byte if byte == bytes[0] => return Some(index + 1),
            _ => index += 1,
        }
    }
    charge_work(index);
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_tokens(language: Language, text: &str, class: TokenClass) -> String {
        let tokens = split_tokens(Some(language), text)
            .into_iter()
            .filter(|token| token.class == class);
        tokens.map(|token| &text[token.span]).collect()
    }

    #[test]
    fn split_tokens_separates_comments_and_strings_from_code() {
        let python = "a = 'x # \\' y' # it's\nb = '''1\n  2'''";
        assert_eq!(
            list_tokens(Language::Python, python, TokenClass::Code),
            "a=b="
        );
        assert_eq!(
            list_tokens(Language::Python, python, TokenClass::String),
            "'x # \\' y''''12'''"
        );
        assert_eq!(
            list_tokens(
                Language::Rust,
                "f::<'a, 'b>('\"'); /* c */",
                TokenClass::Code
            ),
            "f::<'a,'b>();"
        );
    }
}
