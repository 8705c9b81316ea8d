//! `belay log`.

mod git_moves;
mod timeline;
mod turns;

use std::{path::PathBuf, process::ExitCode};

use belay_proto::{
    request::{LogRequest, RevisionSpec, TimelineRequest},
    response::{ChangeKind, GitHeadChange, LineMatch, LogEntry, LogResponse},
    turn::TurnLogRequest,
};
use clap::Args;

use crate::{
    Result,
    agents::hook::chat::open_content_connection,
    args::revision::parse_revision,
    daemon::send_request,
    output::{
        Output,
        change::{
            format_change_description, format_changed_file, format_turn_title, get_display_name,
            list_session_ids,
        },
        print_json,
        style::{
            ACCENT, BOLD, DIM, ERROR, SUCCESS, Styler, WARNING, escape_line, format_count,
            format_relative_time, pad_to_width,
        },
    },
};

/// List changes, newest first.
///
/// On a terminal, a turn is one entry, and so is a git checkout with its changes.
#[derive(Args)]
pub struct Log {
    /// List only changes to this file or directory. A file is followed across renames.
    path: Option<PathBuf>,
    /// List at most COUNT changes [default: 20, or 1000 with --json]
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
    /// List only changes after WHEN.
    #[arg(long, value_name = "WHEN", value_parser = parse_revision)]
    since: Option<RevisionSpec>,
    /// List only changes whose author contains this text. Use `outside` for changes saved outside belay.
    #[arg(long)]
    author: Option<String>,
    /// List only changes of this agent session. A unique prefix of its ID is enough.
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// List only deletions.
    #[arg(long)]
    deleted: bool,
    /// List only changes that add or remove this text, with the matching lines.
    #[arg(short = 'S', long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
    /// List at most COUNT files of each change [default: 5, or 1000 with --json]
    #[arg(long, value_name = "COUNT")]
    files: Option<usize>,
    /// List every change, also on a terminal.
    #[arg(short, long, conflicts_with = "turns")]
    all: bool,
    /// List agents' turns instead of changes.
    #[arg(long, conflicts_with_all = ["deleted", "search"])]
    turns: bool,
    /// List only turns whose prompt contains this text, ignoring case.
    #[arg(
        long,
        value_name = "TEXT",
        requires = "turns",
        allow_hyphen_values = true
    )]
    grep: Option<String>,
    /// Print each turn's diff.
    #[arg(short, long, requires = "turns")]
    patch: bool,
}

impl Log {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let max_files = self.files.unwrap_or(if output.is_json { 1000 } else { 5 });
        let filter = LogRequest {
            path: self.path.map(Into::into),
            limit: self.limit.unwrap_or(if output.is_json { 1000 } else { 20 }),
            max_files,
            max_matches: max_files.saturating_mul(2),
            since: self.since,
            author: self.author,
            session: self.session,
            deleted: self.deleted,
            search: self.search,
            before_id: None,
        };
        if self.turns {
            let request = TurnLogRequest {
                filter,
                prompt_text: self.grep,
            };
            turns::print_turn_log(request, self.patch, output)?;
            return Ok(ExitCode::SUCCESS);
        }

        let is_terminal = !output.is_json && !output.is_raw();
        if is_terminal && !self.all && !filter.deleted && filter.search.is_none() {
            let response = send_request(TimelineRequest { filter })?;
            output.print_paged(timeline::format_timeline(&response, Styler::for_stdout()));
            output.print_warnings(&response.warnings);
            return Ok(ExitCode::SUCCESS);
        }

        let response = open_content_connection(filter.search.is_some() && filter.path.is_some())?
            .send_request(filter)?;
        if output.is_json {
            print_json(&response);
        } else {
            output.print_paged(format_log(&response, Styler::for_stdout()));
        }
        output.print_warnings(&response.warnings);
        Ok(ExitCode::SUCCESS)
    }
}

/// Formats the changes, interleaved with turn titles and changes of git's `HEAD`.
fn format_log(response: &LogResponse, styler: Styler) -> String {
    let id_width = response
        .changes
        .first()
        .map_or(0, |newest| newest.change.to_string().len());
    let mut head_changes = response.git.iter().peekable();
    let session_ids = list_session_ids(&response.changes);
    let mut matches = response.matches.iter().peekable();
    let mut previous_turn = None;
    let mut text = String::new();

    for change in &response.changes {
        while let Some(head_change) =
            head_changes.next_if(|head_change| head_change.time > change.time)
        {
            text += &(format_head_change(head_change, id_width, styler) + "\n");
        }

        if change.turn != previous_turn
            && let Some(title) = format_turn_title(change, &session_ids)
        {
            text += &styler.apply_style(BOLD, &title);
            text += "\n";
        }
        previous_turn = change.turn;
        text += &format_log_entry(change, id_width, styler);
        while let Some(line) = matches.next_if(|line| line.change == change.change) {
            text += &format!(
                "{:id_width$}      {}\n",
                "",
                format_line_match(line, styler)
            );
        }
    }
    append_footer(text, response, styler)
}

/// Appends a note to `text` if `response` is truncated or empty.
fn append_footer(text: String, response: &LogResponse, styler: Styler) -> String {
    if response.more {
        text + &styler.apply_style(DIM, "There are older changes: -n shows more.") + "\n"
    } else if text.is_empty() {
        "No changes.\n".into()
    } else {
        text
    }
}

fn format_head_change(head_change: &GitHeadChange, id_width: usize, styler: Styler) -> String {
    let age = format_relative_time(head_change.time);
    styler.apply_style(
        WARNING,
        &format!("{:id_width$}  {age:>8}  git: {head_change}", ""),
    )
}

fn format_line_match(line: &LineMatch, styler: Styler) -> String {
    let (style, sign) = if line.added {
        (SUCCESS, '+')
    } else {
        (ERROR, '-')
    };
    let location = styler.apply_style(DIM, &format!("{}:{}:", line.path, line.line));
    format!(
        "{location} {}",
        styler.apply_style(style, &format!("{sign}{}", line.text))
    )
}

/// Formats `change` as one line, followed by one line for each file if it has several.
fn format_log_entry(change: &LogEntry, id_width: usize, styler: Styler) -> String {
    let mut columns = vec![
        styler.apply_style(BOLD, &format!("{:>id_width$}", change.change)),
        styler.apply_style(DIM, &format!("{:>8}", format_relative_time(change.time))),
        styler.apply_style(ACCENT, &pad_to_width(get_display_name(&change.author), 8)),
        pad_to_width(&escape_line(&format_change_description(change)), 8),
    ];

    let mut file_lines: Vec<_> = change
        .files
        .iter()
        .map(|file| format_changed_file(file, styler))
        .collect();
    if change.more_files {
        // The first few files of an initial scan are of no interest.
        if change.kind == ChangeKind::Watch {
            file_lines.clear();
        }
        file_lines.push(styler.apply_style(
            DIM,
            &format!("{} in all", format_count(change.versions, "path")),
        ));
    }
    if file_lines.len() == 1 {
        columns.append(&mut file_lines);
    }

    if change.background {
        columns.push(styler.apply_style(DIM, "(background)"));
    }
    if change.overlapped {
        columns.push(styler.apply_style(WARNING, "(or another command that ran at the same time)"));
    } else if change.uncertain {
        columns.push(styler.apply_style(WARNING, "(author uncertain)"));
    }
    columns.extend(
        change
            .checkpoints
            .iter()
            .map(|name| styler.apply_style(SUCCESS, &format!("[{name}]"))),
    );

    let mut text = format!("{}\n", columns.join("  ").trim_end());
    text.extend(
        file_lines
            .iter()
            .map(|line| format!("{:id_width$}    {line}\n", "")),
    );
    text
}

#[cfg(test)]
mod tests {
    use belay_proto::Timestamp;

    use super::*;

    #[test]
    fn format_log_entry_shows_user_name_when_saved_outside_belay() {
        let change = LogEntry {
            change: 7,
            time: Timestamp::now(),
            kind: ChangeKind::Save,
            author: "outside".into(),
            session: None,
            turn: None,
            prompt: None,
            label: None,
            reverts: Vec::new(),
            overlapped: false,
            uncertain: false,
            background: false,
            checkpoints: Vec::new(),
            files: Vec::new(),
            more_files: false,
            versions: 0,
        };

        let line = format_log_entry(&change, 1, Styler::PLAIN);
        let expected = format!("{:<8}  saved outside belay\n", crate::user::get_user_name());
        assert!(line.ends_with(&expected), "{line}");
    }
}
