//! The journal's error types.

use std::{io, path::PathBuf};

use belay_platform::IoError;

use crate::{LogOffset, MAX_IN_MEMORY_BYTES, format::FORMAT_VERSION};

/// The failure of a journal operation.
#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    PathIo(#[from] IoError),
    #[error("the journal is corrupt: {0}")]
    Corrupt(#[from] Corruption),
    #[error("the journal's index failed: {0}")]
    Index(#[from] sled::Error),
    #[error("the journal's index panicked")]
    IndexPanicked,
    /// An earlier failure made the journal reject all writes until it is reopened.
    #[error("the journal could not be written, and the daemon is restarting")]
    Poisoned,
    #[error("the journal could not be written; the next start rebuilds its index")]
    CloseFailed,
    #[error(
        "the journal in {} has format {found_version}, but this belay reads formats 1 to {FORMAT_VERSION}",
        directory.display()
    )]
    UnsupportedFormat {
        directory: PathBuf,
        found_version: String,
    },
    #[error("version size {} MiB exceeds the limit of {} MiB", size.div_ceil(1 << 20), MAX_IN_MEMORY_BYTES >> 20)]
    BlobTooLarge { size: u64 },
    #[error("the request was cancelled, because the daemon is stopping")]
    Cancelled,
}

impl JournalError {
    /// Returns whether stored data is missing or invalid, so that a retry cannot succeed.
    pub fn is_corruption(&self) -> bool {
        matches!(self, Self::Corrupt(_))
    }
}

/// The way in which stored data is missing or invalid.
#[derive(Debug, thiserror::Error)]
pub enum Corruption {
    #[error("no pack contains log offset {offset}")]
    MissingPack { offset: LogOffset },
    #[error("{} was deleted, replaced or truncated", path.display())]
    UnlinkedPack { path: PathBuf },
    #[error("{} is not a valid pack name", path.display())]
    InvalidPackName { path: PathBuf },
    #[error("{} has no frame for log offset {offset}", path.display())]
    MissingFrame { path: PathBuf, offset: LogOffset },
    #[error("{} fails its checksum at byte {file_offset}", path.display())]
    ChecksumMismatch { path: PathBuf, file_offset: u64 },
    #[error("a stored version does not match its hash")]
    HashMismatch,
    #[error("a record has an unknown encoding")]
    UnknownRecordEncoding,
    #[error("cannot decode a stored value: {0}")]
    Decode(#[source] bincode::error::DecodeError),
    #[error("cannot decompress a block: {0}")]
    Decompress(#[source] io::Error),
    #[error("a block has an invalid decompressed length")]
    InvalidBlockLength,
    #[error("the block at log offset {block_offset} has no member {member_index}")]
    MissingMember {
        block_offset: LogOffset,
        member_index: u32,
    },
    #[error("the block at log offset {block_offset} is a chunk list, but content was expected")]
    UnexpectedChunkList { block_offset: LogOffset },
    #[error("a delta's range is outside its base")]
    DeltaOutOfBounds,
    #[error("a splice's range is outside its base")]
    SpliceOutOfBounds,
    #[error("sled cannot read the index")]
    UnreadableIndex,
}
