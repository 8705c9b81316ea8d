//! The append-only log, which consists of pack files. It is the journal's only source of truth.

mod directory;
mod directory_stamp;
mod pack;
mod replace;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
};

use belay_platform::{IoResultExt, failpoint::evaluate_failpoint, writeback};
use parking_lot::{Mutex, RwLock};

use self::{
    directory::{create_pack_file, load_packs, open_new_pack},
    directory_stamp::DirectoryStamp,
};
pub use self::{
    pack::{Pack, ScanItem},
    replace::FrameSink,
};
use crate::{
    Corruption, JournalError, LogOffset, Result,
    format::{Frame, FrameHeader, FrameKind, PayloadSuffix},
};

/// The size at which the active pack is sealed.
pub const MAX_PACK_BYTES: u64 = 64 << 20;
const FIRST_OFFSET: LogOffset = 1;
/// Bulk data is sent to disk in steps of this size, so that an edit's sync never waits long for it.
const WRITEBACK_INTERVAL_BYTES: usize = 1 << 20;

pub struct Log {
    directory: PathBuf,
    /// All packs, by start offset.
    packs: RwLock<BTreeMap<LogOffset, Arc<Pack>>>,
    /// The pack that receives appends. Its lock orders them.
    active_pack: Mutex<Arc<Pack>>,
    end_offset: AtomicU64,
    /// The log is durable up to this offset.
    synced_offset: AtomicU64,
    /// Writeback has been started up to this offset.
    writeback_offset: AtomicU64,
    /// The active pack has preallocated disk space up to this offset.
    reserved_offset: AtomicU64,
    /// Serializes `fdatasync` calls, because the kernel reports a write error to only one of them.
    sync_lock: Mutex<()>,
    /// A sync failed, a pack was unlinked, or the index missed a record. Only a restart clears this flag.
    is_poisoned: AtomicBool,
    directory_stamp: Mutex<DirectoryStamp>,
    /// Excludes a daemon whose `belayd.pid` was deleted and that has not exited yet.
    _directory_lock: File,
}

impl Log {
    /// Opens or creates the log in `directory`. Blocks while another process has it open.
    pub fn open(directory: &Path) -> Result<Self> {
        fs::create_dir_all(directory)?;
        let directory_lock = File::open(directory)?;
        // Some network file systems cannot lock a directory.
        let _ = directory_lock.lock();

        let mut packs = load_packs(directory)?;
        let active_pack = match packs.values().next_back() {
            Some(last_pack) if last_pack.compacted_end_offset.is_none() => last_pack.clone(),
            last_pack => {
                let start_offset = last_pack
                    .and_then(|pack| pack.compacted_end_offset)
                    .unwrap_or(FIRST_OFFSET);
                open_new_pack(directory, create_pack_file(directory, start_offset)?)?
            }
        };
        packs.insert(active_pack.start_offset, active_pack.clone());

        Ok(Self {
            directory: directory.into(),
            packs: packs.into(),
            end_offset: active_pack.get_end_offset()?.into(),
            active_pack: active_pack.into(),
            synced_offset: 0.into(),
            writeback_offset: 0.into(),
            reserved_offset: 0.into(),
            sync_lock: Mutex::default(),
            is_poisoned: false.into(),
            directory_stamp: Mutex::default(),
            _directory_lock: directory_lock,
        })
    }

    /// Returns the offset of the next frame to be appended.
    pub fn get_end_offset(&self) -> LogOffset {
        self.end_offset.load(SeqCst)
    }

    /// Returns the offset up to which the log is durable.
    pub fn get_synced_offset(&self) -> LogOffset {
        self.synced_offset.load(SeqCst)
    }

    /// Returns all packs, oldest first.
    pub fn list_packs(&self) -> Vec<Arc<Pack>> {
        self.packs.read().values().cloned().collect()
    }

    pub fn mark_poisoned(&self) {
        self.is_poisoned.store(true, SeqCst);
    }

    pub fn is_poisoned(&self) -> bool {
        self.is_poisoned.load(SeqCst)
    }

    /// Fails if the log is poisoned.
    pub fn check_writable(&self) -> Result<()> {
        if self.is_poisoned() {
            return Err(JournalError::Poisoned);
        }
        Ok(())
    }

    /// Fails, and poisons the log, if any pack was deleted, replaced or truncated since it was opened.
    pub fn check_packs(&self) -> Result<()> {
        self.packs
            .read()
            .values()
            .try_for_each(|pack| self.check_pack(pack))
    }

    /// Like [`Log::check_packs`], but checks only the active pack unless the directory has changed.
    pub fn check_directory(&self) -> Result<()> {
        let mut directory_stamp = self.directory_stamp.lock();
        if directory_stamp.refresh_stamp(&self.directory) {
            return self.check_packs();
        }
        self.packs
            .read()
            .values()
            .next_back()
            .map_or(Ok(()), |active_pack| self.check_pack(active_pack))
    }

    /// Appends a frame without syncing it, and returns its offset.
    pub fn append_frame(&self, kind: FrameKind, payload: &[u8]) -> Result<LogOffset> {
        self.append_frame_with_suffix(kind, payload, PayloadSuffix::default())
    }

    /// Like [`Self::append_frame`], for a payload of `prefix` and `suffix`.
    pub fn append_frame_with_suffix(
        &self,
        kind: FrameKind,
        prefix: &[u8],
        suffix: PayloadSuffix,
    ) -> Result<LogOffset> {
        let mut frame = Frame::with_suffix(kind, prefix, suffix)?;
        let mut active_pack = self.active_pack.lock();
        if self.get_end_offset() - active_pack.start_offset >= MAX_PACK_BYTES {
            self.start_pack(&mut active_pack, self.get_end_offset())?;
        }

        let offset = self.get_end_offset();
        let file_offset = offset - active_pack.start_offset;
        let bytes = frame.encode_at(offset);
        let result = evaluate_failpoint("append")
            .and_then(|()| active_pack.file.write_all_at(bytes, file_offset))
            .and_then(|()| {
                active_pack
                    .file
                    .write_all_at(suffix.bytes, file_offset + bytes.len() as u64)
            });
        let frame_len = (bytes.len() + suffix.bytes.len()) as u64;
        if result.is_err() {
            // The next frame overwrites a partial one, so truncation is optional. It frees space on a full disk.
            let _ = active_pack.file.set_len(file_offset);
            self.reserved_offset.store(0, SeqCst);
        }
        result.with_path_context("append to", &active_pack.path)?;

        active_pack.known_len.store(file_offset + frame_len, SeqCst);
        self.end_offset.store(offset + frame_len, SeqCst);
        Ok(offset)
    }

    /// Preallocates `byte_count` bytes after the end of the log. Does nothing if the file system cannot.
    #[cfg(target_os = "linux")]
    pub fn reserve_space(&self, byte_count: u64) -> Result<()> {
        use rustix::{
            fs::{FallocateFlags, fallocate},
            io::Errno,
        };

        /// Allocated in addition, so that most calls need no system call.
        const EXTRA_BYTES: u64 = 64 << 10;

        let active_pack = self.active_pack.lock();
        let end_offset = self.get_end_offset();
        if self.reserved_offset.load(SeqCst) >= end_offset + byte_count {
            return Ok(());
        }

        let allocated_len = byte_count + EXTRA_BYTES;
        let result = fallocate(
            &active_pack.file,
            FallocateFlags::KEEP_SIZE,
            end_offset - active_pack.start_offset,
            allocated_len,
        );
        if let Err(Errno::NOSPC | Errno::DQUOT) = result {
            result.with_path_context("append to", &active_pack.path)?;
        }
        self.reserved_offset
            .store(end_offset + allocated_len, SeqCst);
        Ok(())
    }

    /// Does nothing: preallocation is implemented only for Linux.
    #[cfg(not(target_os = "linux"))]
    pub fn reserve_space(&self, _byte_count: u64) -> Result<()> {
        Ok(())
    }

    /// Makes all appended frames durable.
    pub fn sync_appends(&self) -> Result<()> {
        if self.get_end_offset() > self.get_synced_offset() {
            // The pack and the offset are read under one lock, which is released before the sync.
            let active_pack_guard = self.active_pack.lock();
            let active_pack = active_pack_guard.clone();
            let end_offset = self.get_end_offset();
            drop(active_pack_guard);

            self.sync_pack(&active_pack, end_offset)?;
        }
        self.check_writable()
    }

    /// Starts writeback if `WRITEBACK_INTERVAL_BYTES` were appended since the last writeback or sync.
    pub fn start_writeback(&self) -> Result<()> {
        let end_offset = self.get_end_offset();
        let advance_if_due = |writeback_offset: LogOffset| {
            let due_offset =
                writeback_offset.max(self.get_synced_offset()) + WRITEBACK_INTERVAL_BYTES as u64;
            (end_offset >= due_offset).then_some(end_offset)
        };
        if self
            .writeback_offset
            .try_update(SeqCst, SeqCst, advance_if_due)
            .is_err()
        {
            return Ok(());
        }

        let active_pack = self.active_pack.lock().clone();
        let file_offset = end_offset.saturating_sub(active_pack.start_offset);
        Ok(
            writeback::write_back_and_evict(&active_pack.file, file_offset)
                .with_path_context("sync", &active_pack.path)?,
        )
    }

    /// Returns the checksummed payload of the frame at `offset`.
    pub fn read_payload(&self, offset: LogOffset) -> Result<Vec<u8>> {
        let pack = self
            .packs
            .read()
            .range(..=offset)
            .next_back()
            .map(|(_, pack)| pack.clone());
        pack.ok_or(Corruption::MissingPack { offset })?
            .read_payload(offset)
    }

    /// Returns whether the log reaches `offset`, and no compaction has dropped a record at or after it.
    pub fn can_replay_from(&self, offset: LogOffset) -> bool {
        let packs = self.packs.read();
        let mut compacted_end_offsets = packs.values().filter_map(|pack| pack.compacted_end_offset);
        offset <= self.get_end_offset()
            && compacted_end_offsets.all(|end_offset| end_offset <= offset)
    }

    /// Passes every intact frame of records from `first_offset` on to `visit`, oldest first.
    ///
    /// `first_offset` is 0, or a former end of the log that [`Log::can_replay_from`] accepts. This also truncates the
    /// partial frame that a crash can leave at the end of the log.
    pub fn replay_records(
        &self,
        first_offset: LogOffset,
        mut visit: impl FnMut(LogOffset, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let active_start_offset = self.active_pack.lock().start_offset;
        let has_records = |header: &FrameHeader| header.kind == FrameKind::Records;

        for pack in self.list_packs() {
            if pack.get_end_offset()? <= first_offset {
                continue;
            }
            let first_file_offset = first_offset.saturating_sub(pack.start_offset);
            let valid_len = pack.scan_frames_from(first_file_offset, has_records, |item| match item {
                ScanItem::Frame { header, payload: Some(payload), .. } => visit(header.offset, payload),
                ScanItem::Frame { .. } => Ok(()),
                ScanItem::Corruption { file_offset } => {
                    tracing::warn!(pack = ?pack.path, file_offset, "skipping a corrupt or incomplete frame");
                    Ok(())
                }
            })?;

            if pack.start_offset == active_start_offset {
                pack.file.set_len(valid_len)?;
                pack.known_len.store(valid_len, SeqCst);
                self.end_offset.store(pack.start_offset + valid_len, SeqCst);
            }
        }
        Ok(())
    }

    /// Starts a new active pack, and returns all earlier packs, which receive no further appends.
    pub fn seal_packs(&self) -> Result<Vec<Arc<Pack>>> {
        let mut active_pack = self.active_pack.lock();
        if self.get_end_offset() > active_pack.start_offset {
            self.start_pack(&mut active_pack, self.get_end_offset())?;
        }
        Ok(self
            .packs
            .read()
            .range(..active_pack.start_offset)
            .map(|(_, pack)| pack.clone())
            .collect())
    }

    /// Continues the log at `offset`, which is past its end. This leaves a gap, so that no offset is reused.
    pub fn skip_to(&self, offset: LogOffset) -> Result<()> {
        self.start_pack(&mut self.active_pack.lock(), offset)
    }

    fn check_pack(&self, pack: &Pack) -> Result<()> {
        if pack.is_linked() {
            return Ok(());
        }
        self.mark_poisoned();
        Err(Corruption::UnlinkedPack {
            path: pack.path.clone(),
        }
        .into())
    }

    /// Syncs `pack`, unless the log is already durable up to `end_offset`.
    ///
    /// A failure poisons the log: the kernel may drop the dirty pages, and the next sync would succeed without them.
    fn sync_pack(&self, pack: &Pack, end_offset: LogOffset) -> Result<()> {
        let _sync_guard = self.sync_lock.lock();
        self.check_writable()?;
        if end_offset <= self.get_synced_offset() {
            return Ok(());
        }

        evaluate_failpoint("sync")
            .and_then(|()| pack.file.sync_data())
            .with_path_context("sync", &pack.path)
            .inspect_err(|_| self.mark_poisoned())?;
        self.check_directory()?;
        self.synced_offset.fetch_max(end_offset, SeqCst);
        Ok(())
    }

    /// Syncs `active_pack`, and replaces it with an empty pack that starts at `start_offset`.
    fn start_pack(&self, active_pack: &mut Arc<Pack>, start_offset: LogOffset) -> Result<()> {
        self.sync_pack(active_pack, self.get_end_offset())?;
        self.check_packs()?;

        let path = create_pack_file(&self.directory, start_offset)?;
        // After a restart the new file is the active pack, so the previous pack must not grow even if this fails.
        *active_pack =
            open_new_pack(&self.directory, path).inspect_err(|_| self.mark_poisoned())?;

        self.end_offset.store(start_offset, SeqCst);
        self.reserved_offset.store(0, SeqCst);
        self.packs.write().insert(start_offset, active_pack.clone());
        Ok(())
    }
}
