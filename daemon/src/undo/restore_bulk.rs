//! The rules of a restore for bulk content: ignored directories, ignored binaries and large files.

use std::path::{Path, PathBuf};

use belay_journal::{FileStat, Journal, JournalError, PathState, Revision, Version};
use belay_text::encoding::is_text;

use super::restore_plan::TargetStates;
use crate::snapshot::{MAX_IGNORED_FILE_BYTES, MAX_SOURCE_FILE_BYTES};

/// Returns the state of `path` at `revision`. A later baseline supplies the content, if the file was not written in between.
pub fn get_state_with_baseline(
    journal: &Journal,
    path: &Path,
    revision: &Revision,
) -> Result<PathState, JournalError> {
    let state = journal.get_state_at(path, revision)?;
    if state.is_tracked() {
        return Ok(state);
    }

    let mut successor: Option<Version> = None;
    for version in journal.list_versions(path) {
        let version = version?;
        if revision.includes_version(&version) {
            // A scan refreshes the metadata of an untracked head, so equal metadata is not enough. Nor is an old
            // `ctime`: a truncation changes the size first.
            let is_unchanged = |stat: FileStat| {
                stat.ctime <= version.time
                    && version
                        .entry
                        .stat
                        .is_none_or(|recorded| !recorded.has_other_content(&stat))
            };
            let baseline = successor.filter(|successor| {
                successor.change_id.is_none()
                    && successor.entry.state.has_content()
                    && successor.entry.stat.is_some_and(is_unchanged)
            });
            return Ok(baseline.map_or(state, |baseline| baseline.entry.state));
        }
        successor = Some(version);
    }
    Ok(state)
}

/// Cancels the deletion of each bulk file that is not in `named_paths`, and of its ancestors. Returns the number of such files.
pub fn retain_bulk_files(
    journal: &Journal,
    target_states: &mut TargetStates,
    named_paths: &[PathBuf],
) -> Result<usize, JournalError> {
    let mut retained_paths = Vec::new();
    for (path, state) in target_states.iter() {
        if *state == PathState::Absent
            && !named_paths.contains(path)
            && is_bulk_file(journal, path)?
        {
            retained_paths.push(path.clone());
        }
    }
    for path in retained_paths.iter().flat_map(|path| path.ancestors()) {
        if target_states.get(path) == Some(&PathState::Absent) {
            target_states.remove(path);
        }
    }
    Ok(retained_paths.len())
}

fn is_bulk_file(journal: &Journal, path: &Path) -> Result<bool, JournalError> {
    let Some(Version { entry, .. }) = journal.get_head(path)? else {
        return Ok(false);
    };
    let Some(blob) = entry.state.get_blob() else {
        return Ok(false);
    };
    if !entry.is_ignored {
        return Ok(blob.size > MAX_SOURCE_FILE_BYTES);
    }
    Ok(blob.size > MAX_IGNORED_FILE_BYTES
        || journal
            .get_head(path.parent().unwrap_or(path))?
            .is_some_and(|parent| parent.entry.is_ignored)
        || !is_text(&journal.create_reader().load_content(&entry.state)?))
}

#[cfg(test)]
mod tests {
    use belay_journal::{BlobRef, VersionEntry};
    use belay_proto::{Timestamp, response::UntrackedReason};

    use super::*;

    #[test]
    fn baseline_supplies_content_only_when_metadata_is_unchanged() {
        let directory = tempfile::tempdir().unwrap();
        let journal = Journal::open(&directory.path().join("journal")).unwrap();
        let record_version = |path: &str, state: PathState, size| {
            let stat = FileStat {
                inode: 1,
                size,
                mtime: Timestamp(1),
                ctime: Timestamp(1),
                is_racy: false,
            };
            let entry = VersionEntry {
                stat: Some(stat),
                ..VersionEntry::new(state, &PathState::NOT_WATCHED)
            };
            journal
                .record_versions(&journal.pin(), None, vec![(path.into(), entry)])
                .unwrap();
        };
        let untracked = PathState::Untracked(UntrackedReason::Gitignore);
        let stored = PathState::File {
            mode: 0o644,
            blob: BlobRef::from_bytes(b"abc"),
        };

        for (path, original_size, expected) in
            [("/unchanged", 3, stored), ("/truncated", 100, untracked)]
        {
            record_version(path, untracked, original_size);
            let revision = journal.get_current_revision();
            record_version(path, stored, 3);
            assert_eq!(
                get_state_with_baseline(&journal, path.as_ref(), &revision).unwrap(),
                expected
            );
        }
    }
}
