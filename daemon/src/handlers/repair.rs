//! `repair`: corrects the input of an agent's own edit tool before it runs, or explains why it has failed.

use belay_proto::{
    RequestError,
    event::{Event, EventKind},
    repair::{RepairRequest, RepairResponse, Replacement},
};

use super::Call;
use crate::editing::{RepairOutcome, repair_replacements};

pub fn handle_repair(call: &Call, request: RepairRequest) -> Result<RepairResponse, RequestError> {
    let path = call.paths.resolve_unconfined(&request.path)?;
    let has_read = || {
        let author = &call.caller.author;
        call.state
            .sessions
            .has_read(author, &request.session, &request.subagent_id, &path)
    };
    // The agent's permission rules may forbid reading the file, and a diagnostic quotes it.
    if request.has_failed && !has_read() {
        return Ok(RepairResponse::Unchanged);
    }

    let committer = call.get_committer();
    let outcome = repair_replacements(&committer, &path, &request)?;
    Ok(match (outcome, request.has_failed) {
        (RepairOutcome::Repaired(replacements), false)
            if request.is_input_visible
                && reveals_content(&request.replacements, &replacements)
                && (request.masks_secrets || !has_read()) =>
        {
            RepairResponse::Unchanged
        }
        (RepairOutcome::Repaired(replacements), false) => {
            committer.record_events(vec![Event {
                path: Some(path.into()),
                ..committer.build_event(EventKind::EditRepaired)
            }]);
            RepairResponse::Repaired(replacements)
        }
        (RepairOutcome::Repaired(_), true) if request.masks_secrets => RepairResponse::Unchanged,
        (RepairOutcome::Refused(error), true) if request.masks_secrets => {
            RepairResponse::Diagnostic(format_refusal_without_text(&error))
        }
        (RepairOutcome::Repaired(replacements), true) => {
            RepairResponse::Diagnostic(format_exact_targets(&request.replacements, &replacements))
        }
        (RepairOutcome::Refused(error), true) => RepairResponse::Diagnostic(format_refusal(&error)),
        (RepairOutcome::Refused(_), false) | (RepairOutcome::Unchanged, _) => {
            RepairResponse::Unchanged
        }
    })
}

/// Returns whether one of the `repaired` targets has other text than whitespace that the `requested` one lacks.
fn reveals_content(requested: &[Replacement], repaired: &[Replacement]) -> bool {
    let remove_whitespace =
        |replacement: &Replacement| replacement.old_text.replace(char::is_whitespace, "");
    requested
        .iter()
        .zip(repaired)
        .any(|(old, new)| !remove_whitespace(old).contains(&remove_whitespace(new)))
}

/// Quotes each of the `repaired` targets that differs from the `requested` one.
fn format_exact_targets(requested: &[Replacement], repaired: &[Replacement]) -> String {
    let targets: Vec<&str> = repaired
        .iter()
        .filter(|replacement| !requested.contains(replacement))
        .map(|replacement| &*replacement.old_text)
        .collect();
    format!(
        "belay located the lines that this edit changes. Send the edit again, and copy its target exactly from them:\n{}",
        targets.join("\n")
    )
}

/// Omits the message and the details of `error`, which can quote the file.
fn format_refusal_without_text(error: &RequestError) -> String {
    let location = error
        .details
        .start_line
        .map_or_default(|line_number| format!(" The nearest text starts at line {line_number}."));
    format!(
        "belay could not repair this edit: its target is not in the file as written [{}].{location} Read the file again.",
        error.error_code
    )
}

/// Omits the suggestion of `error`, which can name fields that the agent's own tool does not have.
fn format_refusal(error: &RequestError) -> String {
    let details = &error.details;
    let mut lines = vec![format!(
        "belay could not repair this edit: {} [{}].",
        error.message, error.error_code
    )];
    lines.extend(details.differences.iter().flatten().cloned());
    if let (Some(line_number), Some(text)) = (details.start_line, &details.text) {
        lines.push(format!(
            "The nearest text starts at line {line_number}:\n{text}"
        ));
    }
    lines.join("\n")
}
