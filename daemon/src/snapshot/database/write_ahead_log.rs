//! Applies the committed frames of a write-ahead log to an image, as a checkpoint would.

use std::{collections::BTreeMap, io};

use super::{Image, LOG_HEADER_BYTES, Log, get_field, is_page_size};

/// The lowest bit of the magic number is set if the checksums use big-endian words.
const MAGIC: u32 = 0x377f_0682;
const FRAME_HEADER_BYTES: usize = 24;

/// The running checksum of the log.
struct Checksum {
    sums: [u32; 2],
    is_big_endian: bool,
}

/// Applies every frame of `wal` up to its last valid commit. A log with an invalid header has no frames.
pub fn apply_commits(wal: &Log, image: &mut Image) -> io::Result<()> {
    let header = &wal.header;
    let page_size = u64::from(get_field(header, 8));
    let mut checksum = Checksum {
        sums: [0; 2],
        is_big_endian: get_field(header, 0) & 1 == 1,
    };
    checksum.update(&header[..24]);
    if get_field(header, 0) & !1 != MAGIC
        || !is_page_size(page_size)
        || !checksum.matches(&header[24..])
    {
        return Ok(());
    }

    // Both map a page number to the offset of its newest content in the log.
    let mut committed_pages = BTreeMap::new();
    let mut pending_pages = Vec::new();
    let mut page_count = 0;
    let mut frame = vec![0; FRAME_HEADER_BYTES + page_size as usize];
    // The bound ends the loop even if a writer appends faster than it reads.
    for offset in (LOG_HEADER_BYTES as u64..wal.file.metadata()?.len()).step_by(frame.len()) {
        let has_current_salt =
            wal.read_record(&mut frame, offset)? && frame[8..16] == header[16..24];
        checksum.update(&frame[..8]);
        checksum.update(&frame[FRAME_HEADER_BYTES..]);
        let page_number = get_field(&frame, 0);
        if !has_current_salt || page_number == 0 || !checksum.matches(&frame[16..]) {
            break;
        }
        pending_pages.push((page_number, offset + FRAME_HEADER_BYTES as u64));
        // Only a commit frame contains the size of the database.
        if let committed_count @ 1.. = get_field(&frame, 4) {
            page_count = committed_count;
            committed_pages.extend(pending_pages.drain(..));
        }
    }
    if page_count == 0 {
        return Ok(());
    }

    image.resize(u64::from(page_count) * page_size)?;
    let page = &mut frame[FRAME_HEADER_BYTES..];
    for (&page_number, &offset) in committed_pages.range(..=page_count) {
        // A log is truncated only when it restarts, which the caller detects by its header.
        if wal.read_record(page, offset)? {
            image.write_page(page_number, page)?;
        }
    }
    Ok(())
}

impl Checksum {
    fn update(&mut self, bytes: &[u8]) {
        let [mut first, mut second] = self.sums;
        for pair in bytes.as_chunks::<8>().0 {
            let (first_word, second_word) = if self.is_big_endian {
                let words = u64::from_be_bytes(*pair);
                ((words >> 32) as u32, words as u32)
            } else {
                let words = u64::from_le_bytes(*pair);
                (words as u32, (words >> 32) as u32)
            };
            first = first.wrapping_add(first_word).wrapping_add(second);
            second = second.wrapping_add(second_word).wrapping_add(first);
        }
        self.sums = [first, second];
    }

    /// Returns whether `stored` starts with this checksum.
    fn matches(&self, stored: &[u8]) -> bool {
        self.sums == [get_field(stored, 0), get_field(stored, 4)]
    }
}
