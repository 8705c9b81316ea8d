//! The locks that a SQLite reader takes. Each is held until its file is closed.

use std::{
    fs::File,
    io,
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use belay_platform::range_lock::{RangeLock, try_set_range_lock};

/// A writer that waits for the readers to finish locks this byte, so that no new reader starts.
const PENDING_RANGE: Range<i32> = 0x4000_0000..0x4000_0001;
/// Readers share this range, and a writer locks it while it modifies the file in rollback mode.
const SHARED_RANGE: Range<i32> = 0x4000_0002..0x4000_0200;
/// `WAL_READ_LOCK(0)` in the WAL index. A checkpoint locks it while it copies pages to the database.
const FIRST_READER_RANGE: Range<i32> = 123..124;
const LOCK_TIMEOUT: Duration = Duration::from_millis(250);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_micros(100);

/// Takes the shared lock of `database`. Returns `false` after [`LOCK_TIMEOUT`], and fails if the system has no locks.
pub fn lock_database(database: &File) -> io::Result<bool> {
    wait_for_lock(|| {
        let is_locked = try_set_range_lock(database, PENDING_RANGE, RangeLock::Shared)?
            && try_set_range_lock(database, SHARED_RANGE, RangeLock::Shared)?;
        try_set_range_lock(database, PENDING_RANGE, RangeLock::Unlocked)?;
        Ok(is_locked)
    })
}

/// Keeps checkpoints from modifying the database of `wal_index`, without blocking its transactions.
///
/// Returns `false` after [`LOCK_TIMEOUT`].
pub fn prevent_checkpoints(wal_index: &File) -> io::Result<bool> {
    wait_for_lock(|| try_set_range_lock(wal_index, FIRST_READER_RANGE, RangeLock::Shared))
}

fn wait_for_lock(try_lock: impl Fn() -> io::Result<bool>) -> io::Result<bool> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        match try_lock() {
            Ok(false) if Instant::now() < deadline => thread::sleep(LOCK_RETRY_INTERVAL),
            result => return result,
        }
    }
}
