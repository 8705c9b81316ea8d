//! Atomically replaces a range of the log with one compacted pack.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    ops::Range,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::Arc,
};

use belay_platform::{IoResultExt, failpoint::evaluate_failpoint, writeback};

use super::{
    FIRST_OFFSET, Log, Pack, WRITEBACK_INTERVAL_BYTES,
    directory::{TEMP_PACK_NAME, open_pack, sync_directory},
};
use crate::{
    LogOffset, Result,
    format::{Frame, FrameKind},
};

const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// Receives the kind, offset and payload of each frame of a compacted pack.
pub type FrameSink<'a> = &'a mut dyn FnMut(FrameKind, LogOffset, &[u8]) -> Result<()>;

impl Log {
    /// Replaces the consecutive, sealed `old_packs` with one pack of the frames that `write_frames` produces.
    pub fn replace_packs(
        &self,
        old_packs: &[Arc<Pack>],
        write_frames: impl FnOnce(FrameSink) -> Result<()>,
    ) -> Result<()> {
        let (Some(first_pack), Some(last_pack)) = (old_packs.first(), old_packs.last()) else {
            return Ok(());
        };
        self.replace_range(
            first_pack.start_offset..last_pack.get_end_offset()?,
            old_packs,
            write_frames,
        )
    }

    /// Returns the ranges of offsets that belong to no pack.
    pub fn find_gaps(&self) -> Result<Vec<Range<LogOffset>>> {
        let mut gaps = Vec::new();
        let mut previous_end_offset = FIRST_OFFSET;
        for pack in self.list_packs() {
            if previous_end_offset < pack.start_offset {
                gaps.push(previous_end_offset..pack.start_offset);
            }
            previous_end_offset = pack.get_end_offset()?;
        }
        Ok(gaps)
    }

    /// Creates an empty compacted pack for each gap.
    pub fn fill_gaps(&self) -> Result<()> {
        for gap in self.find_gaps()? {
            let empty_pack = self.packs.read().get(&gap.start).cloned();
            self.replace_range(gap, empty_pack.as_slice(), |_| Ok(()))?;
        }
        Ok(())
    }

    /// Writes the pack for `range` under a temporary name. Renaming it commits the replacement.
    fn replace_range(
        &self,
        range: Range<LogOffset>,
        old_packs: &[Arc<Pack>],
        write_frames: impl FnOnce(FrameSink) -> Result<()>,
    ) -> Result<()> {
        self.check_packs()?;
        let temp_path = self.directory.join(TEMP_PACK_NAME);
        if let Err(error) = write_temp_pack(&temp_path, write_frames) {
            // The next start deletes the file if this fails.
            let _ = fs::remove_file(&temp_path);
            return Err(error);
        }
        evaluate_failpoint("compact")?;

        // The directory may have been replaced, and `write_frames` may have read an index that missed a record.
        self.check_packs()?;
        self.check_writable()?;

        let path = Pack::build_compacted_path(&self.directory, range, temp_path.metadata()?.len());
        let mut packs = self.packs.write();
        fs::rename(&temp_path, &path).with_path_context("write", &path)?;

        // After any later failure, the directory and `packs` disagree until a restart.
        let new_pack = open_pack(path).inspect_err(|_| self.mark_poisoned())?;
        for pack in old_packs {
            packs.remove(&pack.start_offset);
        }
        packs.insert(new_pack.start_offset, new_pack.clone());
        drop(packs);

        self.remove_replaced_packs(old_packs, &new_pack)
            .inspect_err(|_| self.mark_poisoned())
    }

    fn remove_replaced_packs(&self, old_packs: &[Arc<Pack>], new_pack: &Pack) -> Result<()> {
        sync_directory(&self.directory)?;
        evaluate_failpoint("compacted")?;

        for pack in old_packs.iter().filter(|pack| pack.path != new_pack.path) {
            fs::remove_file(&pack.path).with_path_context("remove", &pack.path)?;
        }
        sync_directory(&self.directory)
    }
}

fn write_temp_pack(path: &Path, write_frames: impl FnOnce(FrameSink) -> Result<()>) -> Result<()> {
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)
        .with_path_context("create", path)?;
    let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, &file);
    let mut bytes_since_writeback = 0;

    write_frames(&mut |kind, offset, payload| {
        writer
            .write_all(Frame::new(kind, payload)?.encode_at(offset))
            .with_path_context("write", path)?;
        bytes_since_writeback += payload.len();
        if bytes_since_writeback >= WRITEBACK_INTERVAL_BYTES {
            bytes_since_writeback = 0;
            writeback::start_writeback(&file).with_path_context("sync", path)?;
        }
        Ok(())
    })?;

    Ok(writer
        .flush()
        .and_then(|()| file.sync_all())
        .with_path_context("write", path)?)
}
