//! Finds the version that each planned write restores, for its owner and attributes and for whether it is torn.

use std::path::{Path, PathBuf};

use belay_journal::{
    Attachments, Journal, JournalError, LOOKUPS_PER_TASK, LogOffset, PathState, Revision,
};
use belay_platform::parallel::map_items_batched;

use super::select::SelectedChange;
use crate::{history::History, writer::Transaction};

/// The most torn files that warnings name.
const MAX_WARNING_COUNT: usize = 100;

/// The part of history that a transaction restores.
pub struct RestoreSource<'a> {
    /// `None` if each path gets its newest version with the planned content.
    pub revision: Option<Revision>,
    /// The end of the changes that an undo reverts. Metadata that has changed since then is preserved.
    pub last_offset: Option<LogOffset>,
    /// The directory that takes the place of the workspace root in the planned paths.
    pub output_directory: Option<&'a Path>,
}

impl RestoreSource<'_> {
    /// Returns the source for reverting `changes`, which are given newest first.
    pub fn before_changes(changes: &[SelectedChange]) -> Self {
        Self {
            revision: changes
                .last()
                .map(|oldest| Revision::before_change(&oldest.change)),
            last_offset: changes
                .iter()
                .map(|selected| selected.change.last_offset)
                .max(),
            output_directory: None,
        }
    }

    /// Adds the stored metadata to the writes of `transaction`, and returns a warning for each torn version.
    pub fn plan_metadata(
        &self,
        history: History,
        transaction: &mut Transaction,
    ) -> Result<Vec<String>, JournalError> {
        let writes: Vec<(PathBuf, PathState)> = transaction
            .list_writes()
            .filter(|(_, _, write)| write.state.exists())
            .map(|(path, _, write)| (path.into(), write.state))
            .collect();
        let (journal, root) = (history.journal, &history.paths.root);
        let attachments = map_items_batched(&writes, LOOKUPS_PER_TASK, |(path, state)| match self
            .output_directory
            .and_then(|directory| path.strip_prefix(directory).ok())
        {
            Some(relative_path) => {
                self.find_attachments(journal, &root.join(relative_path), *state)
            }
            None => self.find_attachments(journal, path, *state),
        })?;

        let mut warnings = Vec::new();
        let mut torn_count = 0;
        for (
            (path, _),
            Attachments {
                metadata, is_torn, ..
            },
        ) in writes.iter().zip(attachments)
        {
            torn_count += usize::from(is_torn);
            if is_torn && torn_count <= MAX_WARNING_COUNT {
                warnings.push(format!(
                    "{} was modified while this version was read, so its content can be inconsistent",
                    history.paths.to_display_path(path)
                ));
            }
            // Versions in format 1 have no metadata, so an empty value must not remove anything.
            if !metadata.is_empty() && !self.has_later_metadata(journal, transaction, path)? {
                transaction.plan_metadata(path, metadata);
            }
        }
        if torn_count > MAX_WARNING_COUNT {
            warnings.push(format!(
                "{} more files can be inconsistent",
                torn_count - MAX_WARNING_COUNT
            ));
        }
        Ok(warnings)
    }

    /// Returns the attachments of the version of `path` with `state` that is closest to the revision.
    fn find_attachments(
        &self,
        journal: &Journal,
        path: &Path,
        state: PathState,
    ) -> Result<Attachments, JournalError> {
        let mut later_match = None;
        for result in journal.follow_renames(path) {
            let (_, version) = result?;
            let is_match = version.entry.state == state;
            let is_included = self
                .revision
                .map_or(is_match, |revision| revision.includes_version(&version));
            if is_included {
                // The result of a merge matches no version, and gets the metadata of the file at the revision.
                let is_same_kind = version.entry.state.get_file_kind() == state.get_file_kind();
                if is_match || is_same_kind && later_match.is_none() {
                    return Ok(version.entry.attachments);
                }
                break;
            }
            if is_match {
                later_match = Some(version.entry.attachments);
            }
        }
        Ok(later_match.unwrap_or_default())
    }

    /// Returns whether `path` exists, with other metadata than at `last_offset`.
    fn has_later_metadata(
        &self,
        journal: &Journal,
        transaction: &Transaction,
        path: &Path,
    ) -> Result<bool, JournalError> {
        let pre_image = transaction.get_pre_image(path);
        let Some(last_offset) = self.last_offset.filter(|_| pre_image.state.exists()) else {
            return Ok(false);
        };
        for version in journal.list_versions(path) {
            let version = version?;
            if version.offset <= last_offset {
                return Ok(version.entry.state.exists()
                    && version.entry.attachments.metadata != pre_image.metadata);
            }
        }
        Ok(false)
    }
}
