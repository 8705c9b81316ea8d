//! Per-path locks. A thread holds the lock of a path while it reads the path in order to record or replace it.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    path::Path,
};

use parking_lot::{Condvar, Mutex};

/// The capacity to which the lock table shrinks when it is empty.
const IDLE_TABLE_CAPACITY: usize = 1024;

#[derive(Default)]
pub struct PathLocks {
    /// Locks are keyed by the hash of the path. A collision only makes two paths wait for each other.
    hasher: RandomState,
    locked_hashes: Mutex<HashSet<u64>>,
    lock_released: Condvar,
}

pub struct PathLockGuard<'a> {
    locks: &'a PathLocks,
    path_hashes: Vec<u64>,
}

impl PathLocks {
    /// Blocks until all `paths` are unlocked, then locks them atomically, so that two callers cannot deadlock.
    pub fn lock_paths<'p>(&self, paths: impl IntoIterator<Item = &'p Path>) -> PathLockGuard<'_> {
        let path_hashes: Vec<u64> = paths
            .into_iter()
            .map(|path| self.hasher.hash_one(path.as_os_str()))
            .collect();

        let mut locked_hashes = self.locked_hashes.lock();
        self.lock_released
            .wait_while(&mut locked_hashes, |locked_hashes| {
                path_hashes.iter().any(|hash| locked_hashes.contains(hash))
            });
        locked_hashes.extend(&path_hashes);
        PathLockGuard {
            locks: self,
            path_hashes,
        }
    }
}

impl Drop for PathLockGuard<'_> {
    fn drop(&mut self) {
        let mut locked_hashes = self.locks.locked_hashes.lock();
        for hash in &self.path_hashes {
            locked_hashes.remove(hash);
        }
        if locked_hashes.is_empty() {
            locked_hashes.shrink_to(IDLE_TABLE_CAPACITY);
        }
        self.locks.lock_released.notify_all();
    }
}
