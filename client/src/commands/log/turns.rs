//! `belay log --turns`.

use std::mem;

use belay_proto::{
    request::{DiffRange, DiffRequest},
    session::abbreviate_session_id,
    turn::{TurnEntry, TurnLogRequest},
};
use itertools::Itertools;

use crate::{
    Result,
    agents::hook::chat::open_diff_connection,
    daemon::send_request,
    output::{
        Output,
        change::format_changed_file,
        diff::format_diff,
        print_json,
        style::{ACCENT, BOLD, DIM, Styler, escape_line, format_relative_time},
    },
};

/// Prints the turns that match `request`, each with its diff if `includes_diffs`.
pub fn print_turn_log(request: TurnLogRequest, includes_diffs: bool, output: Output) -> Result<()> {
    let path = request.filter.path.clone();
    let mut response = send_request(request)?;
    let session_ids = list_turn_sessions(&response.turns);
    let styler = Styler::for_stdout();

    let mut text = Vec::new();
    for turn in &mut response.turns {
        if !output.is_json {
            text.extend(format_turn_entry(turn, &session_ids, styler).bytes());
        }
        if includes_diffs {
            let request = DiffRequest {
                path: path.clone(),
                range: DiffRange::Change(Some(turn.turn)),
                limit: None,
                binary: false,
            };
            let (diff_response, diff) =
                open_diff_connection(&request)?.send_and_collect(request)?;
            response.warnings.extend(diff_response.warnings);
            if output.is_json {
                turn.diff = Some(String::from_utf8_lossy(&diff).into());
            } else {
                text.extend_from_slice(&format_diff(&diff));
            }
        }
        if output.is_raw() {
            output.print_paged(mem::take(&mut text));
        }
    }

    if output.is_json {
        print_json(&response);
    } else if response.more {
        text.extend(
            (styler.apply_style(DIM, "There are older turns: -n shows more.") + "\n").bytes(),
        );
    } else if response.turns.is_empty() {
        text.extend(b"No turns.\n");
    }
    output.print_paged(text);
    output.print_warnings(&response.warnings);
    Ok(())
}

/// Formats `turn` as a heading and one line for each file. The heading names the session if `session_ids` are several.
fn format_turn_entry(turn: &TurnEntry, session_ids: &[String], styler: Styler) -> String {
    let mut columns = vec![
        styler.apply_style(BOLD, &format!("@{}  turn {}", turn.ordinal, turn.turn)),
        styler.apply_style(DIM, &format_relative_time(turn.time)),
        styler.apply_style(ACCENT, &turn.author),
    ];
    columns.extend(format_session(turn, session_ids, styler));
    columns.extend(
        turn.prompt
            .iter()
            .map(|prompt| escape_line(prompt).to_string()),
    );

    let mut text = columns.join("  ") + "\n";
    for file in &turn.files {
        text += &format!("    {}\n", format_changed_file(file, styler));
    }
    if turn.more_files {
        text += &format!("    {}\n", styler.apply_style(DIM, "and more files"));
    }
    text
}

/// Returns the distinct IDs of the sessions of `turns`.
pub fn list_turn_sessions<'a>(turns: impl IntoIterator<Item = &'a TurnEntry>) -> Vec<String> {
    turns
        .into_iter()
        .filter_map(|turn| turn.session.clone())
        .unique()
        .collect()
}

/// Formats the session of `turn`, if `session_ids` are several.
pub fn format_session(turn: &TurnEntry, session_ids: &[String], styler: Styler) -> Option<String> {
    let id = turn.session.as_deref().filter(|_| session_ids.len() > 1)?;
    let short_id = abbreviate_session_id(id, session_ids.iter().map(String::as_str));
    Some(styler.apply_style(DIM, &format!("(session {short_id})")))
}
