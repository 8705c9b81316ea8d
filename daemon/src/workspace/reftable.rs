//! Looks up a ref in one file of git's reftable format.

use std::fmt::Write;

const MAGIC: &[u8] = b"REFT";
const REF_BLOCK_TYPE: u8 = b'r';
const BLOCK_HEADER_BYTES: usize = 4;
const RESTART_OFFSET_BYTES: usize = 3;

/// The record of a ref in one table.
#[derive(Debug, PartialEq)]
pub enum RefRecord {
    /// The ref is deleted, whatever an older table says.
    Deleted,
    /// The text that a loose ref's file would have: an object ID, or `ref: ` and a name.
    Value(String),
}

/// Returns the record of `name` in `table`, or `None` if there is none or the table is malformed.
pub fn find_ref(table: &[u8], name: &str) -> Option<RefRecord> {
    let (file_header_len, id_len) = match table.strip_prefix(MAGIC)?.first()? {
        1 => (24, 20),
        2 if table.get(24..28)? == b"s256" => (28, 32),
        2 => (28, 20),
        _ => return None,
    };
    // The length of the first block includes the file's header.
    let (mut block_start, mut header_start) = (0, file_header_len);
    while *table.get(header_start)? == REF_BLOCK_TYPE {
        let block_end = block_start
            + decode_integer(table.get(header_start + 1..header_start + BLOCK_HEADER_BYTES)?);
        let (body, restart_count) = table
            .get(header_start + BLOCK_HEADER_BYTES..block_end)?
            .split_last_chunk::<2>()?;
        let mut records = &body[..body
            .len()
            .checked_sub(RESTART_OFFSET_BYTES * decode_integer(restart_count))?];
        let mut key = Vec::new();
        while !records.is_empty() {
            let record = read_record(&mut records, &mut key, id_len)?;
            if key == name.as_bytes() {
                return Some(record);
            }
        }
        block_start = block_end + table[block_end..].iter().position(|byte| *byte != 0)?;
        header_start = block_start;
    }
    None
}

/// Consumes one record of `input`, and replaces `key`, which is the previous record's name, with its name.
fn read_record(input: &mut &[u8], key: &mut Vec<u8>, id_len: usize) -> Option<RefRecord> {
    key.truncate(read_varint(input)?);
    let length_and_type = read_varint(input)?;
    key.extend(input.split_off(..length_and_type >> 3)?);
    let _update_index = read_varint(input)?;
    let value = match length_and_type & 7 {
        0 => return Some(RefRecord::Deleted),
        // The second ID is the target of an annotated tag.
        id_count @ (1 | 2) => input.split_off(..id_count * id_len)?[..id_len]
            .iter()
            .try_fold(String::new(), |mut text, byte| {
                write!(text, "{byte:02x}").ok().map(|()| text)
            })?,
        3 => {
            let target_len = read_varint(input)?;
            format!(
                "ref: {}",
                String::from_utf8_lossy(input.split_off(..target_len)?)
            )
        }
        _ => return None,
    };
    Some(RefRecord::Value(value))
}

/// Consumes an integer in the encoding of a pack file's delta offsets.
fn read_varint(input: &mut &[u8]) -> Option<usize> {
    let mut value: usize = 0;
    loop {
        let byte = *input.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

fn decode_integer(big_endian_bytes: &[u8]) -> usize {
    big_endian_bytes
        .iter()
        .fold(0, |value, byte| (value << 8) | usize::from(*byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_ref_reads_records_and_rejects_truncated_table() {
        let records = b"\x00\x23HEAD\x00\x04main\x02\x08X\x00";
        let block_len = (24 + BLOCK_HEADER_BYTES + records.len() + 5) as u8;
        let table = [
            &b"REFT\x01"[..],
            &[0; 19],
            &[b'r', 0, 0, block_len],
            records,
            &[0, 0, 28, 0, 1],
            MAGIC,
        ]
        .concat();
        assert_eq!(
            find_ref(&table, "HEAD"),
            Some(RefRecord::Value("ref: main".into()))
        );
        assert_eq!(find_ref(&table, "HEX"), Some(RefRecord::Deleted));
        assert!((0..=table.len()).all(|len| find_ref(&table[..len], "missing").is_none()));
    }
}
