//! `--cascade`: extends the target of an undo by the later turns that conflict with it, until none does.

use std::{collections::BTreeSet, path::Path};

use belay_journal::{Change, JournalError};
use belay_proto::{
    ChangeId,
    request::{UndoRequest, UndoTarget},
    response::WriteResponse,
    write::ConflictMode,
};

use super::{Reverter, UndoError};
use crate::{editing::CommitEvents, history::History, repository::RepositoryStore};

impl Reverter<'_> {
    /// Attempts to revert the changes and turns `target_ids` of `request`, and more of them after each conflict.
    ///
    /// An attempt that conflicts writes nothing. Returns the last conflict if no later turn caused it.
    pub(super) fn undo_with_cascade(
        &self,
        request: &UndoRequest,
        target_ids: &[ChangeId],
        events: CommitEvents,
        repositories: Option<&RepositoryStore>,
    ) -> Result<WriteResponse, UndoError> {
        let mut request = UndoRequest {
            conflict_mode: ConflictMode::Refuse,
            ..request.clone()
        };
        let mut ids: BTreeSet<ChangeId> = target_ids.iter().copied().collect();
        let mut response = loop {
            let events = CommitEvents {
                request_events: events.request_events.clone(),
                per_file_event: events.per_file_event.clone(),
            };
            let error = match self.undo_with_git_state(&request, events, repositories) {
                Ok(response) => break response,
                Err(error) => error,
            };
            let previous_count = ids.len();
            for (path, change_id) in list_conflicting_changes(&error) {
                let id = find_next_target(self.committer.history, path, change_id, &ids)?;
                ids.extend(id);
            }
            if ids.len() == previous_count {
                return Err(error);
            }
            request.target = UndoTarget::Ids(ids.iter().copied().collect());
        };

        ids.retain(|id| !target_ids.contains(id));
        if !ids.is_empty() {
            let numbers: Vec<String> = ids.iter().map(ChangeId::to_string).collect();
            let note = format!("included because of conflicts: {}", numbers.join(", "));
            response.notes.push(note);
        }
        Ok(response)
    }
}

/// Lists the path and the later change of each conflict in `error`.
fn list_conflicting_changes(error: &UndoError) -> Vec<(&Path, ChangeId)> {
    let UndoError::Conflicts { conflicts, .. } = error else {
        return Vec::new();
    };
    let causes = conflicts.iter().filter_map(|conflict| {
        Some((
            conflict.diagnostic.path.as_deref()?,
            conflict.later_change.as_ref()?.id,
        ))
    });
    causes.collect()
}

/// Returns the number to add to the targets `ids` because `change_id` conflicts in `path`.
///
/// That is the change's turn, or only the change if its turn started before the targets. Returns `None` for a change
/// outside a turn, and for one that precedes the targets or is among them.
fn find_next_target(
    history: History,
    path: &Path,
    change_id: ChangeId,
    ids: &BTreeSet<ChangeId>,
) -> Result<Option<ChangeId>, JournalError> {
    let oldest_id = ids.first().copied().unwrap_or(ChangeId::MAX);
    let changes = list_original_changes(history, path, change_id)?;
    Ok(changes.iter().find_map(|change| {
        let turn_id = change.info.turn_id?;
        let id = if turn_id > oldest_id {
            turn_id
        } else {
            change.id
        };
        (id > oldest_id && !ids.contains(&id) && !ids.contains(&turn_id)).then_some(id)
    }))
}

/// Returns change `id`, or if it is a redo, the changes to `path` that it reapplied, newest first.
fn list_original_changes(
    history: History,
    path: &Path,
    id: ChangeId,
) -> Result<Vec<Change>, JournalError> {
    let journal = history.journal;
    let Some(change) = journal.get_change(id)? else {
        return Ok(Vec::new());
    };
    let undo = match change.info.reverted_changes[..] {
        [reverted_id] => journal.get_change(reverted_id)?,
        _ => None,
    };
    let Some(undo) = undo.filter(|undo| !undo.info.reverted_changes.is_empty()) else {
        return Ok(vec![change]);
    };

    let mut changes = Vec::new();
    for &reapplied_id in &undo.info.reverted_changes {
        for change in list_original_changes(history, path, reapplied_id)? {
            let steps = journal.list_change_transitions(&change)?;
            if steps.iter().any(|step| step.path == path) {
                changes.push(change);
            }
        }
    }
    Ok(changes)
}
