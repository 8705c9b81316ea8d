//! Loads and streams stored content.

use std::{fs::File, os::unix::fs::FileExt};

use super::chunks::CHUNK_BYTES;
use crate::{
    BlobAddress, BlobHasher, BlobRef, Corruption, Journal, JournalError, LogOffset, PathState,
    Result, compute_hash,
    format::{
        block::{self, BlockLayout},
        compression,
    },
};

/// The size of the largest version that is loaded into memory.
pub const MAX_IN_MEMORY_BYTES: u64 = 512 << 20;
/// A larger version is streamed in chunks, even if it is stored in one block.
const STREAMING_THRESHOLD_BYTES: u64 = 4 << 20;
/// The approximate capacity of [`BlobReader::cached_bases`].
const BASE_CACHE_BYTES: u64 = 4 << 20;

/// Loads blobs, with caches for reading related blobs in sequence.
pub struct BlobReader<'a> {
    journal: &'a Journal,
    /// The last shared block that was read, because its members tend to be read together.
    cached_block: Option<CachedBlock>,
    /// The intermediate versions of the last delta chain that [`BlobReader::load_unverified`] resolved.
    cached_bases: Vec<(BlobAddress, Vec<u8>)>,
}

struct CachedBlock {
    offset: LogOffset,
    member_lens: Vec<u64>,
    /// Decompressed up to the end of the first requested member, and completely once a later member is requested.
    content: Vec<u8>,
}

impl Journal {
    /// Loads `blob`, and verifies it against its hash.
    pub fn load_blob(&self, blob: &BlobRef) -> Result<Vec<u8>> {
        self.create_reader().load_blob(blob)
    }

    pub fn create_reader(&self) -> BlobReader<'_> {
        BlobReader {
            journal: self,
            cached_block: None,
            cached_bases: Vec::new(),
        }
    }
}

impl BlobReader<'_> {
    /// Loads `blob`, and verifies it against its hash. Fails for a chunked blob over [`MAX_IN_MEMORY_BYTES`].
    pub fn load_blob(&mut self, blob: &BlobRef) -> Result<Vec<u8>> {
        if blob.address.is_chunked() {
            return self.load_chunked_blob(blob);
        }

        let bytes = self.read_chunk(blob.address, 0)?;
        if compute_hash(&bytes) != blob.hash {
            return Err(Corruption::HashMismatch.into());
        }
        Ok(bytes)
    }

    /// Loads a file's content or a symlink's target. Returns no bytes for any other `state`.
    pub fn load_content(&mut self, state: &PathState) -> Result<Vec<u8>> {
        state
            .get_blob()
            .map_or(Ok(Vec::new()), |blob| self.load_blob(blob))
    }

    /// Loads `blob` with only the frame checksums as verification, which suffices if it is never written to disk.
    ///
    /// The preceding versions in its delta chain are cached, because callers usually request them next.
    pub fn load_unverified(&mut self, blob: &BlobRef) -> Result<Vec<u8>> {
        if let Some(index) = self
            .cached_bases
            .iter()
            .position(|(address, _)| *address == blob.address)
        {
            return Ok(self.cached_bases.swap_remove(index).1);
        }
        if blob.address.is_chunked() {
            return self.load_blob(blob);
        }

        self.cached_bases.clear();
        self.read_chunk(blob.address, BASE_CACHE_BYTES / blob.size.max(1))
    }

    /// Passes the content of `blob` to `visit` in chunks.
    ///
    /// The chunks are known to match the hash only after this function returns `Ok`.
    pub fn stream_blob<E: From<JournalError>>(
        &mut self,
        blob: &BlobRef,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if !blob.address.is_chunked() && blob.size <= STREAMING_THRESHOLD_BYTES {
            return visit(&self.load_blob(blob)?);
        }

        let mut hasher = BlobHasher::default();
        let mut hash_and_visit = |bytes: &[u8]| {
            hasher.update(bytes);
            visit(bytes)
        };
        let payload = self.journal.log.read_payload(blob.address.block_offset)?;
        match block::parse_block(&payload)? {
            (BlockLayout::Chunks(addresses), _) => {
                for address in addresses {
                    hash_and_visit(&self.read_chunk(address, 0)?)?;
                }
            }
            (BlockLayout::Full(member_lens), data) if member_lens.len() == 1 => {
                compression::decompress_chunks(data, CHUNK_BYTES, hash_and_visit)?
            }
            _ => hash_and_visit(&self.read_chunk(blob.address, 0)?)?,
        }

        if hasher.finish() != *blob {
            return Err(JournalError::from(Corruption::HashMismatch).into());
        }
        Ok(())
    }

    /// Returns the CRC-32 of `file` if it starts with exactly the chunks of `blob`. Neither is hashed.
    pub fn compare_chunks(&mut self, blob: &BlobRef, file: &File) -> Result<Option<u32>> {
        let mut hasher = crc32fast::Hasher::new();
        let mut buffer = Vec::new();
        let mut file_offset = 0;
        for address in self.journal.list_chunks(blob.address)? {
            let chunk = self.read_chunk(address, 0)?;
            buffer.resize(chunk.len(), 0);
            file.read_exact_at(&mut buffer, file_offset)?;
            if buffer != chunk {
                return Ok(None);
            }
            hasher.update(&buffer);
            file_offset += chunk.len() as u64;
        }
        Ok((file_offset == blob.size).then(|| hasher.finalize()))
    }

    /// Fails if `blob` is unreadable or does not match its hash.
    pub fn verify_blob(&mut self, blob: &BlobRef) -> Result<()> {
        self.stream_blob(blob, |_| Ok(()))
    }

    /// Returns the first chunk of `blob`, which is not necessarily verified against the hash.
    pub fn read_prefix(&mut self, blob: &BlobRef) -> Result<Vec<u8>> {
        let mut first_chunk = None;
        let result = self.stream_blob(blob, |chunk| {
            first_chunk = Some(chunk.to_vec());
            // This error only stops the stream.
            Err(JournalError::Cancelled)
        });

        match first_chunk {
            Some(chunk) => Ok(chunk),
            None => result.map(|()| Vec::new()),
        }
    }

    /// Reconstructs the content at `address`, and caches up to `cached_base_count` of its delta bases.
    pub(crate) fn resolve_delta_chain(
        &mut self,
        address: BlobAddress,
        cached_base_count: u64,
    ) -> Result<Vec<u8>> {
        let BlobAddress {
            block_offset,
            member_index,
        } = address;
        let cached_block = self
            .cached_block
            .as_ref()
            .filter(|block| block.offset == block_offset);
        let was_block_cached = cached_block.is_some();
        if let Some(member) = cached_block.and_then(|block| block.get_member(member_index)) {
            return Ok(member.to_vec());
        }

        let payload = self.journal.log.read_payload(block_offset)?;
        let (layout, data) = block::parse_block(&payload)?;
        match layout {
            BlockLayout::Delta(delta) => {
                let mut content =
                    self.resolve_delta_chain(delta.base, cached_base_count.saturating_sub(1))?;
                if cached_base_count > 0 {
                    self.cached_bases.push((delta.base, content.clone()));
                }
                delta.apply_to(data, &mut content)?;
                Ok(content)
            }
            BlockLayout::Spliced(base) => {
                block::apply_splices(data, &self.resolve_delta_chain(base, 0)?)
            }
            BlockLayout::Uncompressed => Ok(data.into()),
            BlockLayout::Chunks(_) => Err(Corruption::UnexpectedChunkList { block_offset }.into()),
            BlockLayout::Full(member_lens) if member_lens.len() == 1 => {
                compression::decompress_bytes(data, &[])
            }
            BlockLayout::Full(member_lens) => {
                let member_count = if was_block_cached {
                    member_lens.len()
                } else {
                    member_index as usize + 1
                };
                let content_len = member_lens
                    .iter()
                    .copied()
                    .take(member_count)
                    .fold(0, u64::saturating_add);
                let content = compression::decompress_prefix(data, content_len)?;

                let cached_block = self.cached_block.insert(CachedBlock {
                    offset: block_offset,
                    member_lens,
                    content,
                });
                let member =
                    cached_block
                        .get_member(member_index)
                        .ok_or(Corruption::MissingMember {
                            block_offset,
                            member_index,
                        })?;
                Ok(member.to_vec())
            }
        }
    }

    /// Runs [`BlobReader::resolve_delta_chain`] with one retry.
    ///
    /// Between reading a delta and its base, compaction can rewrite the delta as a full block and drop the base.
    fn read_chunk(&mut self, address: BlobAddress, cached_base_count: u64) -> Result<Vec<u8>> {
        self.resolve_delta_chain(address, cached_base_count)
            .or_else(|_| self.resolve_delta_chain(address, 0))
    }

    fn load_chunked_blob(&mut self, blob: &BlobRef) -> Result<Vec<u8>> {
        if blob.size > MAX_IN_MEMORY_BYTES {
            return Err(JournalError::BlobTooLarge { size: blob.size });
        }

        let mut content = Vec::with_capacity(blob.size as usize);
        self.stream_blob::<JournalError>(blob, |chunk| {
            content.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(content)
    }
}

impl CachedBlock {
    /// Returns `None` if the member does not exist or is not decompressed yet.
    fn get_member(&self, member_index: u32) -> Option<&[u8]> {
        let mut remaining = &self.content[..];
        self.member_lens
            .iter()
            .map_while(|member_len| remaining.split_off(..*member_len as usize))
            .nth(member_index as usize)
    }
}
