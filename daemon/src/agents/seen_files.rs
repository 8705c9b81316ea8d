//! Tracks the version of each file that an agent last saw, through its read tools and its own edits.

use std::{
    collections::VecDeque,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use belay_journal::compute_hash;
use belay_proto::{ContentHash, FsPath};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};

use super::{AgentSessions, HookError, HookSession, stable_key::compute_stable_key};

/// The number of entries for all sessions together.
const MAX_SEEN_FILES: usize = 8192;
/// The checks of an agent's edits skip a larger file, since the agent waits for them.
pub(super) const MAX_CHECKED_BYTES: u64 = 4 << 20;

/// The [`MAX_SEEN_FILES`] files that agents saw most recently, oldest first.
#[derive(Default)]
pub(super) struct SeenFiles(Mutex<VecDeque<(SeenFileKey, SeenVersion)>>);

/// A subagent has its own context, so it has its own entries.
#[derive(PartialEq)]
struct SeenFileKey {
    session_id: u64,
    subagent_id: u64,
    path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SeenVersion {
    pub hash: ContentHash,
    /// The version that belay made by merging the user's edits into this one. The agent has not seen those edits.
    pub merged_hash: Option<ContentHash>,
}

impl From<ContentHash> for SeenVersion {
    fn from(hash: ContentHash) -> Self {
        Self {
            hash,
            merged_hash: None,
        }
    }
}

impl SeenFiles {
    fn find_version(&self, key: &SeenFileKey) -> Option<SeenVersion> {
        let entries = self.0.lock();
        let (_, version) = entries.iter().rfind(|(other, _)| other == key)?;
        Some(*version)
    }

    fn set_version(&self, key: SeenFileKey, version: SeenVersion) {
        let mut entries = self.0.lock();
        entries.retain(|(other, _)| *other != key);
        entries.push_back((key, version));
        if entries.len() > MAX_SEEN_FILES {
            entries.pop_front();
        }
    }
}

impl AgentSessions {
    /// Returns whether an agent has read or written any version of the file at the resolved `path`.
    pub fn has_read(&self, author: &str, session: &str, subagent_id: &str, path: &Path) -> bool {
        let key = SeenFileKey {
            session_id: compute_stable_key([author, session]),
            subagent_id: compute_stable_key([subagent_id]),
            path: path.into(),
        };
        self.seen_files.find_version(&key).is_some()
    }
}

impl HookSession<'_> {
    /// Records that the agent has read the current version of each of `paths`. Stores no untracked content.
    pub fn record_reads(&self, paths: &[FsPath]) -> Result<(), HookError> {
        let history = self.committer.history;
        for path in paths {
            // An invalid path names no file that the agent could edit.
            let Ok(path) = history.paths.resolve_unconfined(path) else {
                continue;
            };
            let Some(content) = read_checked_file(&path) else {
                continue;
            };
            let hash = compute_hash(&content);
            self.set_seen_version(&path, hash.into());

            // A later merge needs this version, which the watcher may not have recorded yet.
            let head = history.journal.get_head(&path)?;
            if head.and_then(|head| head.entry.state.get_hash()) != Some(hash)
                && history.workspaces.is_path_tracked(&path)?
                && let Some(workspace) = history.workspaces.find_enclosing_workspace(&path)
            {
                self.barrier.flush_or_warn(&workspace.root);
            }
        }
        Ok(())
    }

    /// Returns `None` unless the agent has read or written the file at the resolved `path`.
    pub(super) fn find_seen_version(&self, path: &Path) -> Option<SeenVersion> {
        let key = self.build_seen_file_key(path);
        self.sessions.seen_files.find_version(&key)
    }

    pub(super) fn set_seen_version(&self, path: &Path, version: SeenVersion) {
        let key = self.build_seen_file_key(path);
        self.sessions.seen_files.set_version(key, version);
    }

    fn build_seen_file_key(&self, path: &Path) -> SeenFileKey {
        SeenFileKey {
            session_id: self.id,
            subagent_id: self.subagent_id,
            path: path.into(),
        }
    }
}

/// Returns the content of `path`, if it is a readable regular file of at most [`MAX_CHECKED_BYTES`].
pub(super) fn read_checked_file(path: &Path) -> Option<Vec<u8>> {
    path.metadata()
        .ok()
        .filter(|metadata| metadata.is_file() && metadata.len() <= MAX_CHECKED_BYTES)?;
    // The path can have become a FIFO, which must not block.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let mut content = Vec::new();
    file.take(MAX_CHECKED_BYTES)
        .read_to_end(&mut content)
        .ok()?;
    Some(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_key(session_id: usize) -> SeenFileKey {
        SeenFileKey {
            session_id: session_id as u64,
            subagent_id: 0,
            path: "/a".into(),
        }
    }

    #[test]
    fn set_version_replaces_entry_and_evicts_oldest() {
        let files = SeenFiles::default();
        let [first, second] = [b"1", b"2"].map(|content| SeenVersion::from(compute_hash(content)));
        files
            .0
            .lock()
            .extend((0..MAX_SEEN_FILES).map(|index| (build_key(index), first)));

        files.set_version(build_key(0), second);
        files.set_version(build_key(MAX_SEEN_FILES), second);
        assert_eq!(
            [0, 1, 2].map(|index| files.find_version(&build_key(index))),
            [Some(second), None, Some(first)]
        );
    }
}
