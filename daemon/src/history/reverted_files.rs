//! Finds the files that were reverted since an agent's previous prompt.

use std::path::PathBuf;

use belay_journal::JournalError;
use belay_proto::{ChangeId, response::ChangeKind};

use super::History;
use crate::workspace::Exclusions;

/// The number of recent changes that are examined, since the agent waits for the result.
const MAX_CHANGE_COUNT: usize = 10_000;

/// Lists the files in the caller's root that an undo, redo, restore or rollback after `since_id` modified.
///
/// Omits excluded files, the changes by `ignored_author`, and a file whose undo was redone.
pub fn list_reverted_files(
    history: History,
    since_id: ChangeId,
    ignored_author: &str,
) -> Result<Vec<PathBuf>, JournalError> {
    let journal = history.journal;
    let mut changes = Vec::new();
    for id in (since_id + 1..=journal.get_last_change_id())
        .rev()
        .take(MAX_CHANGE_COUNT)
    {
        changes.extend(journal.get_change(id)?.filter(|change| {
            matches!(
                change.info.kind,
                ChangeKind::Undo | ChangeKind::Redo | ChangeKind::Restore | ChangeKind::Rollback
            ) && change.info.author != ignored_author
        }));
    }
    if changes.is_empty() {
        return Ok(Vec::new());
    }

    let _pin = journal.pin();
    let exclusions = Exclusions::new(history.workspaces);
    Ok(journal
        .list_net_transitions(&changes)?
        .into_iter()
        .filter(|transition| transition.before.has_content() || transition.after.has_content())
        .map(|transition| transition.path)
        .filter(|path| path.starts_with(&history.paths.root) && !exclusions.is_excluded(path))
        .collect())
}
