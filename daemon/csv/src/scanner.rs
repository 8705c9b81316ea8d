//! Finds delimiters, quotes and line endings with SIMD comparisons.

use std::ops::Range;

use wide::u8x16;

const BLOCK_BYTES: usize = 64;

/// Iterates over the offsets of all delimiter, `"`, CR and LF bytes in ascending order.
#[derive(Clone, Copy)]
pub struct SpecialByteScanner<'a> {
    bytes: &'a [u8],
    delimiter: u8,
    /// The end offset of the current block.
    block_end: usize,
    /// One bit for each special byte in the current block that has not been returned yet.
    pending_mask: u64,
}

impl<'a> SpecialByteScanner<'a> {
    pub fn new(bytes: &'a [u8], delimiter: u8, start_offset: usize) -> Self {
        Self {
            bytes,
            delimiter,
            block_end: start_offset,
            pending_mask: 0,
        }
    }

    /// Returns a mask in which bit `n` is set if `block[n]` is a special byte.
    #[inline]
    fn scan_block(&self, block: &[u8; BLOCK_BYTES]) -> u64 {
        find_bytes(block, [self.delimiter, b'"', b'\r', b'\n'])
    }
}

/// Returns a mask in which bit `n` is set if `block[n]` is one of `needles`.
#[inline]
fn find_bytes<const N: usize>(block: &[u8; BLOCK_BYTES], needles: [u8; N]) -> u64 {
    let (vectors, _) = block.as_chunks::<16>();
    vectors.iter().rev().fold(0, |mask, vector| {
        let matches = needles.iter().fold(u8x16::splat(0), |matches, needle| {
            matches | u8x16::from_array(*vector).simd_eq(u8x16::splat(*needle))
        });
        mask << 16 | u64::from(matches.to_bitmask())
    })
}

/// Appends the fields of the line at `line_start` to `fields`, and returns the offset of its CR or LF.
///
/// This examines 64 bytes at a time without a branch per quote. It returns `None` for a line that
/// needs the general parser: one with a misplaced quote, a quoted line break, more than
/// `max_field_count` fields, or an end in the last incomplete block of `bytes`.
#[inline]
pub fn split_regular_line(
    bytes: &[u8],
    line_start: usize,
    delimiter: u8,
    max_field_count: usize,
    fields: &mut Vec<Range<usize>>,
) -> Option<usize> {
    let mut block_start = line_start;
    let mut field_start = line_start;
    // The state after the previous block's last byte: bit 0 for the first two, all bits for the third.
    let (mut may_open_carry, mut closed_carry, mut quoted_carry) = (1, 0, 0_u64);
    while fields.len() + BLOCK_BYTES < max_field_count {
        let block = bytes.get(block_start..)?.first_chunk()?;
        let line_endings = find_bytes(block, *b"\r\n");
        // All bits up to and including the first line ending.
        let line_mask = line_endings ^ line_endings.wrapping_sub(1);
        let quotes = find_bytes(block, *b"\"");

        // Bit `n` is the parity of the quotes up to and including byte `n`.
        let quoted = [1, 2, 4, 8, 16, 32]
            .iter()
            .fold(quotes, |parity, shift| parity ^ (parity << shift))
            ^ quoted_carry;
        let delimiters = find_bytes(block, [delimiter]) & !quoted;
        let closing_quotes = quotes & !quoted;
        let may_open = delimiters | closing_quotes;
        let misplaced_opening = quotes & quoted & !(may_open << 1 | may_open_carry);
        let misplaced_closing =
            (closing_quotes << 1 | closed_carry) & !(delimiters | quotes | line_endings);
        if (misplaced_opening | misplaced_closing | line_endings & quoted) & line_mask != 0 {
            return None;
        }

        let mut pending = delimiters & line_mask;
        fields.extend((0..pending.count_ones()).map(|_| {
            let field = field_start..block_start + pending.trailing_zeros() as usize;
            field_start = field.end + 1;
            pending &= pending - 1;
            field
        }));
        if line_endings != 0 {
            let line_end = block_start + line_endings.trailing_zeros() as usize;
            fields.push(field_start..line_end);
            return Some(line_end);
        }

        (may_open_carry, closed_carry, quoted_carry) = (
            may_open >> 63,
            closing_quotes >> 63,
            (quoted >> 63).wrapping_neg(),
        );
        block_start += BLOCK_BYTES;
    }
    None
}

impl Iterator for SpecialByteScanner<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        while self.pending_mask == 0 {
            let remaining = self.bytes.get(self.block_end..)?;
            self.pending_mask = match remaining.first_chunk() {
                Some(block) => self.scan_block(block),
                // Pad the final block with zeros.
                None => self.scan_block(&std::array::from_fn(|index| {
                    remaining.get(index).copied().unwrap_or(0)
                })),
            };
            self.block_end += BLOCK_BYTES;
        }

        let offset = self.block_end - BLOCK_BYTES + self.pending_mask.trailing_zeros() as usize;
        self.pending_mask &= self.pending_mask - 1;
        Some(offset)
    }
}
