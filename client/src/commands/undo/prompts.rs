//! The questions that an undo asks on a terminal.

use std::io;

use belay_proto::{
    ErrorCode,
    request::{UndoRequest, UndoTarget},
    response::WriteResponse,
    write::{ConflictMode, HunkSelection, UncertainPolicy},
};

use crate::{
    Result,
    args::confirmation::{build_cancellation_error, confirm_continuation, prompt_yes_no},
    daemon::send_request,
    output::{Output, style::escape_line},
};

/// Sends `request`, and repeats it with the user's answer each time that the daemon needs a decision.
pub fn send_with_prompts(mut request: UndoRequest, output: Output) -> Result<WriteResponse> {
    request.require_confirmation = true;
    request.uncertain_policy = UncertainPolicy::Ask;
    loop {
        let error = match send_request(request.clone()) {
            Ok(response) => return Ok(response),
            Err(error) => error,
        };
        match (error.error_code, error.details.change) {
            (ErrorCode::NeedsConfirmation, Some(id)) => {
                let question = format!("{}.\nRevert these files too?", error.message);
                request.uncertain_policy = match prompt_yes_no(&question)? {
                    true => UncertainPolicy::Revert,
                    false => UncertainPolicy::Keep,
                };
                // An agent can make a newer change while the question is open.
                if matches!(
                    request.target,
                    UndoTarget::LastChange | UndoTarget::LastTurn
                ) {
                    request.target = UndoTarget::Id(id);
                }
            }
            (ErrorCode::NeedsConfirmation, None) => {
                confirm_continuation(&error)?;
                request.require_confirmation = false;
            }
            (ErrorCode::Conflict, _) if request.conflict_mode == ConflictMode::Refuse => {
                let choices = list_conflict_choices(&request);
                if choices.is_empty() {
                    return Err(error);
                }
                output.print_error(&error);
                request = prompt_for_choice(choices)?
                    .ok_or_else(|| build_cancellation_error(ErrorCode::Conflict))?;
            }
            _ => return Err(error),
        }
    }
}

/// A way to finish an undo that conflicts.
pub struct ConflictChoice {
    pub key: &'static str,
    pub description: String,
    pub request: UndoRequest,
}

/// Returns the ways to finish `request` whose dry runs succeed.
///
/// Their requests name the targets by number, since an agent can make a newer change while the question is open.
pub fn list_conflict_choices(request: &UndoRequest) -> Vec<ConflictChoice> {
    let send_dry_run = |conflict_mode| {
        send_request(UndoRequest {
            conflict_mode,
            dry_run: true,
            uncertain_policy: UncertainPolicy::Warn,
            ..request.clone()
        })
    };
    let build_request = |target, conflict_mode| UndoRequest {
        target,
        conflict_mode,
        ..request.clone()
    };

    let mut choices = Vec::new();
    // A cascade reverts whole turns, which contradicts a selection of hunks.
    if request.hunk_selection == HunkSelection::All
        && let Ok(preview) = send_dry_run(ConflictMode::Cascade)
    {
        let note_lines = preview
            .notes
            .iter()
            .map(|note| format!("\n       {}", escape_line(note)));
        choices.push(ConflictChoice {
            key: "c",
            description: format!(
                "cascade: also revert the later turns that conflict{}",
                note_lines.collect::<String>()
            ),
            request: build_request(UndoTarget::Ids(preview.targets), ConflictMode::Refuse),
        });
    }
    if let Ok(preview) = send_dry_run(ConflictMode::Skip) {
        let target = match (&request.target, &preview.targets[..]) {
            (UndoTarget::LastChange | UndoTarget::LastTurn, &[id]) => UndoTarget::Id(id),
            (UndoTarget::Redo, &[id]) => UndoTarget::RedoOf(id),
            (target, _) => target.clone(),
        };
        let modes = [
            (
                "s",
                "skip: revert only the hunks that do not conflict",
                ConflictMode::Skip,
            ),
            (
                "m",
                "merge: revert those, and write conflict markers around the others",
                ConflictMode::Markers,
            ),
        ];
        choices.extend(
            modes.map(|(key, description, conflict_mode)| ConflictChoice {
                key,
                description: description.into(),
                request: build_request(target.clone(), conflict_mode),
            }),
        );
    }
    choices
}

/// Prints `choices` on stderr and returns the selected request, or `None` for any other answer.
fn prompt_for_choice(choices: Vec<ConflictChoice>) -> Result<Option<UndoRequest>> {
    for ConflictChoice {
        key, description, ..
    } in &choices
    {
        eprintln!("  [{key}] {description}");
    }
    eprint!("  [Q] cancel\nChoice: ");

    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    let answer = answer.trim().to_lowercase();
    let is_selected = |choice: &ConflictChoice| {
        answer == choice.key || choice.description.starts_with(&format!("{answer}:"))
    };
    Ok(choices
        .into_iter()
        .find(is_selected)
        .map(|choice| choice.request))
}
