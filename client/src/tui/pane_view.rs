//! Drawing of a [`Pane`].

use itertools::Itertools;
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Style,
    text::{Line, Span},
    widgets::{Block, Borders},
};

use super::{
    document::{DocumentLine, LineKind},
    highlight::LineHighlights,
    pane::{Pane, PaneRow},
    search::find_matches,
    theme::{
        ACCENT, ADDED_LINE, ADDED_WORD, DIM, PLAIN, REMOVED_LINE, REMOVED_WORD, SEARCH_MATCH,
        WARNING, build_span, get_token_style,
    },
};
use crate::daemon::Connection;

/// Draws `title` on a border, and the visible rows below it. `query` is the text to highlight.
pub fn draw_pane(
    frame: &mut Frame,
    area: Rect,
    pane: &mut Pane,
    title: Span<'static>,
    connection: &mut Connection,
    query: Option<&str>,
) {
    let [border_area, content_area] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
    pane.set_size(content_area.width.into(), content_area.height.into());
    frame.render_widget(
        Block::new().borders(Borders::TOP).border_style(DIM),
        border_area,
    );
    frame.render_widget(title.patch_style(PLAIN.not_dim()), border_area);
    let position = Line::from(build_span(&format_position(pane), DIM));
    draw_right_aligned(frame, border_area, position);

    for (row_index, row_area) in pane.get_visible_range().zip(content_area.rows()) {
        let row = &pane.rows[row_index];
        let line = &pane.document.lines[row.line_index];
        let highlights =
            pane.highlighter
                .highlight_line(connection, &pane.document, row.line_index);
        frame.render_widget(
            build_pane_row(line, row, highlights, pane.number_width, query),
            row_area,
        );
    }
}

/// Draws `line` over the end of `area`.
pub fn draw_right_aligned(frame: &mut Frame, area: Rect, line: Line) {
    let width = u16::try_from(line.width())
        .unwrap_or(u16::MAX)
        .min(area.width);
    frame.render_widget(
        line,
        Rect {
            x: area.right() - width,
            width,
            ..area
        },
    );
}

/// Formats the scroll position, and the file whose header has scrolled out of view.
fn format_position(pane: &Pane) -> String {
    let (visible_range, row_count) = (pane.get_visible_range(), pane.rows.len());
    if visible_range.len() == row_count {
        return String::new();
    }
    let first_line = &pane.document.lines[pane.get_first_line_index()];
    let path = first_line
        .path_index
        .filter(|_| first_line.kind != LineKind::FileHeader)
        .map(|index| format!(" {}", pane.document.paths[index]));
    let suffix = if pane.document.is_truncated { "+" } else { "" };
    format!(
        "{} {}/{row_count}{suffix} ",
        path.unwrap_or_default(),
        visible_range.end
    )
}

fn build_pane_row(
    line: &DocumentLine,
    row: &PaneRow,
    highlights: &LineHighlights,
    number_width: usize,
    query: Option<&str>,
) -> Line<'static> {
    let (line_style, word_style) = match line.kind {
        LineKind::Text | LineKind::Context => (PLAIN, PLAIN),
        LineKind::Warning => (WARNING, PLAIN),
        LineKind::FileHeader => (ACCENT.bold(), PLAIN),
        LineKind::HunkHeader => (DIM, PLAIN),
        LineKind::Added => (ADDED_LINE, ADDED_WORD),
        LineKind::Removed => (REMOVED_LINE, REMOVED_WORD),
    };
    let mut spans = Vec::new();
    if line.kind.is_content() {
        let is_first_row = row.byte_range.start == 1;
        let number = line
            .number
            .filter(|_| is_first_row)
            .map(|number| number.to_string())
            .unwrap_or_default();
        spans.push(Span::styled(format!("{number:>number_width$} "), DIM));
        spans.push(Span::raw(if is_first_row {
            line.text[..1].to_owned()
        } else {
            "↪".into()
        }));
    }

    let text = &line.text[row.byte_range.clone()];
    let matches = query
        .map(|query| find_matches(text, query))
        .unwrap_or_default();
    let get_style = |&(offset, _): &(usize, char)| -> Style {
        let line_offset = row.byte_range.start + offset;
        if matches.iter().any(|range| range.contains(&offset)) {
            SEARCH_MATCH
        } else if highlights
            .changed_words
            .iter()
            .any(|range| range.contains(&line_offset))
        {
            word_style
        } else {
            let token = highlights
                .tokens
                .iter()
                .find(|(range, _)| range.contains(&line_offset));
            token.map_or(PLAIN, |(_, class)| {
                get_token_style(*class, line.kind != LineKind::Context)
            })
        }
    };
    for (style, characters) in &text.char_indices().chunk_by(get_style) {
        spans.push(Span::styled(
            characters
                .map(|(_, character)| character)
                .collect::<String>(),
            style,
        ));
    }
    Line::from(spans).style(line_style)
}
