//! Journal entries for commands that changed refs and no file. Without an entry there is no change for an undo to select.

use std::{collections::BTreeMap, path::Path};

use belay_journal::{Journal, JournalError, PathState, PendingChange, VersionEntry};

use super::{RepositoryLocation, RepositoryStorage, Result, manifest::RelativePath};
use crate::snapshot::Recorder;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefMarker {
    /// Refs were only created or moved.
    Moved,
    /// A ref, a stash or an object may have been deleted.
    Deleted,
}

impl RefMarker {
    pub fn from_path(path: &Path) -> Option<Self> {
        [Self::Moved, Self::Deleted]
            .into_iter()
            .find(|marker| path.ends_with(marker.get_relative_path()))
    }

    /// The watcher records no entry for these directories.
    fn get_relative_path(self) -> &'static str {
        match self {
            Self::Moved => ".git/refs/heads",
            Self::Deleted => ".git/logs/refs",
        }
    }

    /// Returns `None` if the snapshots have the same branches, tags, stashes and `HEAD`, and no file was lost.
    pub fn compare_snapshots(
        storage: &RepositoryStorage,
        location: &RepositoryLocation,
        before: &str,
        after: &str,
    ) -> Result<Option<Self>> {
        if storage.has_lost_files(location, before, after)? {
            return Ok(Some(Self::Deleted));
        }
        let git_directory = location
            .git_directory
            .strip_prefix(&location.common_directory)
            .unwrap_or("".as_ref());
        let before = read_refs(storage, before, git_directory)?;
        let after = read_refs(storage, after, git_directory)?;
        let is_deletion = |(name, value): (&String, &String)| match after.get(name) {
            None => true,
            Some(current) if name.ends_with("logs/refs/stash") => !current.starts_with(value),
            // The daemon does not parse reftables.
            Some(current) => name.ends_with("reftable/tables.list") && current != value,
        };
        Ok((before != after).then(|| {
            if before.iter().any(is_deletion) {
                Self::Deleted
            } else {
                Self::Moved
            }
        }))
    }
}

/// Returns whether an undo could pass over `change`: it deleted nothing, and left all source files as they were.
pub(super) fn needs_marker(
    journal: &Journal,
    change: &PendingChange,
) -> Result<bool, JournalError> {
    let Some(change) = change
        .get_id()
        .map(|id| journal.get_change(id))
        .transpose()?
        .flatten()
    else {
        return Ok(true);
    };
    Ok(journal
        .list_change_transitions(&change)?
        .iter()
        .all(|step| {
            step.before == step.after
                || step.after != PathState::Absent && (step.is_ignored || !step.after.is_tracked())
        }))
}

/// Adds `marker` to `change`, durably.
pub fn record_marker(
    recorder: &Recorder,
    change: &PendingChange,
    marker: RefMarker,
) -> Result<(), JournalError> {
    let path = change.info.root.join(marker.get_relative_path());
    let locked_paths = recorder.lock_paths([path.as_path()]);
    let entry = VersionEntry {
        is_ignored: true,
        ..VersionEntry::new(PathState::NOT_WATCHED, &PathState::NOT_WATCHED)
    };
    recorder.journal.record_versions(
        locked_paths.get_pin(),
        Some(change),
        vec![(path.as_path().into(), entry)],
    )?;
    recorder.journal.sync()
}

/// Returns the text of each file that defines refs, by its path. A packed ref has the path of its loose file.
fn read_refs(
    storage: &RepositoryStorage,
    id: &str,
    git_directory: &Path,
) -> Result<BTreeMap<String, String>> {
    let entries = storage.read_manifest(id)?.entries;
    let read_text = |path: &Path| -> Result<Option<String>> {
        let key = entries
            .get(&RelativePath(path.into()))
            .and_then(|entry| entry.get_blob_key());
        Ok(key
            .map(|key| storage.read_blob(key))
            .transpose()?
            .map(|content| String::from_utf8_lossy(&content).trim().into()))
    };

    let mut refs = BTreeMap::new();
    let submodules = storage.list_submodules(id, git_directory)?;
    for (common_directory, git_directory) in [(Path::new(""), git_directory)]
        .into_iter()
        .chain(submodules.iter().map(|path| (&**path, &**path)))
    {
        let is_local_ref = |path: &Path| {
            ["refs/heads", "refs/tags"]
                .iter()
                .any(|prefix| path.starts_with(common_directory.join(prefix)))
        };
        for (value, name) in read_text(&common_directory.join("packed-refs"))?
            .unwrap_or_default()
            .lines()
            .filter_map(|line| line.split_once(' '))
        {
            let path = common_directory.join(name);
            if is_local_ref(&path) {
                refs.insert(path.display().to_string(), value.into());
            }
        }
        let other_paths = [
            git_directory.join("HEAD"),
            git_directory.join("reftable/tables.list"),
            common_directory.join("reftable/tables.list"),
            common_directory.join("logs/refs/stash"),
        ];
        for path in entries
            .keys()
            .map(|path| &path.0)
            .filter(|path| is_local_ref(path))
            .chain(&other_paths)
        {
            refs.extend(read_text(path)?.map(|text| (path.display().to_string(), text)));
        }
    }
    Ok(refs)
}
