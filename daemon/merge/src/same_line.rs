//! Merges changes to different parts of one line, by repeating their edits in our text.
//!
//! Disjoint tokens alone do not make two edits independent. Much of the line must be unchanged on both sides, and the
//! edits must not touch each other, or be neighbors in a qualified name or a phrase.

use std::ops::Range;

use belay_syntax::lexer::TokenClass;
use belay_text::{
    Span,
    diff::{Hunk, compute_hunks},
};

use crate::{
    alignment::map_keys,
    document::{Document, count_unmatched_brackets},
};

/// More edits than this are a rewrite.
const MAX_EDITS_PER_LINE: usize = 2;
/// The number of unchanged tokens that separate two edits where no operator or bracket does.
const MIN_PHRASE_TOKENS: usize = 3;

/// Some whole lines of a document.
pub struct Excerpt<'a> {
    document: &'a Document<'a>,
    lines: Range<usize>,
    tokens: Range<usize>,
}

struct LineMerger<'a> {
    base: &'a Excerpt<'a>,
    ours: &'a Excerpt<'a>,
    theirs: &'a Excerpt<'a>,
    /// For each token of `base`, its position in `ours` and in `theirs`.
    our_images: Vec<Option<usize>>,
    their_images: Vec<Option<usize>>,
    is_prose: bool,
}

impl<'a> Excerpt<'a> {
    pub fn new(document: &'a Document<'a>, lines: Range<usize>) -> Self {
        Self {
            document,
            tokens: document.find_tokens(&lines),
            lines,
        }
    }

    pub fn get_keys(&self) -> &'a [u64] {
        &self.document.keys[self.tokens.clone()]
    }

    pub fn get_text(&self) -> &'a str {
        self.document.get_lines_text(&self.lines)
    }
}

/// Returns our text with the edits from `base` to `theirs`, or `None` if the two sides' edits are not independent.
pub fn merge_within_lines(
    base: &Excerpt,
    ours: &Excerpt,
    theirs: &Excerpt,
    is_prose: bool,
) -> Option<String> {
    let map_tokens = |other: &Excerpt| {
        let images = map_keys(base.get_keys(), other.get_keys()).into_iter();
        images
            .map(|image| Some(other.tokens.start + image?))
            .collect()
    };
    let merger = LineMerger {
        base,
        ours,
        theirs,
        our_images: map_tokens(ours),
        their_images: map_tokens(theirs),
        is_prose,
    };
    let edits = compute_hunks(base.get_keys(), theirs.get_keys());
    if edits.len() > MAX_EDITS_PER_LINE * base.lines.len() {
        return None;
    }

    let mut text = String::new();
    let mut offset = ours.document.get_line_offset(ours.lines.start);
    for edit in edits {
        let shift = |range: Range<usize>, start| range.start + start..range.end + start;
        let edit = Hunk {
            old: shift(edit.old, base.tokens.start),
            new: shift(edit.new, theirs.tokens.start),
        };
        let (span, new_text) = merger
            .move_trailing_comment(&edit)
            .or_else(|| merger.move_edit(&edit))?;
        text += ours.document.text.get(offset..span.start)?;
        text += new_text;
        offset = span.end;
    }
    Some(
        text + ours
            .document
            .text
            .get(offset..ours.document.get_line_offset(ours.lines.end))?,
    )
}

impl<'a> LineMerger<'a> {
    /// Returns the splice of our text that appends the comment which `edit` appends to a line.
    fn move_trailing_comment(&self, edit: &Hunk) -> Option<(Span, &'a str)> {
        let (base, ours, theirs) = (self.base.document, self.ours.document, self.theirs.document);
        if !edit.old.is_empty() || edit.old.start == self.base.tokens.start {
            return None;
        }
        let line_tokens = base.find_line_tokens(edit.old.start - 1);
        let first = &theirs.tokens[edit.new.start];
        let is_trailing_comment = theirs.tokens[edit.new.clone()]
            .iter()
            .all(|token| token.class == TokenClass::Comment)
            && theirs.find_line_tokens(edit.new.start - 1).end == edit.new.end
            && line_tokens.end == edit.old.start;
        if !is_trailing_comment {
            return None;
        }

        let our_line = if self.base.lines.len() == 1 && self.ours.lines.len() == 1 {
            self.ours.lines.start
        } else {
            self.check_similarity(&line_tokens, &self.our_images)?;
            ours.tokens[line_tokens
                .clone()
                .rev()
                .find_map(|index| self.get_our_image(index))?]
            .line
        };
        // Text that continues a comment would be code after a line without one.
        let our_last = ours.tokens[ours.find_tokens(&(our_line..our_line + 1))].last()?;
        if base.tokens[line_tokens.end - 1].class == TokenClass::Comment
            && our_last.class != TokenClass::Comment
        {
            return None;
        }
        let offset = ours.get_line_offset(our_line) + ours.lines[our_line].trim_end().len();
        let start = theirs.text[..first.span.start].trim_end().len();
        Some((
            offset..offset,
            &theirs.text[start..theirs.tokens[edit.new.end - 1].span.end],
        ))
    }

    /// Returns the splice of our text that makes `edit` between the same neighbors on its line.
    fn move_edit(&self, edit: &Hunk) -> Option<(Span, &'a str)> {
        let (base, ours, theirs) = (self.base.document, self.ours.document, self.theirs.document);
        let is_on_edit_line = |base_index: usize, their_index: usize| {
            self.base.tokens.contains(&base_index)
                && base.tokens[edit.old.clone()]
                    .iter()
                    .all(|token| token.line == base.tokens[base_index].line)
                && theirs.tokens[edit.new.clone()]
                    .iter()
                    .all(|token| token.line == theirs.tokens[their_index].line)
        };
        let left_count = usize::from(is_on_edit_line(
            edit.old.start.wrapping_sub(1),
            edit.new.start.wrapping_sub(1),
        ));
        let right_count = usize::from(is_on_edit_line(edit.old.end, edit.new.end));
        if left_count + right_count == 0 {
            return None;
        }

        // With its neighbors, the edit covers at least one token in each version.
        let extend_range = |range: &Range<usize>| range.start - left_count..range.end + right_count;
        let (base_tokens, their_tokens) = (extend_range(&edit.old), extend_range(&edit.new));
        let our_tokens =
            self.get_our_image(base_tokens.start)?..self.get_our_image(base_tokens.end - 1)? + 1;
        let get_span = |document: &Document, tokens: &Range<usize>| {
            document.tokens[tokens.start].span.start..document.tokens[tokens.end - 1].span.end
        };
        let our_span = get_span(ours, &our_tokens);
        let base_text = &base.text[get_span(base, &base_tokens)];
        let their_text = &theirs.text[get_span(theirs, &their_tokens)];
        let count_brackets =
            |text: &str| count_unmatched_brackets(text.matches(['(', ')', '[', ']', '{', '}']));
        if ours.text[our_span.clone()] != *base_text
            || their_text.contains('\n')
            || count_brackets(base_text) != count_brackets(their_text)
        {
            return None;
        }

        let line_tokens = base.find_line_tokens(base_tokens.start);
        self.check_similarity(&line_tokens, &self.our_images)?;
        self.check_similarity(&line_tokens, &self.their_images)?;
        let is_independent = self
            .is_separated(edit.old.start, (line_tokens.start..edit.old.start).rev())
            && self.is_separated(edit.old.start, edit.old.end..line_tokens.end);
        is_independent.then_some((our_span, their_text))
    }

    /// Returns whether our nearest edit in the direction of `neighbors` is in another syntax node than theirs at `index`.
    fn is_separated(
        &self,
        index: usize,
        mut neighbors: impl Iterator<Item = usize> + Clone,
    ) -> bool {
        let base = self.base.document;
        let mut previous: Option<(usize, usize)> = None;
        let is_unchanged = |neighbor: &usize| {
            self.get_our_image(*neighbor).is_some_and(|image| {
                previous
                    .replace((*neighbor, image))
                    .is_none_or(|(last, last_image)| {
                        last.abs_diff(*neighbor) == last_image.abs_diff(image)
                    })
            })
        };
        let between: Vec<usize> = neighbors.clone().take_while(is_unchanged).collect();
        let Some(changed_index) = neighbors.nth(between.len()) else {
            return true;
        };

        let get_class = |index: usize| base.tokens[index.min(self.base.tokens.end - 1)].class;
        let is_separator = |neighbor: &usize| {
            get_class(*neighbor) == TokenClass::Code
                && base.get_token_text(*neighbor) != "."
                && !base.is_identifier(*neighbor)
        };
        match (get_class(index), get_class(changed_index)) {
            (TokenClass::Comment, TokenClass::Comment) => between.len() >= MIN_PHRASE_TOKENS,
            (TokenClass::Comment, _) | (_, TokenClass::Comment) => true,
            _ if self.is_prose => between.len() >= MIN_PHRASE_TOKENS,
            _ => between.len() >= MIN_PHRASE_TOKENS || between.iter().any(is_separator),
        }
    }

    /// Returns `None` unless one side keeps at least a third of the base's `tokens`.
    fn check_similarity(&self, tokens: &Range<usize>, images: &[Option<usize>]) -> Option<()> {
        let kept_count = tokens
            .clone()
            .filter(|index| images[index - self.base.tokens.start].is_some())
            .count();
        (3 * kept_count >= tokens.len()).then_some(())
    }

    fn get_our_image(&self, index: usize) -> Option<usize> {
        self.our_images[index - self.base.tokens.start]
    }
}
