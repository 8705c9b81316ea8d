//! A pack: one file of consecutive frames.
//!
//! An appended pack is named `START.pack`, and a compacted pack `START-END-LENGTH.pack`, all in hexadecimal.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use belay_platform::FileId;

use crate::{
    Corruption, JournalError, LogOffset, Result,
    format::{FRAME_MAGIC, FrameHeader, HEADER_BYTES},
};

/// Most frames are smaller, so one read returns both the header and the payload.
const FIRST_READ_BYTES: usize = 512;
const SCAN_BUFFER_BYTES: usize = 16 << 10;

pub struct Pack {
    pub path: PathBuf,
    pub file: File,
    /// In an appended pack, a frame's file offset is its log offset minus this value.
    pub start_offset: LogOffset,
    /// For a compacted pack, the start offset of the next pack.
    pub compacted_end_offset: Option<LogOffset>,
    /// For a compacted pack, the length with which it was written, if its name includes that.
    written_len: Option<u64>,
    /// The length that the file is known to have reached since it was opened.
    pub known_len: AtomicU64,
    file_id: FileId,
    /// For a compacted pack, the log offset and file offset of each frame. They are loaded on first use.
    frame_offsets: OnceLock<Vec<(LogOffset, u64)>>,
}

/// An item that [`Pack::scan_frames`] reports.
pub enum ScanItem<'a> {
    Frame {
        file_offset: u64,
        header: FrameHeader,
        /// `None` if the payload was not requested.
        payload: Option<&'a [u8]>,
    },
    /// Bytes that are not a frame, or a requested payload that fails its checksum.
    Corruption { file_offset: u64 },
}

impl Pack {
    /// Returns the path of a pack whose name does not include its length.
    pub fn build_path(
        directory: &Path,
        start_offset: LogOffset,
        end_offset: Option<LogOffset>,
    ) -> PathBuf {
        let end_suffix =
            end_offset.map_or(String::new(), |end_offset| format!("-{end_offset:016x}"));
        directory.join(format!("{start_offset:016x}{end_suffix}.pack"))
    }

    /// Returns the path of a compacted pack. It includes `file_len`, which reveals a truncation at a frame boundary.
    pub fn build_compacted_path(
        directory: &Path,
        range: Range<LogOffset>,
        file_len: u64,
    ) -> PathBuf {
        directory.join(format!(
            "{:016x}-{:016x}-{file_len:x}.pack",
            range.start, range.end
        ))
    }

    /// Opens the pack at `path`. Returns `None` if the file name is not that of a pack.
    pub fn open(path: PathBuf) -> io::Result<Option<Self>> {
        let stem = path
            .file_name()
            .and_then(|name| name.to_str()?.strip_suffix(".pack"))
            .unwrap_or_default();
        let mut name_fields = stem.split('-').map(|field| u64::from_str_radix(field, 16));
        let Some(Ok(start_offset)) = name_fields.next() else {
            return Ok(None);
        };
        let Ok(compacted_end_offset) = name_fields.next().transpose() else {
            return Ok(None);
        };
        let written_len = name_fields.next().and_then(Result::ok);

        let file = File::options().read(true).write(true).open(&path)?;
        let metadata = file.metadata()?;
        Ok(Some(Self {
            path,
            file,
            start_offset,
            compacted_end_offset,
            written_len,
            known_len: metadata.len().into(),
            file_id: FileId::from(&metadata),
            frame_offsets: OnceLock::new(),
        }))
    }

    /// Returns whether this is a compacted pack that was shorter when it was opened than when it was written.
    pub fn is_truncated(&self) -> bool {
        self.written_len
            .is_some_and(|written_len| self.known_len.load(SeqCst) < written_len)
    }

    /// Returns whether `path` still refers to the open file, and the file has not shrunk.
    pub fn is_linked(&self) -> bool {
        let known_len = self.known_len.load(SeqCst);
        self.path.metadata().is_ok_and(|metadata| {
            FileId::from(&metadata) == self.file_id && metadata.len() >= known_len
        })
    }

    /// Returns the exclusive end of the pack's range of log offsets.
    pub fn get_end_offset(&self) -> io::Result<LogOffset> {
        match self.compacted_end_offset {
            Some(end_offset) => Ok(end_offset),
            None => Ok(self.start_offset + self.get_file_len()?),
        }
    }

    pub fn get_file_len(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// Returns the payload of the frame at `offset`. Fails if the frame is missing or fails its checksum.
    pub fn read_payload(&self, offset: LogOffset) -> Result<Vec<u8>> {
        let file_offset = self.find_file_offset(offset)?;
        let build_error = || {
            JournalError::from(Corruption::ChecksumMismatch {
                path: self.path.clone(),
                file_offset,
            })
        };

        let mut buffer = [0; FIRST_READ_BYTES];
        let read_len = self.file.read_at(&mut buffer, file_offset)?;
        let (header_bytes, buffered_bytes) = buffer[..read_len]
            .split_first_chunk()
            .ok_or_else(build_error)?;
        let header = FrameHeader::from_bytes(header_bytes)
            .filter(|header| header.offset == offset)
            .ok_or_else(build_error)?;

        let mut payload = vec![0; header.payload_len as usize];
        let buffered_len = buffered_bytes.len().min(payload.len());
        payload[..buffered_len].copy_from_slice(&buffered_bytes[..buffered_len]);
        match self
            .file
            .read_exact_at(&mut payload[buffered_len..], file_offset + read_len as u64)
        {
            Ok(()) if header.matches_payload(&payload) => Ok(payload),
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error.into()),
            _ => Err(build_error()),
        }
    }

    /// Passes each frame and each corrupt region to `visit`, and returns the file offset after the last frame.
    ///
    /// A payload is read and checksummed only if `needs_payload` accepts its header.
    pub fn scan_frames(
        &self,
        needs_payload: impl Fn(&FrameHeader) -> bool,
        visit: impl FnMut(ScanItem) -> Result<()>,
    ) -> Result<u64> {
        self.scan_frames_from(0, needs_payload, visit)
    }

    /// Like [`Pack::scan_frames`], but starts with the frame at `file_offset`.
    pub fn scan_frames_from(
        &self,
        mut file_offset: u64,
        needs_payload: impl Fn(&FrameHeader) -> bool,
        mut visit: impl FnMut(ScanItem) -> Result<()>,
    ) -> Result<u64> {
        let file_len = self.get_file_len()?;
        let mut reader = BufReader::with_capacity(
            SCAN_BUFFER_BYTES,
            PositionalReader {
                file: &self.file,
                position: file_offset,
            },
        );
        let mut header_bytes = [0; HEADER_BYTES];
        let mut payload = Vec::new();

        while file_offset < file_len {
            // A header that cannot be read is reported as corruption.
            let header = reader
                .read_exact(&mut header_bytes)
                .ok()
                .and_then(|()| FrameHeader::from_bytes(&header_bytes));
            let Some(header) =
                header.filter(|header| self.is_valid_position(header, file_offset, file_len))
            else {
                visit(ScanItem::Corruption { file_offset })?;
                let Some(next_offset) = self.find_next_frame(file_offset + 1, file_len)? else {
                    break;
                };
                file_offset = reader.seek(SeekFrom::Start(next_offset))?;
                continue;
            };

            if needs_payload(&header) {
                payload.resize(header.payload_len as usize, 0);
                reader.read_exact(&mut payload)?;
                if header.matches_payload(&payload) {
                    visit(ScanItem::Frame {
                        file_offset,
                        header,
                        payload: Some(&payload),
                    })?;
                } else {
                    visit(ScanItem::Corruption { file_offset })?;
                }
            } else {
                reader.seek_relative(header.payload_len.into())?;
                visit(ScanItem::Frame {
                    file_offset,
                    header,
                    payload: None,
                })?;
            }
            file_offset += header.get_frame_len();
        }
        Ok(file_offset)
    }

    fn find_file_offset(&self, offset: LogOffset) -> Result<u64> {
        if self.compacted_end_offset.is_none() {
            return Ok(offset - self.start_offset);
        }

        let frame_offsets = self.load_frame_offsets()?;
        match frame_offsets.binary_search_by_key(&offset, |(log_offset, _)| *log_offset) {
            Ok(index) => Ok(frame_offsets[index].1),
            Err(_) => Err(Corruption::MissingFrame {
                path: self.path.clone(),
                offset,
            }
            .into()),
        }
    }

    fn load_frame_offsets(&self) -> Result<&[(LogOffset, u64)]> {
        if let Some(frame_offsets) = self.frame_offsets.get() {
            return Ok(frame_offsets);
        }

        let mut frame_offsets = Vec::new();
        let add_frame = |item: ScanItem| {
            if let ScanItem::Frame {
                file_offset,
                header,
                ..
            } = item
            {
                frame_offsets.push((header.offset, file_offset));
            }
            Ok(())
        };
        self.scan_frames(|_| false, add_frame)?;
        Ok(self.frame_offsets.get_or_init(|| frame_offsets))
    }

    /// Returns whether a frame with `header` can start at `file_offset`.
    ///
    /// The log offset distinguishes this pack's frames from those inside a stored file that is itself a pack.
    fn is_valid_position(&self, header: &FrameHeader, file_offset: u64, file_len: u64) -> bool {
        let has_valid_offset = match self.compacted_end_offset {
            Some(end_offset) => (self.start_offset..end_offset).contains(&header.offset),
            None => header.offset == self.start_offset + file_offset,
        };
        has_valid_offset && file_offset + header.get_frame_len() <= file_len
    }

    /// Returns the file offset of the first valid frame header at or after `search_offset`.
    fn find_next_frame(&self, search_offset: u64, file_len: u64) -> Result<Option<u64>> {
        let mut bytes = vec![0; (file_len - search_offset) as usize];
        self.file.read_exact_at(&mut bytes, search_offset)?;

        Ok(
            memchr::memmem::find_iter(&bytes, FRAME_MAGIC).find_map(|index| {
                let header = FrameHeader::from_bytes(bytes[index..].first_chunk()?)?;
                let file_offset = search_offset + index as u64;
                self.is_valid_position(&header, file_offset, file_len)
                    .then_some(file_offset)
            }),
        )
    }
}

/// Reads with a private position, because threads share the descriptor and compaction may have unlinked the path.
struct PositionalReader<'a> {
    file: &'a File,
    position: u64,
}

impl Read for PositionalReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read_len = self.file.read_at(buffer, self.position)?;
        self.position += read_len as u64;
        Ok(read_len)
    }
}

impl Seek for PositionalReader<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.position = match target {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(distance) => self.position.saturating_add_signed(distance),
            SeekFrom::End(distance) => self.file.metadata()?.len().saturating_add_signed(distance),
        };
        Ok(self.position)
    }
}
