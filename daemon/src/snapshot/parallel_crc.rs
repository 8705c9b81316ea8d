//! Computes the CRC-32 of a large file on all cores, since a write waits for it after its exchange.

use std::{fs::File, io, os::unix::fs::FileExt};

use belay_platform::parallel;
use crc32fast::Hasher;

const SEGMENT_BYTES: u64 = 8 << 20;
const READ_BUFFER_BYTES: u64 = 256 << 10;

/// Returns the CRC-32 of `file`. Fails if its size is not `file_size`.
pub(super) fn compute_parallel_crc32(file: &File, file_size: u64) -> io::Result<u32> {
    let hash_segment = |&start_offset: &u64| {
        let end_offset = file_size.min(start_offset + SEGMENT_BYTES);
        let mut buffer = vec![0; READ_BUFFER_BYTES.min(end_offset - start_offset) as usize];
        let mut hasher = Hasher::new();
        for offset in (start_offset..end_offset).step_by(READ_BUFFER_BYTES as usize) {
            let chunk = &mut buffer[..READ_BUFFER_BYTES.min(end_offset - offset) as usize];
            file.read_exact_at(chunk, offset)?;
            hasher.update(chunk);
        }
        io::Result::Ok(hasher)
    };

    let mut hasher = Hasher::new();
    if file_size <= SEGMENT_BYTES {
        hasher = hash_segment(&0)?;
    } else {
        let start_offsets: Vec<u64> = (0..file_size).step_by(SEGMENT_BYTES as usize).collect();
        for segment_hasher in parallel::map_items(&start_offsets, hash_segment)? {
            hasher.combine(&segment_hasher);
        }
    }
    if file.read_at(&mut [0], file_size)? > 0 {
        return Err(io::Error::other(format!(
            "the file has grown past {file_size} bytes"
        )));
    }
    Ok(hasher.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compute_parallel_crc32_matches_sequential_hash_and_rejects_other_size() {
        for size in [0, 5, 2 * SEGMENT_BYTES + 7] {
            let mut bytes = vec![0; size as usize];
            fastrand::Rng::with_seed(size).fill(&mut bytes);
            let file = tempfile::tempfile().unwrap();
            file.write_all_at(&bytes, 0).unwrap();
            assert_eq!(
                compute_parallel_crc32(&file, size).unwrap(),
                crc32fast::hash(&bytes)
            );
            assert!(compute_parallel_crc32(&file, size + 1).is_err());

            file.set_len(size + 1).unwrap();
            assert!(compute_parallel_crc32(&file, size).is_err());
        }
    }
}
