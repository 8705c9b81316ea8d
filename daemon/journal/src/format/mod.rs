//! Every stored type, and its encoding.
//!
//! bincode stores fields and variants by position. Reordering, inserting, removing or retyping one creates a new
//! format; an appended variant keeps old data readable, and needs a new `FORMAT_VERSION` only so that earlier releases
//! refuse the journal. `golden_tests` pins the bytes of format 1.

mod acceptance;
mod attachments;
mod attribution;
pub mod block;
mod change;
pub mod compression;
mod encoding;
mod file_stat;
mod format_file;
mod frame;
#[cfg(test)]
mod golden_tests;
mod intent;
mod path_state;
mod proto_types;
mod record;
mod revision;
mod version;
mod watermark;

pub use self::{
    acceptance::{Acceptance, AcceptedPart},
    attachments::{Attachments, FileMetadata},
    attribution::{Attribution, Certainty},
    block::Splice,
    change::{Change, ChangeDescription, ChangeInfo},
    encoding::{decode_value, decode_value_prefix, encode_value},
    file_stat::FileStat,
    format_file::{
        FORMAT_VERSION, check_format_version, create_format_file, migrate_format_file,
        read_migration_time,
    },
    frame::{FRAME_MAGIC, Frame, FrameHeader, FrameKind, HEADER_BYTES, PayloadSuffix},
    intent::{Intent, WriteStep},
    path_state::{BlobAddress, BlobRef, PathState, compute_hash},
    proto_types::StoredUntrackedReason,
    record::{
        GitHeadRecord, Record, RequestEvents, WorkspaceIdentity, WorkspaceRename, decode_records,
        encode_records,
    },
    revision::{Checkpoint, Revision},
    version::{PreviousPresence, Version, VersionEntry},
    watermark::{ClockState, Watermark},
};

/// The byte offset in the log at which a frame was first written.
///
/// Offsets start at 1, order all records, and are preserved by compaction.
pub type LogOffset = u64;
