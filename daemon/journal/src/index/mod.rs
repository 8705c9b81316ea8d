//! The index over the log. It contains small rows and no file content, and can always be rebuilt.

mod acceptances;
mod changes;
mod database;
mod directories;
mod generation;
mod heads;
mod key_range;
mod layers;
mod metadata;
mod renames;
mod replay;
mod snapshot;
mod table;
mod turns;
mod versions;
mod writes;

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use belay_proto::ChangeId;
use parking_lot::{Mutex, RwLock};

use self::{
    database::{Database, ReplayPosition},
    directories::DirectoryTable,
    heads::HeadTable,
    table::{Table, TableId},
};
pub use self::{
    replay::IndexWriter, turns::TurnIndex, versions::LOOKUPS_PER_TASK, writes::MIN_DEDUP_BYTES,
};
use crate::{
    AcceptedPart, BlobRef, Change, Checkpoint, GitHeadRecord, Intent, LogOffset, RequestEvents,
    Result, Version, WorkspaceIdentity,
    format::{Record, StoredUntrackedReason, WorkspaceRename, decode_records},
    log::Log,
};

/// Incremented when a table's id or row type changes. An index with another version is rebuilt.
const SCHEMA_VERSION: u32 = 4;

pub struct Index {
    pub database: Arc<Database>,
    directories: DirectoryTable,
    heads: HeadTable,
    /// Every version that is not a head, by path key and offset.
    older_versions: Table<Version>,
    /// The paths whose head is untracked, by path key.
    untracked_paths: Table<StoredUntrackedReason>,
    /// Large blobs that other paths can share, by a prefix of their hash.
    blobs_by_hash: Table<BlobRef>,
    /// By id.
    changes: Table<Change>,
    /// The frames of a change after its first, by change id and offset.
    change_frames: Table<()>,
    /// By the directory id of the change's root, and change id.
    changes_by_root: Table<()>,
    /// The changes that belong to a turn, by the directory id of the change's root, turn id and change id.
    changes_by_turn: Table<()>,
    /// By root path.
    workspaces: Table<WorkspaceIdentity>,
    /// By name and root path.
    checkpoints: Table<Checkpoint>,
    /// By offset.
    events: Table<RequestEvents>,
    /// By offset.
    git_heads: Table<GitHeadRecord>,
    /// By offset.
    renames: Table<WorkspaceRename>,
    /// By the offset of the version, and the hash of its recorded path.
    acceptances: Table<Vec<AcceptedPart>>,
    /// The rows of `renames`, oldest first.
    cached_renames: RwLock<Vec<(LogOffset, WorkspaceRename)>>,
    last_change_id: AtomicU64,
    /// The unresolved intents. Only their offsets are persisted, in the [`ReplayPosition`].
    open_intents: Mutex<BTreeMap<LogOffset, Arc<Intent>>>,
}

impl Index {
    /// Opens the index in `directory`, and applies the records of `log` that it lacks, which can be all of them.
    pub fn open(directory: &Path, log: &Log) -> Result<Self> {
        let (database, position) = Database::open(directory, |position| {
            log.can_replay_from(position.end_offset)
        })?;
        if position == ReplayPosition::default() {
            tracing::info!("building the index from the packs");
            let index = Self::load_and_replay(database, position, log)?;
            index.remove_empty_changes()?;
            return Ok(index);
        }

        Self::load_and_replay(database, position, log).or_else(|error| {
            tracing::warn!(%error, "cannot open the index");
            std::fs::remove_dir_all(directory)?;
            Self::open(directory, log)
        })
    }

    /// Records that the rows are complete for a log that ends at `end_offset`. Writers must be excluded.
    pub fn write_position(&self, end_offset: LogOffset) -> Result<()> {
        self.database.write_position(&ReplayPosition {
            end_offset,
            last_change_id: self.get_last_change_id(),
            open_intent_offsets: self.open_intents.lock().keys().copied().collect(),
        })
    }

    pub fn get_last_change_id(&self) -> ChangeId {
        self.last_change_id.load(SeqCst)
    }

    pub fn list_open_intents(&self) -> BTreeMap<LogOffset, Arc<Intent>> {
        self.open_intents.lock().clone()
    }

    /// Removes the shadowed batch entries and the unused directory ids.
    ///
    /// `lock_writers` excludes writers. It is called for each step, so that they never wait long.
    pub fn prune_rows<Guard>(&self, lock_writers: impl Fn() -> Guard) -> Result<()> {
        for batch_key in self.heads.list_batch_keys()? {
            let _writer_guard = lock_writers();
            self.heads.prune_batch(&batch_key)?;
        }
        for (_, id) in self.directories.list_subtree(Path::new("/")) {
            let _writer_guard = lock_writers();
            if !self.heads.has_children(&id)? && !self.changes_by_root.contains_prefix(&id)? {
                self.directories.remove_id(&id)?;
            }
        }
        Ok(())
    }

    fn load_and_replay(database: Database, position: ReplayPosition, log: &Log) -> Result<Self> {
        let index = Self::load_tables(database.into(), position.last_change_id)?;
        let mut writer = IndexWriter::new(&index);
        for offset in position.open_intent_offsets {
            // Compaction drops the frame if the intent was resolved later. A rebuild also skips a corrupt frame.
            let payload = match log.read_payload(offset) {
                Err(error) if error.is_corruption() => continue,
                result => result?,
            };
            for record in decode_records(&payload)? {
                if matches!(record, Record::Intent(_)) {
                    writer.apply_record(offset, record)?;
                }
            }
        }

        log.replay_records(position.end_offset, |offset, payload| {
            decode_records(payload)?
                .into_iter()
                .try_for_each(|record| writer.apply_record(offset, record))
        })?;
        writer.flush()?;
        Ok(index)
    }

    fn load_tables(database: Arc<Database>, last_change_id: ChangeId) -> Result<Self> {
        let renames = Table::new(&database, TableId::Renames);
        Ok(Self {
            directories: DirectoryTable::from_table(Table::new(&database, TableId::Directories))?,
            heads: HeadTable::new(&database),
            older_versions: Table::new(&database, TableId::OlderVersions),
            untracked_paths: Table::new(&database, TableId::UntrackedPaths),
            blobs_by_hash: Table::new(&database, TableId::BlobsByHash),
            changes: Table::new(&database, TableId::Changes),
            change_frames: Table::new(&database, TableId::ChangeFrames),
            changes_by_root: Table::new(&database, TableId::ChangesByRoot),
            changes_by_turn: Table::new(&database, TableId::ChangesByTurn),
            workspaces: Table::new(&database, TableId::Workspaces),
            checkpoints: Table::new(&database, TableId::Checkpoints),
            events: Table::new(&database, TableId::Events),
            git_heads: Table::new(&database, TableId::GitHeads),
            acceptances: Table::new(&database, TableId::Acceptances),
            cached_renames: renames
                .scan_from_offset(0)
                .collect::<Result<Vec<_>>>()?
                .into(),
            renames,
            last_change_id: last_change_id.into(),
            open_intents: Mutex::default(),
            database,
        })
    }
}
