//! Records writes to files that belay has already replaced.
//!
//! A program that opened a file before the replacement still writes to the old inode, which no path refers to. The
//! monitor keeps that inode open, so that those writes can be recorded.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Seek},
    mem,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use belay_journal::FileStat;
use belay_platform::{
    IoResultExt,
    lease::{WriterStatus, probe_file_writers},
};
use belay_proto::{ContentHash, response::ChangeKind};
use parking_lot::Mutex;
use rustix::{
    fs::fstat,
    process::{Resource, getrlimit},
};

use super::{Result, WriteError, Writer};
use crate::snapshot::{PathSnapshot, create_external_change, read_open_file, read_snapshot};

/// How long a replaced file stays open after its last write, if the system cannot report whether it has a writer.
const MONITOR_TIMEOUT: Duration = Duration::from_secs(60);
/// The maximum length of each list of files. It is also limited to a quarter of the file descriptor limit.
const MAX_MONITORED_FILES: u64 = 4096;

#[derive(Default)]
pub struct LateWriteMonitor {
    /// Oldest first.
    files: Mutex<VecDeque<ReplacedFile>>,
    /// The files that were evicted from `files` while they had a writer or unrecorded writes.
    overflow_files: Mutex<Vec<ReplacedFile>>,
    /// Serializes calls to `record_late_writes`.
    recording_lock: Mutex<()>,
}

struct ReplacedFile {
    path: PathBuf,
    workspace_root: PathBuf,
    file: File,
    /// The hash of the last recorded content.
    hash: ContentHash,
    stat: FileStat,
    /// The time after which the file is closed.
    deadline: Instant,
}

impl LateWriteMonitor {
    /// Starts monitoring the file of `snapshot`, which was displaced from `path`.
    ///
    /// Fails, rather than lose late writes, if too many replaced files have writers to keep them all open.
    pub fn monitor_file(
        &self,
        path: &Path,
        workspace_root: &Path,
        snapshot: PathSnapshot,
    ) -> Result<()> {
        let (Some(hash), Some(stat), Some(file)) = (
            snapshot.state.get_hash(),
            snapshot.stat,
            snapshot.into_file(),
        ) else {
            return Ok(());
        };
        let descriptor_limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let capacity = (descriptor_limit / 4).min(MAX_MONITORED_FILES) as usize;

        let mut files = self.files.lock();
        files.push_back(ReplacedFile {
            path: path.into(),
            workspace_root: workspace_root.into(),
            file,
            hash,
            stat,
            deadline: Instant::now() + MONITOR_TIMEOUT,
        });

        let mut overflow_files = self.overflow_files.lock();
        let excess_count = files.len().saturating_sub(capacity);
        overflow_files.extend(
            files
                .drain(..excess_count)
                .filter(ReplacedFile::may_have_late_writes),
        );
        if overflow_files.len() > capacity {
            return Err(WriteError::TooManyOpenWriters { limit: capacity });
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.files.lock().is_empty() && self.overflow_files.lock().is_empty()
    }

    /// Records the new content of each monitored file, and closes those whose deadline has passed.
    pub fn record_late_writes(&self, writer: &Writer) -> Result<()> {
        let _guard = self.recording_lock.lock();
        let mut files = mem::take(&mut *self.files.lock());
        files.extend(self.overflow_files.lock().drain(..));

        let result = files
            .iter_mut()
            .try_for_each(|file| file.record_late_write(writer));
        if result.is_ok() {
            let now = Instant::now();
            files.retain(|file| file.deadline > now);
        }

        // Transactions may have added files in the meantime.
        let mut monitored_files = self.files.lock();
        files.append(&mut monitored_files);
        *monitored_files = files;
        result
    }
}

impl ReplacedFile {
    fn may_have_late_writes(&self) -> bool {
        // The writer check comes first: once there is no writer, the content is final.
        probe_file_writers(&self.file) == WriterStatus::OpenForWriting
            || !self.is_unchanged().unwrap_or(false)
    }

    fn is_unchanged(&self) -> io::Result<bool> {
        let current_stat = FileStat::from_stat(&fstat(&self.file)?);
        Ok(self.stat.proves_unchanged_after_rename(&current_stat)
            || self.reread_file()?.state.get_hash() == Some(self.hash))
    }

    fn reread_file(&self) -> io::Result<PathSnapshot> {
        (&self.file).rewind()?;
        read_open_file(self.file.try_clone()?)
    }

    /// Extends the deadline of an unlinked file that has a writer, and expires one that has none.
    fn update_deadline(&mut self) -> io::Result<()> {
        if fstat(&self.file)?.st_nlink == 0 {
            match probe_file_writers(&self.file) {
                WriterStatus::OpenForWriting => self.deadline = Instant::now() + MONITOR_TIMEOUT,
                // An unnecessary descriptor would prevent unmounting the file system.
                WriterStatus::NoWriter => self.deadline = Instant::now(),
                WriterStatus::Unknown => {}
            }
        }
        Ok(())
    }

    /// Returns a new snapshot if the file is unlinked and its metadata does not prove it unchanged.
    fn read_if_modified(&self) -> io::Result<Option<PathSnapshot>> {
        let raw_stat = fstat(&self.file)?;
        let current_stat = FileStat::from_stat(&raw_stat);
        // Writes to a file that still has a link are not lost.
        if raw_stat.st_nlink > 0
            || self.stat.proves_unchanged(&current_stat)
            || self.stat.proves_unchanged_after_rename(&current_stat)
        {
            return Ok(None);
        }
        self.reread_file().map(Some)
    }

    fn record_late_write(&mut self, writer: &Writer) -> Result<()> {
        let read_result = self
            .update_deadline()
            .and_then(|()| self.read_if_modified());
        let Some(snapshot) =
            read_result.with_path_context("read the replaced version of", &self.path)?
        else {
            return Ok(());
        };
        let (Some(hash), Some(stat)) = (snapshot.state.get_hash(), snapshot.stat) else {
            return Ok(());
        };

        if hash != self.hash {
            tracing::warn!(path = ?self.path, "a program wrote to a file that belay had replaced");
            let locked_paths = writer.recorder.lock_paths([self.path.as_path()]);
            let late_change = create_external_change(ChangeKind::Late, &self.workspace_root);
            writer.record_unless_excluded(&locked_paths, &self.path, snapshot, &late_change)?;

            // The head must be the version on disk, so that one is recorded again.
            let current_snapshot =
                read_snapshot(&self.path).with_path_context("read", &self.path)?;
            let found_change = create_external_change(ChangeKind::Found, &self.workspace_root);
            writer.record_unless_excluded(
                &locked_paths,
                &self.path,
                current_snapshot,
                &found_change,
            )?;
            self.deadline = Instant::now() + MONITOR_TIMEOUT;
        }

        self.hash = hash;
        self.stat = stat;
        Ok(())
    }
}
