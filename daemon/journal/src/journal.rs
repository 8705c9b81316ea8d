//! Opens, syncs and closes the journal.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use belay_proto::ChangeId;
use parking_lot::{Mutex, RecursiveRwLock};
use tokio::sync::{Mutex as FairMutex, watch};
use walkdir::WalkDir;

use crate::{
    JournalError, LogOffset, Losses, Result, check_format_version,
    clock::Clock,
    format::{create_format_file, migrate_format_file},
    history::{OrphanCache, RecentFrames},
    index::Index,
    locks::PinRegistry,
    log::Log,
    watermark::{self, WatermarkStage},
};

const INDEX_DIRECTORY_NAME: &str = "index";

/// An open journal. All of its methods can be called concurrently.
pub struct Journal {
    pub(crate) directory: PathBuf,
    pub(crate) log: Log,
    pub(crate) index: Index,
    /// The offset of the newest frame of records.
    pub(crate) last_offset: watch::Sender<LogOffset>,
    pub(crate) recent_edits: Mutex<crate::history::RecentEdits>,
    pub(crate) recent_frames: Mutex<RecentFrames>,
    /// Held from appending a record until it is indexed, so that the log and the index have the same order.
    ///
    /// The lock is fair, or an edit could wait for a long series of scan batches. It is not parking_lot's fair mutex,
    /// whose waiters first yield their time slice.
    pub(crate) append_lock: FairMutex<()>,
    /// Held during retention and compaction.
    pub(crate) maintenance_lock: Mutex<()>,
    /// Write-locked while a workspace is renamed in the index. It is acquired before `append_lock`.
    pub(crate) rename_lock: RecursiveRwLock<()>,
    pub(crate) pins: PinRegistry,
    pub(crate) clock: Mutex<Clock>,
    /// `None` if the file could not be opened, and after the final write.
    pub(crate) watermark_file: Mutex<Option<File>>,
    /// The offset up to which the log was known to be durable when it was opened.
    pub(crate) initial_end_offset: LogOffset,
    /// The end of the log when it was opened.
    opening_offset: LogOffset,
    /// A version from before this time can be in format 1.
    pub(crate) migration_time: belay_proto::Timestamp,
    pub(crate) losses: Mutex<Losses>,
    pub(crate) orphans: Mutex<OrphanCache>,
    /// Set by a purge, after which the index's files still contain the purged names and hashes until they are rewritten.
    pub(crate) needs_index_rebuild: AtomicBool,
}

impl Journal {
    /// Opens or creates the journal in `directory`, and brings its index up to date.
    pub fn open(directory: &Path) -> Result<Self> {
        if check_format_version(directory)?.is_none() {
            create_format_file(directory)?;
        }
        let log = Log::open(&directory.join("packs"))?;
        migrate_format_file(directory)?;
        File::open(directory)?.sync_all()?;
        let index = Index::open(&directory.join(INDEX_DIRECTORY_NAME), &log)?;

        let mut watermark = watermark::load_watermark(directory).unwrap_or_default();
        if watermark.clock.last_time.is_none() {
            let newest_change = index
                .list_overlapping_changes(Path::new("/"), ChangeId::MAX)?
                .next()
                .transpose()?;
            watermark.clock.last_time = newest_change.map(|change| change.time);
        }

        let mut journal = Self {
            directory: directory.into(),
            recent_edits: Mutex::default(),
            recent_frames: RecentFrames::new(log.get_end_offset()).into(),
            last_offset: watch::Sender::new(log.get_end_offset() - 1),
            migration_time: crate::format::read_migration_time(directory)?,
            opening_offset: log.get_end_offset(),
            log,
            index,
            append_lock: FairMutex::default(),
            maintenance_lock: Mutex::default(),
            rename_lock: RecursiveRwLock::default(),
            pins: PinRegistry::default(),
            clock: Clock::from_state(watermark.clock.clone()).into(),
            // The journal works without a watermark, so a full disk does not prevent reads.
            watermark_file: watermark::open_watermark_file(directory).ok().into(),
            initial_end_offset: 0,
            losses: Mutex::default(),
            orphans: Mutex::default(),
            needs_index_rebuild: false.into(),
        };
        journal.detect_losses(&watermark)?;
        journal.initial_end_offset = watermark.end_offset.min(journal.log.get_end_offset());
        journal.save_watermark(WatermarkStage::Running);
        Ok(journal)
    }

    /// Makes the log and the index durable. Later appends block forever.
    pub fn close(&self) -> Result<()> {
        std::mem::forget(self.append_lock.blocking_lock());
        let sync_result = self
            .log
            .sync_appends()
            .and_then(|()| self.log.check_packs());
        self.save_watermark(WatermarkStage::Final);

        if sync_result.is_err() {
            return Err(JournalError::CloseFailed);
        }
        if self.needs_index_rebuild.load(SeqCst) {
            return Ok(());
        }
        self.write_index_position()?;
        self.index.database.close()
    }

    /// Makes the index survive a process crash, so that the next start replays only later records.
    pub fn flush_index(&self) -> Result<()> {
        if self.index.database.has_position() {
            return Ok(());
        }
        let append_guard = self.append_lock.blocking_lock();
        self.write_index_position()?;
        drop(append_guard);
        self.index.database.flush_rows()
    }

    /// Marks the index as complete, unless a failure can have interrupted a record. The caller must hold `append_lock`.
    pub(crate) fn write_index_position(&self) -> Result<()> {
        self.log.check_writable()?;
        self.index.write_position(self.log.get_end_offset())
    }

    /// Makes all appended records and blobs durable. A failure poisons the journal.
    pub fn sync(&self) -> Result<()> {
        self.log.sync_appends()
    }

    /// Starts writing a bulk append to disk, so that a concurrent edit's sync has little left to write.
    pub fn start_writeback(&self) -> Result<()> {
        self.log
            .start_writeback()
            .inspect_err(|_| self.mark_poisoned())
    }

    /// Preallocates `byte_count` bytes, so that the outcome of a write can be recorded even if the disk fills up.
    pub fn reserve_space(&self, byte_count: u64) -> Result<()> {
        self.log.reserve_space(byte_count)
    }

    /// Fails, and poisons the journal, if a pack was deleted, replaced or truncated since it was opened.
    pub fn check_packs(&self) -> Result<()> {
        self.log.check_packs()
    }

    /// A cheaper [`Journal::check_packs`] that does not detect the truncation of a sealed pack.
    pub fn check_directory(&self) -> Result<()> {
        self.log.check_directory()
    }

    /// Rejects all further records. The daemon then stops, and the next start recovers from the log.
    pub fn mark_poisoned(&self) {
        self.log.mark_poisoned();
    }

    pub fn is_poisoned(&self) -> bool {
        self.log.is_poisoned() || self.index.database.is_corrupt()
    }

    /// Returns an offset that separates the records of earlier daemons from those of this one.
    pub fn get_opening_offset(&self) -> LogOffset {
        self.opening_offset
    }

    /// Returns the total size in bytes of the packs and the index.
    pub fn get_disk_usage(&self) -> u64 {
        measure_directory(&self.directory)
    }

    pub(crate) fn get_index_bytes(&self) -> u64 {
        measure_directory(&self.directory.join(INDEX_DIRECTORY_NAME))
    }
}

/// Returns the total size in bytes of the files in the subtree of `directory`.
pub(crate) fn measure_directory(directory: &Path) -> u64 {
    // Compaction and sled delete files concurrently, so an entry that cannot be read counts as empty.
    WalkDir::new(directory)
        .into_iter()
        .map(|entry| match entry.and_then(|entry| entry.metadata()) {
            Ok(metadata) if metadata.is_file() => metadata.len(),
            _ => 0,
        })
        .sum()
}
