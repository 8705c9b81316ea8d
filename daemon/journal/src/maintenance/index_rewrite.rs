//! Merges sled's rows into a new index snapshot, concurrently with requests.

use std::sync::atomic::Ordering::SeqCst;

use belay_platform::failpoint::evaluate_failpoint;

use crate::{Journal, MaintenanceGuard, Result};

/// The approximate size of an empty index: sled allocates its file in segments of this size.
pub const EMPTY_INDEX_BYTES: u64 = 512 << 10;

impl Journal {
    /// Returns whether sled has grown enough that [`MaintenanceGuard::write_index_snapshot`] should run.
    pub fn is_index_snapshot_due(&self) -> bool {
        self.index.database.is_merge_due()
    }
}

impl MaintenanceGuard<'_> {
    /// Rewrites the index, so that its files contain nothing of any removed version.
    pub fn rewrite_index(&self) -> Result<()> {
        let journal = self.journal;
        // A failure can leave a batch of heads partly written.
        journal
            .index
            .prune_rows(|| journal.append_lock.blocking_lock())
            .inspect_err(|_| journal.mark_poisoned())?;
        self.write_index_snapshot()?;
        journal.needs_index_rebuild.store(false, SeqCst);
        Ok(())
    }

    /// Runs [`Self::rewrite_index`] to free space. A failure is only logged, so that eviction can free a full disk.
    pub fn compact_index(&self) {
        if let Err(error) = self.rewrite_index() {
            tracing::warn!(%error, "cannot rewrite the index");
        }
    }

    /// Writes all rows to a new snapshot. After a failure, the current layers remain in use.
    pub fn write_index_snapshot(&self) -> Result<()> {
        let journal = self.journal;
        let database = &journal.index.database;
        // This completes a failed merge first, so that repeated failures do not accumulate generations.
        journal.sync()?;
        database.merge_generations()?;

        let generation = database.create_generation()?;
        let append_guard = journal.append_lock.blocking_lock();
        journal.write_index_position()?;
        database.switch_generation(generation);
        drop(append_guard);

        evaluate_failpoint("index-snapshot")?;
        journal.sync()?;
        database.merge_generations()
    }
}
