//! Copies a large rollback-journal-mode database before it is locked, so that its writers wait only for the validation.

use std::{fs::File, io, thread};

use belay_journal::FileStat;
use rustix::fs::fstat;

use super::{Database, Image, LOG_HEADER_BYTES, UNLOCKED_RETRY_INTERVAL, read_log_header};
use crate::snapshot::ReadLimits;

/// A smaller database is copied under the lock, which takes about a millisecond.
const MIN_DATABASE_BYTES: u64 = 2 << 20;
/// The offset in the database header of the read version, which is 1 in rollback-journal mode.
const READ_VERSION_OFFSET: usize = 19;

/// A copy that can be inconsistent, with the evidence to validate it.
pub struct UnlockedCopy {
    image: Image,
    initial_state: FileState,
}

/// The change counter misses a transaction that wrote pages and was rolled back, so the status is needed too.
struct FileState {
    stat: FileStat,
    /// Includes the change counter.
    header: [u8; LOG_HEADER_BYTES],
}

impl FileState {
    /// If the status is racy, waits once for the timestamp resolution.
    fn read_state(file: &File) -> io::Result<Self> {
        if FileStat::from_stat(&fstat(file)?).is_racy {
            thread::sleep(UNLOCKED_RETRY_INTERVAL);
        }
        Ok(Self {
            stat: FileStat::from_stat(&fstat(file)?),
            header: read_log_header(file)?,
        })
    }

    fn proves_unchanged(&self, file: &File) -> io::Result<bool> {
        Ok(self.header == read_log_header(file)?
            && self
                .stat
                .proves_unchanged(&FileStat::from_stat(&fstat(file)?)))
    }
}

impl UnlockedCopy {
    /// Returns `None` if `database` is small or in WAL mode, where the lock delays no transaction.
    pub fn copy_database(database: &Database, limits: ReadLimits) -> io::Result<Option<Self>> {
        let file = &database.file;
        if file.metadata()?.len() < MIN_DATABASE_BYTES
            || read_log_header(file)?[READ_VERSION_OFFSET] != 1
        {
            return Ok(None);
        }
        let mut initial_state = FileState::read_state(file)?;
        let mut image = Image::copy_file(file, database.path, limits)?;
        if !initial_state.proves_unchanged(file)? {
            initial_state = FileState::read_state(file)?;
            image.update_from_file(file)?;
        }
        Ok(Some(Self {
            image,
            initial_state,
        }))
    }

    /// Returns the current content of `file`. It is read again only if it can have changed.
    pub fn into_current_image(mut self, file: &File) -> io::Result<Image> {
        if !self.initial_state.proves_unchanged(file)? {
            self.image.update_from_file(file)?;
        }
        Ok(self.image)
    }
}
