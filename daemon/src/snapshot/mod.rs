//! Reads the current state of paths and records it in the journal, for both the watcher and the writer.
//!
//! This layer never modifies a workspace. Its paths are absolute and resolved: a symlink that later appears among the
//! ancestors of a path is never followed.

mod attribution;
mod content;
mod database;
mod error;
mod limits;
mod metadata;
mod observation;
mod parallel_crc;
mod path_locks;
mod path_snapshot;
mod read;
mod readahead;
mod recorder;
mod temp_name;

pub use self::{
    attribution::{
        AgentProcesses, AttributionScope, AttributionScopes, ScopeOwner, ToolCallEvidence, ToolKind,
    },
    content::Content,
    database::{
        Database, is_database_sidecar, is_stored_database, read_version, read_version_stat,
    },
    error::SnapshotError,
    limits::{MAX_FILE_BYTES, MAX_IGNORED_FILE_BYTES, MAX_SOURCE_FILE_BYTES, ReadLimits},
    metadata::{DEFAULT_OWNER, read_file_metadata, read_metadata, read_path_metadata},
    observation::Observation,
    path_snapshot::{FileFingerprint, PathSnapshot},
    read::{
        read_if_equal_to_head, read_open_file, read_open_file_with_limits, read_snapshot,
        read_snapshot_with_limits, reread_entry,
    },
    readahead::open_with_readahead,
    recorder::{EXTERNAL_AUTHOR, LockedPaths, Recorder, create_external_change},
    temp_name::{format_temp_name, is_temp_name},
};
