//! Determines which records compaction retains: those that are required to rebuild the same index.

use std::{borrow::Cow, mem};

use belay_proto::ChangeId;

use crate::{
    ChangeDescription, ChangeInfo, Journal, LogOffset, RequestEvents, Result,
    format::{Record, decode_records, encode_records, encode_value},
    index::Index,
};

/// The position of a pack relative to the other packs.
#[derive(Clone, Copy)]
pub struct PackPosition {
    pub start_offset: LogOffset,
    /// No earlier pack contains expired data.
    pub earlier_packs_are_clean: bool,
}

/// The part of a frame of records that compaction retains.
pub enum RetainedRecords {
    All,
    Subset {
        records: Vec<Record>,
        dropped_percent: u64,
        /// Until this frame is rewritten, only an expiry record prevents a rebuild from restoring expired data.
        has_expired_data: bool,
    },
}

/// The decision about one record.
struct RecordStatus {
    is_retained: bool,
    has_expired_data: bool,
}

impl RetainedRecords {
    /// Returns the payload that replaces `old_payload`, or `None` if the frame is dropped.
    pub fn into_payload(self, old_payload: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        Ok(match self {
            Self::All => Some(old_payload.into()),
            Self::Subset { records, .. } if records.is_empty() => None,
            Self::Subset { records, .. } => Some(encode_records(&records)?.into()),
        })
    }
}

impl RecordStatus {
    /// Returns the status of a record that never expires, but can become unnecessary.
    fn retain_if(is_retained: bool) -> Self {
        Self {
            is_retained,
            has_expired_data: false,
        }
    }

    /// Returns the status of a record that has expired unless the index still contains it.
    fn expire_unless(is_indexed: bool) -> Self {
        Self {
            is_retained: is_indexed,
            has_expired_data: !is_indexed,
        }
    }
}

/// Filters the records in `payload`, which is the frame at `offset` in the pack at `position`.
pub fn filter_records(
    journal: &Journal,
    position: PackPosition,
    offset: LogOffset,
    payload: &[u8],
) -> Result<RetainedRecords> {
    let _rename_blocker = journal.block_renames();
    let old_records = decode_records(payload)?;
    let old_bytes = encode_value(&old_records);

    let mut records = Vec::new();
    let mut has_expired_data = false;
    for mut record in old_records {
        let status = prune_record(&journal.index, position, offset, &mut record)?;
        has_expired_data |= status.has_expired_data;
        if status.is_retained {
            records.push(record);
        }
    }

    let new_bytes = encode_value(&records);
    if new_bytes == old_bytes {
        return Ok(RetainedRecords::All);
    }
    let dropped_len = old_bytes.len().saturating_sub(new_bytes.len());
    let dropped_percent = (100 * dropped_len / old_bytes.len()).max(1) as u64;
    Ok(RetainedRecords::Subset {
        records,
        dropped_percent,
        has_expired_data,
    })
}

/// Removes expired and purged data from `record`, and decides whether the remainder is retained.
fn prune_record(
    index: &Index,
    position: PackPosition,
    offset: LogOffset,
    record: &mut Record,
) -> Result<RecordStatus> {
    Ok(match record {
        Record::Versions {
            change,
            entries,
            expired_count,
            ..
        } => {
            let mut newly_expired_count = 0;
            for (recorded_path, entry) in mem::take(entries) {
                let path = index.translate_renamed_path(&recorded_path, offset);
                match index.get_version(&path, offset)? {
                    Some(indexed) if indexed.entry.is_tombstone() && !entry.is_tombstone() => {
                        newly_expired_count += 1;
                        entries.push((recorded_path, indexed.entry));
                    }
                    Some(_) => entries.push((recorded_path, entry)),
                    None => newly_expired_count += 1,
                }
            }
            *expired_count += newly_expired_count;

            let is_change_indexed = match change {
                Some((id, info)) => prune_change_info(index, *id, info)?,
                None => false,
            };
            if !is_change_indexed && entries.iter().all(|(_, entry)| entry.is_tombstone()) {
                *change = None;
            }
            RecordStatus {
                is_retained: is_change_indexed || !entries.is_empty(),
                has_expired_data: newly_expired_count > 0,
            }
        }
        Record::ChangeAmended(id, info) => {
            RecordStatus::retain_if(prune_change_info(index, *id, info)?)
        }
        Record::HunksAccepted(acceptances) => {
            for acceptance in mem::take(acceptances) {
                if index.has_accepted_version(&acceptance)? {
                    acceptances.push(acceptance);
                }
            }
            RecordStatus::retain_if(!acceptances.is_empty())
        }
        Record::Events(request) => {
            let indexed_request = index.get_events(offset)?;
            if let Some(indexed_request) = &indexed_request {
                copy_redactions(indexed_request, request);
            }
            RecordStatus::expire_unless(indexed_request.is_some())
        }
        Record::GitHead(_) => RecordStatus::expire_unless(index.has_git_head(offset)?),
        Record::Intent(_) => {
            RecordStatus::retain_if(index.list_open_intents().contains_key(&offset))
        }
        Record::IntentResolved(intent_offset) => {
            RecordStatus::retain_if(*intent_offset < position.start_offset)
        }
        Record::VersionsExpired(_)
        | Record::VersionRangeExpired { .. }
        | Record::EventsExpired(_) => RecordStatus::retain_if(!position.earlier_packs_are_clean),
        // Compaction has appended a newer record of this kind.
        Record::IdAllocated(_) => RecordStatus::retain_if(false),
        Record::WorkspaceAdded(_)
        | Record::WorkspaceRemoved(_)
        | Record::CheckpointNamed { .. }
        | Record::WorkspaceRenamed { .. } => RecordStatus::retain_if(true),
    })
}

/// Returns whether the change with `id` is indexed, and removes the description from `info` if a part of it has expired.
fn prune_change_info(index: &Index, id: ChangeId, info: &mut ChangeInfo) -> Result<bool> {
    let change = index.get_change(id)?;
    if change
        .as_ref()
        .is_some_and(|change| change.expired_count > 0)
    {
        // The description can be a command line that contains purged content.
        info.description = ChangeDescription::default();
    }
    Ok(change.is_some())
}

/// Removes the paths from the `recorded` events that a purge has removed from the `indexed` events.
fn copy_redactions(indexed: &RequestEvents, recorded: &mut RequestEvents) {
    for (indexed_event, recorded_event) in indexed.events.iter().zip(&mut recorded.events) {
        if indexed_event.path.is_none() {
            recorded_event.path = None;
        }
    }
}
