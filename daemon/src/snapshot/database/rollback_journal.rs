//! Reverts an unfinished transaction in an image, as SQLite's recovery from a hot journal would.

use std::io;

use super::{Image, LOG_HEADER_BYTES, Log, get_field, is_page_size};

const MAGIC: [u8; 8] = [0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7];
/// The distance in bytes between the page bytes that a record's checksum covers.
const CHECKSUM_STRIDE: usize = 200;

/// Returns whether `journal` covers every uncommitted write. Its magic number is zero before the first such write.
pub fn is_valid(journal: &Log) -> bool {
    journal.header.starts_with(&MAGIC) || journal.header.starts_with(&[0; MAGIC.len()])
}

/// Writes the original pages in `journal` to `image`, up to the first invalid record.
pub fn revert_transaction(journal: &Log, image: &mut Image) -> io::Result<()> {
    let mut header = journal.header;
    let page_count = get_field(&header, 16);
    let sector_size = u64::from(get_field(&header, 20));
    let page_size = u64::from(get_field(&header, 24));
    if !header.starts_with(&MAGIC)
        || !is_page_size(page_size)
        || sector_size < LOG_HEADER_BYTES as u64
    {
        return Ok(());
    }
    image.resize(u64::from(page_count) * page_size)?;

    // A journal is a series of segments, each with a header that fills one sector.
    let mut record = vec![0; page_size as usize + 8];
    let mut offset = 0;
    while journal.read_record(&mut header, offset)? && header.starts_with(&MAGIC) {
        offset += sector_size;
        for _ in 0..get_field(&header, 8) {
            if !journal.read_record(&mut record, offset)? {
                return Ok(());
            }
            let page_number = get_field(&record, 0);
            let page = &record[4..][..page_size as usize];
            let checksum = compute_checksum(page, get_field(&header, 12));
            if page_number == 0 || checksum != get_field(&record, 4 + page.len()) {
                return Ok(());
            }
            if page_number <= page_count {
                image.write_page(page_number, page)?;
            }
            offset += record.len() as u64;
        }
        offset = offset.next_multiple_of(sector_size);
    }
    Ok(())
}

fn compute_checksum(page: &[u8], nonce: u32) -> u32 {
    page[page.len() % CHECKSUM_STRIDE..]
        .iter()
        .step_by(CHECKSUM_STRIDE)
        .fold(nonce, |sum, byte| sum.wrapping_add((*byte).into()))
}
