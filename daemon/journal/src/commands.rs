//! The write API. Each command appends one frame and indexes it; it is durable after the next [`Journal::sync`].

use std::{path::Path, sync::Arc};

use belay_platform::panics::catch_panic;
use belay_proto::{ChangeId, FsPath, Timestamp};
use tokio::sync::MutexGuard as FairMutexGuard;

use crate::{
    Acceptance, ChangeInfo, Checkpoint, CompactionPin, FileStat, GitHeadRecord, Intent, Journal,
    JournalError, LogOffset, PendingChange, RenameGuard, RequestEvents, Result, VersionEntry,
    WorkspaceIdentity,
    format::{FrameKind, Record, encode_records},
    index::IndexWriter,
};

impl Journal {
    /// Records `entries`, whose blobs are already stored, as versions of `change`. Does nothing if there are none.
    pub fn record_versions(
        &self,
        _pin: &CompactionPin,
        change: Option<&PendingChange>,
        entries: Vec<(FsPath, VersionEntry)>,
    ) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        self.append_versions(change, entries, Vec::new())
    }

    /// Replaces the metadata of `change` with `info`, for its recorded and its future versions.
    pub fn amend_change(
        &self,
        _pin: &CompactionPin,
        change: &PendingChange,
        info: ChangeInfo,
    ) -> Result<()> {
        let append_guard = self.append_lock.blocking_lock();
        change.set_current_info(info.clone());
        match change.get_id() {
            Some(id) => self
                .append_records(&append_guard, vec![Record::ChangeAmended(id, info)])
                .map(drop),
            None => Ok(()),
        }
    }

    /// Records that a write is about to start, and returns the offset that identifies the intent.
    pub fn begin_intent(&self, _pin: &CompactionPin, intent: Arc<Intent>) -> Result<LogOffset> {
        self.append_record(Record::Intent(intent))
    }

    /// Records that the intent at `intent_offset` produced no versions.
    pub fn resolve_intent(&self, _pin: &CompactionPin, intent_offset: LogOffset) -> Result<()> {
        self.append_record(Record::IntentResolved(intent_offset))
            .map(drop)
    }

    /// Atomically records `entries` and `events`, and resolves the intent at `intent_offset`.
    ///
    /// Unless `entries` is empty, events without a change id receive the id of `change`.
    pub fn commit_intent(
        &self,
        _pin: &CompactionPin,
        intent_offset: LogOffset,
        change: &PendingChange,
        entries: Vec<(FsPath, VersionEntry)>,
        events: Option<RequestEvents>,
    ) -> Result<()> {
        let mut trailing_records = Vec::from_iter(events.map(Record::Events));
        trailing_records.push(Record::IntentResolved(intent_offset));

        if entries.is_empty() {
            return self
                .append_records(&self.append_lock.blocking_lock(), trailing_records)
                .map(drop);
        }
        self.append_versions(Some(change), entries, trailing_records)
    }

    /// Records that a workspace is watched, or that its identity has changed.
    pub fn add_workspace(&self, _pin: &CompactionPin, identity: WorkspaceIdentity) -> Result<()> {
        self.append_record(Record::WorkspaceAdded(identity))
            .map(drop)
    }

    /// Records that `root` is no longer watched. Its history is retained.
    pub fn remove_workspace(&self, _pin: &CompactionPin, root: &Path) -> Result<()> {
        self.append_record(Record::WorkspaceRemoved(root.into()))
            .map(drop)
    }

    /// Moves all history in the subtree of `from` to the subtree of `to`.
    pub fn rename_workspace(&self, _guard: &RenameGuard, from: &Path, to: &Path) -> Result<()> {
        self.append_record(Record::WorkspaceRenamed {
            from: from.into(),
            to: to.into(),
        })
        .map(drop)
    }

    /// Records `checkpoint`, which replaces a checkpoint with the same name and root.
    pub fn name_checkpoint(&self, _pin: &CompactionPin, checkpoint: Checkpoint) -> Result<()> {
        let Checkpoint {
            name,
            root,
            change_id,
            revision,
        } = checkpoint;
        self.append_record(Record::CheckpointNamed {
            root,
            name,
            change_id,
            revision,
        })
        .map(drop)
    }

    /// Records the events of one request, and returns the offset that serves as their id.
    pub fn record_events(&self, _pin: &CompactionPin, events: RequestEvents) -> Result<LogOffset> {
        self.append_record(Record::Events(events))
    }

    /// Records that a workspace's git branch or commit has changed.
    pub fn record_git_head(&self, _pin: &CompactionPin, git_head: GitHeadRecord) -> Result<()> {
        self.append_record(Record::GitHead(git_head)).map(drop)
    }

    /// Atomically records `acceptances`, which have the current paths of their versions.
    pub fn record_acceptances(
        &self,
        _pin: &CompactionPin,
        mut acceptances: Vec<Acceptance>,
    ) -> Result<()> {
        let append_guard = self.append_lock.blocking_lock();
        for acceptance in &mut acceptances {
            acceptance.path = self
                .index
                .get_recorded_path(&acceptance.path, acceptance.version_offset);
        }
        self.append_records(&append_guard, vec![Record::HunksAccepted(acceptances)])
            .map(drop)
    }

    /// Allocates an id for a turn. Turns and changes share one sequence of ids.
    pub fn allocate_id(&self, _pin: &CompactionPin) -> Result<ChangeId> {
        let append_guard = self.append_lock.blocking_lock();
        let id = self.index.get_last_change_id() + 1;
        self.append_records(&append_guard, vec![Record::IdAllocated(id)])?;
        Ok(id)
    }

    /// Updates the metadata of the head of `path`, whose content is unchanged.
    ///
    /// This metadata is a cache, so only the index is written.
    pub fn update_cached_stat(
        &self,
        _pin: &CompactionPin,
        path: &Path,
        stat: Option<FileStat>,
        is_ignored: bool,
    ) -> Result<()> {
        let _append_guard = self.append_lock.blocking_lock();
        self.index.update_cached_stat(path, stat, is_ignored)
    }

    /// Appends and indexes `record`, and returns the offset of its frame.
    pub(crate) fn append_record(&self, record: Record) -> Result<LogOffset> {
        self.append_records(&self.append_lock.blocking_lock(), vec![record])
    }

    /// Appends one frame that contains `entries` and then `trailing_records`.
    fn append_versions(
        &self,
        change: Option<&PendingChange>,
        entries: Vec<(FsPath, VersionEntry)>,
        mut trailing_records: Vec<Record>,
    ) -> Result<()> {
        let append_guard = self.append_lock.blocking_lock();
        let next_id = self.index.get_last_change_id() + 1;
        let record_info = change.map(|change| change.build_record_info(next_id));
        let change_id = record_info.as_ref().map(|(id, _)| *id);
        for record in &mut trailing_records {
            if let Record::Events(request) = record {
                for event in &mut request.events {
                    event.change = event.change.or(change_id);
                }
            }
        }

        let mut records = vec![Record::Versions {
            change: record_info,
            time: Timestamp::now(),
            entries,
            expired_count: 0,
        }];
        records.extend(trailing_records);
        self.append_records(&append_guard, records)?;

        if let Some((change, change_id)) = change.zip(change_id) {
            change.set_id(change_id);
        }
        Ok(())
    }

    /// Appends `records` as one frame and indexes them. An index failure poisons the journal.
    fn append_records(
        &self,
        _append_guard: &FairMutexGuard<()>,
        records: Vec<Record>,
    ) -> Result<LogOffset> {
        self.log.check_writable()?;
        let offset = self
            .log
            .append_frame(FrameKind::Records, &encode_records(&records)?)?;
        match records.first() {
            Some(Record::Versions { time, .. }) => self.recent_frames.lock().push(offset, *time),
            Some(record) => self.recent_edits.lock().observe_record(offset, record),
            None => {}
        }

        let index_records = || {
            let mut writer = IndexWriter::new(&self.index);
            for record in records {
                writer.apply_record(offset, record)?;
                writer.flush()?;
            }
            Ok(offset)
        };
        let result = catch_panic(index_records).unwrap_or(Err(JournalError::IndexPanicked));

        self.last_offset.send_replace(offset);
        result.inspect_err(|_| self.mark_poisoned())
    }
}
