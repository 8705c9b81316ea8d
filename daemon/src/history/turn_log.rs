//! Lists turns and their files.

use std::path::Path;

use belay_journal::JournalError;
use belay_proto::{
    request::LogRequest,
    turn::{TurnEntry, TurnLogRequest, TurnLogResponse},
};

use super::{
    CancelCheck, History, HistoryError, check_cancellation,
    log::{AuthorFilter, list_changed_files},
    turns::{Turn, WorkspaceTurns},
};

/// Returns the turns that match `request`, newest first.
pub fn list_turn_entries(
    history: History,
    request: &TurnLogRequest,
    is_cancelled: CancelCheck,
) -> Result<TurnLogResponse, HistoryError> {
    let filter = &request.filter;
    let root_path = history.resolve_query_path(filter.path.as_deref())?;
    let since = history.resolve_optional_revision(filter.since.as_ref())?;
    let author_filter = AuthorFilter::new(history, filter)?;
    let prompt_text = request.prompt_text.as_deref().map(str::to_lowercase);

    let mut response = TurnLogResponse::default();
    let turns = WorkspaceTurns::open(history)?;
    for (index, id) in turns.list_ids().enumerate() {
        check_cancellation(is_cancelled)?;
        let id = id?;
        if filter.before_id.is_some_and(|before_id| id >= before_id) {
            continue;
        }
        let Some(turn) = turns.load_turn(id)? else {
            continue;
        };
        let newest = &turn.changes[0];
        let contains_text = |text| {
            load_prompt(history, &turn).is_some_and(|line| line.to_lowercase().contains(text))
        };
        if since.is_some_and(|since| since.includes(newest.last_offset, newest.time))
            || !turn
                .changes
                .iter()
                .any(|change| author_filter.matches_change(change))
            || !prompt_text.as_deref().is_none_or(contains_text)
        {
            continue;
        }
        let entry = build_turn_entry(history, &turn, index + 1, filter, &root_path)?;
        if filter.path.is_some() && entry.files.is_empty() && !entry.more_files {
            continue;
        }

        response.more = response.turns.len() == filter.limit;
        if response.more {
            break;
        }
        response.turns.push(entry);
    }
    Ok(response)
}

/// Describes `turn`, with its files below `root_path`, which is the resolved path of `filter`.
pub(super) fn build_turn_entry(
    history: History,
    turn: &Turn,
    ordinal: usize,
    filter: &LogRequest,
    root_path: &Path,
) -> Result<TurnEntry, JournalError> {
    let versions = turn.changes.iter().rev().flat_map(|change| {
        history
            .journal
            .filter_change_versions(change, move |path, _| {
                path.starts_with(root_path)
                    || filter.path.is_none() && history.is_external_target(change, path)
            })
    });
    let file_list = list_changed_files(history, filter, Box::new(versions))?;
    let oldest = &turn.changes[turn.changes.len() - 1];
    Ok(TurnEntry {
        turn: turn.id,
        ordinal,
        prompt: load_prompt(history, turn),
        author: oldest.info.author.clone(),
        session: oldest.info.attribution.session.clone(),
        time: turn.changes[0].time,
        files: file_list.files,
        more_files: file_list.is_truncated,
        diff: None,
    })
}

fn load_prompt(history: History, turn: &Turn) -> Option<String> {
    history
        .journal
        .load_description(turn.changes.last()?)
        .prompt
}
