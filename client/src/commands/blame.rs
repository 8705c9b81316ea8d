//! `belay blame`.

mod agent_trace;

use std::{path::PathBuf, process::ExitCode};

use belay_proto::{RequestError, request::BlameRequest, response::BlameLine};
use clap::Args;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::{
    Result,
    args::{parse_line_range, revision::RevisionArgs},
    daemon::send_request,
    output::{
        Output,
        change::format_author,
        json::format_json_line,
        print_json,
        style::{
            ACCENT, BOLD, DIM, Styler, escape_line, format_count, format_relative_time,
            pad_to_width,
        },
        write_stdout,
    },
};

/// The terminal columns for a line's turn and prompt.
const MAX_TURN_WIDTH: usize = 36;

/// Show the change and author of each line of a file.
///
/// `^` marks a line that may be older than the recorded history.
#[derive(Args)]
pub struct Blame {
    /// The file to annotate.
    file: PathBuf,
    /// Annotate only these lines, such as 10:40.
    #[arg(short = 'L', long, value_name = "A:B", value_parser = parse_line_range)]
    lines: Option<(usize, usize)>,
    /// Print an Agent Trace record, in JSON.
    #[arg(long)]
    agent_trace: bool,
    #[command(flatten)]
    revision: RevisionArgs,
}

impl Blame {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let mut response = send_request(BlameRequest {
            path: self.file.into(),
            at: self.revision.into_revision()?,
        })?;
        if let Some((start, end)) = self.lines {
            let line_count = response.lines.len();
            if start > line_count {
                let message = format!(
                    "-L starts at line {start}, but the file has {}",
                    format_count(line_count, "line")
                );
                return Err(RequestError::invalid_request(message).with_path(response.path));
            }
            response
                .lines
                .retain(|line| (start..=end).contains(&line.line));
        }

        match (self.agent_trace, output.is_json) {
            (true, true) => print_json(&agent_trace::build_record(&response)),
            (true, false) => write_stdout(format_json_line(&agent_trace::build_record(&response))),
            (false, true) => print_json(&response),
            (false, false) => {
                let max_turn_width = if output.is_raw() {
                    usize::MAX
                } else {
                    MAX_TURN_WIDTH
                };
                output.print_paged(format_blame(
                    &response.lines,
                    max_turn_width,
                    Styler::for_stdout(),
                ));
            }
        }
        output.print_warnings(&response.warnings);
        Ok(ExitCode::SUCCESS)
    }
}

fn format_blame(lines: &[BlameLine], max_turn_width: usize, styler: Styler) -> String {
    let change_width = lines
        .iter()
        .map(|line| line.change)
        .max()
        .unwrap_or(0)
        .to_string()
        .len()
        + "^".len();
    let author_width = lines
        .iter()
        .map(|line| format_author(&line.author).width())
        .max()
        .unwrap_or(0);
    let number_width = lines.last().map_or(0, |line| line.line.to_string().len());
    let turns: Vec<String> = lines
        .iter()
        .map(|line| format_turn(line, max_turn_width))
        .collect();
    let turn_width = turns.iter().map(|turn| turn.width()).max().unwrap_or(0);

    let mut text = String::new();
    for (line, turn) in lines.iter().zip(&turns) {
        let marker = if line.or_earlier { "^" } else { "" };
        let change = format!("{marker}{}", line.change);
        let age = format_relative_time(line.time);
        let turn = pad_to_width(turn, turn_width);
        text += &format!(
            "{} {} {} {}\n",
            styler.apply_style(BOLD, &format!("{change:>change_width$}")),
            styler.apply_style(
                ACCENT,
                &pad_to_width(&format_author(&line.author), author_width)
            ),
            styler.apply_style(
                DIM,
                &format!("{age:>10}{turn} {:>number_width$} |", line.line)
            ),
            escape_line(&line.text)
        );
    }
    text
}

/// Formats the turn and prompt of `line` after a space, cut to `max_width` columns. It is empty outside a turn.
fn format_turn(line: &BlameLine, max_width: usize) -> String {
    let text = match (line.turn, line.prompt.as_deref()) {
        (None, _) => return String::new(),
        (Some(turn), None | Some("")) => format!(" turn {turn}"),
        (Some(turn), Some(prompt)) => {
            format!(" turn {turn}: {}", escape_line(prompt).replace('\t', " "))
        }
    };
    if text.width() <= max_width {
        return text;
    }
    let mut width = 0;
    let prefix = text.chars().take_while(|character| {
        width += character.width().unwrap_or(0);
        width < max_width
    });
    prefix.chain(['…']).collect()
}
