//! The journal: an append-only log of every version of every path, and an index over that log.
//!
//! The log's pack files are the only source of truth. The sled index can always be rebuilt from them.
//!
//! This crate does not read or lock workspace files. A caller that records a version of a path must hold its own
//! lock on that path, and a [`CompactionPin`].
//!
//! | module | responsibility |
//! |---|---|
//! | `format` | every stored type and its encoding |
//! | `log` | pack files: append, sync, replay, replace |
//! | `index` | sled tables derived from the log |
//! | `blobs` | file content: deduplication, deltas, chunks |
//! | `history` | queries |
//! | `commands` | writes |
//! | `maintenance` | retention, compaction, purge, verification |

mod blobs;
mod clock;
mod commands;
mod error;
mod format;
#[cfg(feature = "failpoints")]
pub mod fuzz;
mod history;
mod index;
mod journal;
mod locks;
mod log;
mod maintenance;
mod pending_change;
mod watermark;

pub use self::{
    blobs::{
        BlobHasher, BlobInput, BlobReader, BlockPacking, ChunkWriter, DeltaBase,
        MAX_IN_MEMORY_BYTES, for_each_chunk,
    },
    error::{Corruption, JournalError},
    format::{
        Acceptance, AcceptedPart, Attachments, Attribution, BlobAddress, BlobRef, Certainty,
        Change, ChangeDescription, ChangeInfo, Checkpoint, FileMetadata, FileStat, GitHeadRecord,
        Intent, LogOffset, PathState, PreviousPresence, RequestEvents, Revision, Splice, Version,
        VersionEntry, WorkspaceIdentity, WriteStep, check_format_version, compute_hash,
    },
    history::{HistoryEdits, MovePairs, Transition},
    index::LOOKUPS_PER_TASK,
    index::TurnIndex,
    journal::Journal,
    locks::{CompactionPin, RenameBlocker, RenameGuard},
    maintenance::{
        CompactionMode, CorruptFrame, CorruptVersion, EvictionStats, Losses, MaintenanceGuard,
        RetentionPolicy, VerifyReport,
    },
    pending_change::PendingChange,
};

type Result<T, E = JournalError> = std::result::Result<T, E>;
