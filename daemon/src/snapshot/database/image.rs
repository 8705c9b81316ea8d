//! A private copy of a database, in memory or in an anonymous file.

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::unix::fs::FileExt,
    path::Path,
};

use belay_journal::{BlobRef, PathState};
use belay_platform::failpoint::evaluate_failpoint;

use crate::snapshot::{Content, PathSnapshot, ReadLimits, read_open_file};

const COMPARISON_BLOCK_BYTES: usize = 128 << 10;

pub enum Image {
    Memory(Vec<u8>),
    File(File),
}

impl Image {
    /// Copies `source`, which is the file at `path`.
    pub fn copy_file(mut source: &File, path: &Path, limits: ReadLimits) -> io::Result<Self> {
        evaluate_failpoint("copy_database")?;
        source.rewind()?;
        if source.metadata()?.len() <= limits.max_buffered_bytes {
            let mut bytes = Vec::new();
            source.read_to_end(&mut bytes)?;
            return Ok(Self::Memory(bytes));
        }
        // On the same file system, the copy can be a reflink.
        let mut file = tempfile::tempfile_in(path.parent().unwrap_or(path))
            .or_else(|_| tempfile::tempfile())?;
        io::copy(&mut source, &mut file)?;
        Ok(Self::File(file))
    }

    /// Makes the image equal to `source`. In a file, only the blocks that differ are written.
    pub fn update_from_file(&mut self, mut source: &File) -> io::Result<()> {
        let size = source.metadata()?.len();
        self.resize(size)?;
        source.rewind()?;
        let file = match self {
            Self::Memory(bytes) => {
                bytes.clear();
                return source.take(size).read_to_end(bytes).map(drop);
            }
            Self::File(file) => &*file,
        };
        #[cfg(target_os = "linux")]
        if rustix::fs::ioctl_ficlone(file, source).is_ok() {
            return Ok(());
        }

        let mut source_block = Vec::with_capacity(COMPARISON_BLOCK_BYTES);
        let mut buffer = vec![0; COMPARISON_BLOCK_BYTES];
        for offset in (0..size).step_by(COMPARISON_BLOCK_BYTES) {
            // A concurrent truncation shortens the block. The caller detects that by the status of `source`.
            source_block.clear();
            source
                .take((size - offset).min(COMPARISON_BLOCK_BYTES as u64))
                .read_to_end(&mut source_block)?;
            let image_block = &mut buffer[..source_block.len()];
            file.read_exact_at(image_block, offset)?;
            if *image_block != *source_block {
                file.write_all_at(&source_block, offset)?;
            }
        }
        Ok(())
    }

    /// Writes `page` as the page with `page_number`, which starts at 1. The image must already be that large.
    pub fn write_page(&mut self, page_number: u32, page: &[u8]) -> io::Result<()> {
        let offset = u64::from(page_number - 1) * page.len() as u64;
        match self {
            Self::Memory(bytes) => bytes[offset as usize..][..page.len()].copy_from_slice(page),
            Self::File(file) => file.write_all_at(page, offset)?,
        }
        Ok(())
    }

    /// Truncates or extends the image to `size` bytes. Fails if a corrupt log claims an implausible `size`.
    pub fn resize(&mut self, size: u64) -> io::Result<()> {
        if size > crate::snapshot::MAX_FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        match self {
            Self::Memory(bytes) if size <= belay_journal::MAX_IN_MEMORY_BYTES => {
                bytes.resize(size as usize, 0)
            }
            Self::Memory(bytes) => {
                let file = tempfile::tempfile()?;
                file.write_all_at(bytes, 0)?;
                file.set_len(size)?;
                *self = Self::File(file);
            }
            Self::File(file) => file.set_len(size)?,
        }
        Ok(())
    }

    /// Hashes the image, and returns it with `mode` and with the status and metadata in `description`.
    pub fn into_snapshot(self, mode: u32, description: PathSnapshot) -> io::Result<PathSnapshot> {
        let (blob, content, crc32) = match self {
            Self::Memory(bytes) => (BlobRef::from_bytes(&bytes), Content::Memory(bytes), None),
            Self::File(mut file) => {
                file.rewind()?;
                let copy = read_open_file(file)?;
                let blob = copy.state.get_blob().ok_or(io::ErrorKind::FileTooLarge)?;
                (*blob, copy.content, copy.crc32)
            }
        };
        Ok(PathSnapshot {
            state: PathState::File { mode, blob },
            content,
            crc32,
            ..description
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn update_from_file_applies_writes_growth_and_truncation() {
        for mut image in [
            Image::Memory(Vec::new()),
            Image::File(tempfile::tempfile().unwrap()),
        ] {
            let source = tempfile::tempfile().unwrap();
            for (size, byte) in [(300_000, 1), (500_000, 2), (200_000, 3)] {
                source.set_len(size).unwrap();
                source.write_all_at(&[byte], size - 1).unwrap();
                source.write_all_at(&[byte], 0).unwrap();
                image.update_from_file(&source).unwrap();
                let read_bytes = |mut file: &File| {
                    let mut bytes = Vec::new();
                    file.rewind()
                        .and_then(|()| file.read_to_end(&mut bytes))
                        .unwrap();
                    bytes
                };
                let actual = match &image {
                    Image::Memory(bytes) => bytes.clone(),
                    Image::File(file) => read_bytes(file),
                };
                assert!(actual == read_bytes(&source), "size {size}");
            }
        }
    }
}
