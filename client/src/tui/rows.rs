//! The text of each kind of row.

use belay_proto::{
    ChangeId, Timestamp,
    event::Event,
    response::{ChangeKind, LogEntry},
};
use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{
    detail::format_pending_file,
    model::{Model, Tab},
    row_list::Row,
    theme::{ACCENT, BOLD, DIM, ERROR, PLAIN, SUCCESS, WARNING, build_span},
};
use crate::output::{
    change::{format_author, format_change_description, format_changed_file, get_display_name},
    style::{Styler, format_count, format_relative_time, pad_to_width},
};

const AUTHOR_WIDTH: usize = 7;

/// Returns the left-aligned part of `row`, and the right-aligned part that covers its end.
pub fn build_row(model: &Model, row: &Row) -> (Line<'static>, Line<'static>) {
    let entries = model
        .get_timeline()
        .map(|timeline| timeline.list_entries(row))
        .unwrap_or_default();
    let (left, right) = match (row, &entries[..]) {
        (Row::Turn(turn), [newest, ..]) => {
            let is_unfolded = model.timeline.unfolded_turns.contains(turn);
            let hunk_count = model.pending.list_hunks(row).len();
            let pending_label = if hunk_count == 0 {
                String::new()
            } else {
                format!(" {hunk_count} pending")
            };
            let file_count = format_count(model.timeline.list_files(row).len(), "file");
            let suffix = if entries.iter().any(|entry| entry.more_files) {
                "+"
            } else {
                ""
            };
            (
                build_turn_heading(
                    model,
                    *turn,
                    is_unfolded,
                    &newest.author,
                    newest.prompt.as_deref(),
                ),
                vec![
                    build_span(&pending_label, WARNING),
                    build_span(&format!(" {:>8}", file_count + suffix), DIM),
                    build_age(newest.time),
                ],
            )
        }
        (Row::Change(_), [entry]) => (build_change_row(model, entry), vec![build_age(entry.time)]),
        (Row::Checkpoint(name), _) => (
            vec![build_span(&format!("◆ checkpoint {name}"), SUCCESS)],
            Vec::new(),
        ),
        (Row::GitMoves(time, descriptions), _) => {
            let suffix = if descriptions.len() > 1 {
                format!(
                    ", after {}",
                    format_count(descriptions.len() - 1, "more move")
                )
            } else {
                String::new()
            };
            (
                vec![build_span(
                    &format!("● git: {}{suffix}", descriptions[0]),
                    WARNING,
                )],
                vec![build_age(*time)],
            )
        }
        (Row::PendingTurn(_) | Row::Hunk(_), _) => build_pending_row(model, row),
        (Row::Rates, _) => (vec![build_span("Failure rates", BOLD)], Vec::new()),
        (Row::Failure(id), _) => model
            .get_failed_event(*id)
            .map(|event| (build_failure_row(event), vec![build_age(event.time)]))
            .unwrap_or_default(),
        (Row::Turn(_) | Row::Change(_), _) => Default::default(),
    };
    (left.into(), right.into())
}

fn build_turn_heading(
    model: &Model,
    turn: ChangeId,
    is_unfolded: bool,
    author: &str,
    prompt: Option<&str>,
) -> Vec<Span<'static>> {
    vec![
        build_span(if is_unfolded { "▾ " } else { "▸ " }, WARNING),
        build_id(model, turn),
        build_column(author, AUTHOR_WIDTH, ACCENT),
        prompt.filter(|prompt| !prompt.is_empty()).map_or_else(
            || build_span("(no prompt)", DIM),
            |prompt| build_span(prompt, BOLD),
        ),
    ]
}

fn build_change_row(model: &Model, change: &LogEntry) -> Vec<Span<'static>> {
    let files = match &change.files[..] {
        _ if change.more_files => format_count(change.versions, "path"),
        [file] => format_changed_file(file, Styler::PLAIN),
        files => format_count(files.len(), "file"),
    };
    let description = match (change.kind, &change.prompt) {
        (_, Some(prompt)) if model.tab == Tab::File => prompt.clone(),
        (ChangeKind::Tool, _) => change.label.clone().unwrap_or_default(),
        _ => format_change_description(change),
    };
    let is_nested = change.turn.is_some() && model.tab == Tab::Timeline;
    vec![
        build_span(if is_nested { "│ " } else { "  " }, WARNING),
        build_id(model, change.change),
        build_column(get_display_name(&change.author), AUTHOR_WIDTH, ACCENT),
        build_column(&files, 22, PLAIN),
        build_span(
            if change.uncertain || change.overlapped {
                "(author uncertain) "
            } else {
                ""
            },
            WARNING,
        ),
        build_span(&description, DIM),
    ]
}

fn build_pending_row(model: &Model, row: &Row) -> (Vec<Span<'static>>, Vec<Span<'static>>) {
    let hunks: Vec<_> = model
        .pending
        .list_hunks(row)
        .into_iter()
        .map(|index| model.pending.get_hunk(index))
        .collect();
    let Some((file, hunk)) = hunks.first() else {
        return Default::default();
    };
    let added_count: usize = hunks.iter().map(|(_, hunk)| hunk.added).sum();
    let removed_count: usize = hunks.iter().map(|(_, hunk)| hunk.removed).sum();
    let mut counts = vec![
        build_span(&format!(" {:>4}", format!("+{added_count}")), SUCCESS),
        build_span(&format!(" {:>4}", format!("-{removed_count}")), ERROR),
    ];
    if let Row::PendingTurn(turn) = row {
        counts.insert(0, build_span(&format!(" {} pending", hunks.len()), WARNING));
        let is_unfolded = !model.pending.folded_turns.contains(turn);
        return (
            build_turn_heading(
                model,
                *turn,
                is_unfolded,
                &hunk.author,
                hunk.prompt.as_deref(),
            ),
            counts,
        );
    }

    let find_line = |prefix| {
        hunk.diff
            .lines()
            .filter_map(|line| line.strip_prefix(prefix))
            .map(str::trim)
            .find(|line| !line.is_empty())
    };
    let line_suffix = if added_count + removed_count == 0 {
        String::new()
    } else {
        format!(":{}", hunk.start_line)
    };
    let location = format_pending_file(file) + &line_suffix + " ";
    (
        vec![
            build_span("│ ", WARNING),
            build_column(&location, 30, PLAIN),
            build_span(
                find_line('+')
                    .or_else(|| find_line('-'))
                    .unwrap_or_default(),
                DIM,
            ),
        ],
        counts,
    )
}

fn build_failure_row(event: &Event) -> Vec<Span<'static>> {
    let code = event
        .error_code
        .map_or_else(|| event.event.to_string(), |code| code.to_string());
    let path = event.path.clone().unwrap_or_default();
    let line_suffix = event
        .line
        .map(|line| format!(":{line}"))
        .unwrap_or_default();
    vec![
        build_column(&format_author(&event.author), AUTHOR_WIDTH, ACCENT),
        build_column(&code, 19, ERROR),
        build_span(&format!("{path}{line_suffix}"), PLAIN),
    ]
}

fn build_id(model: &Model, id: ChangeId) -> Span<'static> {
    let newest_id = model
        .get_timeline()
        .unwrap_or(&model.timeline)
        .entries
        .keys()
        .next_back();
    let width = newest_id.unwrap_or(&id).to_string().len();
    build_span(&format!("{id:>width$} "), PLAIN)
}

fn build_age(time: Timestamp) -> Span<'static> {
    build_span(&format!(" {:>8}", format_relative_time(time)), DIM)
}

fn build_column(text: &str, min_width: usize, style: Style) -> Span<'static> {
    build_span(&(pad_to_width(text, min_width) + " "), style)
}
