//! Determines which blocks compaction retains, and in which representation.

use std::{borrow::Cow, collections::HashSet, path::Path};

use belay_platform::failpoint::evaluate_failpoint;

use crate::{
    BlobAddress, Journal, LogOffset, Result,
    format::block::{self, BlockLayout},
};

pub struct LiveBlockSet {
    /// The addresses that retained versions and open intents refer to, sorted.
    live_addresses: Vec<BlobAddress>,
    /// The addresses that are dropped from the packs that may be rewritten.
    dropped_addresses: HashSet<BlobAddress>,
}

/// The offset and layout of a block.
pub struct BlockInfo {
    offset: LogOffset,
    layout: BlockLayout,
}

impl BlockInfo {
    pub fn parse(offset: LogOffset, payload: &[u8]) -> Result<Self> {
        let (layout, _) = block::parse_block(payload)?;
        Ok(Self { offset, layout })
    }

    fn is_uncompressed(&self) -> bool {
        matches!(self.layout, BlockLayout::Uncompressed)
    }

    /// Iterates over the address and weight of each member.
    ///
    /// The weight is the uncompressed length in a shared block, and 1 in any other block.
    fn list_members(&self) -> impl Iterator<Item = (BlobAddress, u64)> {
        let weights = match &self.layout {
            BlockLayout::Full(member_lens) if member_lens.len() > 1 => &member_lens[..],
            _ => &[1],
        };
        (0..).zip(weights).map(|(member_index, weight)| {
            (
                BlobAddress {
                    block_offset: self.offset,
                    member_index,
                },
                *weight,
            )
        })
    }
}

impl LiveBlockSet {
    /// Collects the addresses that the index of `journal` refers to, including the chunks of large blobs.
    pub fn from_index(journal: &Journal) -> Result<Self> {
        let _rename_blocker = journal.block_renames();
        let mut live_addresses = Vec::new();
        for row in journal.index.list_subtree_versions(Path::new("/")) {
            evaluate_failpoint("mark")?;
            let (_, version) = row?;
            live_addresses.extend(version.entry.list_blobs().map(|blob| blob.address));
        }
        for step in journal
            .index
            .list_open_intents()
            .values()
            .flat_map(|intent| &intent.steps)
        {
            let blobs = [
                step.before.get_blob(),
                step.after.get_blob(),
                step.audit_log.as_ref(),
            ];
            live_addresses.extend(blobs.into_iter().flatten().map(|blob| blob.address));
        }

        let chunk_lists: Vec<_> = live_addresses
            .extract_if(.., |address| address.is_chunked())
            .collect();
        for list_address in chunk_lists {
            match journal.list_chunks(list_address) {
                Ok(chunk_addresses) => {
                    live_addresses.extend(chunk_addresses);
                    live_addresses.push(BlobAddress::from_block_offset(list_address.block_offset));
                }
                // The blob is unreadable without its chunk list, so its chunks are dead.
                Err(error) if error.is_corruption() => {}
                Err(error) => return Err(error),
            }
        }

        live_addresses.sort_unstable();
        live_addresses.dedup();
        Ok(Self {
            live_addresses,
            dropped_addresses: HashSet::new(),
        })
    }

    /// Returns whether any member of the block at `offset` is live.
    pub fn is_live_block(&self, offset: LogOffset) -> bool {
        self.live_addresses
            .binary_search_by_key(&offset, |address| address.block_offset)
            .is_ok()
    }

    /// Estimates the bytes that rewriting `block`, whose frame has `frame_len` bytes, saves.
    pub fn estimate_dead_bytes(&self, block: &BlockInfo, frame_len: u64) -> u64 {
        if !self.is_live_block(block.offset) {
            return frame_len;
        }
        if block.is_uncompressed() {
            return frame_len / 2;
        }

        let total_weight: u64 = block.list_members().map(|(_, weight)| weight).sum();
        let dead_weight: u64 = self
            .list_dead_members(block)
            .map(|(_, weight)| weight)
            .sum();
        (frame_len * dead_weight).div_ceil(total_weight.max(1))
    }

    /// Returns whether `block` depends on content that this compaction may drop.
    pub fn has_dropped_base(&self, block: &BlockInfo) -> bool {
        block
            .layout
            .list_dependencies()
            .iter()
            .any(|base| self.dropped_addresses.contains(base))
    }

    /// Records the dead members of `blocks`, whose pack may be rewritten.
    pub fn record_dropped_blocks(&mut self, blocks: &[BlockInfo]) {
        let dead_members = blocks
            .iter()
            .flat_map(|block| self.list_dead_members(block));
        let dead_addresses: Vec<_> = dead_members.map(|(address, _)| address).collect();
        self.dropped_addresses.extend(dead_addresses);
    }

    /// Returns the new payload of the live block at `offset`.
    ///
    /// Dead members become empty, so that the indexes of the other members remain valid.
    pub fn rewrite_block<'a>(
        &self,
        journal: &Journal,
        offset: LogOffset,
        payload: &'a [u8],
    ) -> Result<Cow<'a, [u8]>> {
        let block = BlockInfo::parse(offset, payload)?;
        let needs_rewrite = block.is_uncompressed()
            || self.has_dropped_base(&block)
            || self.list_dead_members(&block).next().is_some();
        if !needs_rewrite {
            return Ok(payload.into());
        }

        let mut reader = journal.create_reader();
        let load_member = |(address, _)| {
            if self.is_live_member(&address) {
                reader.resolve_delta_chain(address, 0)
            } else {
                Ok(Vec::new())
            }
        };
        match block
            .list_members()
            .map(load_member)
            .collect::<Result<Vec<_>>>()
        {
            Ok(members) => {
                let contents: Vec<&[u8]> = members.iter().map(Vec::as_slice).collect();
                Ok(block::encode_full_block(&contents)?.into())
            }
            // The base is corrupt, so the block was already unreadable.
            Err(error) if error.is_corruption() => Ok(payload.into()),
            Err(error) => Err(error),
        }
    }

    /// Iterates over the members of `block` that are neither live nor empty.
    fn list_dead_members(&self, block: &BlockInfo) -> impl Iterator<Item = (BlobAddress, u64)> {
        block
            .list_members()
            .filter(|(address, weight)| *weight > 0 && !self.is_live_member(address))
    }

    fn is_live_member(&self, address: &BlobAddress) -> bool {
        self.live_addresses.binary_search(address).is_ok()
    }
}
