//! Detects packs that were deleted or truncated. `journal.losses` lists them until `belay gc` runs.

use std::{collections::BTreeSet, fs, io, mem, path::PathBuf};

use belay_platform::IoResultExt;

use crate::{
    Journal, MaintenanceGuard, Result,
    format::{Record, Watermark},
};

/// A power failure while the last page of a pack is rewritten can destroy the synced bytes in that page.
const MAX_TORN_BYTES: u64 = 4096;

/// The data that was found to be missing when the journal was opened.
#[derive(Clone, Debug, Default)]
pub struct Losses {
    /// One message for each missing range and each truncated pack. They make `belay verify` fail.
    pub errors: BTreeSet<String>,
    /// Set if a crash destroyed at most `MAX_TORN_BYTES` at the end of the log.
    pub torn_tail_warning: Option<String>,
}

impl Journal {
    pub fn get_losses(&self) -> Losses {
        self.losses.lock().clone()
    }

    /// Compares the packs with each other and with `watermark`, and prevents the reuse of lost change ids.
    pub(crate) fn detect_losses(&self, watermark: &Watermark) -> Result<()> {
        let mut losses = self.losses.lock();
        let end_offset = self.log.get_end_offset();
        match watermark.end_offset.saturating_sub(end_offset) {
            0 => {}
            byte_count @ ..=MAX_TORN_BYTES if !watermark.is_final && end_offset > 1 => {
                losses.torn_tail_warning = Some(format!(
                    "the last {byte_count} bytes of the journal were lost in a crash"
                ));
            }
            _ => self.log.skip_to(watermark.end_offset)?,
        }

        for gap in self.log.find_gaps()? {
            losses.errors.insert(format!(
                "{} bytes from position {} are lost: a pack was deleted or truncated",
                gap.end - gap.start,
                gap.start
            ));
        }
        for pack in self
            .log
            .list_packs()
            .iter()
            .filter(|pack| pack.is_truncated())
        {
            let file_name = pack.path.file_name().unwrap_or_default();
            losses
                .errors
                .insert(format!("pack {} was truncated", file_name.display()));
        }
        self.merge_saved_losses(&mut losses.errors);

        if watermark.last_change_id > self.index.get_last_change_id() {
            self.append_record(Record::IdAllocated(watermark.last_change_id))?;
        }
        Ok(())
    }

    /// Adds the saved messages to `errors`, and saves the result.
    ///
    /// They are saved because an automatic compaction can remove the evidence before the user has seen them.
    fn merge_saved_losses(&self, errors: &mut BTreeSet<String>) {
        let path = self.get_losses_path();
        let saved_text = fs::read_to_string(&path).unwrap_or_default();
        errors.extend(saved_text.lines().map(String::from));

        let text: String = errors
            .iter()
            .map(|message| format!("{message}\n"))
            .collect();
        if text != saved_text {
            tracing::warn!(?errors, "part of the journal is lost");
            // A full disk must not prevent the journal from opening.
            let _ = fs::write(path, text);
        }
    }

    fn get_losses_path(&self) -> PathBuf {
        self.directory.with_extension("losses")
    }
}

impl MaintenanceGuard<'_> {
    /// Stops reporting the losses, and returns their messages. Call it after a full compaction.
    pub fn clear_losses(&self) -> Result<BTreeSet<String>> {
        self.journal.log.fill_gaps()?;

        let path = self.journal.get_losses_path();
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            result => result.with_path_context("remove", &path)?,
        }
        Ok(mem::take(&mut *self.journal.losses.lock()).errors)
    }
}
