//! Git's binary patch format: the new content or a delta, compressed with zlib and encoded in base
//! 85.

use belay_proto::{ErrorCode, RequestError};

use super::object::GitObjectId;
use crate::Result;

/// The limit on the total decoded size of the binary files in one request.
pub const MAX_BINARY_BYTES: usize = 256 << 20;
const BASE85_DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// Each line encodes at most 52 bytes, and starts with the letter for its length.
const LENGTH_LETTERS: &[u8] = BASE85_DIGITS.split_at(62).0.split_at(10).1;

/// A decoded binary patch for one file.
#[derive(Debug)]
pub struct BinaryPatch {
    old: GitObjectId,
    new: GitObjectId,
    is_delta: bool,
    data: Vec<u8>,
}

impl BinaryPatch {
    /// Parses the `lines` after `GIT binary patch`, and subtracts the decoded size from
    /// `remaining_bytes`. `index_line` is the text after `index`.
    pub(crate) fn parse(
        index_line: &str,
        lines: &[&str],
        remaining_bytes: &mut usize,
    ) -> Result<Self> {
        let (old, new) = GitObjectId::parse_pair(index_line)
            .ok_or_else(|| RequestError::invalid_request("a binary patch needs its index line"))?;
        let (kind, len) = lines
            .first()
            .and_then(|header| header.split_once(' '))
            .ok_or_else(build_corrupt_patch_error)?;
        let len = reserve_bytes(
            remaining_bytes,
            len.parse().map_err(|_| build_corrupt_patch_error())?,
        )?;

        let lines = lines[1..]
            .iter()
            .take_while(|line| !line.is_empty())
            .map(|line| decode_line(line.as_bytes()));
        let deflated = lines
            .collect::<Option<Vec<_>>>()
            .ok_or_else(build_corrupt_patch_error)?
            .concat();

        let data = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(&deflated, len)
            .map_err(|_| build_corrupt_patch_error())?;
        if kind == "delta" {
            reserve_bytes(
                remaining_bytes,
                read_delta_header(&mut &data[..]).ok_or_else(build_corrupt_patch_error)?,
            )?;
        }
        Ok(Self {
            old,
            new,
            is_delta: kind == "delta",
            data,
        })
    }

    /// Returns whether the old side is a missing file.
    pub fn creates_file(&self) -> bool {
        self.old.is_null()
    }

    /// Returns the new content. `bytes` must be exactly the content that the patch was generated
    /// from.
    pub fn apply_to(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        if !self.creates_file() && self.new.matches_content(bytes) {
            return Err(RequestError::new(
                ErrorCode::AlreadyApplied,
                "the file already has the content of the binary patch",
            ));
        } else if !self.creates_file() && !self.old.matches_content(bytes) {
            let error = RequestError::new(
                ErrorCode::Conflict,
                "the file differs from the version that the binary patch was generated from",
            );
            return Err(error.with_suggestion("Regenerate the diff from the current file."));
        }

        let new = if self.is_delta {
            apply_delta(&self.data, bytes)
        } else {
            Some(self.data.clone())
        };
        new.filter(|new| self.new.matches_content(new))
            .ok_or_else(build_corrupt_patch_error)
    }
}

/// Appends the complete content of both sides, so that the patch is reversible.
pub fn write_binary_patch(old: &[u8], new: &[u8], output: &mut Vec<u8>) {
    output.extend(b"GIT binary patch\n");
    write_literal(new, output);
    write_literal(old, output);
}

fn write_literal(bytes: &[u8], output: &mut Vec<u8>) {
    output.extend(format!("literal {}\n", bytes.len()).bytes());
    for line in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 1).chunks(LENGTH_LETTERS.len()) {
        output.push(LENGTH_LETTERS[line.len() - 1]);
        for group in line.chunks(4) {
            let word = u32::from_be_bytes(std::array::from_fn(|index| {
                group.get(index).copied().unwrap_or(0)
            }));
            output.extend(
                [4, 3, 2, 1, 0]
                    .map(|exponent| BASE85_DIGITS[(word / 85u32.pow(exponent) % 85) as usize]),
            );
        }
        output.push(b'\n');
    }
    output.push(b'\n');
}

fn decode_line(line: &[u8]) -> Option<Vec<u8>> {
    let (length_letter, digits) = line.split_first()?;
    let mut bytes = Vec::with_capacity(LENGTH_LETTERS.len());
    for group in digits.chunks(5) {
        let add_digit = |word: u32, digit: &u8| {
            word.checked_mul(85)?
                .checked_add(memchr::memchr(*digit, BASE85_DIGITS)? as u32)
        };
        bytes.extend(group.iter().try_fold(0, add_digit)?.to_be_bytes());
    }
    bytes.truncate(memchr::memchr(*length_letter, LENGTH_LETTERS)? + 1);
    Some(bytes)
}

/// Consumes the old and the new size at the start of `delta`, and returns the new size.
fn read_delta_header(delta: &mut &[u8]) -> Option<usize> {
    read_varint(delta)?;
    read_varint(delta)
}

/// Consumes an integer in little-endian groups of 7 bits.
fn read_varint(delta: &mut &[u8]) -> Option<usize> {
    let last_index = delta.iter().take(8).position(|byte| *byte < 0x80)?;
    let groups = delta.split_off(..=last_index)?;
    Some(
        groups
            .iter()
            .rfold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)),
    )
}

/// Applies a delta to `old`. An opcode either inserts up to 127 bytes, or copies a range of `old`;
/// in that case its bits select the offset and size bytes that follow.
fn apply_delta(mut delta: &[u8], old: &[u8]) -> Option<Vec<u8>> {
    let len = read_delta_header(&mut delta)?;
    let mut new = Vec::new();
    while let Some(&opcode) = delta.split_off_first().filter(|_| new.len() < len) {
        if opcode < 0x80 {
            new.extend(delta.split_off(..usize::from(opcode))?);
            continue;
        }
        let mut range = [0; 8];
        for index in (0..7).filter(|bit| opcode >> bit & 1 == 1) {
            range[index] = *delta.split_off_first()?;
        }
        let range = u64::from_le_bytes(range);
        let start = range as u32 as usize;
        let count = (range >> 32) as usize;
        let copied = old.get(start..start + if count == 0 { 1 << 16 } else { count })?;
        new.extend(Some(copied).filter(|copied| new.len() + copied.len() <= len)?);
    }
    Some(new)
}

/// Subtracts `len` from `remaining_bytes` and returns it, or fails if that exceeds the limit.
fn reserve_bytes(remaining_bytes: &mut usize, len: usize) -> Result<usize> {
    *remaining_bytes = remaining_bytes.checked_sub(len).ok_or_else(|| {
        let message = format!(
            "the binary files are over the limit of {} MiB in a request",
            MAX_BINARY_BYTES >> 20
        );
        RequestError::new(ErrorCode::TooLarge, message)
    })?;
    Ok(len)
}

fn build_corrupt_patch_error() -> RequestError {
    RequestError::invalid_request("a binary patch is corrupt or truncated")
}
