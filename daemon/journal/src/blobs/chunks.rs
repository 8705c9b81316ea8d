//! Stores files that are too large to buffer as a series of chunks and a block that lists them.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
};

use belay_proto::ContentHash;
use fastcdc::v2020::StreamCDC;
use sha2::{Digest, Sha256};

use crate::{
    BlobAddress, BlobRef, CompactionPin, Journal, Result, Splice,
    format::{
        FrameKind, PayloadSuffix,
        block::{self, BlockLayout},
    },
};

/// The maximum size of a content-defined chunk.
pub const CHUNK_BYTES: usize = 1 << 20;
const MIN_CHUNK_BYTES: usize = 128 << 10;
const AVERAGE_CHUNK_BYTES: usize = 256 << 10;

/// Computes the hash and size of content incrementally.
#[derive(Default)]
pub struct BlobHasher {
    hasher: Sha256,
    size: u64,
}

/// Stores a large blob one chunk at a time.
pub struct ChunkWriter<'a> {
    journal: &'a Journal,
    hasher: BlobHasher,
    /// The CRC-32 and the address of each chunk so far.
    chunks: Vec<(u32, BlobAddress)>,
}

/// Reads a file from its start, without using the descriptor's shared file offset.
struct PositionalReader<'a> {
    file: &'a File,
    file_offset: u64,
}

impl Read for PositionalReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read_len = self.file.read_at(buffer, self.file_offset)?;
        self.file_offset += read_len as u64;
        Ok(read_len)
    }
}

impl BlobHasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
    }

    /// Returns a reference that is not stored yet.
    pub fn finish(self) -> BlobRef {
        BlobRef {
            hash: ContentHash(self.hasher.finalize().into()),
            size: self.size,
            address: BlobAddress::default(),
        }
    }
}

impl ChunkWriter<'_> {
    /// Stores `bytes` as the next chunk, and returns its address.
    pub fn push_chunk(&mut self, bytes: &[u8]) -> Result<BlobAddress> {
        let (prefix, suffix) = block::encode_chunk_block(bytes)?;
        self.append_chunk(bytes, &prefix, suffix)
    }

    /// Stores the next chunk as `splices` against the chunk at `base`. `bytes` is the result of applying them.
    pub fn push_spliced_chunk(
        &mut self,
        bytes: &[u8],
        base: BlobAddress,
        splices: &[Splice],
    ) -> Result<BlobAddress> {
        if splices.is_empty() {
            self.add_to_manifest(bytes, base);
            return Ok(base);
        }
        self.append_chunk(bytes, &block::encode_spliced_block(base, splices)?, &[])
    }

    /// Stores the list of chunks, and returns the reference to the complete blob.
    pub fn finish(self) -> Result<BlobRef> {
        let list_address = self
            .journal
            .append_block(&block::encode_manifest_block(&self.chunks))?;
        let address = BlobAddress {
            member_index: BlobAddress::CHUNK_LIST_INDEX,
            ..list_address
        };
        Ok(BlobRef {
            address,
            ..self.hasher.finish()
        })
    }

    fn add_to_manifest(&mut self, bytes: &[u8], address: BlobAddress) {
        self.hasher.update(bytes);
        self.chunks.push((crc32fast::hash(bytes), address));
    }

    /// Stores `bytes` as a block whose payload is `prefix` and `suffix`. `suffix` is empty or equal to `bytes`.
    fn append_chunk(&mut self, bytes: &[u8], prefix: &[u8], suffix: &[u8]) -> Result<BlobAddress> {
        let crc32 = crc32fast::hash(bytes);
        let offset = self.journal.log.append_frame_with_suffix(
            FrameKind::Block,
            prefix,
            PayloadSuffix {
                bytes: suffix,
                crc32,
            },
        )?;
        let address = BlobAddress::from_block_offset(offset);
        self.hasher.update(bytes);
        self.chunks.push((crc32, address));

        self.journal.start_writeback()?;
        Ok(address)
    }
}

impl Journal {
    /// Starts a chunked blob. The caller must hold the pin until it has recorded the blob.
    pub fn create_chunk_writer(&self, _pin: &CompactionPin) -> ChunkWriter<'_> {
        ChunkWriter {
            journal: self,
            hasher: BlobHasher::default(),
            chunks: Vec::new(),
        }
    }

    /// Stores the current content of `file`, which can differ from the content that the caller last hashed.
    ///
    /// The chunks are content-defined, and those that `previous` already contains are not stored again. The caller must
    /// have looked up `previous` while it held `pin`.
    pub fn store_file_version(
        &self,
        pin: &CompactionPin,
        file: &File,
        previous: Option<BlobRef>,
    ) -> Result<BlobRef> {
        // An unreadable manifest or chunk only prevents deduplication, so its error is ignored.
        let mut addresses_by_checksum: HashMap<u32, BlobAddress> = previous
            .filter(|blob| blob.address.is_chunked())
            .and_then(|blob| self.log.read_payload(blob.address.block_offset).ok())
            .and_then(|payload| block::decode_manifest_block(&payload).ok())
            .into_iter()
            .flatten()
            .collect();

        let mut reader = self.create_reader();
        let mut writer = self.create_chunk_writer(pin);
        let source = PositionalReader {
            file,
            file_offset: 0,
        };
        for chunk in StreamCDC::new(source, MIN_CHUNK_BYTES, AVERAGE_CHUNK_BYTES, CHUNK_BYTES) {
            let bytes = chunk.map_err(io::Error::from)?.data;
            let checksum = crc32fast::hash(&bytes);
            // Comparing the bytes excludes both a checksum collision and a corrupt chunk.
            if let Some(&address) = addresses_by_checksum.get(&checksum)
                && reader
                    .resolve_delta_chain(address, 0)
                    .is_ok_and(|stored| stored == bytes)
            {
                writer.add_to_manifest(&bytes, address);
            } else {
                addresses_by_checksum.insert(checksum, writer.push_chunk(&bytes)?);
            }
        }
        writer.finish()
    }

    /// Returns the addresses of the chunks of the blob at `address`, or only `address` if it is not chunked.
    pub(crate) fn list_chunks(&self, address: BlobAddress) -> Result<Vec<BlobAddress>> {
        if !address.is_chunked() {
            return Ok(vec![address]);
        }
        Ok(self.read_block_layout(address)?.list_dependencies().into())
    }

    pub(super) fn read_block_layout(&self, address: BlobAddress) -> Result<BlockLayout> {
        let payload = self.log.read_payload(address.block_offset)?;
        block::parse_block(&payload).map(|(layout, _)| layout)
    }
}

/// Reads `file` from its start, and passes it to `visit` in chunks of up to `chunk_len` bytes.
pub fn for_each_chunk<E: From<io::Error>>(
    file: &File,
    chunk_len: usize,
    mut visit: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut buffer = vec![0; chunk_len];
    let mut file_offset = 0;
    while let read_len @ 1.. = file.read_at(&mut buffer, file_offset)? {
        visit(&buffer[..read_len])?;
        file_offset += read_len as u64;
    }
    Ok(())
}
