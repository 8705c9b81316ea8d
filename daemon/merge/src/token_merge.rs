//! Carries one hunk of our change over to their version by its tokens.

use std::{
    cell::OnceCell,
    ops::{Range, RangeInclusive},
};

use belay_syntax::Language;
use belay_text::lines::{get_indent, is_blank, strip_terminator};
use itertools::Itertools;

use crate::{
    Adaptation, ThreeWayDiff,
    alignment::Aligner,
    document::Document,
    import_order::merge_reordered_imports,
    imports::ImportList,
    indentation::Reindentation,
    moved_lines::MovedLines,
    region::{RegionError, RegionMapper, find_anchor_tokens},
    replacement::Replacement,
    rewrap::{Rewrapping, extend_to_paragraphs, find_file_widths, is_fence},
    same_line::{Excerpt, merge_within_lines},
};

/// The number of lines by which a hunk can grow to reach line breaks that both versions have.
const MAX_EXTENSION_LINES: usize = 100;
/// The operators beside which parentheses change the order of evaluation.
const BINDING_OPERATORS: [char; 6] = ['*', '/', '%', '.', '!', '-'];

pub struct TokenMerger<'a> {
    diff: &'a ThreeWayDiff<'a>,
    base: &'a Document<'a>,
    ours: &'a Document<'a>,
    theirs: &'a Document<'a>,
    language: Option<Language>,
    is_prose: bool,
    aligner: Aligner<'a>,
    pub file_reindentation: Reindentation,
    /// Set if the whole file is prose that was rewrapped.
    file_rewrapping: Option<Rewrapping>,
    file_widths: OnceCell<Option<RangeInclusive<usize>>>,
    /// The base's lines that open or close a code block.
    fence_lines: OnceCell<Vec<usize>>,
    /// `None` for another file, in which a few equal lines prove nothing.
    moved_lines: Option<OnceCell<MovedLines>>,
}

impl<'a> TokenMerger<'a> {
    pub fn new(
        diff: &'a ThreeWayDiff<'a>,
        [base, ours, theirs]: [&'a Document<'a>; 3],
        language: Option<Language>,
        is_prose: bool,
        is_other_file: bool,
    ) -> Self {
        let aligner = Aligner::new(base, theirs, is_other_file);
        let line_pairs = aligner
            .line_pairs
            .iter()
            .map(|(base_line, their_line)| (base.lines[*base_line], theirs.lines[*their_line]));
        let file_reindentation = Reindentation::from_file(line_pairs);
        Self {
            diff,
            base,
            ours,
            theirs,
            language,
            is_prose,
            aligner,
            file_reindentation,
            file_rewrapping: is_prose
                .then(|| Rewrapping::from_versions(&base.lines, &theirs.lines))
                .flatten(),
            file_widths: OnceCell::new(),
            fence_lines: OnceCell::new(),
            moved_lines: (!is_other_file).then(OnceCell::new),
        }
    }

    /// Merges our hunks with `hunk_indexes`, and the neighbors that share their lines in their version.
    pub fn merge_hunks(&self, hunk_indexes: Range<usize>) -> Option<Replacement> {
        if self.language.is_some_and(Language::is_code)
            && self.moved_lines.is_some()
            && let Some(replacement) = merge_reordered_imports(self.diff, hunk_indexes.clone())
        {
            return Some(replacement);
        }
        let hunks = &self.diff.our_hunks[hunk_indexes.clone()];
        let lines = hunks[0].old.start..hunks[hunks.len() - 1].old.end;
        let replacement = self.merge_region(hunk_indexes.clone(), lines.clone());
        if replacement
            .as_ref()
            .is_some_and(|replacement| !replacement.adaptations.contains(&Adaptation::SameLineEdit))
        {
            return replacement;
        }
        self.merge_import_list(hunk_indexes.clone(), &lines)
            .or(replacement)
            .or_else(|| self.merge_moved_lines(hunk_indexes, lines))
    }

    /// Merges our hunk at `index`, which their diff has too. A deletion there can be the source of a move.
    pub fn merge_common_hunk(&self, index: usize) -> Option<Replacement> {
        if !self.diff.our_hunks[index].new.is_empty() {
            return None;
        }
        self.merge_hunks(index..index + 1).filter(|replacement| {
            replacement.adaptations.contains(&Adaptation::ImportList)
                || !replacement.adaptations.contains(&Adaptation::SameLineEdit)
                    && self.diff.is_added_only_by_theirs(&replacement.their_lines)
        })
    }

    fn merge_moved_lines(
        &self,
        hunk_indexes: Range<usize>,
        base_lines: Range<usize>,
    ) -> Option<Replacement> {
        let moved_lines = self
            .moved_lines
            .as_ref()?
            .get_or_init(|| MovedLines::new(self.diff));
        Some(Replacement {
            their_lines: moved_lines.map_lines(self.diff, &base_lines)?,
            text: self
                .ours
                .get_lines_text(&self.diff.map_to_ours(&hunk_indexes, &base_lines))
                .into(),
            hunk_indexes,
            base_lines,
            conflict: None,
            adaptations: vec![Adaptation::Move],
        })
    }

    fn merge_region(
        &self,
        mut hunk_indexes: Range<usize>,
        mut lines: Range<usize>,
    ) -> Option<Replacement> {
        let (base, theirs) = (self.base, self.theirs);
        let alignment = self
            .aligner
            .align_tokens(&find_anchor_tokens(base, &lines))?;
        let mapper = RegionMapper {
            base,
            theirs,
            alignment,
        };
        let max_len = lines.len() + MAX_EXTENSION_LINES;
        let their_lines = loop {
            lines = match mapper.map_lines(&lines) {
                Ok(their_lines) if self.has_lost_next_blank_line(&lines, &their_lines) => {
                    lines.start..lines.end + 1
                }
                Ok(their_lines) if !self.is_rewrapped(&lines, &their_lines) => {
                    break their_lines;
                }
                Ok(their_lines) => match extend_to_paragraphs(&base.lines, &lines) {
                    paragraphs if paragraphs == lines || paragraphs.len() > max_len => {
                        break their_lines;
                    }
                    paragraphs => paragraphs,
                },
                Err(_) if lines.len() >= max_len => return None,
                Err(RegionError::ExtendStart) if lines.start > 0 => lines.start - 1..lines.end,
                Err(RegionError::ExtendEnd) if lines.end < base.lines.len() => {
                    lines.start..lines.end + 1
                }
                Err(_) => return None,
            };
            self.diff
                .include_touched_hunks(&mut hunk_indexes, &mut lines);
        };

        let base_excerpt = Excerpt::new(base, lines.clone());
        let our_excerpt = Excerpt::new(self.ours, self.diff.map_to_ours(&hunk_indexes, &lines));
        let their_excerpt = Excerpt::new(theirs, their_lines.clone());
        let reindentation = self.find_reindentation(&mapper, &lines, our_excerpt.get_text())?;
        if count_binding_parentheses(theirs, &their_lines, true)
            > count_binding_parentheses(base, &lines, false)
        {
            return None;
        }

        let mut adaptations = Vec::from_iter(mapper.alignment.is_moved.then_some(Adaptation::Move));
        adaptations
            .extend((reindentation != Reindentation::default()).then_some(Adaptation::Indentation));
        let mut text = if base_excerpt.get_keys() == their_excerpt.get_keys() {
            adaptations.extend(
                (!self.has_same_layout(&lines, &their_lines)).then_some(Adaptation::Formatting),
            );
            reindentation.translate_text(our_excerpt.get_text())
        } else if our_excerpt.get_keys() == their_excerpt.get_keys() {
            their_excerpt.get_text().into()
        } else {
            adaptations.push(Adaptation::SameLineEdit);
            reindentation.translate_text(&merge_within_lines(
                &base_excerpt,
                &our_excerpt,
                &their_excerpt,
                self.is_prose,
            )?)
        };
        if let Some(rewrapping) = self.find_rewrapping(&lines, &their_lines) {
            let fence_lines = self
                .fence_lines
                .get_or_init(|| base.lines.iter().positions(|line| is_fence(line)).collect());
            let is_fenced = fence_lines.partition_point(|line| *line < lines.start) % 2 == 1;
            text = rewrapping.fill_paragraphs(is_fenced, &text)?;
        }
        Some(Replacement {
            hunk_indexes,
            base_lines: lines,
            their_lines,
            text,
            conflict: None,
            adaptations,
        })
    }

    fn merge_import_list(
        &self,
        mut hunk_indexes: Range<usize>,
        lines: &Range<usize>,
    ) -> Option<Replacement> {
        self.language.filter(|language| language.is_code())?;
        let base_list = ImportList::find_enclosing(self.base, lines)?;
        let mut base_lines = base_list.lines.clone();
        self.diff
            .include_touched_hunks(&mut hunk_indexes, &mut base_lines);
        let our_list = base_list.find_counterpart(self.ours)?;
        let their_list = base_list.find_counterpart(self.theirs)?;
        if base_lines != base_list.lines
            || self.diff.map_to_ours(&hunk_indexes, &base_lines) != our_list.lines
        {
            return None;
        }

        let text = base_list.merge_lists((&our_list, self.ours), (&their_list, self.theirs))?;
        Some(Replacement {
            hunk_indexes,
            base_lines,
            their_lines: their_list.lines,
            text,
            conflict: None,
            adaptations: vec![Adaptation::ImportList],
        })
    }

    /// Returns how the base's `lines` were reindented, or `None` if that changed their meaning.
    fn find_reindentation(
        &self,
        mapper: &RegionMapper,
        lines: &Range<usize>,
        our_text: &str,
    ) -> Option<Reindentation> {
        let (base, theirs) = (self.base, self.theirs);
        // Returns the line of the token at `index` in both versions, if the token starts both.
        let pair_lines = |index: usize| {
            let image = mapper.alignment.map_token(index)?;
            let starts_line = |document: &Document, index: usize| {
                index == 0 || document.tokens[index - 1].line < document.tokens[index].line
            };
            (starts_line(base, index) && starts_line(theirs, image)).then(|| {
                (
                    base.lines[base.tokens[index].line],
                    theirs.lines[theirs.tokens[image].line],
                )
            })
        };
        let tokens = base.find_tokens(lines);
        let reference = tokens.clone().find_map(pair_lines).or_else(|| {
            let our_indent = our_text
                .lines()
                .find(|line| !line.trim().is_empty())
                .map(get_indent);
            let previous = tokens
                .start
                .checked_sub(1)
                .and_then(|index| pair_lines(base.find_line_tokens(index).start));
            let neighbors = [pair_lines(tokens.end), previous].into_iter().flatten();
            neighbors.max_by_key(|(line, _)| Some(get_indent(line)) == our_indent)
        });
        let reindentation = reference.map_or_else(
            || self.file_reindentation.clone(),
            |(old, new)| self.file_reindentation.with_shift(old, new),
        );

        if self
            .language
            .is_some_and(Language::has_significant_indentation)
        {
            // A line that continues an expression can be indented in any way.
            let continues_expression = |index: usize| {
                let line = base.tokens[index].line;
                let previous = base.lines[line.saturating_sub(1)].trim_end();
                !base.is_code(index)
                    || previous.ends_with([',', '\\', '(', '[', '{'])
                    || !base.is_identifier(index)
                    || matches!(
                        base.get_token_text(index),
                        "and" | "or" | "for" | "if" | "else"
                    ) && !base.lines[line].contains(':')
            };
            let is_consistent = |index: usize| {
                pair_lines(index).is_none_or(|(old, new)| {
                    reindentation.translate_indent(old) == get_indent(new)
                        || continues_expression(index)
                })
            };
            let is_first_continued = tokens
                .clone()
                .find(|index| pair_lines(*index).is_some())
                .is_some_and(continues_expression);
            if !is_first_continued && !tokens.clone().all(is_consistent) {
                return None;
            }
        }
        Some(reindentation)
    }

    /// Returns whether a formatter has removed the blank line after a block's header, which our change can replace.
    fn has_lost_next_blank_line(&self, lines: &Range<usize>, their_lines: &Range<usize>) -> bool {
        let is_blank_at =
            |document: &Document, line: usize| document.lines.get(line).map(|text| is_blank(text));
        self.base
            .get_lines_text(lines)
            .trim_end()
            .ends_with(['{', ':'])
            && is_blank_at(self.base, lines.end) == Some(true)
            && is_blank_at(self.theirs, their_lines.end) == Some(false)
    }

    /// Returns how the file, or else the paragraphs at the base's `lines`, were rewrapped.
    fn find_rewrapping(
        &self,
        lines: &Range<usize>,
        their_lines: &Range<usize>,
    ) -> Option<Rewrapping> {
        if !self.is_rewrapped(lines, their_lines) {
            return None;
        }
        let rewrapping = self.file_rewrapping.clone().or_else(|| {
            Rewrapping::from_versions(
                &self.base.lines[lines.clone()],
                &self.theirs.lines[their_lines.clone()],
            )
        })?;
        let file_widths = self
            .file_widths
            .get_or_init(|| find_file_widths(&self.theirs.lines));
        Some(rewrapping.narrow_widths(file_widths.as_ref()))
    }

    fn is_rewrapped(&self, lines: &Range<usize>, their_lines: &Range<usize>) -> bool {
        self.file_rewrapping.is_some() || self.is_prose && !self.has_same_layout(lines, their_lines)
    }

    /// Returns whether the lines are equal except for indentation.
    fn has_same_layout(&self, lines: &Range<usize>, their_lines: &Range<usize>) -> bool {
        let trim_line = |line: &&'a str| strip_terminator(line).trim_start();
        self.base.lines[lines.clone()]
            .iter()
            .map(trim_line)
            .eq(self.theirs.lines[their_lines.clone()].iter().map(trim_line))
    }
}

/// Counts the optional parentheses in `lines` beside an operator. A formatter puts the ones that it adds at a line's end or start.
fn count_binding_parentheses(
    document: &Document,
    lines: &Range<usize>,
    is_inline_only: bool,
) -> usize {
    let is_binding = |token: &&belay_syntax::lexer::Token| {
        let (before, after) = (
            &document.text[..token.span.start],
            &document.text[token.span.end..],
        );
        if after.trim_start().starts_with("//") || after.trim_start().starts_with("/*") {
            return false;
        }
        match document.get_text(token) {
            "(" => {
                before.trim_end().ends_with(BINDING_OPERATORS)
                    && !(is_inline_only && after.starts_with(['\r', '\n']))
            }
            ")" => {
                after.trim_start().starts_with(BINDING_OPERATORS)
                    && !(is_inline_only && before.ends_with(char::is_whitespace))
            }
            _ => false,
        }
    };
    document
        .list_optional_tokens(lines)
        .iter()
        .filter(is_binding)
        .count()
}
