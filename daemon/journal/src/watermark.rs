//! Reads and writes `journal.watermark`, which records how far the log was durable.
//!
//! The file is outside the journal's directory, so it survives the deletion of that directory.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use crate::{Journal, Result, format::Watermark};

const WATERMARK_EXTENSION: &str = "watermark";

#[derive(Clone, Copy, PartialEq)]
pub enum WatermarkStage {
    Running,
    /// The journal is closing: the watermark is synced, and never written again.
    Final,
}

/// Returns `None` if the file is missing, unreadable or fails its checksum.
pub fn load_watermark(journal_directory: &Path) -> Option<Watermark> {
    let bytes = fs::read(journal_directory.with_extension(WATERMARK_EXTENSION)).ok()?;
    Watermark::from_bytes(&bytes)
}

/// Opens the file for writing.
///
/// The journal keeps it open, so that a daemon whose state directory was replaced does not write into the new one.
pub fn open_watermark_file(journal_directory: &Path) -> io::Result<File> {
    let path = journal_directory.with_extension(WATERMARK_EXTENSION);
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
}

impl Journal {
    /// Runs [`Journal::sync`], and then records the durable end of the log in the watermark.
    pub fn sync_and_save_watermark(&self) -> Result<()> {
        self.sync()?;
        self.save_watermark(WatermarkStage::Running);
        Ok(())
    }

    /// Writes the watermark.
    ///
    /// A failure is only logged: an outdated watermark is still a lower bound, and a full disk must not prevent reads.
    pub(crate) fn save_watermark(&self, stage: WatermarkStage) {
        let mut watermark_file = self.watermark_file.lock();
        let Some(file) = &*watermark_file else { return };

        let is_final = stage == WatermarkStage::Final;
        let watermark = Watermark {
            end_offset: self.log.get_synced_offset().max(self.initial_end_offset),
            last_change_id: self.index.get_last_change_id(),
            is_final,
            clock: self.clock.lock().read_state().clone(),
        };
        let result = file
            .write_all_at(&watermark.to_bytes(), 0)
            .and_then(|()| if is_final { file.sync_data() } else { Ok(()) });
        if let Err(error) = result {
            tracing::debug!(%error, "cannot write the watermark");
        }

        if is_final {
            *watermark_file = None;
        }
    }
}
