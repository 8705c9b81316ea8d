//! Summarizes what a workspace's journal protects.

use std::{cmp::Reverse, collections::HashSet, path::Path};

use belay_journal::JournalError;
use belay_proto::{
    protection::{ProtectionSummary, UnprotectedContent},
    response::{UntrackedPath, UntrackedReason},
};

use super::{BulkStore, catalog::is_compiler_output};

/// The number of unprotected paths that a summary names.
const MAX_NAMED_PATH_COUNT: usize = 3;

impl BulkStore {
    /// Returns the untracked paths under `root`, relative to it, except the files that are about to be stored.
    pub fn list_unprotected_paths(&self, root: &Path) -> Result<Vec<UntrackedPath>, JournalError> {
        let pending_paths: HashSet<_> = self
            .list_pending_files(root)
            .into_iter()
            .map(|(path, _)| path)
            .collect();
        let untracked_paths = self
            .recorder
            .journal
            .list_untracked(root)?
            .into_iter()
            .filter(|(path, _)| !pending_paths.contains(path));
        Ok(untracked_paths
            .filter_map(|(path, reason)| {
                Some(UntrackedPath {
                    path: path.strip_prefix(root).ok()?.into(),
                    reason,
                })
            })
            .collect())
    }

    pub fn summarize_protection(&self, root: &Path) -> Result<ProtectionSummary, JournalError> {
        let journal = &self.recorder.journal;
        let pending_files = self.list_pending_files(root);
        let sizes = journal.filter_map_heads(root, |_, head| {
            head.entry.state.get_blob().map(|blob| blob.size)
        })?;

        let mut unprotected = Vec::new();
        for UntrackedPath { path, reason } in self.list_unprotected_paths(root)? {
            if !matches!(
                reason,
                UntrackedReason::VersionControl | UntrackedReason::BelayHome
            ) {
                let bytes = journal
                    .get_head(&root.join(&*path))?
                    .and_then(|head| head.entry.stat)
                    .map(|stat| stat.size);
                let reason = if reason == UntrackedReason::Gitignore && is_compiler_output(&path) {
                    UntrackedReason::Regenerable
                } else {
                    reason
                };
                unprotected.push(UnprotectedContent {
                    path,
                    reason,
                    bytes,
                });
            }
        }
        // A directory has no recorded size, and precedes the files of its class.
        unprotected.sort_by_key(|content| {
            (
                content.reason == UntrackedReason::Regenerable,
                content.reason == UntrackedReason::Belayignore,
                Reverse(content.bytes.unwrap_or(u64::MAX)),
            )
        });
        let unprotected_paths = unprotected.len();
        unprotected.truncate(MAX_NAMED_PATH_COUNT);

        Ok(ProtectionSummary {
            files: sizes.len() as u64,
            bytes: sizes.iter().sum(),
            pending_files: pending_files.len() as u64,
            pending_bytes: pending_files.iter().map(|(_, size)| size).sum(),
            unprotected_paths,
            largest_risks: unprotected,
        })
    }
}
