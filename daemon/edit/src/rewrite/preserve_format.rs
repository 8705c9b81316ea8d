//! Writes changed lines in the file's formatting: each token or space that the edit does not change
//! is copied from the file.

use belay_text::{
    Span,
    diff::{self, Hunk},
    lines::count_newlines,
    normalize::{is_quote, normalize_text},
    tokens::{find_token_spans, is_word_char, slice_spans},
};

use super::indent::IndentMapping;
use crate::{Result, limits::check_growth};

/// A text as tokens. Gap `n` is the whitespace before token `n`, and the last gap follows the last
/// token.
struct TokenizedText<'a> {
    text: &'a str,
    spans: Vec<Span>,
}

/// Applies the change from `old` to `new` to `file`, the text that `old` matched.
///
/// If `is_reflowed`, the file's line breaks are preserved between unchanged tokens.
pub fn rewrite_preserving_format(
    old: &[&str],
    new: &[&str],
    file: &str,
    terminator: &str,
    is_reflowed: bool,
    indents: &IndentMapping,
) -> Result<String> {
    let [old, new] = [old, new].map(|lines| {
        lines
            .iter()
            .flat_map(|line| [*line, "\n"])
            .collect::<String>()
    });
    let mapping = TokenMapping::new(&old, &new, file, is_reflowed);
    let token_count = mapping.new.len();

    let mut output = String::new();
    let mut next_unused_gap = 0;
    for index in 0..=token_count {
        if let Some((old_gap, file_gap)) = mapping.find_reusable_gap(index, next_unused_gap) {
            output += file_gap;
            next_unused_gap = old_gap + 1;
        } else {
            let gap = mapping.new.get_gap(index);
            let (line_breaks, indent) =
                gap.split_at(gap.rfind('\n').map_or(0, |offset| offset + 1));
            let starts_line = index < token_count && (index == 0 || !line_breaks.is_empty());
            output += &line_breaks.replace('\n', terminator);
            output += &if starts_line {
                indents.translate_indent(indent)?
            } else {
                indent.into()
            };
        }

        check_growth(file.len(), output.len())?;
        if index < token_count {
            output += mapping.choose_token(index);
        }
    }
    Ok(output)
}

/// The correspondence between the tokens of the replacement, the target and the file.
struct TokenMapping<'a> {
    old: TokenizedText<'a>,
    new: TokenizedText<'a>,
    file: TokenizedText<'a>,
    /// The token hunks from `old` to `new`.
    hunks: Vec<Hunk>,
    new_to_old: Vec<Option<usize>>,
    old_to_file: Vec<Option<usize>>,
    /// Quotes are paired, so the file's quote style is used either for all of them or for none.
    uses_file_quotes: bool,
    is_reflowed: bool,
}

impl<'a> TokenMapping<'a> {
    fn new(old: &'a str, new: &'a str, file: &'a str, is_reflowed: bool) -> Self {
        let [old, new, file] = [old, new, file].map(TokenizedText::new);
        let old_to_file = map_tokens_to_file(&old, &file);
        let hunks = diff::compute_hunks(&old.list_tokens(), &new.list_tokens());
        let new_to_old = diff::map_new_to_old(&hunks, new.len());
        let uses_file_quotes = (0..new.len()).all(|index| {
            !new.get_token(index).starts_with(is_quote) || new_to_old[index].is_some()
        });

        Self {
            old,
            new,
            file,
            hunks,
            new_to_old,
            old_to_file,
            uses_file_quotes,
            is_reflowed,
        }
    }

    /// Returns the text to write for the new token `index`: the file's, if the token is unchanged.
    fn choose_token(&self, index: usize) -> &'a str {
        self.new_to_old[index]
            .and_then(|old_index| self.old_to_file[old_index])
            .map(|file_index| self.file.get_token(file_index))
            .filter(|token| {
                self.uses_file_quotes || !token.starts_with(is_quote) || !token.is_ascii()
            })
            .unwrap_or(self.new.get_token(index))
    }

    /// Finds an old gap from `min_old_gap` on that corresponds to the new gap `index`. Returns its
    /// index and the file's text for it.
    fn find_reusable_gap(&self, index: usize, min_old_gap: usize) -> Option<(usize, &'a str)> {
        let Self { old, new, .. } = self;
        let [left, right] = map_gap(index, &self.new_to_old, old.len());
        let is_unchanged =
            |gap: usize| gap >= min_old_gap && old.get_gap(gap) == new.get_gap(index);

        // The first gap contains indentation, and the last gap does not.
        let has_same_position =
            |gap: usize| (gap == 0) == (index == 0) && (gap == old.len()) == (index == new.len());

        // An empty gap before one token does not determine the gap before another, unless that
        // token replaces it or is the new operand of the same operator.
        let adjacent_hunk = self
            .hunks
            .get(self.hunks.partition_point(|hunk| hunk.new.end < index));
        let is_comparable = left == right
            || !new.get_gap(index).is_empty()
            || index == 0
            || adjacent_hunk.is_some_and(is_substitution);
        let has_same_role = |gap: usize| {
            let follows_operator = old.is_between_operator_and_operand(gap)
                && new.is_between_operator_and_operand(index);
            let precedes_operator = old.is_between_operand_and_operator(gap)
                && new.is_between_operand_and_operator(index);
            Some(gap) == left && follows_operator || Some(gap) == right && precedes_operator
        };

        left.into_iter()
            .chain(right)
            .filter(|gap| is_unchanged(*gap) && has_same_position(*gap))
            .filter(|gap| is_comparable || has_same_role(*gap))
            .find_map(|gap| Some((gap, self.find_file_gap(gap)?)))
    }

    /// Returns the file's text for `old_gap`, if the tokens on both sides are adjacent in the file.
    fn find_file_gap(&self, old_gap: usize) -> Option<&'a str> {
        let [left, right] = map_gap(old_gap, &self.old_to_file, self.file.len());
        let file_gap = self.file.get_gap(right.filter(|_| left == right)?);
        let has_same_breaks = count_newlines(file_gap) == count_newlines(self.old.get_gap(old_gap));
        (has_same_breaks || self.is_reflowed).then_some(file_gap)
    }
}

/// Maps `gap` to another text of `token_count` tokens, once by the token on its left and once by
/// the token on its right.
fn map_gap(gap: usize, token_map: &[Option<usize>], token_count: usize) -> [Option<usize>; 2] {
    let left = gap
        .checked_sub(1)
        .map_or(Some(0), |previous| Some(token_map[previous]? + 1));
    let right = token_map.get(gap).copied().unwrap_or(Some(token_count));
    [left, right]
}

fn is_substitution(hunk: &Hunk) -> bool {
    hunk.old.len() == 1 && hunk.new.len() == 1
}

/// Maps each target token to a file token. A single misspelled token is mapped by its position.
fn map_tokens_to_file(old: &TokenizedText, file: &TokenizedText) -> Vec<Option<usize>> {
    let normalize_tokens = |tokens: &TokenizedText| {
        tokens
            .list_tokens()
            .into_iter()
            .map(normalize_text)
            .collect::<Vec<_>>()
    };
    let hunks = diff::compute_hunks(&normalize_tokens(file), &normalize_tokens(old));
    let mut file_indexes = diff::map_new_to_old(&hunks, old.len());
    for hunk in hunks.into_iter().filter(is_substitution) {
        file_indexes[hunk.new.start] = Some(hunk.old.start);
    }
    file_indexes
}

fn is_operator(character: char) -> bool {
    "=+-*/%<>&|^?:,;".contains(character)
}

/// Returns whether `character` can be the edge of an operand that may be enclosed in `brackets`.
fn is_operand(character: char, brackets: &str) -> bool {
    is_word_char(character) || is_quote(character) || brackets.contains(character)
}

impl<'a> TokenizedText<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text,
            spans: find_token_spans(text),
        }
    }

    fn len(&self) -> usize {
        self.spans.len()
    }

    fn list_tokens(&self) -> Vec<&'a str> {
        slice_spans(self.text, &self.spans)
    }

    fn get_token(&self, index: usize) -> &'a str {
        &self.text[self.spans[index].clone()]
    }

    fn is_between_operator_and_operand(&self, gap: usize) -> bool {
        self.get_adjacent_chars(gap)
            .is_some_and(|[left, right]| is_operator(left) && is_operand(right, "([{"))
    }

    fn is_between_operand_and_operator(&self, gap: usize) -> bool {
        self.get_adjacent_chars(gap)
            .is_some_and(|[left, right]| is_operand(left, ")]}") && is_operator(right))
    }

    /// Returns the first character of the token on each side of `gap`.
    fn get_adjacent_chars(&self, gap: usize) -> Option<[char; 2]> {
        let get_first_char =
            |index: usize| self.text[self.spans.get(index)?.start..].chars().next();
        Some([get_first_char(gap.checked_sub(1)?)?, get_first_char(gap)?])
    }

    fn get_gap(&self, index: usize) -> &'a str {
        let start = index
            .checked_sub(1)
            .map_or(0, |previous| self.spans[previous].end);
        let end = self
            .spans
            .get(index)
            .map_or(self.text.len(), |span| span.start);
        &self.text[start..end]
    }
}
