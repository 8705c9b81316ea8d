//! The lock on the PID file, which allows only one daemon for each state directory.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, Write},
    mem,
    os::unix::fs::PermissionsExt,
    process, thread,
    time::Duration,
};

use belay_platform::IoResultExt;
use belay_proto::StateDirectory;

use super::error::ServerError;

/// One attempt is not enough, because clients test for a running daemon by taking the lock briefly.
const MAX_LOCK_ATTEMPTS: usize = 20;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(5);

/// Exclusive ownership of a state directory, until the process exits.
pub struct PidLock {
    /// The locked directory with symlinks resolved, which is the form of the paths that the watcher compares with it.
    pub state_directory: StateDirectory,
    pid_file: File,
}

impl PidLock {
    /// Creates `state_directory` with mode 0700, locks its PID file, and writes this process's ID to the file.
    pub fn acquire_lock(state_directory: &StateDirectory) -> Result<Self, ServerError> {
        let directory = &state_directory.path;
        state_directory
            .create_directory()
            .with_path_context("create", directory)?;
        fs::set_permissions(directory, Permissions::from_mode(0o700))
            .with_path_context("set the permissions of", directory)?;

        let pid_path = state_directory.get_pid_path();
        let mut pid_file = File::options()
            .create(true)
            .append(true)
            .open(&pid_path)
            .with_path_context("open", &pid_path)?;
        if !try_lock_with_retries(&pid_file).with_path_context("lock", &pid_path)? {
            return Err(ServerError::AlreadyRunning {
                state_directory: directory.clone(),
            });
        }

        pid_file.set_len(0)?;
        pid_file
            .write_all(format!("{}\n", process::id()).as_bytes())
            .with_path_context("write", &pid_path)?;
        Ok(Self {
            state_directory: StateDirectory {
                path: directory.canonicalize()?,
                ..state_directory.clone()
            },
            pid_file,
        })
    }
}

impl Drop for PidLock {
    /// Truncates the PID file. Removing it would let two daemons lock two different files at the same path.
    fn drop(&mut self) {
        // A leftover process ID is harmless: only the lock shows that a daemon is running.
        self.pid_file.set_len(0).ok();
        // The leaked descriptor holds the lock until exit, so no thread of this daemon overlaps with the next daemon.
        mem::forget(self.pid_file.try_clone());
    }
}

/// Returns `false` if another process still holds the lock on `file` after [`MAX_LOCK_ATTEMPTS`].
fn try_lock_with_retries(file: &File) -> io::Result<bool> {
    for _ in 0..MAX_LOCK_ATTEMPTS {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) => thread::sleep(LOCK_RETRY_DELAY),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(false)
}
