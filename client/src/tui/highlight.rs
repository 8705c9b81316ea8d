//! Syntax and word highlighting, computed on demand for the visible lines.

use std::{collections::HashMap, ops::Range};

use belay_proto::highlight::{HighlightClass, HighlightRequest};
use itertools::Itertools;

use super::document::{Document, DocumentLine, LineKind};
use crate::{daemon::Connection, output::diff::style_diff};

/// The number of lines that are highlighted together. As many lines on each side provide the context.
const CHUNK_LINE_COUNT: usize = 60;
/// A longer line is not highlighted.
const MAX_LINE_BYTES: usize = 2000;

/// Byte ranges in the text of a line.
#[derive(Default)]
pub struct LineHighlights {
    pub tokens: Vec<(Range<usize>, HighlightClass)>,
    pub changed_words: Vec<Range<usize>>,
}

/// Caches the highlights of one document by line index.
#[derive(Default)]
pub struct Highlighter {
    lines: HashMap<usize, LineHighlights>,
}

impl Highlighter {
    pub fn highlight_line(
        &mut self,
        connection: &mut Connection,
        document: &Document,
        line_index: usize,
    ) -> &LineHighlights {
        if document.lines[line_index].kind.is_content() && !self.lines.contains_key(&line_index) {
            self.highlight_chunk(connection, document, line_index);
        }
        self.lines.entry(line_index).or_default()
    }

    fn highlight_chunk(
        &mut self,
        connection: &mut Connection,
        document: &Document,
        line_index: usize,
    ) {
        let lines = &document.lines;
        let count_hunk_lines = |lines: &mut dyn Iterator<Item = &DocumentLine>, limit| {
            lines
                .take(limit)
                .take_while(|line| line.kind.is_content() || line.text.starts_with('\\'))
                .count()
        };
        let start =
            line_index - count_hunk_lines(&mut lines[..line_index].iter().rev(), CHUNK_LINE_COUNT);
        let end =
            line_index + count_hunk_lines(&mut lines[line_index..].iter(), 2 * CHUNK_LINE_COUNT);
        let indexes: Vec<usize> = (start..end)
            .filter(|index| {
                lines[*index].kind.is_content() && lines[*index].text.len() <= MAX_LINE_BYTES
            })
            .collect();
        let mut highlights: HashMap<usize, LineHighlights> = HashMap::new();

        let path = lines[line_index]
            .path_index
            .map_or("", |index| &document.paths[index]);
        for (kind, other_kind) in [
            (LineKind::Removed, LineKind::Added),
            (LineKind::Added, LineKind::Removed),
        ] {
            if !indexes.iter().any(|index| lines[*index].kind == kind) && kind == LineKind::Removed
            {
                continue;
            }
            let side: Vec<usize> = indexes
                .iter()
                .copied()
                .filter(|index| lines[*index].kind != other_kind)
                .collect();
            let text = side.iter().map(|index| &lines[*index].text[1..]).join("\n");
            // If the request fails, the lines are readable without colors.
            let spans = connection
                .send_request(HighlightRequest {
                    path: path.into(),
                    text,
                })
                .unwrap_or_default();
            let mut spans = spans.into_iter().peekable();
            let mut line_start = 0;
            for index in side {
                // The line's prefix has the same length as the line break that follows it in the request.
                let line_end = line_start + lines[index].text.len();
                highlights.entry(index).or_default().tokens = spans
                    .peeking_take_while(|span| span.range.start < line_end)
                    .map(|span| {
                        (
                            span.range.start - line_start + 1..span.range.end - line_start + 1,
                            span.class,
                        )
                    })
                    .collect();
                line_start = line_end;
            }
        }

        let hunk = indexes.iter().map(|index| &lines[*index].text).join("\n");
        for (index, segments) in indexes.iter().zip(style_diff(&hunk)) {
            let mut offset = 0;
            for (style, segment) in segments {
                if style.get_effects().contains(anstyle::Effects::INVERT) {
                    highlights
                        .entry(*index)
                        .or_default()
                        .changed_words
                        .push(offset..offset + segment.len());
                }
                offset += segment.len();
            }
        }
        for index in line_index..end.min(line_index + CHUNK_LINE_COUNT) {
            self.lines
                .entry(index)
                .or_insert_with(|| highlights.remove(&index).unwrap_or_default());
        }
    }
}
