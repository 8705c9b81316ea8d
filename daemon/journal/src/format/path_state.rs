//! The state of a path, and references to stored content.

use belay_proto::{
    ContentHash,
    response::{FileKind, UntrackedReason},
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    LogOffset,
    proto_types::{StoredAs, StoredUntrackedReason},
};

/// The type, mode and content of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PathState {
    /// The journal does not know the state. This does not imply that the path is absent.
    Untracked(#[serde(with = "StoredAs::<StoredUntrackedReason>")] UntrackedReason),
    Absent,
    Directory {
        mode: u32,
    },
    File {
        mode: u32,
        blob: BlobRef,
    },
    Symlink {
        blob: BlobRef,
    },
}

/// A reference to content. Two references are equal if their hashes are, regardless of their addresses.
#[derive(Clone, Copy, Debug, Eq, Serialize, Deserialize)]
pub struct BlobRef {
    pub hash: ContentHash,
    pub size: u64,
    /// The default address means that the content is not stored.
    pub address: BlobAddress,
}

/// The location of content in the log.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct BlobAddress {
    pub block_offset: LogOffset,
    /// The index of the content among the files that share the block.
    pub member_index: u32,
}

/// Returns the SHA-256 hash of `bytes`.
pub fn compute_hash(bytes: &[u8]) -> ContentHash {
    ContentHash(Sha256::digest(bytes).into())
}

impl PathState {
    /// The state of a path about which nothing is recorded.
    pub const NOT_WATCHED: Self = Self::Untracked(UntrackedReason::NotWatched);

    /// Returns a file's content or a symlink's target.
    pub fn get_blob(&self) -> Option<&BlobRef> {
        match self {
            Self::File { blob, .. } | Self::Symlink { blob } => Some(blob),
            _ => None,
        }
    }

    pub fn get_blob_mut(&mut self) -> Option<&mut BlobRef> {
        match self {
            Self::File { blob, .. } | Self::Symlink { blob } => Some(blob),
            _ => None,
        }
    }

    pub fn get_hash(&self) -> Option<ContentHash> {
        self.get_blob().map(|blob| blob.hash)
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }

    /// Returns whether this is a file or a symlink.
    pub fn has_content(&self) -> bool {
        self.get_blob().is_some()
    }

    pub fn is_tracked(&self) -> bool {
        !matches!(self, Self::Untracked(_))
    }

    /// Returns whether this is a file, a symlink or a directory.
    pub fn exists(&self) -> bool {
        self.has_content() || self.is_directory()
    }

    pub fn get_file_kind(&self) -> FileKind {
        match self {
            Self::File { .. } => FileKind::File,
            Self::Symlink { .. } => FileKind::Symlink,
            Self::Directory { .. } => FileKind::Directory,
            Self::Absent | Self::Untracked(_) => FileKind::Absent,
        }
    }
}

impl BlobRef {
    /// Hashes `bytes`, and returns a reference that is not stored yet.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self {
            hash: compute_hash(bytes),
            size: bytes.len() as u64,
            address: BlobAddress::default(),
        }
    }

    pub fn is_stored(&self) -> bool {
        self.address.block_offset != 0
    }
}

impl PartialEq for BlobRef {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl BlobAddress {
    /// The `member_index` that marks a block as a list of chunks.
    pub(crate) const CHUNK_LIST_INDEX: u32 = u32::MAX;

    /// Returns the address of the first or only member of the block at `block_offset`.
    pub(crate) fn from_block_offset(block_offset: LogOffset) -> Self {
        Self {
            block_offset,
            member_index: 0,
        }
    }

    /// Returns whether the block contains a list of chunks instead of the content itself.
    pub fn is_chunked(&self) -> bool {
        self.member_index == Self::CHUNK_LIST_INDEX
    }
}
