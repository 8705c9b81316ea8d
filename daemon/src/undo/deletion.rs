//! Groups the changes that one recursive deletion was recorded as.

use std::{path::PathBuf, time::Duration};

use belay_journal::{Change, JournalError, PathState};
use belay_proto::response::ChangeKind;

use crate::history::History;

/// The longest time between two changes of one deletion.
const MAX_GAP: Duration = Duration::from_secs(2);
/// The same if a whole workspace was deleted, where restoring a file too many is the smaller harm.
const MAX_WORKSPACE_GAP: Duration = Duration::from_mins(1);

/// Returns `last_change`, and then the earlier changes of the same deletion, newest first.
pub fn list_deletion_changes(
    history: History,
    last_change: Change,
) -> Result<Vec<Change>, JournalError> {
    let versions = history.journal.list_change_versions(&last_change);
    let paths = versions
        .map(|result| Ok(result?.0))
        .collect::<Result<Vec<PathBuf>, JournalError>>()?;
    let is_root = |path: &PathBuf| history.workspaces.is_root(path);
    let max_gap = if paths.iter().any(is_root) {
        MAX_WORKSPACE_GAP
    } else {
        MAX_GAP
    };
    // A root that was deleted while no events arrived is recorded as absent only when a request reads it.
    let mut is_recorded_late = paths.iter().all(is_root);

    let mut changes = vec![last_change];
    for change in history.list_changes_before(changes[0].id)? {
        let change = change?;
        let later = &changes[changes.len() - 1];
        let is_same_save = [&change, later]
            .iter()
            .all(|change| change.info.kind == ChangeKind::Save)
            && later.time.duration_since(change.time) < max_gap;
        let is_same_turn =
            change.info.turn_id.is_some() && change.info.turn_id == later.info.turn_id;
        let is_adjacent = std::mem::take(&mut is_recorded_late) || is_same_save || is_same_turn;
        if !is_adjacent || !has_only_deletions(history, &change)? {
            break;
        }
        changes.push(change);
    }
    Ok(changes)
}

fn has_only_deletions(history: History, change: &Change) -> Result<bool, JournalError> {
    let mut other_versions = history
        .journal
        .filter_change_versions(change, |_, state| *state != PathState::Absent);
    Ok(other_versions.next().transpose()?.is_none())
}
