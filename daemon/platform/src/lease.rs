//! Uses file leases to detect whether any process has a file open for writing.

use std::{fs::File, io, path::Path};

use rustix::fs::FileType;

use crate::directory_entry::{DirectoryEntry, is_not_found};

/// Whether any process has a file open, or mapped, for writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriterStatus {
    OpenForWriting,
    NoWriter,
    /// Leases are unavailable: outside Linux, on some network file systems, and for a file that another user owns.
    Unknown,
}

/// Returns the status of the regular file at `path`. A missing path, a directory and a symlink have no writer.
pub fn probe_path_writers(path: &Path) -> WriterStatus {
    match open_regular_file(path) {
        Ok(Some(file)) => probe_file_writers(&file),
        Ok(None) => WriterStatus::NoWriter,
        Err(error) if is_not_found(&error) => WriterStatus::NoWriter,
        Err(_) => WriterStatus::Unknown,
    }
}

/// Returns the status of `file`, which must be open read-only.
///
/// Linux grants no read lease on a file that is open for writing.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn probe_file_writers(file: &File) -> WriterStatus {
    use std::os::fd::AsRawFd;
    // SAFETY: `F_SETLEASE` takes no pointers, and the descriptor is open.
    let set_lease = |lease_type: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, lease_type) } == 0;

    if set_lease(libc::F_RDLCK) {
        set_lease(libc::F_UNLCK);
        WriterStatus::NoWriter
    } else if io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock {
        WriterStatus::OpenForWriting
    } else {
        WriterStatus::Unknown
    }
}

#[cfg(not(target_os = "linux"))]
pub fn probe_file_writers(_file: &File) -> WriterStatus {
    WriterStatus::Unknown
}

/// Opens `path` for reading. Returns `None` if it is not a regular file.
fn open_regular_file(path: &Path) -> io::Result<Option<File>> {
    let entry = DirectoryEntry::open_parent(path)?;
    let is_file = FileType::from_raw_mode(entry.read_stat()?.st_mode).is_file();
    is_file.then(|| entry.open_without_atime()).transpose()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn probe_detects_writers_but_not_readers() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().canonicalize().unwrap().join("server.log");
        assert_eq!(probe_path_writers(&path), WriterStatus::NoWriter);

        let writer = File::create(&path).unwrap();
        let _reader = File::open(&path).unwrap();
        assert_eq!(probe_path_writers(&path), WriterStatus::OpenForWriting);

        drop(writer);
        assert_eq!(probe_path_writers(&path), WriterStatus::NoWriter);
        assert_eq!(
            probe_path_writers(path.parent().unwrap()),
            WriterStatus::NoWriter
        );
    }
}
