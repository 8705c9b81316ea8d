//! Keeps the current versions of the files that tool calls wrote outside all workspaces within their budget.

use std::{
    cmp::Reverse,
    path::{Path, PathBuf},
};

use belay_journal::{Journal, JournalError, PathState, Version, VersionEntry};
use belay_proto::response::ChangeKind;

use crate::{budget::StoreBudget, snapshot::Recorder, workspace::WorkspaceRegistry};

/// Marks the oldest external files that exceed their limit as untracked, so that their content can expire.
///
/// Charges the other ones to `budget`.
pub fn release_external_content(
    recorder: &Recorder,
    workspaces: &WorkspaceRegistry,
    budget: &StoreBudget,
) -> Result<(), JournalError> {
    let journal = &recorder.journal;
    let mut heads = list_external_heads(journal, workspaces)?;
    heads.sort_by_key(|(_, head)| Reverse(head.offset));
    let limit = budget.get_external_limit();
    let mut retained_bytes = 0;
    for (path, head) in heads {
        let size = head.entry.state.get_blob().map_or(0, |blob| blob.size);
        if retained_bytes + size <= limit {
            retained_bytes += size;
            continue;
        }
        let locked_paths = recorder.lock_paths([path.as_path()]);
        if journal
            .get_head(&path)?
            .is_some_and(|current| current.offset == head.offset)
        {
            let entry = VersionEntry {
                is_ignored: true,
                ..VersionEntry::new(PathState::NOT_WATCHED, &head.entry.state)
            };
            journal.record_versions(locked_paths.get_pin(), None, vec![(path.into(), entry)])?;
        }
    }
    budget.set_external_bytes(retained_bytes);
    Ok(())
}

/// Returns the heads with content that a tool call or its revert wrote outside its root and outside all workspaces.
fn list_external_heads(
    journal: &Journal,
    workspaces: &WorkspaceRegistry,
) -> Result<Vec<(PathBuf, Version)>, JournalError> {
    let mut heads = Vec::new();
    for directory in journal
        .list_directories(Path::new("/"))
        .filter(|directory| workspaces.find_enclosing_workspace(directory).is_none())
    {
        for (path, head) in journal.list_children(&directory)? {
            if head.entry.state.has_content()
                && let Some(id) = head.change_id
                && let Some(change) = journal.get_change(id)?
                && matches!(
                    change.info.kind,
                    ChangeKind::Tool | ChangeKind::Undo | ChangeKind::Redo
                )
                && !path.starts_with(&*change.info.root)
            {
                heads.push((path, head));
            }
        }
    }
    Ok(heads)
}
