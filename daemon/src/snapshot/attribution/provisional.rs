//! The changes whose author can still be corrected by later evidence: the end of a tool call, or an editor's report.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use belay_journal::{ChangeInfo, PendingChange};

/// Writes with the same evidence share a change unless they are further apart than this.
const MAX_WRITE_GAP: Duration = Duration::from_millis(250);
/// How long a change stays correctable after all of its candidates have ended. An editor reports a save within it.
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct ProvisionalChanges {
    /// Oldest first.
    changes: Vec<ProvisionalChange>,
}

pub struct ProvisionalChange {
    pub change: Arc<PendingChange>,
    pub key: EvidenceKey,
    pub first_write_at: Instant,
    last_write_at: Instant,
}

/// The evidence that all writes of one provisional change share.
#[derive(PartialEq)]
pub struct EvidenceKey {
    /// The scope or the job to which the change is attributed, or `None` for the user.
    pub owner: Option<Owner>,
    /// The tool calls that can claim the change when they end.
    pub candidate_ids: Vec<u64>,
    /// The only path of the change, if an editor has that file open.
    pub edited_path: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Owner {
    pub scope_id: u64,
    pub strength: ClaimStrength,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClaimStrength {
    /// A background job was active.
    Activity,
    /// A command that can write anywhere was running.
    Interval,
    /// The tool named the path, or a job has the file open.
    Path,
}

impl ProvisionalChanges {
    /// Returns the change for a write with the evidence `key`. `is_open` tells whether a tool call can still end.
    pub fn add_write(
        &mut self,
        key: EvidenceKey,
        is_open: impl Fn(u64) -> bool,
        build_info: impl FnOnce() -> ChangeInfo,
    ) -> Arc<PendingChange> {
        let now = Instant::now();
        // An editor's report must affect no other write to its file.
        let existing = self
            .changes
            .iter_mut()
            .rev()
            .find(|existing| existing.key == key);
        if let Some(existing) = existing.filter(|existing| {
            key.edited_path.is_none() && now - existing.last_write_at < MAX_WRITE_GAP
        }) {
            existing.last_write_at = now;
            return existing.change.clone();
        }

        self.changes.retain(|existing| {
            now - existing.last_write_at < REPORT_TIMEOUT
                || existing.key.candidate_ids.iter().any(|id| is_open(*id))
        });
        let change = Arc::new(PendingChange::new(build_info()));
        self.changes.push(ProvisionalChange {
            change: change.clone(),
            key,
            first_write_at: now,
            last_write_at: now,
        });
        change
    }

    /// Iterates over the changes that the call with `scope_id` can claim, oldest first. It is then no candidate any more.
    pub fn take_candidacy(
        &mut self,
        scope_id: u64,
    ) -> impl Iterator<Item = &mut ProvisionalChange> {
        self.changes.iter_mut().filter_map(move |change| {
            let index = change
                .key
                .candidate_ids
                .iter()
                .position(|id| *id == scope_id)?;
            change.key.candidate_ids.remove(index);
            Some(change)
        })
    }

    /// Returns the newest change that is attributed to the scope with `scope_id`.
    pub fn find_owned_change(&self, scope_id: u64) -> Option<Arc<PendingChange>> {
        let is_owned = |change: &&ProvisionalChange| {
            change
                .key
                .owner
                .is_some_and(|owner| owner.scope_id == scope_id)
        };
        self.changes
            .iter()
            .rfind(is_owned)
            .map(|provisional| provisional.change.clone())
    }

    /// Removes and returns the newest change that has only a write to `path`.
    pub fn take_editor_change(&mut self, path: &Path) -> Option<Arc<PendingChange>> {
        let mut keys = self.changes.iter().map(|change| &change.key);
        let index = keys.rposition(|key| key.edited_path.as_deref() == Some(path))?;
        Some(self.changes.remove(index).change)
    }
}
