//! The text of a file while a request's edits are applied, with the mapping between original and
//! current offsets.

use belay_syntax::FileType;
use std::borrow::Cow;
use std::path::Path;

use belay_proto::RequestError;
use belay_text::{Span, diff, line_index::LineIndex, work::charge_work};

use crate::{Result, limits::check_growth};

/// The replacement of a byte range with new text.
#[derive(Clone, Debug, PartialEq)]
pub struct Splice {
    pub span: Span,
    pub text: String,
}

/// A text and the splices that were applied to it.
pub struct EditBuffer<'a> {
    pub original: &'a str,
    pub is_prose: bool,
    /// Determines the language of a merge.
    pub path: &'a Path,
    text: Cow<'a, str>,
    lines: LineIndex<'a>,
    /// Each replaced span, in the offsets of that time, and the length of its replacement.
    replaced: Vec<(Span, usize)>,
    /// The offset at which the last text edit ended.
    pub cursor: usize,
}

/// The result of [`EditBuffer::prepare_batch`].
pub struct SpliceBatch {
    text: String,
    replaced: Vec<(Span, usize)>,
}

impl Splice {
    /// Removes the prefix and suffix that the splice would not change in `text`.
    pub fn trim_common_ends(self, text: &str) -> Self {
        let old = &text[self.span.clone()];
        let (prefix_len, suffix_len) =
            diff::measure_common_affixes(old.as_bytes(), self.text.as_bytes());
        let prefix_len = old.floor_char_boundary(prefix_len);
        let suffix_len = old.len() - old.ceil_char_boundary(old.len() - suffix_len);
        Self {
            span: self.span.start + prefix_len..self.span.end - suffix_len,
            text: self.text[prefix_len..self.text.len() - suffix_len].into(),
        }
    }

    /// Returns a copy of `text` with the splice applied.
    pub fn apply_to(&self, text: &str) -> String {
        [&text[..self.span.start], &self.text, &text[self.span.end..]].concat()
    }
}

impl<'a> EditBuffer<'a> {
    /// Creates a buffer that borrows `original` until the first splice.
    pub fn new(original: &'a str, path: &'a Path) -> Self {
        Self {
            original,
            is_prose: FileType::from_path(path).is_prose(),
            path,
            text: original.into(),
            lines: LineIndex::new(original),
            replaced: Vec::new(),
            cursor: 0,
        }
    }

    /// Returns the current text.
    pub fn get_text(&self) -> &str {
        &self.text
    }

    /// Returns the current text.
    pub fn into_text(self) -> String {
        self.text.into_owned()
    }

    /// Returns whether any splice was applied.
    pub fn is_changed(&self) -> bool {
        !self.replaced.is_empty()
    }

    /// Returns the number of lines in the original text.
    pub fn count_original_lines(&self) -> usize {
        self.lines.count_lines()
    }

    /// Returns the original offset of the 1-based `line`, or the original length if there is no
    /// such line.
    pub fn find_original_line_start(&self, line: usize) -> usize {
        self.lines.find_line_offset(line)
    }

    /// Maps an original offset to the current text. An offset in replaced text maps to the start of
    /// its replacement.
    pub fn map_original_offset(&self, offset: usize) -> usize {
        charge_work(self.replaced.len());
        self.replaced
            .iter()
            .fold(offset, |mapped, (span, new_len)| {
                if mapped >= span.end {
                    mapped - span.len() + new_len
                } else {
                    mapped.min(span.start)
                }
            })
    }

    /// Returns the original line number of the current `offset`.
    pub fn find_original_line_number(&self, offset: usize) -> usize {
        charge_work(self.replaced.len());
        let revert_splice = |mapped: usize, (span, new_len): &(Span, usize)| {
            if mapped >= span.start + new_len {
                mapped - new_len + span.len()
            } else {
                mapped.min(span.start)
            }
        };
        self.lines
            .find_line_number(self.replaced.iter().rev().fold(offset, revert_splice))
    }

    /// Applies a splice whose span refers to the current text.
    pub fn apply_splice(&mut self, splice: Splice) -> Result<()> {
        check_growth(
            self.text.len(),
            self.text.len() - splice.span.len() + splice.text.len(),
        )?;
        charge_work(self.text.len() / 16);
        self.replaced.push((splice.span.clone(), splice.text.len()));
        match &mut self.text {
            Cow::Borrowed(text) => self.text = splice.apply_to(text).into(),
            Cow::Owned(text) => text.replace_range(splice.span, &splice.text),
        }
        Ok(())
    }

    /// Returns the number of applied splices.
    pub fn count_splices(&self) -> usize {
        self.replaced.len()
    }

    /// Computes the result of sorted, disjoint `splices` in one pass.
    pub fn prepare_batch(&self, splices: impl Iterator<Item = Splice>) -> Result<SpliceBatch> {
        let mut text = String::with_capacity(self.text.len());
        let mut replaced = Vec::new();
        let mut copied_len = 0;
        for splice in splices {
            text += &self.text[copied_len..splice.span.start];
            check_growth(self.text.len(), text.len() + splice.text.len())?;
            replaced.push((
                text.len()..text.len() + splice.span.len(),
                splice.text.len(),
            ));
            text += &splice.text;
            copied_len = splice.span.end;
        }

        let size = text.len() + self.text.len() - copied_len;
        check_growth(self.text.len(), size)?;
        charge_work(size / 2);
        Ok(SpliceBatch {
            text: text + &self.text[copied_len..],
            replaced,
        })
    }

    /// Replaces the text with the result of [`Self::prepare_batch`].
    pub fn apply_batch(&mut self, batch: SpliceBatch) {
        self.text = batch.text.into();
        self.replaced.extend(batch.replaced);
    }

    /// Applies a splice whose span refers to the original text. Overlapping an earlier splice is an
    /// error.
    pub fn apply_original_splice(&mut self, mut splice: Splice) -> Result<()> {
        charge_work(self.replaced.len());
        for (earlier, new_len) in &self.replaced {
            let Span { start, end } = splice.span;
            if start >= earlier.end {
                splice.span = start - earlier.len() + new_len..end - earlier.len() + new_len;
            } else if end > earlier.start {
                return Err(RequestError::invalid_request(
                    "this edit overlaps an earlier edit of this request",
                )
                .with_suggestion(
                    "Combine the two into one edit. All line numbers refer to the version that you read.",
                ));
            }
        }
        self.apply_splice(splice)
    }
}
