//! Detects that their version has converted its quotes or dropped its semicolons, and converts another version alike.

use belay_syntax::{
    Language,
    lexer::{Token, TokenClass},
};
use belay_text::{Span, tokens::is_word_char};

use crate::document::Document;

/// Fewer conversions than this are taken for separate edits.
const MIN_CONVERSION_COUNT: usize = 3;
/// The keywords whose body can be an empty statement.
const CONTROL_KEYWORDS: [&str; 5] = ["do", "else", "for", "if", "while"];

#[derive(Clone, Copy, Default, PartialEq)]
pub struct StyleChange {
    /// The old and the new quote character.
    quotes: Option<(char, char)>,
    drops_semicolons: bool,
}

impl StyleChange {
    /// Returns the conversions that `new` has applied to nearly all of `old`, if there are any.
    pub fn from_versions(language: Language, old: &Document, new: &Document) -> Option<Self> {
        if language != Language::Python && !language.is_javascript_dialect() {
            return None;
        }
        let is_removed = |old_count: usize, new_count: usize| {
            old_count >= MIN_CONVERSION_COUNT && 4 * new_count <= old_count
        };
        let count_literals =
            |document, quote| list_plain_literals(language, document, quote).count();
        let quotes = [('"', '\''), ('\'', '"')]
            .into_iter()
            .find(|(old_quote, new_quote)| {
                let old_count = count_literals(old, *old_quote);
                is_removed(old_count, count_literals(new, *old_quote))
                    && count_literals(new, *new_quote)
                        > count_literals(old, *new_quote) + old_count / 2
            });
        // If most of the code is gone, its semicolons are too.
        let drops_semicolons = 2 * new.tokens.len() > old.tokens.len()
            && is_removed(
                list_final_semicolons(old).count(),
                list_final_semicolons(new).count(),
            );
        Some(Self {
            quotes,
            drops_semicolons,
        })
        .filter(|change| *change != Self::default())
    }

    /// Returns the converted text of `document`, which has the same number of lines.
    pub fn convert_text(self, language: Language, document: &Document) -> String {
        let mut replacements: Vec<(usize, Option<char>)> = Vec::new();
        if let Some((old_quote, new_quote)) = self.quotes {
            let offsets = list_plain_literals(language, document, old_quote)
                .flat_map(|span| [span.start, span.end - 1]);
            replacements.extend(offsets.map(|offset| (offset, Some(new_quote))));
        }
        if self.drops_semicolons {
            replacements
                .extend(list_final_semicolons(document).map(|token| (token.span.start, None)));
        }
        replacements.sort_unstable();

        let mut text = String::with_capacity(document.text.len());
        let mut copied_len = 0;
        for (offset, character) in replacements {
            text += &document.text[copied_len..offset];
            text.extend(character);
            copied_len = offset + 1;
        }
        text + &document.text[copied_len..]
    }
}

/// Lists the string literals between two `quote` characters that contain no quote, other than JSX attributes.
fn list_plain_literals(
    language: Language,
    document: &Document,
    quote: char,
) -> impl Iterator<Item = Span> {
    // A literal of several lines is one run, so that the quotes inside it are not taken for delimiters.
    let runs = document
        .tokens
        .chunk_by(|left, right| left.class == right.class);
    runs.filter(|run| run[0].class == TokenClass::String)
        .map(|run| run[0].span.start..run[run.len() - 1].span.end)
        .filter(move |span| {
            let content = document.text[span.clone()].strip_circumfix(quote, quote);
            content.is_some_and(|content| !content.contains(['"', '\'', '\n']))
                && (language == Language::Python || !document.text[..span.start].ends_with('='))
        })
}

/// Lists JavaScript's semicolons at line ends that automatic semicolon insertion would restore.
fn list_final_semicolons<'a>(document: &'a Document) -> impl Iterator<Item = &'a Token> {
    document.optional_tokens.iter().filter(|token| {
        if document.get_text(token) != ";"
            || !document.text[token.span.end..].starts_with(['\r', '\n'])
        {
            return false;
        }
        let statement = document.lines[token.line].trim().trim_end_matches(';');
        let mut words = statement.split(|character| !is_word_char(character));
        let may_be_empty =
            statement.is_empty() || words.any(|word| CONTROL_KEYWORDS.contains(&word));
        let mut following = document.find_first_token(token.line + 1)..document.tokens.len();
        let next_line = following
            .find(|index| document.tokens[*index].class != TokenClass::Comment)
            .map_or("}", |index| {
                document.lines[document.tokens[index].line].trim_start()
            });
        // The next token can be an optional parenthesis, and can follow a comment.
        let starts_statement =
            |text: &str| text.starts_with(|character| is_word_char(character) || character == '}');
        let next_text = document.text[token.span.end..].trim_start();
        !may_be_empty
            && starts_statement(next_line)
            && (starts_statement(next_text)
                || next_text.is_empty()
                || next_text.starts_with("//")
                || next_text.starts_with("/*"))
    })
}
