//! Reads a file as batches of complete records.
//!
//! UTF-16 is transcoded to UTF-8. All other encodings are passed through unchanged.

use std::{
    io::{Read, Seek, SeekFrom},
    mem::discriminant,
};

use belay_proto::{ErrorCode, RequestError};
use encoding_rs::{Decoder, DecoderResult, UTF_16BE, UTF_16LE};

use crate::{
    Result,
    encoding::Encoding,
    records::{Dialect, RecordBatch},
};

const READ_CHUNK_BYTES: u64 = 1 << 20;
const MAX_RECORD_BYTES: usize = 16 << 20;
const MAX_BOM_BYTES: u64 = 3;
/// A NUL byte within this prefix marks the file as binary.
const BINARY_CHECK_BYTES: usize = 4096;

/// The first bytes of a ZIP archive, such as `.xlsx` or `.ods`, and of an `.xls` file.
const WORKBOOK_SIGNATURES: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

/// A buffered reader that holds one chunk of the file, plus any incomplete record before it.
pub struct InputReader<'a> {
    source: &'a mut dyn Read,
    pub encoding: Encoding,
    /// The file's byte order mark, which batches exclude. Empty if it has none.
    pub bom: Vec<u8>,
    utf16_decoder: Option<Decoder>,
    buffer: Vec<u8>,
    is_at_eof: bool,
}

impl<'a> InputReader<'a> {
    /// Seeks to the first byte after the BOM of `source`, and detects its encoding unless there is a `known_encoding`.
    pub fn open(
        source: &'a mut (impl Read + Seek),
        known_encoding: Option<Encoding>,
    ) -> Result<Self> {
        let mut bom = Vec::new();
        source.rewind()?;
        source.by_ref().take(MAX_BOM_BYTES).read_to_end(&mut bom)?;
        source.rewind()?;

        let declared = encoding_rs::Encoding::for_bom(&bom)
            .map(|(encoding, length)| (Encoding::from_standard(encoding), length));
        let (encoding, bom_length) = match (declared, known_encoding) {
            (Some((declared, _)), Some(known))
                if discriminant(&declared) != discriminant(&known) =>
            {
                return Err(RequestError::invalid_request(format!(
                    "the input encoding is given as {}, but the file starts with a {} BOM",
                    known.get_name(),
                    declared.get_name()
                ))
                .with_suggestion("Omit --input-encoding."));
            }
            (Some(declared), _) => declared,
            (None, Some(known)) => (known, 0),
            (None, None) => (Encoding::detect_encoding(source)?, 0),
        };
        let utf16_decoder = match encoding {
            Encoding::Utf16 {
                is_little_endian: true,
            } => Some(UTF_16LE.new_decoder_without_bom_handling()),
            Encoding::Utf16 { .. } => Some(UTF_16BE.new_decoder_without_bom_handling()),
            _ => None,
        };

        bom.truncate(bom_length);
        source.seek(SeekFrom::Start(bom_length as u64))?;
        Ok(Self {
            source,
            encoding,
            bom,
            utf16_decoder,
            buffer: Vec::new(),
            is_at_eof: false,
        })
    }

    /// Buffers another chunk and returns the start of the file without consuming it.
    ///
    /// Fails if the file is binary.
    pub fn read_prefix(&mut self) -> Result<&[u8]> {
        self.fill_buffer()?;
        if let Some(offset) =
            memchr::memchr(0, &self.buffer[..self.buffer.len().min(BINARY_CHECK_BYTES)])
        {
            let message = if WORKBOOK_SIGNATURES
                .iter()
                .any(|signature| self.buffer.starts_with(signature))
            {
                "not a text file: it is a spreadsheet workbook or an archive".into()
            } else {
                let line_number = memchr::memchr_iter(b'\n', &self.buffer[..offset]).count() + 1;
                format!("not a text file: line {line_number} has a NUL byte")
            };
            return Err(RequestError::invalid_request(message).with_suggestion(
                "Save the file as CSV. For UTF-16 without a BOM, pass --input-encoding utf-16le.",
            ));
        }
        Ok(&self.buffer)
    }

    /// Calls `visit_batch` once per chunk. Bytes that it does not consume start the next batch.
    pub fn for_each_batch(
        &mut self,
        dialect: Dialect,
        mut visit_batch: impl FnMut(&mut RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut last_row_number = 0;
        loop {
            self.fill_buffer()?;
            let mut batch =
                RecordBatch::new(&self.buffer, dialect, self.is_at_eof, last_row_number);
            visit_batch(&mut batch)?;

            let consumed_length = batch.get_consumed_bytes().len();
            last_row_number = batch.last_row_number;
            self.buffer.drain(..consumed_length);
            if self.is_at_eof {
                return Ok(());
            }
            if self.buffer.len() > MAX_RECORD_BYTES {
                let message = format!(
                    "row {} exceeds the record limit of {} MiB; it may have an unclosed quote",
                    last_row_number + 1,
                    MAX_RECORD_BYTES >> 20
                );
                return Err(RequestError::new(ErrorCode::TooLarge, message));
            }
        }
    }

    /// Appends the next chunk of the file to the buffer.
    fn fill_buffer(&mut self) -> Result<()> {
        if self.is_at_eof {
            return Ok(());
        }

        let mut chunk = self.source.take(READ_CHUNK_BYTES);
        let Some(decoder) = &mut self.utf16_decoder else {
            self.buffer.reserve(READ_CHUNK_BYTES as usize + 1);
            self.is_at_eof = (chunk.read_to_end(&mut self.buffer)? as u64) < READ_CHUNK_BYTES;
            return Ok(());
        };

        let mut utf16_bytes = Vec::new();
        self.is_at_eof = (chunk.read_to_end(&mut utf16_bytes)? as u64) < READ_CHUNK_BYTES;
        let mut text = String::with_capacity(2 * utf16_bytes.len() + 8);
        let (result, _) =
            decoder.decode_to_string_without_replacement(&utf16_bytes, &mut text, self.is_at_eof);
        if result != DecoderResult::InputEmpty {
            return Err(RequestError::invalid_request(
                "the file is declared as UTF-16 but is not valid UTF-16",
            ));
        }
        self.buffer.extend(text.as_bytes());
        Ok(())
    }
}
