//! Finds the files that a change moved in from an unwatched location. Undo must not delete them: they may be the only copy.

use std::{collections::HashSet, os::unix::fs::MetadataExt, time::Duration};

use belay_journal::{Change, JournalError, PathState, Revision, Transition};

use super::incidental::is_external_change;
use crate::{history::History, workspace::get_birth_time};

/// The most by which the file system's clock lags behind the daemon's.
const MAX_CLOCK_LAG: Duration = Duration::from_millis(20);
/// The most by which the watcher records a write late.
const MAX_WATCHER_LAG: Duration = Duration::from_secs(2);

/// Removes and returns the `steps` that created an imported file.
///
/// Such a file was born before the previous change, which did not record it.
pub fn extract_imported_files(
    history: History,
    change: &Change,
    steps: &mut Vec<Transition>,
) -> Result<Vec<Transition>, JournalError> {
    if !is_external_change(change) {
        return Ok(Vec::new());
    }
    let Some(previous_change) = history.list_changes_before(change.id)?.next().transpose()? else {
        return Ok(Vec::new());
    };

    // If unstored content vanished in the same change, a move is likely, so the margin for the watcher is dropped.
    let has_unstored_deletion = steps
        .iter()
        .any(|step| !step.before.is_tracked() && step.after == PathState::Absent);
    let watcher_lag = if has_unstored_deletion {
        Duration::ZERO
    } else {
        MAX_WATCHER_LAG
    };
    let cutoff = previous_change
        .time
        .saturating_sub(MAX_CLOCK_LAG)
        .min(change.time.saturating_sub(watcher_lag));
    let find_old_inode = |step: &Transition| {
        if step.before != PathState::Absent
            || !step.after.has_content()
            || step.moved_from.is_some()
        {
            return None;
        }
        let metadata = step
            .path
            .symlink_metadata()
            .ok()
            .filter(|metadata| metadata.nlink() == 1)?;
        (get_birth_time(&metadata)? < cutoff).then(|| metadata.ino())
    };
    if !steps.iter().any(|step| find_old_inode(step).is_some()) {
        return Ok(Vec::new());
    }

    // The file may have been in the workspace all along, and another file may have taken its name, as with `sed -i.bak`.
    let revision = Revision::before_change(change);
    let versions = history
        .journal
        .filter_map_heads(&history.paths.root, |get_path, head| {
            let version = if revision.includes_version(&head) {
                Ok(Some(head))
            } else {
                history.journal.find_version_at(&get_path(), &revision)
            };
            Some(version.transpose()?.map(|version| {
                (
                    version.entry.state.get_hash(),
                    version.entry.stat.map(|stat| stat.inode),
                )
            }))
        })?;
    let mut known_hashes = HashSet::new();
    let mut known_inodes = HashSet::new();
    for version in versions {
        if let (Some(hash), inode) = version? {
            known_hashes.insert(hash);
            known_inodes.extend(inode);
        }
    }

    let is_imported = |step: &mut Transition| {
        !step
            .after
            .get_hash()
            .is_some_and(|hash| known_hashes.contains(&hash))
            && find_old_inode(step).is_some_and(|inode| !known_inodes.contains(&inode))
    };
    Ok(steps.extract_if(.., is_imported).collect())
}
