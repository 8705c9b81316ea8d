//! Matches the target byte for byte, apart from line terminators.

use std::borrow::Cow;

use belay_proto::{ErrorCode, RequestError};
use belay_text::{
    Span,
    lines::{
        contains_text, convert_terminators, detect_terminator, expand_to_lines, get_indent,
        has_bare_lf, is_blank,
    },
    work::charge_work,
};

use super::{Match, Matcher, TargetVariant, boundaries::adjust_boundaries, find_occurrences};
use crate::{MatchMode, Result, buffer::Splice, limits::MAX_OCCURRENCES};

impl Matcher<'_> {
    /// Finds the only exact occurrence that the edit's hints allow. Several are an error.
    pub fn find_exact_match(&self, variant: &TargetVariant) -> Result<Option<Match>> {
        let Some(span) = self.disambiguate_spans(self.find_exact_spans(variant), variant)? else {
            return Ok(None);
        };

        if self.edit.mode == MatchMode::Auto && self.needs_indenting(&span, variant) {
            return self
                .rewrite_span(span, variant)
                .map(|matched| Some(Match { cost: 0, ..matched }));
        }

        let mut splice = self.build_literal_splice(span.clone(), variant);
        let boundary_note = (self.edit.mode == MatchMode::Auto)
            .then(|| adjust_boundaries(self.text, &mut splice, variant))
            .flatten();
        let mut matched = Match::new_exact(span.clone(), splice.trim_common_ends(self.text));
        matched.normalizations.extend(
            (self.text[span] != variant.target).then(|| "with the file's line endings".into()),
        );
        matched.normalizations.extend(boundary_note.map(Into::into));
        Ok(Some(matched))
    }

    /// Tries the alternative parses of a hunk, which are accepted only on an exact match.
    pub(super) fn find_exact_hunk_variant(&self, variant: &TargetVariant) -> Result<Option<Match>> {
        let text_pairs = self
            .edit
            .hunk
            .iter()
            .flat_map(|hunk| &hunk.variants)
            .filter(|_| variant.notes.is_empty());
        let mut variants = text_pairs.map(|(old, new)| TargetVariant {
            target: old.into(),
            replacement: new.into(),
            notes: Vec::new(),
            ..*variant
        });

        let matched = variants
            .find_map(|variant| self.find_exact_match(&variant).transpose())
            .transpose()?;
        Ok(matched.map(|matched| Match {
            normalizations: vec!["with line prefixes that the diff omitted".into()],
            ..matched
        }))
    }

    /// Lists the exact occurrences in order. An occurrence at the hinted line excludes all others.
    fn find_exact_spans(&self, variant: &TargetVariant) -> Vec<Span> {
        let is_whole_lines = |span: &Span| {
            let ends_line = span.end == self.text.len() || self.text[..span.end].ends_with('\n');
            (span.start == 0 || self.text[..span.start].ends_with('\n')) && ends_line
        };

        let is_valid = |span: &Span| {
            !self.splits_terminator(span) && (!variant.is_whole_lines || is_whole_lines(span))
        };

        let hinted_span = variant.line.map(|line| {
            self.buffer
                .map_original_offset(self.buffer.find_original_line_start(line))
        });
        let hinted_span = hinted_span
            .filter(|offset| self.text[*offset..].starts_with(&*variant.target))
            .map(|offset| offset..offset + variant.target.len());
        if let Some(span) = hinted_span.filter(is_valid) {
            return vec![span];
        }

        let mut spans = Vec::new();
        for target in self.list_terminator_variants(&variant.target) {
            let occurrences =
                find_occurrences(self.get_searched_text().as_bytes(), target.as_bytes());
            let occurrences = occurrences
                .map(|offset| self.to_absolute_span(offset..offset + target.len()))
                .take_while(|span| span.start < self.search_range.end);
            spans.extend(occurrences.filter(is_valid));
        }
        spans.sort_by_key(|span| span.start);
        if self.edit.mode == MatchMode::Auto && spans.iter().any(|span| !self.splits_word(span)) {
            spans.retain(|span| !self.splits_word(span));
        }
        spans
    }

    /// Returns whether the replacement's following lines need reindenting.
    ///
    /// A single-line target matches without its full indentation, and then the replacement may lack
    /// the same amount.
    fn needs_indenting(&self, span: &Span, variant: &TargetVariant) -> bool {
        const DEDENT_PREFIXES: [&str; 10] = [
            "}", ")", "]", "</", "end", "else", "elif", "except", "finally", "case",
        ];
        let Some(second_line) = variant
            .replacement
            .lines()
            .nth(1)
            .filter(|_| !variant.target.trim_end().contains('\n'))
        else {
            return false;
        };

        let line = &self.text[expand_to_lines(self.text, span)];
        let file_indent = get_indent(line).len();
        let target_indent = get_indent(&variant.target).len();
        if file_indent == target_indent || line.trim() != variant.target.trim() {
            return false;
        }

        let iter_following_lines = || {
            variant
                .replacement
                .lines()
                .skip(1)
                .filter(|line| !is_blank(line))
        };

        let opens_block = variant
            .replacement
            .lines()
            .next()
            .is_some_and(|first_line| first_line.trim_end().ends_with([':', '{', '(', '[']));
        let second_indent = get_indent(second_line).len();
        let closes_block = DEDENT_PREFIXES
            .iter()
            .any(|prefix| second_line.trim_start().starts_with(prefix));

        let is_underindented = !is_blank(second_line)
            && !closes_block
            && (second_indent == target_indent || opens_block && second_indent <= file_indent);
        let repeats_target =
            iter_following_lines().any(|line| line.trim_end() == variant.target.trim_end());
        repeats_target
            || is_underindented && !(opens_block && second_indent > file_indent)
            || target_indent > 0
                && iter_following_lines().all(|line| get_indent(line).len() == target_indent)
    }

    /// Finds all non-overlapping occurrences of the target. More than `max_count` are an error.
    pub fn find_all_matches(&self, variant: &TargetVariant, max_count: usize) -> Result<Vec<Span>> {
        let mut spans: Vec<Span> = Vec::new();
        let terminator_variants = self.list_terminator_variants(&variant.target);
        for target in &terminator_variants {
            let occurrences =
                memchr::memmem::find_iter(self.get_searched_text().as_bytes(), target.as_bytes());
            let occurrences = occurrences
                .map(|offset| self.to_absolute_span(offset..offset + target.len()))
                .take_while(|span| span.start < self.search_range.end);
            spans.extend(
                occurrences
                    .filter(|span| !self.splits_terminator(span))
                    .take(max_count + 1 - spans.len()),
            );
            charge_work(self.text.len() / 8 + 100 * spans.len());
            if spans.len() > max_count {
                let message =
                    format!("the edits of this file replace over {MAX_OCCURRENCES} occurrences");
                return Err(RequestError::new(ErrorCode::TooLarge, message)
                    .with_suggestion("Split them into several requests with line_range."));
            }
        }

        if terminator_variants.len() > 1 {
            spans.sort_by_key(|span| span.start);
            spans.dedup_by(|later, earlier| later.start < earlier.end);
        }
        Ok(self.filter_by_context(spans))
    }

    /// Replaces `span` with the replacement, converted to the file's line terminator unless the
    /// edit changes terminators.
    pub fn build_literal_splice(&self, span: Span, variant: &TargetVariant) -> Splice {
        let TargetVariant {
            target,
            replacement,
            ..
        } = variant;
        let is_true_for_either =
            |predicate: fn(&str) -> bool| predicate(target) || predicate(replacement);
        let changes_terminators = is_true_for_either(|text| text.contains("\r\n"))
            && is_true_for_either(has_bare_lf)
            && self.text[span.clone()] == **target;
        let is_verbatim = changes_terminators || !replacement.contains('\n');
        let text = if is_verbatim {
            replacement.clone()
        } else {
            convert_terminators(replacement, detect_terminator(self.text, span.start))
        };
        Splice {
            span,
            text: text.into(),
        }
    }

    /// Returns `target`, followed by its conversion to the other line terminator if the file may
    /// use that.
    fn list_terminator_variants<'t>(&self, target: &'t str) -> Vec<Cow<'t, str>> {
        let mut variants = vec![Cow::Borrowed(target)];
        if target.contains("\r\n") && !has_bare_lf(target) && !contains_text(self.text, target) {
            variants.push(convert_terminators(target, "\n"));
        } else if target.contains('\n') && !target.contains('\r') && contains_text(self.text, "\r")
        {
            variants.push(convert_terminators(target, "\r\n"));
        }
        variants
    }

    /// Returns whether `span` starts between a CR and its LF.
    fn splits_terminator(&self, span: &Span) -> bool {
        self.text[..span.start].ends_with('\r') && self.text[span.start..].starts_with('\n')
    }
}
