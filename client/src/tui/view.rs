//! The layout of the dashboard.
//!
//! All text from files, paths and prompts passes through [`super::document::sanitize_text`].

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{
    dialog::InputPurpose,
    keys::get_key_help,
    model::{Model, Tab},
    pane_view::{draw_pane, draw_right_aligned},
    row_list::Row,
    rows::build_row,
    search::SearchScope,
    theme::{ACCENT, BOLD, DIM, PLAIN, WARNING, build_span},
};

const LIST_HEIGHT_PERCENT: u16 = 36;
/// On a screen at least this wide, the list is beside the detail pane.
const SIDE_BY_SIDE_WIDTH: u16 = 150;
const SIDE_LIST_WIDTH: u16 = 68;

pub fn draw_dashboard(frame: &mut Frame, model: &mut Model) {
    let choice_lines: Vec<Line> = model
        .dialog
        .iter()
        .flat_map(|dialog| &dialog.choices)
        .filter(|choice| choice.key != 'y')
        .map(|choice| {
            Line::from(vec![
                build_span(&format!("[{}] ", choice.key), WARNING.bold()),
                build_span(&choice.label, PLAIN),
            ])
        })
        .collect();
    let [tab_area, body_area, choice_area, status_area] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(choice_lines.len() as u16),
        Constraint::Length(1),
    ])
    .areas(frame.area());

    frame.render_widget(build_tab_bar(model), tab_area);
    frame.render_widget(Paragraph::new(choice_lines), choice_area);
    frame.render_widget(
        build_status_line(model, status_area.width.into()),
        status_area,
    );
    if let Some(dialog) = &mut model.dialog {
        let title = build_span(&format!("─ {} ", dialog.title), WARNING.bold());
        return draw_pane(
            frame,
            body_area,
            &mut dialog.pane,
            title,
            &mut model.connection,
            None,
        );
    }

    let layout = if model.is_list_hidden {
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1)])
    } else if body_area.width >= SIDE_BY_SIDE_WIDTH {
        Layout::horizontal([Constraint::Length(SIDE_LIST_WIDTH), Constraint::Fill(1)]).spacing(2)
    } else {
        let row_count = u16::try_from(model.get_list().rows.len()).unwrap_or(u16::MAX);
        let max_height = body_area
            .height
            .saturating_mul(LIST_HEIGHT_PERCENT)
            .div_ceil(100);
        Layout::vertical([
            Constraint::Length(row_count.min(max_height)),
            Constraint::Fill(1),
        ])
    };
    let [list_area, detail_area] = layout.areas(body_area);
    draw_list(frame, list_area, model);
    let title = build_span(&format_detail_title(model), PLAIN);
    let query = model.search.as_ref().map(|search| &*search.query);
    draw_pane(
        frame,
        detail_area,
        &mut model.detail,
        title,
        &mut model.connection,
        query,
    );
}

fn build_tab_bar(model: &Model) -> Line<'static> {
    let mut line = Line::from(build_span("belay ", ACCENT.bold()));
    for (number, tab) in (1..).zip(Tab::ALL) {
        let (title, inactive_style) = match (tab, model.pending.count_hunks()) {
            (Tab::Timeline, _) => ("Timeline".into(), DIM),
            (Tab::File, _) => ("File".into(), DIM),
            (Tab::Failures, _) => ("Failures".into(), DIM),
            (Tab::Review, 0) => ("Review".into(), DIM),
            (Tab::Review, hunk_count) => (format!("Review: {hunk_count} pending"), WARNING),
        };
        let style = if tab == model.tab {
            BOLD.reversed()
        } else {
            inactive_style
        };
        line.push_span(build_span(&format!(" {number} {title} "), style));
    }
    line
}

fn build_status_line(model: &Model, width: usize) -> Line<'static> {
    if let Some(input) = &model.text_input {
        let label = match input.purpose {
            InputPurpose::Search(SearchScope::List) => "Search the list: ",
            InputPurpose::Search(SearchScope::Diff) => "Find in the diff: ",
            InputPurpose::CommitMessage(_) => "Commit message: ",
        };
        let line = Line::from(vec![
            build_span(label, WARNING),
            build_span(&input.text, PLAIN),
            Span::styled(" ", PLAIN.reversed()),
        ]);
        // The end of a long input stays visible.
        return if line.width() > width {
            line.right_aligned()
        } else {
            line
        };
    }
    let message = model.status_message.as_deref().unwrap_or_default();
    let span = match &model.dialog {
        _ if model.queued_operation.is_some() || model.is_search_waiting => {
            build_span("Working…", WARNING)
        }
        Some(dialog) if dialog.choices.iter().any(|choice| choice.key == 'y') => build_span(
            format!("{message} Continue? [y/N]").trim_start(),
            WARNING.bold(),
        ),
        Some(dialog) if !dialog.choices.is_empty() => build_span(
            format!("{message} Press a choice's key, or Esc to cancel.").trim_start(),
            WARNING.bold(),
        ),
        Some(_) => build_span("↑↓ space/b scroll  Esc close", DIM),
        None if message.is_empty() => build_span(get_key_help(model), DIM),
        None => {
            return vec![
                build_span(message, WARNING),
                build_span("  ? help  q quit", DIM),
            ]
            .into();
        }
    };
    span.into()
}

/// Draws the visible rows, with the selected one highlighted and, if possible, centered.
fn draw_list(frame: &mut Frame, area: Rect, model: &Model) {
    let list = model.get_list();
    let height = usize::from(area.height);
    let first_index = list
        .selected_index
        .saturating_sub(height / 2)
        .min(list.rows.len().saturating_sub(height));
    for ((index, row), row_area) in list
        .rows
        .iter()
        .enumerate()
        .skip(first_index)
        .zip(area.rows())
    {
        let (mut left, mut right) = build_row(model, row);
        if index == list.selected_index {
            frame.buffer_mut().set_style(row_area, PLAIN.reversed());
            for span in left.spans.iter_mut().chain(&mut right.spans) {
                span.style = PLAIN.reversed();
            }
        }
        let left_width = row_area
            .width
            .saturating_sub(u16::try_from(right.width()).unwrap_or(u16::MAX));
        frame.render_widget(
            left,
            Rect {
                width: left_width,
                ..row_area
            },
        );
        draw_right_aligned(frame, row_area, right);
    }
}

fn format_detail_title(model: &Model) -> String {
    let subject = match model.get_list().get_selected() {
        Some(Row::Turn(id)) => format!("turn {id}"),
        Some(Row::Change(id)) => format!("change {id}"),
        Some(Row::Checkpoint(name)) => format!("changes since checkpoint {name}"),
        Some(Row::PendingTurn(id)) => format!("pending hunks of turn {id}"),
        Some(row @ Row::Hunk(_)) => {
            let hunk = model
                .pending
                .list_hunks(row)
                .first()
                .map(|index| model.pending.get_hunk(*index).1);
            hunk.and_then(|hunk| hunk.prompt.clone())
                .unwrap_or_else(|| "hunk".into())
        }
        _ => return String::new(),
    };
    match model.get_selected_file() {
        Some(file) => format!("─ {subject}, {} ", file.path),
        None => format!("─ {subject} "),
    }
}
