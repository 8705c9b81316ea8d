//! Advisory locks on byte ranges, which conflict with other processes' POSIX record locks.

use std::{fs::File, io, ops::Range};

#[derive(Clone, Copy)]
pub enum RangeLock {
    Shared,
    Unlocked,
}

/// Sets the lock on `range` of `file` without blocking. Returns `false` if another process holds a conflicting lock.
///
/// The lock belongs to the open file description, so closing another descriptor of the file does not release it.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn try_set_range_lock(file: &File, range: Range<i32>, lock: RangeLock) -> io::Result<bool> {
    use std::os::fd::AsRawFd;

    let lock_type = match lock {
        RangeLock::Shared => libc::F_RDLCK,
        RangeLock::Unlocked => libc::F_UNLCK,
    };
    let request = libc::flock {
        l_type: lock_type as _,
        l_whence: libc::SEEK_SET as _,
        l_start: range.start.into(),
        l_len: (range.end - range.start).into(),
        l_pid: 0,
    };
    // SAFETY: the descriptor is open, and `request` is a valid `flock` that outlives the call.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &request) } == 0 {
        return Ok(true);
    }
    let error = io::Error::last_os_error();
    match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::PermissionDenied => Ok(false),
        _ => Err(error),
    }
}

#[cfg(not(target_os = "linux"))]
pub fn try_set_range_lock(_file: &File, _range: Range<i32>, _lock: RangeLock) -> io::Result<bool> {
    Err(io::ErrorKind::Unsupported.into())
}
