//! Controls when written data leaves the page cache, and determines whether unsynced writes can have been lost.

use std::{fs::File, io};

/// Waits for the previous writeback of `file`, and starts writing its remaining dirty pages.
///
/// This makes nothing durable. An error that it returns is not reported again by the next sync.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn start_writeback(file: &File) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WRITE;
    // SAFETY: `sync_file_range` takes no pointers, and the descriptor is open.
    if unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) } == 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    if error.kind() == io::ErrorKind::Unsupported {
        file.sync_data()
    } else {
        Err(error)
    }
}

#[cfg(not(target_os = "linux"))]
pub fn start_writeback(file: &File) -> io::Result<()> {
    file.sync_data()
}

/// Starts writeback of a file that grows at offset `end` and is not read soon, and evicts its written pages.
///
/// The file then reuses a few pages of the page cache, and the user's files stay cached.
pub fn write_back_and_evict(file: &File, end: u64) -> io::Result<()> {
    start_writeback(file)?;
    let _written = end.saturating_sub(8 << 20)..end.saturating_sub(2 << 20);
    #[cfg(target_os = "linux")]
    if let Ok(len) = (_written.end - _written.start).try_into() {
        rustix::fs::fadvise(
            file,
            _written.start,
            Some(len),
            rustix::fs::Advice::DontNeed,
        )
        .ok();
    }
    Ok(())
}

/// Returns a value that changes if the system restarts, the file system is mounted again, or `path` is copied.
///
/// While the value is unchanged, reads of `path` see all earlier writes, synced or not. `None` means that it is unknown.
#[cfg(target_os = "linux")]
pub fn read_page_cache_id(path: &std::path::Path) -> Option<String> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

    /// Kernels before 6.8 ignore this flag, and return a mount id that can be reused.
    const MNT_ID_UNIQUE: StatxFlags = StatxFlags::from_bits_retain(0x4000);

    let boot_id = crate::process::read_boot_id()?;
    let flags = StatxFlags::INO | StatxFlags::MNT_ID | MNT_ID_UNIQUE;
    let status = statx(CWD, path, AtFlags::empty(), flags).ok()?;
    Some(format!(
        "{} {} {}",
        boot_id.trim(),
        status.stx_mnt_id,
        status.stx_ino
    ))
}

/// Returns `None`: the id is implemented only for Linux.
#[cfg(not(target_os = "linux"))]
pub fn read_page_cache_id(_path: &std::path::Path) -> Option<String> {
    None
}
