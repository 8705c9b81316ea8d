//! Maps the conflicts of an undo to the wire, with their authors and the commands that get past them.

use belay_proto::{ConflictRange, RequestError};

use super::{add_conflicting_change, combine_errors};
use crate::{history::ChangeSummary, undo::UndoConflict};

/// The most conflicts that are quoted. `details.conflicts` lists all.
const MAX_QUOTED_CONFLICTS: usize = 20;

/// `conflicts` must not be empty. `command` is the refused command, if it can be repeated with a conflict option.
pub fn convert_conflicts(conflicts: Vec<UndoConflict>, command: Option<&str>) -> RequestError {
    let ranges: Vec<ConflictRange> = conflicts.iter().map(build_conflict_range).collect();
    let mut suggestion_lines = Vec::new();
    if ranges.len() > MAX_QUOTED_CONFLICTS {
        let omitted_count = ranges.len() - MAX_QUOTED_CONFLICTS;
        suggestion_lines.push(format!(
            "{omitted_count} more conflicts are listed in the JSON output."
        ));
    }
    suggestion_lines.extend(command.map_or_default(|command| list_commands(command, &ranges)));
    let suggestion = (!suggestion_lines.is_empty()).then(|| suggestion_lines.join("\n  "));

    let mut failures: Vec<RequestError> = conflicts
        .into_iter()
        .take(MAX_QUOTED_CONFLICTS)
        .map(describe_conflict)
        .collect();
    if let Some(last) = failures.last_mut() {
        last.suggestion.clone_from(&suggestion);
    }
    RequestError {
        suggestion,
        ..combine_errors(failures)
    }
    .with_details(|details| details.conflicts = Some(ranges))
}

fn build_conflict_range(conflict: &UndoConflict) -> ConflictRange {
    let change = conflict.later_change.as_ref();
    let (start_line, end_line) = conflict.line_numbers.unzip();
    ConflictRange {
        path: conflict.diagnostic.path.clone().unwrap_or_default(),
        start_line,
        end_line,
        change: change.map(|change| change.id),
        turn: change.and_then(|change| change.info.turn_id),
        author: change.map(|change| change.info.author.clone()),
    }
}

fn describe_conflict(conflict: UndoConflict) -> RequestError {
    let Some(change) = conflict.later_change else {
        return conflict.diagnostic;
    };
    let summary = ChangeSummary {
        id: change.id,
        author: change.info.author,
        time: change.time,
    };
    let mut error = add_conflicting_change(conflict.diagnostic, Some(summary));
    if let Some(turn_id) = change.info.turn_id {
        let prompt = change
            .info
            .description
            .prompt
            .filter(|prompt| !prompt.is_empty());
        let prompt = prompt.map_or_default(|prompt| format!(", prompt: {prompt}"));
        let differences = error.details.differences.get_or_insert_default();
        differences.push(format!("conflicts with turn {turn_id}{prompt}"));
    }
    error
}

/// Returns a line for each option that can finish `command`.
fn list_commands(command: &str, ranges: &[ConflictRange]) -> Vec<String> {
    let options = [
        (
            ranges.iter().all(|range| range.turn.is_some()),
            "--cascade",
            "also reverts the conflicting turns",
        ),
        (
            true,
            "--skip-conflicts",
            "reverts all that does not conflict",
        ),
        (
            ranges.iter().any(|range| range.start_line.is_some()),
            "--merge",
            "does that too, and writes conflict markers",
        ),
    ];
    let applicable = options
        .into_iter()
        .filter(|(is_applicable, ..)| *is_applicable);
    applicable
        .map(|(_, option, effect)| format!("`{command} {option}` {effect}."))
        .collect()
}
