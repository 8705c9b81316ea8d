//! The fuzzer's entry point to the parsers of stored data.
//!
//! The fuzzer searches for panics and excessive allocation, so every result here is discarded.

use std::{fs, path::Path};

use crate::{
    format::{
        block::{self, BlockLayout},
        compression, decode_records,
    },
    log::{Pack, ScanItem},
};

const DELTA_BASE: &[u8] = b"the version that a delta builds on";

/// Parses `bytes` as a frame payload of either kind, and as a pack file that it writes to `directory`.
pub fn parse_stored_bytes(bytes: &[u8], directory: &Path) {
    parse_payload(bytes);

    // The parity of the length selects between an appended and a compacted pack.
    let end_offset = (bytes.len() % 2 == 1).then_some(u64::MAX);
    let path = Pack::build_path(directory, 1, end_offset);
    let Ok(Some(pack)) = fs::write(&path, bytes).and_then(|()| Pack::open(path)) else {
        return;
    };

    let parse_frame = |item: ScanItem| {
        if let ScanItem::Frame {
            header,
            payload: Some(payload),
            ..
        } = item
        {
            parse_payload(payload);
            let _ = pack.read_payload(header.offset);
        }
        Ok(())
    };
    let _ = pack.scan_frames(|_| true, parse_frame);
}

fn parse_payload(payload: &[u8]) {
    let _ = decode_records(payload);

    let Ok((layout, data)) = block::parse_block(payload) else {
        return;
    };
    match layout {
        BlockLayout::Delta(delta) => drop(delta.apply_to(data, &mut DELTA_BASE.to_vec())),
        BlockLayout::Spliced(_) => drop(block::apply_splices(data, DELTA_BASE)),
        _ => {
            let _ = compression::decompress_prefix(data, DELTA_BASE.len() as u64);
            let _ = compression::decompress_bytes(data, &[]);
        }
    }
}
