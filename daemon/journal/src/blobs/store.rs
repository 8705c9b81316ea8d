//! Selects the representation of new content: a reference to a duplicate, a delta, or a full block.

use std::path::Path;

use crate::{
    BlobAddress, BlobRef, CompactionPin, Journal, Result,
    format::{FrameKind, block},
    index::MIN_DEDUP_BYTES,
};

/// The maximum number of deltas between a version and a full block.
///
/// It bounds both the cost of a read and the number of versions that one corrupt block makes unreadable.
const MAX_DELTA_CHAIN_LENGTH: u64 = 64;
/// Shortens the chains of large files, so that a read copies at most about this many bytes.
const MAX_DELTA_CHAIN_BYTES: u64 = 256 << 20;
/// The number of a path's newest versions that are searched for equal content.
const DEDUP_VERSION_COUNT: usize = 8;
/// The size at which a shared block is closed: large enough to compress well, small enough to read one file quickly.
const SHARED_BLOCK_BYTES: usize = 128 << 10;

/// Content for [`Journal::store_blobs`], which sets `blob.address`.
pub struct BlobInput<'a> {
    pub path: &'a Path,
    pub bytes: &'a [u8],
    pub blob: &'a mut BlobRef,
    pub base: Option<DeltaBase<'a>>,
}

/// The stored version that new content most likely resembles.
#[derive(Clone, Copy)]
pub struct DeltaBase<'a> {
    pub blob: BlobRef,
    /// The content of `blob`, if the caller has it in memory.
    pub bytes: Option<&'a [u8]>,
    /// The result of [`Journal::get_chain_length`], if the caller has it.
    pub chain_length: Option<u64>,
}

/// Determines how files that are stored in full are assigned to blocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockPacking {
    /// Each file has its own block, so that corruption of one file affects no other.
    PerFile,
    /// Small files share blocks, which saves about a seventh of the space of a large tree.
    Shared,
}

impl Journal {
    /// Appends the `inputs` that are not stored yet, and sets the address of each.
    ///
    /// They are durable after the next [`Journal::sync`].
    pub fn store_blobs(
        &self,
        _pin: &CompactionPin,
        inputs: Vec<BlobInput>,
        packing: BlockPacking,
    ) -> Result<()> {
        let mut pending_members = Vec::new();
        let mut pending_len = 0;

        for input in inputs {
            if let Some(address) = self.find_duplicate(&input)? {
                input.blob.address = address;
            } else if let Some(payload) = self.encode_as_delta(&input)? {
                input.blob.address = self.append_block(&payload)?;
            } else if input.bytes.len() >= SHARED_BLOCK_BYTES {
                self.store_full_block(&mut vec![input])?;
            } else {
                pending_len += input.bytes.len();
                pending_members.push(input);
                if packing == BlockPacking::PerFile || pending_len >= SHARED_BLOCK_BYTES {
                    self.store_full_block(&mut pending_members)?;
                    pending_len = 0;
                }
            }
        }
        self.store_full_block(&mut pending_members)
    }

    /// Returns the number of deltas between `blob` and a full block, or `None` if a required block is unreadable.
    pub fn get_chain_length(&self, blob: &BlobRef) -> Option<u64> {
        let mut max_length = 0;
        for address in self.list_chunks(blob.address).ok()? {
            max_length = max_length.max(self.count_deltas(address).ok()?);
        }
        Some(max_length)
    }

    /// Appends a block, and returns the address of its first member.
    pub(super) fn append_block(&self, payload: &[u8]) -> Result<BlobAddress> {
        self.log
            .append_frame(FrameKind::Block, payload)
            .map(BlobAddress::from_block_offset)
    }

    /// Returns the address of readable content that equals `input`.
    fn find_duplicate(&self, input: &BlobInput) -> Result<Option<BlobAddress>> {
        let is_duplicate =
            |blob: &BlobRef| blob == input.blob && self.get_chain_length(blob).is_some();

        if let Some(base) = &input.base {
            if is_duplicate(&base.blob) {
                return Ok(Some(base.blob.address));
            }
            for version in self
                .index
                .list_versions(input.path)
                .take(DEDUP_VERSION_COUNT)
            {
                if let Some(blob) = version?.entry.state.get_blob()
                    && is_duplicate(blob)
                {
                    return Ok(Some(blob.address));
                }
            }
        }

        if input.blob.size < MIN_DEDUP_BYTES {
            return Ok(None);
        }
        let candidate = self.index.find_blob_by_hash(&input.blob.hash)?;
        Ok(candidate.filter(is_duplicate).map(|blob| blob.address))
    }

    /// Returns the payload of a delta block.
    ///
    /// Returns `None` if `input` has no base, or the base is dissimilar, unreadable or at the end of a long chain.
    fn encode_as_delta(&self, input: &BlobInput) -> Result<Option<Vec<u8>>> {
        let Some(base) = input
            .base
            .filter(|base| base.blob.size > 0 && !base.blob.address.is_chunked())
        else {
            return Ok(None);
        };
        let max_chain_length = MAX_DELTA_CHAIN_LENGTH.min(MAX_DELTA_CHAIN_BYTES / base.blob.size);
        let chain_length = base
            .chain_length
            .or_else(|| self.get_chain_length(&base.blob));
        if chain_length.is_none_or(|length| length >= max_chain_length) {
            return Ok(None);
        }

        let loaded_bytes;
        let base_bytes = match base.bytes {
            Some(bytes) => bytes,
            None => {
                let Ok(bytes) = self.load_blob(&base.blob) else {
                    return Ok(None);
                };
                loaded_bytes = bytes;
                &loaded_bytes
            }
        };

        // A delta that saves little space is not worth the dependency on its base.
        let payload = block::encode_delta_block(base.blob.address, base_bytes, input.bytes)?;
        Ok((payload.len() < input.bytes.len() / 2).then_some(payload))
    }

    /// Drains `members` into one block, and sets their addresses. Does nothing if `members` is empty.
    fn store_full_block(&self, members: &mut Vec<BlobInput>) -> Result<()> {
        if members.is_empty() {
            return Ok(());
        }

        let contents: Vec<&[u8]> = members.iter().map(|member| member.bytes).collect();
        let block_address = self.append_block(&block::encode_full_block(&contents)?)?;
        for (member_index, member) in (0..).zip(members.drain(..)) {
            member.blob.address = BlobAddress {
                member_index,
                ..block_address
            };
        }
        Ok(())
    }

    fn count_deltas(&self, mut address: BlobAddress) -> Result<u64> {
        let mut delta_count = 0;
        while let [base] = self.read_block_layout(address)?.list_dependencies() {
            address = *base;
            delta_count += 1;
        }
        Ok(delta_count)
    }
}
