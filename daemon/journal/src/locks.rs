//! The guards that order writers, workspace renames and compaction.

use std::collections::BTreeSet;

use parking_lot::{Condvar, Mutex, RecursiveRwLockReadGuard, RecursiveRwLockWriteGuard};

use crate::Journal;

/// Delays compaction while its holder stores blobs or records versions.
///
/// Compaction drops the blocks that no indexed version refers to. Without a pin it could drop a block that was stored
/// but not recorded yet, or the base of a delta that is being written.
#[must_use]
pub struct CompactionPin<'a> {
    registry: &'a PinRegistry,
    id: u64,
}

/// Prevents workspace renames. See [`Journal::block_renames`].
#[must_use]
pub struct RenameBlocker<'a> {
    _guard: RecursiveRwLockReadGuard<'a, ()>,
}

/// Permits [`Journal::rename_workspace`], and excludes every [`RenameBlocker`].
#[must_use]
pub struct RenameGuard<'a> {
    _guard: RecursiveRwLockWriteGuard<'a, ()>,
}

/// The pins that currently exist.
#[derive(Default)]
pub(crate) struct PinRegistry {
    state: Mutex<PinState>,
    pin_released: Condvar,
}

#[derive(Default)]
struct PinState {
    /// Ids are assigned in increasing order.
    active_ids: BTreeSet<u64>,
    last_id: u64,
}

impl Journal {
    /// Creates a pin, which every write command requires. This never waits for compaction.
    ///
    /// The caller must drop the pin before it starts a compaction itself.
    pub fn pin(&self) -> CompactionPin<'_> {
        self.pins.create_pin()
    }

    /// Prevents every path in the index from being renamed.
    ///
    /// Code that removes data by path, or retains only what a traversal finds, holds this guard. It must not be held
    /// while waiting for pins, because their holders may be waiting to rename.
    pub fn block_renames(&self) -> RenameBlocker<'_> {
        RenameBlocker {
            _guard: self.rename_lock.read(),
        }
    }

    /// Waits until no [`RenameBlocker`] exists, and returns the guard for renaming a workspace.
    pub fn lock_for_rename(&self) -> RenameGuard<'_> {
        RenameGuard {
            _guard: self.rename_lock.write(),
        }
    }
}

impl PinRegistry {
    fn create_pin(&self) -> CompactionPin<'_> {
        let mut state = self.state.lock();
        state.last_id += 1;
        let id = state.last_id;
        state.active_ids.insert(id);
        CompactionPin { registry: self, id }
    }

    /// Blocks until all pins that exist now are dropped. Later pins are neither delayed nor waited for.
    pub fn wait_for_pins(&self) {
        let mut state = self.state.lock();
        let last_id = state.last_id;
        self.pin_released
            .wait_while(&mut state, |state| state.has_pin_through(last_id));
    }
}

impl PinState {
    fn has_pin_through(&self, last_id: u64) -> bool {
        self.active_ids
            .first()
            .is_some_and(|oldest_id| *oldest_id <= last_id)
    }
}

impl Drop for CompactionPin<'_> {
    fn drop(&mut self) {
        self.registry.state.lock().active_ids.remove(&self.id);
        self.registry.pin_released.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn has_pin_through_ignores_later_pins() {
        let registry = PinRegistry::default();
        let earlier_pin = registry.create_pin();
        let last_id = earlier_pin.id;
        let _later_pin = registry.create_pin();
        assert!(registry.state.lock().has_pin_through(last_id));

        drop(earlier_pin);
        assert!(!registry.state.lock().has_pin_through(last_id));
    }
}
