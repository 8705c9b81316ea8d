//! The points in a workspace's history at which git's branch or commit changed.

use belay_journal::JournalError;
use belay_proto::{Timestamp, response::GitHeadChange};

use super::History;

/// Lists the changes of `HEAD` in the caller's workspace after `start_time`, newest first.
pub fn list_git_head_changes(
    history: History,
    start_time: Timestamp,
) -> Result<Vec<GitHeadChange>, JournalError> {
    let mut changes = Vec::new();
    for result in history.journal.list_git_heads() {
        let (_, record) = result?;
        if *record.root == history.paths.root {
            let Some(from) = record.from.filter(|_| record.time > start_time) else {
                break;
            };
            changes.push(GitHeadChange {
                time: record.time,
                from,
                to: record.to,
            });
        }
    }
    Ok(changes)
}

/// Returns the net change of `HEAD` since `start_time`, or None if it is where it was then.
pub fn find_git_head_change(
    history: History,
    start_time: Timestamp,
) -> Result<Option<GitHeadChange>, JournalError> {
    let changes = list_git_head_changes(history, start_time)?;
    let ends = changes
        .first()
        .zip(changes.last())
        .filter(|(newest, oldest)| newest.to != oldest.from);
    Ok(ends.map(|(newest, oldest)| GitHeadChange {
        time: newest.time,
        from: oldest.from.clone(),
        to: newest.to.clone(),
    }))
}
