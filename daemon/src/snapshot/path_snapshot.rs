//! The result of reading one path.

use std::{fs::File, path::Path};

use belay_journal::{
    Attachments, BlobInput, BlobRef, CompactionPin, DeltaBase, FileMetadata, FileStat, Journal,
    PathState,
};
use rustix::fs::Stat;

use super::{Content, SnapshotError};

/// The state, content and metadata of a path at the time it was read.
pub struct PathSnapshot {
    /// Its blob has no address until the content is stored.
    pub state: PathState,
    pub content: Content,
    pub stat: Option<FileStat>,
    pub raw_stat: Option<Stat>,
    /// The open file, if `content` is in memory. Otherwise `content` owns the file.
    pub buffered_file: Option<File>,
    /// The CRC-32 of a file that is not buffered.
    pub crc32: Option<u32>,
    pub metadata: FileMetadata,
    /// Whether the file was modified during every attempt to read it, or while it was stored.
    pub is_torn: bool,
}

/// Verifies that a file is unchanged, at a tenth of the cost of its hash.
///
/// A false match requires different content with the same size, modification time and CRC-32.
#[derive(Clone, Copy)]
pub struct FileFingerprint {
    pub(super) state: PathState,
    pub(super) stat: FileStat,
    pub(super) crc32: u32,
}

impl PathSnapshot {
    /// Creates the snapshot of a path whose content was not read.
    pub fn without_content(state: PathState, raw_stat: Option<Stat>) -> Self {
        let is_empty = state.get_blob().is_none_or(|blob| blob.size == 0);
        Self {
            state,
            content: if is_empty {
                Content::Memory(Vec::new())
            } else {
                Content::Stored
            },
            stat: raw_stat.as_ref().map(FileStat::from_stat),
            raw_stat,
            buffered_file: None,
            crc32: None,
            metadata: FileMetadata::default(),
            is_torn: false,
        }
    }

    /// Returns the fingerprint of a regular file, or `None` for any other file type.
    pub fn compute_fingerprint(&self) -> Option<FileFingerprint> {
        if !matches!(self.state, PathState::File { .. }) {
            return None;
        }
        let crc32 = self
            .crc32
            .or_else(|| self.content.as_bytes().map(crc32fast::hash))?;
        Some(FileFingerprint {
            state: self.state,
            stat: self.stat?,
            crc32,
        })
    }

    /// Returns the attachments of the version that this snapshot becomes.
    pub fn to_attachments(&self) -> Attachments {
        Attachments {
            audit_log: None,
            metadata: self.metadata.clone(),
            is_torn: self.is_torn,
        }
    }

    /// Closes the file, unless it is needed to store the content.
    pub fn close_if_buffered(&mut self) {
        self.buffered_file = None;
    }

    /// Returns the open file, whether or not its content is buffered.
    pub fn get_file(&self) -> Option<&File> {
        self.content.as_file().or(self.buffered_file.as_ref())
    }

    /// Like [`Self::get_file`], but takes ownership of the file.
    pub fn into_file(self) -> Option<File> {
        match self.content {
            Content::File(file) => Some(file),
            Content::Memory(_) | Content::Stored => self.buffered_file,
        }
    }

    /// Returns whether this is a regular file with a link count above 1.
    pub fn has_hard_links(&self) -> bool {
        matches!(self.state, PathState::File { .. })
            && self.raw_stat.is_some_and(|stat| stat.st_nlink > 1)
    }

    /// Stores the content if its blob has no address yet.
    ///
    /// An unbuffered file is stored immediately. Buffered content is returned instead, with `delta_base`, so that the
    /// caller can pass a batch to [`Journal::store_blobs`].
    pub fn store_content<'a>(
        &'a mut self,
        journal: &Journal,
        pin: &CompactionPin,
        path: &'a Path,
        delta_base: Option<BlobRef>,
    ) -> Result<Option<BlobInput<'a>>, SnapshotError> {
        let Some(blob) = self.state.get_blob_mut().filter(|blob| !blob.is_stored()) else {
            return Ok(None);
        };

        match &self.content {
            Content::Memory(bytes) => {
                let base = delta_base.map(|blob| DeltaBase {
                    blob,
                    bytes: None,
                    chain_length: None,
                });
                Ok(Some(BlobInput {
                    path,
                    bytes,
                    blob,
                    base,
                }))
            }
            Content::File(file) => {
                let stored_blob = journal.store_file_version(pin, file, delta_base)?;
                self.is_torn |= stored_blob != *blob;
                *blob = stored_blob;
                Ok(None)
            }
            Content::Stored => Err(SnapshotError::ContentNotLoaded { path: path.into() }),
        }
    }
}
