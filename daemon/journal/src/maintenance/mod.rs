//! The operations that remove or verify stored data. At most one of them runs at a time.

mod compaction;
mod deleted_paths;
mod eviction_order;
mod eviction_plan;
mod expiry;
mod index_rewrite;
mod losses;
mod retention;
mod size_limit;
mod verify;

use parking_lot::MutexGuard;

pub use self::{
    compaction::CompactionMode,
    losses::Losses,
    retention::RetentionPolicy,
    size_limit::EvictionStats,
    verify::{CorruptFrame, CorruptVersion, VerifyReport},
};
use crate::Journal;

/// Exclusive access to retention, compaction, purge and verification. Reads and appends continue concurrently.
pub struct MaintenanceGuard<'a> {
    journal: &'a Journal,
    _guard: MutexGuard<'a, ()>,
}

impl Journal {
    /// Returns `None` if other maintenance is running.
    pub fn try_lock_maintenance(&self) -> Option<MaintenanceGuard<'_>> {
        Some(MaintenanceGuard {
            journal: self,
            _guard: self.maintenance_lock.try_lock()?,
        })
    }

    /// Waits until no other maintenance is running.
    ///
    /// The caller must hold no [`crate::CompactionPin`], because a running compaction waits for all pins.
    pub fn lock_maintenance(&self) -> MaintenanceGuard<'_> {
        MaintenanceGuard {
            journal: self,
            _guard: self.maintenance_lock.lock(),
        }
    }
}
