//! The questions of `undo --patch`.

use std::{collections::BTreeSet, io};

use belay_proto::{
    ErrorCode, RequestError,
    request::UndoRequest,
    write::{HunkSelection, UndoHunk},
};

use crate::{
    Result,
    agents::hook::chat::is_chat_process,
    daemon::send_request,
    output::style::{escape_line, escape_lines},
};

enum Answer {
    Yes,
    No,
    All,
    Quit,
}

/// Asks on stderr about each hunk of `request`, and reads the answers from stdin.
pub fn select_hunks(request: &UndoRequest) -> Result<HunkSelection> {
    if is_chat_process() {
        return Err(RequestError::invalid_request(
            "--patch cannot read answers in an agent's chat",
        )
        .with_suggestion("Use --only PATH:LINE, or run the command in a terminal."));
    }
    let query = UndoRequest {
        hunk_selection: HunkSelection::Ask,
        dry_run: true,
        ..request.clone()
    };
    let hunks = match send_request(query) {
        Ok(_) => Vec::new(),
        Err(mut error) => error.details.hunks.take().ok_or(error)?,
    };

    let mut ids = BTreeSet::new();
    for (index, hunk) in hunks.iter().enumerate() {
        print_hunk(hunk);
        match prompt_answer(&format!("({}/{}) Revert this?", index + 1, hunks.len()))? {
            Answer::Yes => ids.extend([hunk.id]),
            Answer::No => {}
            Answer::All => {
                ids.extend(hunks[index..].iter().map(|hunk| hunk.id));
                break;
            }
            Answer::Quit => break,
        }
    }
    if ids.is_empty() {
        return Err(RequestError::new(
            ErrorCode::NeedsConfirmation,
            "no hunk was selected; nothing changed",
        ));
    }
    Ok(HunkSelection::Ids(ids))
}

fn print_hunk(hunk: &UndoHunk) {
    let line_suffix = hunk.line.map_or_default(|line| format!(":{line}"));
    eprintln!("\n{}{line_suffix}", escape_line(&hunk.path.to_string()));
    for line in &hunk.lines {
        eprintln!("{}", escape_lines(line));
    }
}

/// Repeats `question` until the answer is valid. The end of the input means to quit.
fn prompt_answer(question: &str) -> Result<Answer> {
    loop {
        eprint!("{question} [y]es, [n]o, [a]ll remaining, [q]uit asking: ");
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            return Ok(Answer::Quit);
        }
        match &*answer.trim().to_lowercase() {
            "y" | "yes" => return Ok(Answer::Yes),
            "n" | "no" => return Ok(Answer::No),
            "a" | "all" => return Ok(Answer::All),
            "q" | "quit" => return Ok(Answer::Quit),
            _ => {}
        }
    }
}
