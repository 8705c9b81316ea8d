//! Decides, for one scan pass, which bulk files are stored at once, and which versions belong to a change.

use std::{path::PathBuf, time::Duration};

use belay_journal::{JournalError, PathState, PreviousPresence};
use belay_proto::Timestamp;
use parking_lot::Mutex;

use super::{
    BulkStore,
    catalog::{BulkFile, compute_cost, is_compiler_output, is_storable_state},
};
use crate::{
    snapshot::{LockedPaths, Observation},
    watcher::{WatchError, candidate::ScanCandidate},
    workspace::ignore::TrackingDecision,
};

/// The most bulk content that one pass stores while a request waits. The background thread stores the remainder.
const MAX_PASS_BYTES: u64 = 512 << 20;
/// An unstored file that is deleted within this time of its creation was temporary.
const MAX_TEMPORARY_FILE_AGE: Duration = Duration::from_mins(1);

pub struct BulkScanPolicy<'a> {
    store: &'a BulkStore,
    usage: Mutex<PassUsage>,
    /// The files that a running command wrote. The next barrier reads them.
    deferred_paths: Mutex<Vec<PathBuf>>,
}

/// The cost of the files that this pass has stored, and of the versions that they replaced.
#[derive(Default)]
struct PassUsage {
    added_cost: u64,
    released_cost: u64,
}

impl<'a> BulkScanPolicy<'a> {
    pub fn new(store: &'a BulkStore) -> Self {
        Self {
            store,
            usage: Mutex::default(),
            deferred_paths: Mutex::default(),
        }
    }

    pub fn into_deferred_paths(self) -> Vec<PathBuf> {
        self.deferred_paths.into_inner()
    }

    /// Returns whether `observation` lacks the content of a bulk file that a running command or tool call wrote.
    pub fn needs_content(&self, candidate: &ScanCandidate, observation: &Observation) -> bool {
        candidate.is_regular_file
            && !matches!(candidate.decision, TrackingDecision::Exclude(_))
            && is_storable_state(observation.snapshot.state)
            && is_written(observation)
            && (!is_compiler_output(&candidate.path)
                || self.store.protected_paths.covers_path(&candidate.path))
            && self.is_in_scope(observation)
    }

    pub fn defer_file(&self, path: PathBuf) {
        self.deferred_paths.lock().push(path);
    }

    /// Adds the file's content to `observation`, if it fits the budget.
    pub fn load_content(
        &self,
        locked_paths: &LockedPaths,
        observation: &mut Observation,
    ) -> Result<(), WatchError> {
        if self.reserve_budget(observation)
            && let Some(snapshot) = self.store.read_content(locked_paths, &observation.path)?
        {
            observation.snapshot = snapshot;
        }
        Ok(())
    }

    /// Returns whether the version of `observation` belongs to no change.
    ///
    /// Programs write in ignored directories constantly, so outside a scope only a deletion is part of a change.
    pub fn is_baseline(
        &self,
        candidate: &ScanCandidate,
        observation: &Observation,
    ) -> Result<bool, JournalError> {
        if observation.snapshot.state == PathState::Absent {
            return Ok(self.is_temporary_file(observation)? && !self.is_in_scope(observation));
        }
        let is_modified = is_written(observation)
            && (observation.differs_from_head()
                || observation.has_metadata_change()
                || !observation.snapshot.state.is_tracked());
        Ok(candidate.decision == TrackingDecision::TrackBulk
            && !(is_modified && self.is_in_scope(observation)))
    }

    /// Returns whether the deleted file was new and unstored, in an ignored directory that still exists.
    fn is_temporary_file(&self, observation: &Observation) -> Result<bool, JournalError> {
        let journal = &self.store.recorder.journal;
        let Some(head) = observation
            .head
            .as_ref()
            .filter(|head| head.entry.is_ignored && is_storable_state(head.entry.state))
        else {
            return Ok(false);
        };
        let Some(parent) = observation.path.parent() else {
            return Ok(false);
        };
        Ok(head.entry.previous_presence == PreviousPresence::Absent
            && Timestamp::now().duration_since(head.time) < MAX_TEMPORARY_FILE_AGE
            && parent.is_dir()
            && journal
                .get_head(parent)?
                .is_some_and(|head| head.entry.is_ignored))
    }

    fn is_in_scope(&self, observation: &Observation) -> bool {
        self.store.recorder.scopes.is_in_scope(&observation.path)
    }

    fn reserve_budget(&self, observation: &Observation) -> bool {
        if self.store.protected_paths.covers_path(&observation.path) {
            return true;
        }
        let catalog = self.store.catalog.lock();
        let mut usage = self.usage.lock();
        let added_cost =
            usage.added_cost + compute_cost(observation.snapshot.stat.map_or(0, |stat| stat.size));
        let released_cost = usage.released_cost
            + catalog
                .get_file(&observation.path)
                .map_or(0, BulkFile::get_stored_cost);
        let fits_budget = added_cost <= MAX_PASS_BYTES
            && catalog.get_stored_cost() + added_cost <= self.store.get_budget() + released_cost;
        if fits_budget {
            *usage = PassUsage {
                added_cost,
                released_cost,
            };
        }
        fits_budget
    }
}

/// Returns `false` if the path had no known state, and its metadata shows no write.
fn is_written(observation: &Observation) -> bool {
    observation.get_previous_state().is_tracked() || observation.is_overwritten()
}
