//! The questions of `belay review` on a terminal.

use std::{collections::HashSet, io, process::ExitCode};

use belay_proto::review::{
    AcceptHunksRequest, HunkSelector, PendingFile, PendingHunk, RejectHunksRequest, ReviewRequest,
};

use super::format_hunk;
use crate::{
    Result,
    daemon::send_request,
    output::{
        Output,
        style::{Styler, format_count},
        write_stdout,
    },
};

const HELP_TEXT: &str = "\
a   accept this hunk              r   reject this hunk
af  accept the rest of the file   rf  reject the rest of the file
at  accept the rest of the turn   rt  reject the rest of the turn
s   skip this hunk                sf  skip the rest of the file
q   quit                          st  skip the rest of the turn
";

#[derive(Clone, Copy, PartialEq)]
enum Decision {
    Accept,
    Reject,
    Skip,
}

#[derive(Clone, Copy)]
enum Scope {
    Hunk,
    File,
    Turn,
}

/// Asks about each hunk of `files`, and applies each answer at once.
pub fn review_interactively(output: Output, files: &[PendingFile]) -> Result<ExitCode> {
    let mut remaining_ids: HashSet<String> = files
        .iter()
        .flat_map(|file| &file.hunks)
        .map(|hunk| hunk.id.clone())
        .collect();
    let total_count = remaining_ids.len();
    let [mut accepted_count, mut rejected_count] = [0, 0];
    let mut exit_code = ExitCode::SUCCESS;
    loop {
        // An answer or another program can have moved or removed hunks.
        let files = send_request(ReviewRequest::default())?.files;
        let hunks: Vec<(&PendingFile, &PendingHunk)> = files
            .iter()
            .flat_map(|file| file.hunks.iter().map(move |hunk| (file, hunk)))
            .filter(|(_, hunk)| remaining_ids.contains(&hunk.id))
            .collect();
        let Some(&(file, hunk)) = hunks.first() else {
            break;
        };
        write_stdout(format_hunk(file, hunk, Styler::for_stdout()));
        let Some((decision, scope)) = prompt_answer(total_count - hunks.len() + 1, total_count)?
        else {
            break;
        };

        let is_in_scope = |(other_file, other): &&(&PendingFile, &PendingHunk)| match scope {
            Scope::Hunk => other.id == hunk.id,
            Scope::File => other_file.path == file.path,
            Scope::Turn => other.turn.unwrap_or(other.change) == hunk.turn.unwrap_or(hunk.change),
        };
        let ids: Vec<&String> = hunks
            .iter()
            .filter(is_in_scope)
            .map(|(_, hunk)| &hunk.id)
            .collect();
        let selectors = ids
            .iter()
            .map(|id| HunkSelector::Id(id.to_string()))
            .collect();
        let result = match decision {
            Decision::Accept => {
                send_request(AcceptHunksRequest { selectors }).map(|_| accepted_count += ids.len())
            }
            Decision::Reject => send_request(RejectHunksRequest {
                selectors,
                dry_run: false,
            })
            .map(|response| {
                rejected_count += ids.len();
                if output.print_write_summary(&response) != ExitCode::SUCCESS {
                    exit_code = ExitCode::FAILURE;
                }
            }),
            Decision::Skip => Ok(()),
        };
        match result {
            Ok(()) => ids.into_iter().for_each(|id| _ = remaining_ids.remove(id)),
            Err(error) => {
                output.print_error(&error);
                exit_code = ExitCode::FAILURE;
            }
        }
        write_stdout("\n");
    }
    let pending_count: usize = send_request(ReviewRequest::default())?
        .files
        .iter()
        .map(|file| file.hunks.len())
        .sum();
    write_stdout(format!(
        "{} accepted, {rejected_count} rejected, {pending_count} pending\n",
        format_count(accepted_count, "hunk")
    ));
    Ok(exit_code)
}

/// Repeats the question until the answer is valid. Returns `None` to quit, also at the end of the input.
fn prompt_answer(hunk_number: usize, total_count: usize) -> Result<Option<(Decision, Scope)>> {
    loop {
        eprint!(
            "({hunk_number}/{total_count}) [a]ccept, [r]eject, [s]kip, [q]uit; add f for the file or t for the turn: "
        );
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            eprintln!();
            return Ok(None);
        }
        let answer = answer.trim().to_lowercase();
        let (decision, scope) = match &*answer {
            "q" | "quit" => return Ok(None),
            "accept" | "reject" | "skip" => (&answer[..1], ""),
            _ => answer.split_at_checked(1).unwrap_or_default(),
        };
        let decisions = [
            ("a", Decision::Accept),
            ("r", Decision::Reject),
            ("s", Decision::Skip),
        ];
        let scopes = [("", Scope::Hunk), ("f", Scope::File), ("t", Scope::Turn)];
        match (
            decisions.iter().find(|(key, _)| *key == decision),
            scopes.iter().find(|(key, _)| *key == scope),
        ) {
            (Some((_, decision)), Some((_, scope))) => return Ok(Some((*decision, *scope))),
            _ => eprint!("{HELP_TEXT}"),
        }
    }
}
