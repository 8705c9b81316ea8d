//! Records the captured paths that a tool call has changed as part of its change.

use std::{path::Path, sync::atomic::Ordering::SeqCst};

use belay_journal::{Attachments, BlockPacking, PathState, PendingChange, VersionEntry};
use belay_proto::response::UntrackedReason;
use belay_syntax::shell::{Selection, Target};

use super::{
    MAX_ENTRY_COUNT, Spool, compute_budget_bytes,
    spool::{CapturedEntry, CapturedState, Manifest},
    targets::{TargetWalker, has_version_control_name},
};
use crate::{
    agents::HookError,
    editing::Committer,
    snapshot::{
        LockedPaths, PathSnapshot, ReadLimits, Recorder, read_snapshot, read_version,
        read_version_stat,
    },
    workspace::Exclusions,
};

struct ChangeRecorder<'a> {
    committer: &'a Committer<'a>,
    recorder: &'a Recorder,
    spool: &'a Spool,
    change: &'a PendingChange,
    /// Bounds the content that the call wrote.
    remaining_bytes: u64,
}

/// Records both states of each changed entry of `spool`, the later one in `change`. The other entries stay in `spool`.
pub fn record_changed_entries(
    committer: &Committer,
    recorder: &Recorder,
    spool: &Spool,
    change: &PendingChange,
) -> Result<(), HookError> {
    let Manifest { entries } = spool.read_manifest()?;
    if entries.is_empty() {
        return Ok(());
    }
    let mut change_recorder = ChangeRecorder {
        committer,
        recorder,
        spool,
        change,
        remaining_bytes: compute_budget_bytes(&committer.config),
    };
    let mut unchanged = Manifest::default();
    for entry in entries {
        if !change_recorder.record_entry(&entry)? {
            unchanged.entries.push(entry);
        } else if entry.can_become_tree {
            change_recorder.record_descendants(&entry)?;
        }
    }
    recorder.has_new_external_content.store(true, SeqCst);
    recorder.journal.sync()?;
    Ok(spool.write_manifest(&unchanged)?)
}

impl ChangeRecorder<'_> {
    /// Returns false, and records nothing, if the path is unchanged.
    fn record_entry(&mut self, entry: &CapturedEntry) -> Result<bool, HookError> {
        let path = &*entry.path;
        let locked_paths = self.recorder.lock_paths([path]);
        let stat = read_version_stat(path);
        let is_directory = path
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_dir());
        let is_unchanged = match (entry.before, entry.stat.zip(stat)) {
            (CapturedState::Known(PathState::Untracked(_)), Some((old_stat, stat))) => {
                !old_stat.has_other_content(&stat)
            }
            (_, Some((old_stat, stat))) => old_stat.proves_unchanged(&stat),
            (CapturedState::Known(PathState::Absent), _) => stat.is_none(),
            _ => entry.stat.is_none() && is_directory,
        };
        if is_unchanged {
            return Ok(false);
        }

        let mut before = match entry.before {
            CapturedState::Known(state) => PathSnapshot::without_content(state, None),
            CapturedState::Spooled(index) => read_snapshot(&self.spool.get_copy_path(index))?,
        };
        before.stat = entry.stat;
        before.metadata = entry.attachments.metadata.clone();
        before.is_torn = entry.attachments.is_torn;
        let after = self.read_result(entry, before.state, stat.is_some() && !is_directory);
        if before.state == after.state
            && before.state.is_tracked()
            && before.metadata == after.metadata
        {
            return Ok(false);
        }

        let head = self.recorder.journal.get_head(path)?;
        let is_recorded = head.as_ref().is_some_and(|head| {
            head.entry.state == after.state
                && head.change_id.is_some()
                && head.change_id == self.change.get_id()
        });
        if !is_recorded {
            if head.is_none_or(|head| {
                head.entry.state != before.state
                    || head.entry.attachments.metadata != before.metadata
            }) {
                record_state(
                    self.recorder,
                    &locked_paths,
                    None,
                    path,
                    before,
                    entry.is_ignored,
                )?;
            }
            record_state(
                self.recorder,
                &locked_paths,
                Some(self.change),
                path,
                after,
                entry.is_ignored,
            )?;
        }
        Ok(true)
    }

    /// Reads the path of `entry`. The state is `Untracked` for content that must not or cannot be stored.
    fn read_result(
        &mut self,
        entry: &CapturedEntry,
        before: PathState,
        has_content: bool,
    ) -> PathSnapshot {
        let build_untracked = |state| PathSnapshot {
            stat: read_version_stat(&entry.path),
            ..PathSnapshot::without_content(state, None)
        };
        if has_content && !entry.can_store_result {
            return build_untracked(if before.is_tracked() {
                PathState::NOT_WATCHED
            } else {
                before
            });
        }
        let limits = ReadLimits {
            max_file_bytes: self.remaining_bytes,
            ..ReadLimits::STREAMING
        };
        let snapshot = read_version(&entry.path, limits)
            .unwrap_or_else(|_| build_untracked(PathState::Untracked(UntrackedReason::Unreadable)));
        self.remaining_bytes = self
            .remaining_bytes
            .saturating_sub(snapshot.state.get_blob().map_or(0, |blob| blob.size));
        snapshot
    }

    /// Records the contents of the directory that the call created at the path of `root`.
    fn record_descendants(&mut self, root: &CapturedEntry) -> Result<(), HookError> {
        let history = self.committer.history;
        let exclusions = Exclusions::new(history.workspaces);
        let target = Target {
            path: root.path.to_path_buf(),
            selection: Selection::Tree,
            is_destructive: false,
            source: None,
        };
        let mut walker = TargetWalker::new(history, &target);
        for (path, _) in std::iter::from_fn(|| walker.visit_next())
            .flatten()
            .skip(1)
            .filter(|(path, _)| !has_version_control_name(path))
            .take(MAX_ENTRY_COUNT)
        {
            let can_store_result = root.can_store_result && !exclusions.is_excluded(&path);
            self.record_entry(&CapturedEntry {
                path: path.into(),
                can_store_result,
                can_become_tree: false,
                attachments: Attachments::default(),
                ..*root
            })?;
        }
        Ok(())
    }
}

/// Stores `snapshot` as the newest version of `path`, and returns its state with the blob address.
pub fn record_state(
    recorder: &Recorder,
    locked_paths: &LockedPaths,
    change: Option<&PendingChange>,
    path: &Path,
    mut snapshot: PathSnapshot,
    is_ignored: bool,
) -> Result<PathState, HookError> {
    let journal = &recorder.journal;
    let pin = locked_paths.get_pin();
    let previous_state = journal
        .get_head(path)?
        .map_or(PathState::NOT_WATCHED, |head| head.entry.state);
    let blob_input =
        snapshot.store_content(journal, pin, path, previous_state.get_blob().copied())?;
    journal.store_blobs(pin, blob_input.into_iter().collect(), BlockPacking::PerFile)?;
    let entry = VersionEntry {
        stat: snapshot.stat,
        attachments: snapshot.to_attachments(),
        is_ignored,
        ..VersionEntry::new(snapshot.state, &previous_state)
    };
    journal.record_versions(pin, change, vec![(path.into(), entry)])?;
    Ok(snapshot.state)
}
