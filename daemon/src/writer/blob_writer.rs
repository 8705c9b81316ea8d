//! Collects content that is produced in chunks. Small content stays in memory; large content streams to the journal.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use belay_journal::{
    BlobAddress, BlobHasher, BlobRef, ChunkWriter, CompactionPin, Journal, Splice,
};
use belay_platform::{IoResultExt, writeback::start_writeback};

use super::Result;
use crate::snapshot::Content;

/// Writeback starts after this many bytes, so that the final sync has little left to write.
const WRITEBACK_INTERVAL_BYTES: usize = 2 << 20;

/// The destination of a stream of chunks.
pub enum BlobWriter<'a> {
    /// Discards the content without hashing it. The result refers to empty content.
    Discard,
    /// Discards the content, for a dry run.
    HashOnly(BlobHasher),
    Memory(Vec<u8>),
    /// Stores the chunks in the journal, and copies them to `output_file` if they are to become a workspace file.
    Journal {
        chunk_writer: ChunkWriter<'a>,
        output_file: Option<AnonymousFile>,
    },
}

/// The result of a [`BlobWriter`].
pub struct WrittenBlob {
    pub blob: BlobRef,
    pub content: Content,
}

/// A file that is not yet linked into `directory`.
pub struct AnonymousFile {
    file: File,
    directory: PathBuf,
    bytes_since_writeback: usize,
}

impl<'a> BlobWriter<'a> {
    /// Creates a writer that streams to `journal`, and to an anonymous file in `output_directory` if there is one.
    ///
    /// The caller must hold `pin` until the blob is recorded.
    pub fn stream_to_journal(
        journal: &'a Journal,
        pin: &CompactionPin,
        output_directory: Option<&Path>,
    ) -> Result<Self> {
        let output_file = output_directory.map(AnonymousFile::create_in).transpose()?;
        Ok(Self::Journal {
            chunk_writer: journal.create_chunk_writer(pin),
            output_file,
        })
    }

    /// Appends `bytes`, and returns their address if they were stored in the journal.
    ///
    /// `delta_base` is the address of a stored chunk, and the splices that turn that chunk into `bytes`.
    pub fn push_chunk(
        &mut self,
        bytes: &[u8],
        delta_base: Option<(BlobAddress, &[Splice])>,
    ) -> Result<Option<BlobAddress>> {
        match self {
            Self::Discard => {}
            Self::HashOnly(hasher) => hasher.update(bytes),
            Self::Memory(buffer) => buffer.extend_from_slice(bytes),
            Self::Journal { .. } if bytes.is_empty() => {}
            Self::Journal {
                chunk_writer,
                output_file,
            } => {
                if let Some(output_file) = output_file {
                    output_file
                        .append_bytes(bytes)
                        .with_path_context("write in", &output_file.directory)?;
                }
                let address = match delta_base {
                    Some((base_address, splices)) => {
                        chunk_writer.push_spliced_chunk(bytes, base_address, splices)?
                    }
                    None => chunk_writer.push_chunk(bytes)?,
                };
                return Ok(Some(address));
            }
        }
        Ok(None)
    }

    pub fn finish_blob(self) -> Result<WrittenBlob> {
        Ok(match self {
            Self::Discard => Self::Memory(Vec::new()).finish_blob()?,
            Self::HashOnly(hasher) => WrittenBlob {
                blob: hasher.finish(),
                content: Content::Stored,
            },
            Self::Memory(bytes) => WrittenBlob {
                blob: BlobRef::from_bytes(&bytes),
                content: Content::Memory(bytes),
            },
            Self::Journal {
                chunk_writer,
                output_file,
            } => WrittenBlob {
                blob: chunk_writer.finish()?,
                content: output_file.map_or(Content::Stored, |output_file| {
                    Content::File(output_file.file)
                }),
            },
        })
    }
}

impl AnonymousFile {
    fn create_in(directory: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(directory).with_path_context("write in", directory)?;
        Ok(Self {
            file,
            directory: directory.into(),
            bytes_since_writeback: 0,
        })
    }

    fn append_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.bytes_since_writeback += bytes.len();
        if self.bytes_since_writeback >= WRITEBACK_INTERVAL_BYTES {
            self.bytes_since_writeback = 0;
            start_writeback(&self.file)?;
        }
        Ok(())
    }
}
