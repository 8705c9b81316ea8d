//! Applies records to the index. The same code handles a new record and a rebuild.

use std::{collections::HashMap, mem, sync::atomic::Ordering::SeqCst};

use belay_proto::{ChangeId, FsPath};

use super::{Index, heads::VersionRow};
use crate::{
    Change, Checkpoint, LogOffset, Result, Version,
    format::{Record, WorkspaceRename},
};

/// Bounds the memory for a large change or a rebuild.
const ROW_BATCH_SIZE: usize = 16_384;

/// Applies records in log order. It buffers versions, so that a path's head is written once for many of them.
pub struct IndexWriter<'a> {
    index: &'a Index,
    pending_rows: Vec<VersionRow>,
    /// Written after `pending_rows`, so that no change is visible before its versions.
    pending_changes: Vec<Change>,
}

impl<'a> IndexWriter<'a> {
    pub fn new(index: &'a Index) -> Self {
        Self {
            index,
            pending_rows: Vec::new(),
            pending_changes: Vec::new(),
        }
    }

    /// Applies `record`, which is in the frame at `offset`. Call [`IndexWriter::flush`] after the last record.
    pub fn apply_record(&mut self, offset: LogOffset, record: Record) -> Result<()> {
        let index = self.index;
        match record {
            Record::Versions {
                change,
                time,
                entries,
                expired_count,
            } => {
                let version_count = entries
                    .iter()
                    .filter(|(_, entry)| !entry.is_tombstone())
                    .count() as u64;
                let change_id = change.as_ref().map(|(id, _)| *id);
                for (path, entry) in entries {
                    let key = index.directories.get_or_create_path_key(&path)?;
                    self.pending_rows.push((
                        key.into(),
                        Version {
                            offset,
                            change_id: change_id.filter(|_| !entry.is_tombstone()),
                            time,
                            entry,
                        },
                    ));
                    if self.pending_rows.len() == ROW_BATCH_SIZE {
                        self.flush()?;
                    }
                }

                if let Some((id, info)) = change {
                    self.pending_changes.push(Change {
                        id,
                        info,
                        time,
                        first_offset: offset,
                        last_offset: offset,
                        version_count,
                        expired_count,
                        description_offset: offset,
                    });
                }
            }
            Record::Intent(intent) => {
                index.open_intents.lock().insert(offset, intent);
            }
            Record::IntentResolved(intent_offset) => {
                index.open_intents.lock().remove(&intent_offset);
            }
            Record::WorkspaceAdded(identity) => index.insert_workspace(&identity)?,
            Record::WorkspaceRemoved(root) => index.remove_workspace(&root)?,
            Record::CheckpointNamed {
                root,
                name,
                change_id,
                revision,
            } => index.insert_checkpoint(&Checkpoint {
                name,
                root,
                change_id,
                revision,
            })?,
            Record::VersionsExpired(expiry_cutoffs) => {
                self.flush()?;
                self.remove_versions(expiry_cutoffs)?;
            }
            Record::VersionRangeExpired {
                path,
                first_offset,
                last_offset,
            } => {
                self.flush()?;
                self.count_expired_versions(index.replace_with_tombstone(
                    &path,
                    first_offset,
                    last_offset,
                )?)?;
            }
            Record::Events(events) => index.events.insert(offset.to_be_bytes(), &events)?,
            Record::GitHead(git_head) => index.git_heads.insert(offset.to_be_bytes(), &git_head)?,
            Record::EventsExpired(last_offset) => {
                index.events.remove_through_offset(last_offset)?;
                index.git_heads.remove_through_offset(last_offset)?;
            }
            Record::WorkspaceRenamed { from, to } => {
                self.flush()?;
                index.apply_rename(offset, WorkspaceRename { from, to })?;
            }
            Record::ChangeAmended(id, info) => {
                self.flush()?;
                index.amend_change(id, info, offset)?;
            }
            Record::HunksAccepted(acceptances) => {
                self.flush()?;
                for acceptance in acceptances {
                    index.insert_acceptance(acceptance)?;
                }
            }
            Record::IdAllocated(id) => {
                index.last_change_id.fetch_max(id, SeqCst);
            }
        }
        Ok(())
    }

    /// Writes the buffered versions and changes.
    pub fn flush(&mut self) -> Result<()> {
        self.index
            .insert_versions(mem::take(&mut self.pending_rows))?;
        for change in self.pending_changes.drain(..) {
            self.index.last_change_id.fetch_max(change.id, SeqCst);
            self.index.extend_change(change)?;
        }
        Ok(())
    }

    fn remove_versions(&self, expiry_cutoffs: Vec<(FsPath, LogOffset)>) -> Result<()> {
        let mut removed_versions = Vec::new();
        for (path, last_offset) in expiry_cutoffs {
            removed_versions.extend(self.index.remove_versions_through(&path, last_offset)?);
        }
        self.count_expired_versions(removed_versions)
    }

    /// Subtracts `removed_versions` from the version counts of their changes.
    fn count_expired_versions(&self, removed_versions: Vec<Version>) -> Result<()> {
        let mut removed_counts: HashMap<ChangeId, u64> = HashMap::new();
        for change_id in removed_versions
            .iter()
            .filter_map(|version| version.change_id)
        {
            *removed_counts.entry(change_id).or_default() += 1;
        }

        for (change_id, removed_count) in removed_counts {
            self.index
                .decrement_version_count(change_id, removed_count)?;
        }
        Ok(())
    }
}
