//! Lists changes with one entry for each turn.

use std::collections::HashSet;

use belay_journal::Certainty;
use belay_proto::{
    request::LogRequest,
    turn::{TimelineResponse, TurnSummary},
};

use super::{
    CancelCheck, History, HistoryError,
    diff::summarize_changes,
    log::{TurnGrouping, collect_log_entries},
    turn_log::build_turn_entry,
    turns::WorkspaceTurns,
};

/// A turn with more versions has no counts.
const MAX_COUNTED_VERSIONS: usize = 2000;

/// Returns the changes that match `request`, and a summary of each of their turns.
pub fn build_timeline(
    history: History,
    request: &LogRequest,
    is_cancelled: CancelCheck,
) -> Result<TimelineResponse, HistoryError> {
    let log = collect_log_entries(history, request, TurnGrouping::Grouped, is_cancelled)?;
    let root_path = history.resolve_query_path(request.path.as_deref())?;
    let mut remaining_ids: HashSet<_> = log.changes.iter().filter_map(|entry| entry.turn).collect();

    let mut summaries = Vec::new();
    let turns = WorkspaceTurns::open(history)?;
    for (index, id) in turns.list_ids().enumerate() {
        let id = id?;
        if remaining_ids.is_empty() {
            break;
        }
        if remaining_ids.remove(&id)
            && let Some(turn) = turns.load_turn(id)?
        {
            let version_count: u64 = turn.changes.iter().map(|change| change.version_count).sum();
            let is_counted = version_count <= MAX_COUNTED_VERSIONS as u64;
            let filter = LogRequest {
                path: request.path.clone(),
                max_files: if is_counted {
                    MAX_COUNTED_VERSIONS
                } else {
                    request.max_files
                },
                ..LogRequest::default()
            };
            let mut entry = build_turn_entry(history, &turn, index + 1, &filter, &root_path)?;
            let file_count = is_counted.then_some(entry.files.len());
            entry.more_files |= entry.files.len() > request.max_files;
            entry.files.truncate(request.max_files);
            summaries.push(TurnSummary {
                entry,
                file_count,
                line_counts: if is_counted {
                    summarize_changes(history, &root_path, &turn.changes, is_cancelled)?
                } else {
                    None
                },
                is_uncertain: turn
                    .changes
                    .iter()
                    .any(|change| change.info.attribution.certainty == Certainty::Uncertain),
            });
        }
    }
    Ok(TimelineResponse {
        log,
        turns: summaries,
        warnings: Vec::new(),
    })
}
