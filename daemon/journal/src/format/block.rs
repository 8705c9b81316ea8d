//! A block: the payload of a frame that contains file content.
//!
//! The payload is an encoded [`BlockLayout`], followed by data that is normally one zstd frame.

use std::ops::Range;

use belay_text::diff::measure_common_affixes;
use serde::{Deserialize, Serialize};

use super::{
    BlobAddress,
    compression::{FAST_COMPRESSION_MIN_BYTES, compress_bytes, compress_members, decompress_bytes},
    decode_value, decode_value_prefix, encode_value,
};
use crate::{Corruption, Result};

/// A byte range of a base, and the bytes that replace it.
pub type Splice = (Range<usize>, Vec<u8>);

/// Describes the data of a block.
#[derive(Debug, Serialize, Deserialize)]
pub enum BlockLayout {
    /// One or more complete files with these lengths, compressed together.
    Full(Vec<u64>),
    Delta(Delta),
    /// A compressed list of [`Splice`]s to apply to this base.
    Spliced(BlobAddress),
    /// The addresses of a large file's chunks, in order.
    ///
    /// The data is the CRC-32 of each chunk in little-endian order. In format 1 there is no data.
    Chunks(Vec<BlobAddress>),
    /// One chunk of a large file, which the next compaction compresses.
    Uncompressed,
}

/// Content that shares a prefix and a suffix with its base.
///
/// The block's data is the differing middle part, compressed with the base's middle part as the zstd prefix.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Delta {
    pub base: BlobAddress,
    pub prefix_len: usize,
    pub suffix_len: usize,
}

impl BlockLayout {
    /// Returns the addresses that must be read to decode this block.
    pub fn list_dependencies(&self) -> &[BlobAddress] {
        match self {
            Self::Full(_) | Self::Uncompressed => &[],
            Self::Delta(Delta { base, .. }) | Self::Spliced(base) => std::slice::from_ref(base),
            Self::Chunks(chunks) => chunks,
        }
    }
}

impl Delta {
    /// Converts `content` from the base's bytes to this version's bytes. `data` is the block's data.
    pub fn apply_to(&self, data: &[u8], content: &mut Vec<u8>) -> Result<()> {
        let old_range = self.prefix_len..content.len().saturating_sub(self.suffix_len);
        let old_middle = content
            .get(old_range.clone())
            .ok_or(Corruption::DeltaOutOfBounds)?;
        let new_middle = decompress_bytes(data, old_middle)?;

        // `Vec::splice` would move the new bytes one at a time.
        let suffix_range = old_range.end..content.len();
        let new_range = old_range.start..old_range.start + new_middle.len();
        let new_len = new_range.end + suffix_range.len();
        content.resize(new_len.max(content.len()), 0);
        content.copy_within(suffix_range, new_range.end);
        content[new_range].copy_from_slice(&new_middle);
        content.truncate(new_len);
        Ok(())
    }
}

/// Splits `payload` into its layout and its data.
pub fn parse_block(payload: &[u8]) -> Result<(BlockLayout, &[u8])> {
    let (layout, layout_len) = decode_value_prefix(payload)?;
    Ok((layout, &payload[layout_len..]))
}

pub fn encode_full_block(members: &[&[u8]]) -> Result<Vec<u8>> {
    let layout = BlockLayout::Full(members.iter().map(|member| member.len() as u64).collect());
    let data = match members {
        [member] => compress_bytes(member, &[])?,
        _ => compress_members(members)?,
    };
    Ok(encode_block(&layout, &data))
}

/// Encodes one chunk of a large file, as a prefix and a suffix that is empty or all of `bytes`.
///
/// A large chunk is not compressed, because a request is waiting and a disk writes several times faster than zstd's
/// fastest level compresses.
pub fn encode_chunk_block(bytes: &[u8]) -> Result<(Vec<u8>, &[u8])> {
    if bytes.len() < FAST_COMPRESSION_MIN_BYTES {
        return Ok((encode_full_block(&[bytes])?, &[]));
    }
    Ok((encode_block(&BlockLayout::Uncompressed, &[]), bytes))
}

/// Encodes the manifest of a chunked blob from the CRC-32 and the address of each of its `chunks`.
pub fn encode_manifest_block(chunks: &[(u32, BlobAddress)]) -> Vec<u8> {
    let addresses = chunks.iter().map(|(_, address)| *address).collect();
    let data: Vec<u8> = chunks
        .iter()
        .flat_map(|(checksum, _)| checksum.to_le_bytes())
        .collect();
    encode_block(&BlockLayout::Chunks(addresses), &data)
}

/// The inverse of [`encode_manifest_block`]. Returns no chunks if `payload` has no checksums.
pub fn decode_manifest_block(payload: &[u8]) -> Result<Vec<(u32, BlobAddress)>> {
    let (BlockLayout::Chunks(addresses), data) = parse_block(payload)? else {
        return Ok(Vec::new());
    };
    let checksums = data.as_chunks().0.iter().copied().map(u32::from_le_bytes);
    Ok(checksums.zip(addresses).collect())
}

/// Encodes `new` as a delta against `old`, which is stored at `base`.
pub fn encode_delta_block(base: BlobAddress, old: &[u8], new: &[u8]) -> Result<Vec<u8>> {
    let (prefix_len, suffix_len) = measure_common_affixes(old, new);
    let data = compress_bytes(
        &new[prefix_len..new.len() - suffix_len],
        &old[prefix_len..old.len() - suffix_len],
    )?;
    Ok(encode_block(
        &BlockLayout::Delta(Delta {
            base,
            prefix_len,
            suffix_len,
        }),
        &data,
    ))
}

pub fn encode_spliced_block(base: BlobAddress, splices: &[Splice]) -> Result<Vec<u8>> {
    let data = compress_bytes(&encode_value(&splices), &[])?;
    Ok(encode_block(&BlockLayout::Spliced(base), &data))
}

/// Applies the `data` of a [`BlockLayout::Spliced`] block to `base`.
pub fn apply_splices(data: &[u8], base: &[u8]) -> Result<Vec<u8>> {
    let get_base_range = |range| base.get(range).ok_or(Corruption::SpliceOutOfBounds);
    let mut content = Vec::with_capacity(base.len());
    let mut base_offset = 0;

    for (range, replacement) in decode_value::<Vec<Splice>>(&decompress_bytes(data, &[])?)? {
        content.extend_from_slice(get_base_range(base_offset..range.start)?);
        content.extend(replacement);
        base_offset = range.end;
    }
    content.extend_from_slice(get_base_range(base_offset..base.len())?);
    Ok(content)
}

fn encode_block(layout: &BlockLayout, data: &[u8]) -> Vec<u8> {
    [&encode_value(layout), data].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delta_reproduces_content_and_excludes_common_ends() {
        for (prefix_len, suffix_len) in [(0, 0), (1, 255), (256, 256), (700, 3), (0, 513)] {
            let build_content =
                |middle: &[u8]| [&vec![b'p'; prefix_len], middle, &vec![b's'; suffix_len]].concat();
            for (old_middle, new_middle) in [("a", "longer"), ("longer", "a"), ("a", ""), ("", "a")]
            {
                let mut content = build_content(old_middle.as_bytes());
                let expected = build_content(new_middle.as_bytes());
                let payload =
                    encode_delta_block(BlobAddress::default(), &content, &expected).unwrap();

                let (BlockLayout::Delta(delta), data) = parse_block(&payload).unwrap() else {
                    panic!("expected a delta block")
                };
                delta.apply_to(data, &mut content).unwrap();
                assert_eq!(content, expected);
                assert_eq!(
                    (delta.prefix_len, delta.suffix_len),
                    (prefix_len, suffix_len)
                );
            }
        }
    }

    #[test]
    fn apply_splices_reports_corruption_when_base_is_too_short() {
        let payload =
            encode_spliced_block(BlobAddress::default(), &[(2..4, b"X".to_vec())]).unwrap();
        let (_, data) = parse_block(&payload).unwrap();

        assert_eq!(apply_splices(data, b"abcde").unwrap(), b"abXe");
        assert!(apply_splices(data, b"abc").unwrap_err().is_corruption());
    }
}
