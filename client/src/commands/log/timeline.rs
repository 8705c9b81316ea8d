//! `belay log` on a terminal: one entry for each turn, save, checkpoint and git move.

use std::collections::HashMap;

use belay_proto::{
    response::LogEntry,
    turn::{TimelineResponse, TurnSummary},
};

use super::{
    append_footer, format_head_change, format_log_entry,
    git_moves::count_caused_changes,
    turns::{format_session, list_turn_sessions},
};
use crate::output::{
    change::format_changed_file,
    diff_stat::format_line_counts,
    style::{
        ACCENT, BOLD, DIM, SUCCESS, Styler, WARNING, format_count, format_relative_time,
        pad_to_width,
    },
};

pub fn format_timeline(response: &TimelineResponse, styler: Styler) -> String {
    let mut changes = &response.log.changes[..];
    let id_width = changes
        .first()
        .map_or(0, |newest| newest.change.to_string().len());
    let session_ids = list_turn_sessions(response.turns.iter().map(|turn| &turn.entry));
    let mut unprinted_turns: HashMap<_, _> = response
        .turns
        .iter()
        .map(|turn| (turn.entry.turn, turn))
        .collect();
    let mut head_changes = response.log.git.iter().peekable();
    let mut text = String::new();

    while let Some(change) = changes.first() {
        if let Some(head_change) =
            head_changes.next_if(|head_change| head_change.time > change.time)
        {
            let candidate_count = changes
                .iter()
                .take_while(|change| {
                    head_changes
                        .peek()
                        .is_none_or(|earlier| earlier.time <= change.time)
                })
                .count();
            let (caused_changes, older_changes) = changes.split_at(count_caused_changes(
                head_change,
                &changes[..candidate_count],
            ));
            changes = older_changes;
            text.extend(
                caused_changes
                    .iter()
                    .map(|change| format_checkpoints(change, id_width, styler)),
            );
            text += &format_head_change(head_change, id_width, styler);
            text += &(format_folded_changes(caused_changes, styler) + "\n");
            continue;
        }

        changes = &changes[1..];
        let Some(turn_id) = change.turn else {
            text += &format_log_entry(change, id_width, styler);
            continue;
        };
        text += &format_checkpoints(change, id_width, styler);
        if let Some(turn) = unprinted_turns.remove(&turn_id) {
            text += &format_turn(turn, change, &session_ids, id_width, styler);
        }
    }
    append_footer(text, &response.log, styler)
}

fn format_checkpoints(change: &LogEntry, id_width: usize, styler: Styler) -> String {
    let format_line = |name| {
        styler.apply_style(
            SUCCESS,
            &format!("{:id_width$}  {:8}  checkpoint [{name}]", "", ""),
        ) + "\n"
    };
    change.checkpoints.iter().map(format_line).collect()
}

fn format_folded_changes(changes: &[LogEntry], styler: Styler) -> String {
    let ids = match changes {
        [] => return String::new(),
        [change] => format!("change {}", change.change),
        [newest, .., oldest] => format!("changes {} to {}", oldest.change, newest.change),
    };
    let path_count: u64 = changes.iter().map(|change| change.versions).sum();
    styler.apply_style(
        DIM,
        &format!("  {} in {ids}", format_count(path_count, "path")),
    )
}

/// Formats `turn` as a heading with its prompt, a line with its counts, and its files.
fn format_turn(
    turn: &TurnSummary,
    newest_change: &LogEntry,
    session_ids: &[String],
    id_width: usize,
    styler: Styler,
) -> String {
    let entry = &turn.entry;
    let mut heading = vec![
        styler.apply_style(BOLD, &format!("{:>id_width$}", entry.turn)),
        styler.apply_style(
            DIM,
            &format!("{:>8}", format_relative_time(newest_change.time)),
        ),
        styler.apply_style(ACCENT, &pad_to_width(&entry.author, 8)),
        styler.apply_style(DIM, &format!("turn @{}", entry.ordinal)),
    ];
    heading.extend(
        entry
            .prompt
            .iter()
            .map(|prompt| styler.apply_style(BOLD, prompt)),
    );

    // A file's history has turns that changed it under an earlier name. Their summaries have no files.
    let is_former_name = entry.files.is_empty()
        && turn
            .line_counts
            .is_none_or(|counts| counts.added + counts.removed == 0)
        && !entry.more_files;
    let mut details = Vec::new();
    if !is_former_name {
        details.push(
            turn.file_count
                .map_or("many files".into(), |count| format_count(count, "file")),
        );
        details.extend(
            turn.line_counts
                .map(|counts| format_line_counts(counts, styler)),
        );
    }
    details.extend(format_session(entry, session_ids, styler));
    if turn.is_uncertain {
        details.push(styler.apply_style(WARNING, "(author uncertain)"));
    }

    let files = if is_former_name {
        &newest_change.files
    } else {
        &entry.files
    };
    let mut lines: Vec<String> = files
        .iter()
        .map(|file| format_changed_file(file, styler))
        .collect();
    if entry.more_files {
        lines.push(styler.apply_style(DIM, "and more files"));
    }
    if !details.is_empty() {
        lines.insert(0, details.join("  "));
    }
    let mut text = heading.join("  ") + "\n";
    text.extend(
        lines
            .iter()
            .map(|line| format!("{:id_width$}    {line}\n", "")),
    );
    text
}
