//! Reads a SQLite database and its sidecar files as one self-contained image of its last committed transaction.
//!
//! The image is the database's version, and the sidecar files have none, so no restore can combine files of different
//! transactions.

mod image;
mod locks;
mod rollback_journal;
mod unlocked_copy;
mod write_ahead_log;

use std::{fs::File, io, os::unix::fs::FileExt, path::Path, thread, time::Duration};

use belay_journal::{BlobReader, FileStat, JournalError, PathState};
use belay_platform::{
    directory_entry::{DirectoryEntry, get_permission_bits, is_not_found},
    lease::{WriterStatus, probe_file_writers, probe_path_writers},
};
use belay_proto::response::UntrackedReason;
use rustix::fs::{fstat, lstat};

use self::{image::Image, unlocked_copy::UnlockedCopy};
use super::{PathSnapshot, ReadLimits, metadata::read_file_metadata, read_snapshot_with_limits};
use crate::workspace::file_class::{
    JOURNAL_SUFFIX, SHM_SUFFIX, WAL_SUFFIX, get_sidecar_database, get_sidecar_path,
};

const MAGIC: &[u8] = b"SQLite format 3\0";
/// The size of every database is a multiple of this.
const MIN_PAGE_BYTES: u64 = 512;
const MAX_PAGE_BYTES: u64 = 64 << 10;
/// The leading bytes of a log, which change whenever SQLite restarts or invalidates that log.
const LOG_HEADER_BYTES: usize = 32;
const MAX_READ_ATTEMPTS: usize = 3;
/// Long enough that the status of a file that was just written is no longer racy.
const UNLOCKED_RETRY_INTERVAL: Duration = Duration::from_millis(15);

/// An open SQLite database.
pub struct Database<'a> {
    path: &'a Path,
    file: File,
}

/// An open write-ahead log or rollback journal.
struct Log {
    file: File,
    /// Padded with zeros if the file is shorter.
    header: [u8; LOG_HEADER_BYTES],
}

/// Returns whether `path` is the write-ahead log, the WAL index or the rollback journal of a SQLite database.
pub fn is_database_sidecar(path: &Path) -> bool {
    get_sidecar_database(path).is_some_and(|database| {
        // A database is empty during its first transaction.
        let is_being_created = || {
            database
                .metadata()
                .is_ok_and(|metadata| metadata.len() == 0)
                && probe_path_writers(&database) == WriterStatus::OpenForWriting
        };
        Database::open_path(&database).is_some() || is_being_created()
    })
}

/// Returns whether the stored content of `state` is a SQLite database. Reads only its first chunk.
pub fn is_stored_database(reader: &mut BlobReader, state: &PathState) -> bool {
    /// Ends the stream. Unreadable content is reported when it is written.
    struct FirstChunk(bool);
    impl From<JournalError> for FirstChunk {
        fn from(_: JournalError) -> Self {
            Self(false)
        }
    }

    matches!(state, PathState::File { blob, .. } if blob.is_stored()
        && has_database_size(blob.size)
        && reader
            .stream_blob(blob, |chunk| Err(FirstChunk(chunk.starts_with(MAGIC))))
            .is_err_and(|FirstChunk(has_magic)| has_magic))
}

/// Like [`read_snapshot_with_limits`], but reads a database with [`Database::read_image`].
pub fn read_version(path: &Path, limits: ReadLimits) -> io::Result<PathSnapshot> {
    match Database::open_path(path) {
        Some(database) => database.read_image(limits),
        None => read_snapshot_with_limits(path, limits),
    }
}

/// Returns the `stat` that [`read_version`] would return, or `None` if `path` is missing or inaccessible.
pub fn read_version_stat(path: &Path) -> Option<FileStat> {
    let stat = FileStat::from_stat(&lstat(path).ok()?);
    Database::open(path, stat.size).map_or(Some(stat), |database| database.read_stat().ok())
}

impl<'a> Database<'a> {
    /// Returns `None` unless `path` is a readable SQLite database. Its `size` excludes most files without a system call.
    pub fn open(path: &'a Path, size: u64) -> Option<Self> {
        if !has_database_size(size) {
            return None;
        }
        let entry = DirectoryEntry::open_parent(path).ok()?;
        let file = entry.open_without_atime().ok()?;
        let mut magic = [0; MAGIC.len()];
        file.read_exact_at(&mut magic, 0).ok()?;
        (magic == MAGIC).then_some(Self { path, file })
    }

    /// Like [`Self::open`], for a path of unknown size and type.
    pub fn open_path(path: &'a Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok()?;
        metadata
            .is_file()
            .then(|| Self::open(path, metadata.len()))?
    }

    /// Returns the combined status of the database and its write-ahead log, which changes with every commit.
    pub fn read_stat(&self) -> io::Result<FileStat> {
        let stat = FileStat::from_stat(&fstat(&self.file)?);
        let log_stat = lstat(get_sidecar_path(self.path, WAL_SUFFIX))
            .ok()
            .map(|log_stat| FileStat::from_stat(&log_stat))
            .filter(|log_stat| log_stat.size > 0);
        Ok(log_stat.map_or(stat, |log_stat| FileStat {
            inode: stat.inode,
            size: stat.size + log_stat.size,
            mtime: stat.mtime.max(log_stat.mtime),
            ctime: stat.ctime.max(log_stat.ctime),
            is_racy: stat.is_racy || log_stat.is_racy,
        }))
    }

    /// Returns a snapshot with `state` and the current status and metadata, without reading the content.
    pub fn describe_as(&self, state: PathState) -> io::Result<PathSnapshot> {
        let raw_stat = fstat(&self.file)?;
        Ok(PathSnapshot {
            stat: Some(self.read_stat()?),
            metadata: read_file_metadata(&self.file, &raw_stat),
            ..PathSnapshot::without_content(state, Some(raw_stat))
        })
    }

    /// Returns the database as of its last commit. Writers are delayed at most for one read, not for hashing or storing it.
    ///
    /// Fails with `ErrorKind::WouldBlock` if a writer keeps it locked, and no log describes the committed state.
    pub fn read_image(self, limits: ReadLimits) -> io::Result<PathSnapshot> {
        let too_large = PathState::Untracked(UntrackedReason::TooLarge);
        if self.file.metadata()?.len() > limits.max_file_bytes {
            return self.describe_as(too_large);
        }

        let mut unlocked_copy = UnlockedCopy::copy_database(&self, limits)?;
        // Without support for locks, only the status can show that the file was unchanged during the copy.
        let lock_result = locks::lock_database(&self.file).ok();
        let is_locked = lock_result == Some(true);
        // Dropping it releases the lock that prevents checkpoints.
        let mut wal_index = None;
        for _ in 0..MAX_READ_ATTEMPTS {
            if is_locked && wal_index.is_none() {
                wal_index = self.open_sidecar(SHM_SUFFIX)?;
            }
            let is_file_frozen = match &wal_index {
                Some(file) => locks::prevent_checkpoints(file)?,
                None => is_locked,
            };

            let description = self.describe_as(too_large)?;
            let initial_stat = FileStat::from_stat(&fstat(&self.file)?);
            let Some(image) = self.copy_committed_state(lock_result, &mut unlocked_copy, limits)?
            else {
                continue;
            };
            // The first connection creates the WAL index, which cannot be deleted while the database is locked.
            let has_new_connection =
                wal_index.is_none() && get_sidecar_path(self.path, SHM_SUFFIX).exists();
            if is_file_frozen && !has_new_connection
                || initial_stat.proves_unchanged(&FileStat::from_stat(&fstat(&self.file)?))
            {
                let mode = get_permission_bits(&fstat(&self.file)?);
                drop((wal_index, self));
                return image.into_snapshot(mode, description);
            }
            if !is_file_frozen {
                thread::sleep(UNLOCKED_RETRY_INTERVAL);
            }
        }
        Err(io::Error::new(
            io::ErrorKind::WouldBlock,
            "a transaction keeps the database locked",
        ))
    }

    /// Copies the database, and applies its logs to the copy. Returns `None` if the result can be inconsistent.
    ///
    /// `lock_result` is whether the shared lock is held, or `None` if the system has no locks.
    fn copy_committed_state(
        &self,
        lock_result: Option<bool>,
        unlocked_copy: &mut Option<UnlockedCopy>,
        limits: ReadLimits,
    ) -> io::Result<Option<Image>> {
        // A writer cannot modify a locked database, so then only the journal of a crashed writer is needed.
        let journal = self.open_log(JOURNAL_SUFFIX)?.filter(|journal| {
            lock_result != Some(true)
                || probe_file_writers(&journal.file) != WriterStatus::OpenForWriting
        });
        let wal = self.open_log(WAL_SUFFIX)?;
        if lock_result == Some(false)
            && wal.is_none()
            && !journal.as_ref().is_some_and(rollback_journal::is_valid)
        {
            return Ok(None);
        }

        let mut image = match unlocked_copy.take() {
            Some(copy) => copy.into_current_image(&self.file)?,
            None => Image::copy_file(&self.file, self.path, limits)?,
        };
        if let Some(journal) = &journal {
            rollback_journal::revert_transaction(journal, &mut image)?;
        }
        if let Some(wal) = &wal {
            write_ahead_log::apply_commits(wal, &mut image)?;
        }
        for log in journal.iter().chain(&wal) {
            if read_log_header(&log.file)? != log.header {
                return Ok(None);
            }
        }
        Ok(Some(image))
    }

    fn open_log(&self, suffix: &str) -> io::Result<Option<Log>> {
        let Some(file) = self.open_sidecar(suffix)? else {
            return Ok(None);
        };
        let header = read_log_header(&file)?;
        Ok(Some(Log { file, header }))
    }

    fn open_sidecar(&self, suffix: &str) -> io::Result<Option<File>> {
        let path = get_sidecar_path(self.path, suffix);
        match DirectoryEntry::open_parent(&path).and_then(|entry| entry.open_without_atime()) {
            Ok(file) => Ok(file.metadata()?.is_file().then_some(file)),
            Err(error) if is_not_found(&error) => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::InvalidFilename => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Log {
    /// Fills `buffer` from `offset`. Returns `false` if the file ends first.
    fn read_record(&self, buffer: &mut [u8], offset: u64) -> io::Result<bool> {
        match self.file.read_exact_at(buffer, offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            result => result.map(|()| true),
        }
    }
}

fn read_log_header(file: &File) -> io::Result<[u8; LOG_HEADER_BYTES]> {
    let mut header = [0; LOG_HEADER_BYTES];
    file.read_at(&mut header, 0)?;
    Ok(header)
}

fn has_database_size(size: u64) -> bool {
    size > 0 && size.is_multiple_of(MIN_PAGE_BYTES)
}

fn is_page_size(size: u64) -> bool {
    size.is_power_of_two() && (MIN_PAGE_BYTES..=MAX_PAGE_BYTES).contains(&size)
}

/// Returns the big-endian 32-bit field at `offset` in `bytes`.
fn get_field(bytes: &[u8], offset: usize) -> u32 {
    u32::from_be_bytes(std::array::from_fn(|index| bytes[offset + index]))
}
