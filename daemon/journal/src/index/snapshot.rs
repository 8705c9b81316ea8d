//! The index snapshot: an immutable, synced file with all rows up to one position in the log.
//!
//! The file consists of compressed blocks of sorted rows, a footer that lists the blocks, and the footer's location.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use belay_platform::IoResultExt;
use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};
use sled::IVec;

use super::{
    SCHEMA_VERSION,
    key_range::{Direction, KeyRange, Row, is_after_range, is_before_range},
};
use crate::{
    Corruption, Result,
    format::{
        compression::{compress_bytes, decompress_bytes},
        decode_value, encode_value,
    },
};

pub const SNAPSHOT_FILE_NAME: &str = "snapshot";
/// A block ends with the row that reaches this uncompressed size.
const BLOCK_BYTES: usize = 16 << 10;
const CACHED_BLOCK_COUNT: usize = 128;
/// The file ends with the footer's file offset and CRC-32.
const TRAILER_BYTES: usize = size_of::<u64>() + size_of::<u32>();

type Block = Arc<[Row]>;

pub struct Snapshot {
    path: PathBuf,
    file: File,
    footer: Footer,
    /// Decoded blocks with their indexes. A block can be only in the slot at its index modulo the slot count.
    cache: [Mutex<Option<(usize, Block)>>; CACHED_BLOCK_COUNT],
    is_corrupt: AtomicBool,
}

#[derive(Serialize, Deserialize)]
struct Footer {
    schema_version: u32,
    /// The generation that contains the rows written after this snapshot.
    generation_number: u64,
    /// In key order, each with its last key.
    blocks: Vec<(ByteBuf, Extent)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Extent {
    file_offset: u64,
    byte_count: u64,
    checksum: u32,
}

impl Snapshot {
    /// Opens the snapshot in `directory`. Returns `None` if there is none.
    pub fn open(directory: &Path) -> Result<Option<Self>> {
        let path = directory.join(SNAPSHOT_FILE_NAME);
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            result => result.with_path_context("open", &path)?,
        };

        let trailer_offset = file.metadata()?.len().saturating_sub(TRAILER_BYTES as u64);
        let mut trailer = [0; TRAILER_BYTES];
        file.read_exact_at(&mut trailer, trailer_offset)?;
        let (offset_bytes, checksum) = decode_value::<([u8; 8], [u8; 4])>(&trailer)?;
        let file_offset = u64::from_le_bytes(offset_bytes);
        let extent = Extent {
            file_offset,
            byte_count: trailer_offset.saturating_sub(file_offset),
            checksum: u32::from_le_bytes(checksum),
        };

        let footer: Footer = decode_value(&extent.read_bytes(&file, &path)?)?;
        if footer.schema_version != SCHEMA_VERSION {
            return Err(Corruption::UnreadableIndex.into());
        }
        Ok(Some(Self {
            path,
            file,
            footer,
            cache: [const { Mutex::new(None) }; CACHED_BLOCK_COUNT],
            is_corrupt: false.into(),
        }))
    }

    /// Atomically and durably replaces the snapshot in `directory` with `rows`, which are sorted by key.
    pub fn write_rows(
        directory: &Path,
        generation_number: u64,
        rows: impl Iterator<Item = Result<Row>>,
    ) -> Result<()> {
        let path = directory.join(SNAPSHOT_FILE_NAME);
        let temp_path = path.with_extension("new");
        if let Err(error) = write_file(&temp_path, generation_number, rows) {
            // The next snapshot overwrites the file, so this only frees space on a full disk.
            let _ = fs::remove_file(&temp_path);
            return Err(error);
        }
        fs::rename(&temp_path, &path).with_path_context("replace", &path)?;
        Ok(File::open(directory)?.sync_all()?)
    }

    pub fn get_generation_number(&self) -> u64 {
        self.footer.generation_number
    }

    /// Returns the total compressed size of the blocks.
    pub fn get_byte_count(&self) -> u64 {
        let last_block = self.footer.blocks.last();
        last_block.map_or(0, |(_, extent)| extent.file_offset + extent.byte_count)
    }

    /// Returns whether a block has failed its checksum.
    pub fn is_corrupt(&self) -> bool {
        self.is_corrupt.load(SeqCst)
    }

    pub fn get_value(&self, key: &[u8]) -> Result<Option<IVec>> {
        let blocks = &self.footer.blocks;
        let block_index = blocks.partition_point(|(last_key, _)| last_key.as_slice() < key);
        if block_index == blocks.len() {
            return Ok(None);
        }
        let rows = self.load_block(block_index)?;
        let row_index = rows.binary_search_by(|(row_key, _)| row_key.as_ref().cmp(key));
        Ok(row_index.ok().map(|index| rows[index].1.clone()))
    }

    pub fn scan_rows(
        self: Arc<Self>,
        range: KeyRange,
        direction: Direction,
    ) -> impl Iterator<Item = Result<Row>> {
        let blocks = &self.footer.blocks;
        let first_index = blocks.partition_point(|(last_key, _)| is_before_range(last_key, &range));
        let last_index = blocks.partition_point(|(last_key, _)| !is_after_range(last_key, &range));
        let mut block_indexes = first_index..blocks.len().min(last_index + 1);

        let scan_block = move |block_index| -> Result<_> {
            let rows = self.load_block(block_index)?;
            let mut row_indexes = rows.partition_point(|(key, _)| is_before_range(key, &range))
                ..rows.partition_point(|(key, _)| !is_after_range(key, &range));
            Ok(std::iter::from_fn(move || {
                Some(rows[direction.take_next(&mut row_indexes)?].clone())
            }))
        };
        std::iter::from_fn(move || direction.take_next(&mut block_indexes))
            .map(scan_block)
            .flatten_ok()
    }

    fn load_block(&self, block_index: usize) -> Result<Block> {
        let mut slot = self.cache[block_index % CACHED_BLOCK_COUNT].lock();
        if let Some((cached_index, block)) = &*slot
            && *cached_index == block_index
        {
            return Ok(block.clone());
        }

        let (_, extent) = self.footer.blocks[block_index];
        let bytes = extent
            .read_bytes(&self.file, &self.path)
            .inspect_err(|error| {
                if error.is_corruption() && !self.is_corrupt.swap(true, SeqCst) {
                    // Without the file, the next start rebuilds the index. Otherwise it detects the corruption again.
                    let _ = fs::remove_file(&self.path);
                }
            })?;
        let (rows, _): (Vec<(&Bytes, &Bytes)>, _) =
            bincode::serde::borrow_decode_from_slice(&bytes, bincode::config::standard())
                .map_err(Corruption::Decode)?;
        let block: Block = rows
            .into_iter()
            .map(|(key, value)| (IVec::from(&key[..]), IVec::from(&value[..])))
            .collect();
        *slot = Some((block_index, block.clone()));
        Ok(block)
    }
}

impl Extent {
    /// Reads, checks and decompresses this extent of `file`.
    fn read_bytes(self, file: &File, path: &Path) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.byte_count as usize];
        match file.read_exact_at(&mut bytes, self.file_offset) {
            Ok(()) if crc32fast::hash(&bytes) == self.checksum => decompress_bytes(&bytes, &[]),
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error.into()),
            _ => Err(Corruption::ChecksumMismatch {
                path: path.into(),
                file_offset: self.file_offset,
            }
            .into()),
        }
    }
}

fn write_file(
    path: &Path,
    generation_number: u64,
    rows: impl Iterator<Item = Result<Row>>,
) -> Result<()> {
    let file = File::create(path).with_path_context("create", path)?;
    let mut writer = BufWriter::new(&file);
    let mut end_offset = 0;
    let mut write_extent = |bytes: Vec<u8>| -> Result<Extent> {
        let bytes = compress_bytes(&bytes, &[])?;
        writer.write_all(&bytes).with_path_context("write", path)?;
        let extent = Extent {
            file_offset: end_offset,
            byte_count: bytes.len() as u64,
            checksum: crc32fast::hash(&bytes),
        };
        end_offset += extent.byte_count;
        Ok(extent)
    };

    let mut blocks = Vec::new();
    let mut rows = rows.fuse();
    loop {
        let block = take_block(&mut rows)?;
        let Some((last_key, _)) = block.last() else {
            break;
        };
        let borrowed_rows = block
            .iter()
            .map(|(key, value)| (Bytes::new(key), Bytes::new(value)));
        let extent = write_extent(encode_value(&borrowed_rows.collect_vec()))?;
        blocks.push((last_key.to_vec().into(), extent));
    }

    let footer_extent = write_extent(encode_value(&Footer {
        schema_version: SCHEMA_VERSION,
        generation_number,
        blocks,
    }))?;
    let trailer = encode_value(&(
        footer_extent.file_offset.to_le_bytes(),
        footer_extent.checksum.to_le_bytes(),
    ));
    Ok(writer
        .write_all(&trailer)
        .and_then(|()| writer.flush())
        .and_then(|()| file.sync_all())
        .with_path_context("write", path)?)
}

/// Returns the rows of the next block, or no rows at the end.
fn take_block(rows: &mut impl Iterator<Item = Result<Row>>) -> Result<Vec<Row>> {
    let mut block = Vec::new();
    let mut byte_count = 0;
    while byte_count < BLOCK_BYTES
        && let Some(row) = rows.next().transpose()?
    {
        byte_count += row.0.len() + row.1.len();
        block.push(row);
    }
    Ok(block)
}
