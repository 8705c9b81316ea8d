//! zstd compression, with one reusable context for each thread.

use std::{
    cell::RefCell,
    io::{self, Read, Write},
};

use zstd::zstd_safe::{self, CCtx, CParameter, DCtx, ResetDirective};

use crate::{Corruption, JournalError, Result};

const DEFAULT_LEVEL: i32 = 3;
/// Compression dominates the time of an initial scan. This level takes a third less time and a tenth more space.
const FAST_LEVEL: i32 = 1;
pub const FAST_COMPRESSION_MIN_BYTES: usize = 100 << 10;
/// In a longer prefix, zstd finds matches only with a larger window and long-distance matching.
const LONG_DISTANCE_MIN_BYTES: usize = 256 << 10;
/// No valid block is larger, so a corrupt length cannot exhaust memory.
const MAX_DECOMPRESSED_BYTES: u64 = 1 << 30;
/// The approximate distance between the points at which decompression of a shared block can stop.
const FLUSH_INTERVAL_BYTES: usize = 24 << 10;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// Compresses `bytes` into one zstd frame, which can refer to the content of `prefix`.
pub fn compress_bytes(bytes: &[u8], prefix: &[u8]) -> Result<Vec<u8>> {
    let mut output = Vec::with_capacity(zstd_safe::compress_bound(bytes.len()));
    let result = if prefix.is_empty() {
        COMPRESSOR.with_borrow_mut(|context| {
            context.compress(&mut output, bytes, select_level(bytes.len()))
        })
    } else {
        compress_with_prefix(bytes, prefix, &mut output)
    };
    result.map_err(convert_zstd_error)?;
    Ok(output)
}

/// Compresses `members` into one zstd frame, from which [`decompress_prefix`] can read only the first members.
pub fn compress_members(members: &[&[u8]]) -> Result<Vec<u8>> {
    let total_len = members.iter().map(|member| member.len()).sum();
    COMPRESSOR.with_borrow_mut(|context| {
        context
            .reset(ResetDirective::SessionOnly)
            .map_err(convert_zstd_error)?;
        let mut encoder = zstd::Encoder::with_context(Vec::with_capacity(total_len / 2), context);
        encoder.set_parameter(CParameter::CompressionLevel(select_level(total_len)))?;
        encoder.set_pledged_src_size(Some(total_len as u64))?;

        let mut unflushed_len = 0;
        for member in members {
            if unflushed_len >= FLUSH_INTERVAL_BYTES {
                unflushed_len = 0;
                encoder.flush()?;
            }
            encoder.write_all(member)?;
            unflushed_len += member.len();
        }
        Ok(encoder.finish()?)
    })
}

/// Decompresses `data`, which was compressed with `prefix`.
pub fn decompress_bytes(data: &[u8], prefix: &[u8]) -> Result<Vec<u8>> {
    let Ok(Some(output_len @ ..=MAX_DECOMPRESSED_BYTES)) = zstd_safe::get_frame_content_size(data)
    else {
        return Err(Corruption::InvalidBlockLength.into());
    };

    let mut output = Vec::with_capacity(output_len as usize);
    let result = if prefix.is_empty() {
        DECOMPRESSOR.with_borrow_mut(|context| context.decompress(&mut output, data))
    } else {
        let mut context = DCtx::create();
        context
            .ref_prefix(prefix)
            .and_then(|_| context.decompress(&mut output, data))
    };
    result.map_err(|code| Corruption::Decompress(convert_zstd_error(code)))?;
    Ok(output)
}

/// Decompresses only the first `output_len` bytes of the content of `data`.
pub fn decompress_prefix(data: &[u8], output_len: u64) -> Result<Vec<u8>> {
    let mut output = vec![0; output_len.min(MAX_DECOMPRESSED_BYTES) as usize];
    let result = DECOMPRESSOR.with_borrow_mut(|context| {
        context
            .reset(ResetDirective::SessionOnly)
            .map_err(convert_zstd_error)?;
        zstd::Decoder::with_context(data, context).read_exact(&mut output)
    });
    result.map_err(Corruption::Decompress)?;
    Ok(output)
}

/// Decompresses `data`, and passes the output to `visit` in chunks of up to `chunk_len` bytes.
pub fn decompress_chunks<E: From<JournalError>>(
    data: &[u8],
    chunk_len: usize,
    mut visit: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut decoder = zstd::Decoder::with_buffer(data).map_err(JournalError::Io)?;
    let mut chunk = Vec::with_capacity(chunk_len);
    loop {
        let result = decoder
            .by_ref()
            .take(chunk_len as u64)
            .read_to_end(&mut chunk);
        result.map_err(|error| JournalError::from(Corruption::Decompress(error)))?;
        if chunk.is_empty() {
            return Ok(());
        }

        visit(&chunk)?;
        chunk.clear();
    }
}

fn compress_with_prefix(
    bytes: &[u8],
    prefix: &[u8],
    output: &mut Vec<u8>,
) -> zstd_safe::SafeResult {
    let mut context = CCtx::create();
    context.set_parameter(CParameter::CompressionLevel(DEFAULT_LEVEL))?;
    if prefix.len() > LONG_DISTANCE_MIN_BYTES {
        context.set_parameter(CParameter::WindowLog(
            (prefix.len() + bytes.len()).ilog2() + 1,
        ))?;
        context.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
    }

    context.ref_prefix(prefix)?;
    context.compress2(output, bytes)
}

fn select_level(input_len: usize) -> i32 {
    if input_len < FAST_COMPRESSION_MIN_BYTES {
        DEFAULT_LEVEL
    } else {
        FAST_LEVEL
    }
}

fn convert_zstd_error(code: zstd_safe::ErrorCode) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}
