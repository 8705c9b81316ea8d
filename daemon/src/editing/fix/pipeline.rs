//! Streams a CSV file through three threads.
//!
//! The request's thread runs the engine, the store thread stores the original bytes, and the write thread writes the
//! fixed bytes and the audit log. A thread that fails drops its channels, which stops the other two.

use std::{
    fs::File,
    io::{self, Write},
    mem,
    path::Path,
    sync::mpsc::{Receiver, SyncSender, sync_channel},
    thread,
};

use belay_csv::{FixOutput, OutputChunk, fix_csv};
use belay_journal::{BlobAddress, BlobHasher, CompactionPin};
use belay_platform::IoResultExt;
use belay_proto::fix::{Destination, FixRequest};

use super::FixError;
use crate::{
    editing::Committer,
    history::{CancelCheck, check_cancellation},
    writer::{BlobWriter, WriteError, WrittenBlob},
};

/// A smaller file is held in memory, and is stored as a delta like any other version.
const STREAMING_THRESHOLD_BYTES: u64 = 8 << 20;
/// The number of chunks that can be queued between two threads.
const CHANNEL_CAPACITY: usize = 4;

pub(super) struct PipelineOutput<'a> {
    pub engine_output: FixOutput,
    pub original: OriginalContent,
    /// The content of each output file. There is at least one. It is empty if the run is not journaled.
    pub parts: Vec<WrittenBlob>,
    /// Contains the patch lines, and is not finished yet.
    pub audit_log: BlobWriter<'a>,
}

pub(super) struct OriginalContent {
    pub written: WrittenBlob,
    pub crc32: u32,
}

/// A chunk whose original bytes the store thread has consumed.
struct StoredChunk {
    chunk: OutputChunk,
    /// The address of the original bytes, if they were written to the journal.
    original_address: Option<BlobAddress>,
}

/// Runs the engine on `file`, which has `file_size` bytes. A run that is not journaled stores nothing.
pub(super) fn run_pipeline<'a>(
    committer: &Committer<'a>,
    pin: &CompactionPin,
    request: &FixRequest,
    output_path: &Path,
    file: &File,
    file_size: u64,
) -> Result<PipelineOutput<'a>, FixError> {
    let journal = committer.history.journal;
    let spool_file = match request.destination {
        Destination::Spool(_) => Some(
            File::options()
                .write(true)
                .truncate(true)
                .open(output_path)
                .with_path_context("write", output_path)?,
        ),
        _ => None,
    };
    // The commit creates the missing directories.
    let output_directory = output_path
        .ancestors()
        .skip(1)
        .find(|ancestor| ancestor.is_dir());
    let create_blob_writer = |output_directory: Option<&Path>| {
        if !request.is_journaled() {
            Ok(BlobWriter::Discard)
        } else if file_size < STREAMING_THRESHOLD_BYTES {
            Ok(BlobWriter::Memory(Vec::new()))
        } else {
            BlobWriter::stream_to_journal(journal, pin, output_directory)
        }
    };
    // The audit log can be large even if the file is small.
    let mut audit_log = if !request.is_journaled() {
        create_blob_writer(None)?
    } else {
        BlobWriter::stream_to_journal(journal, pin, None)?
    };

    // Every run reports the checksum of its input.
    let original_writer = if request.is_journaled() {
        create_blob_writer(None)?
    } else {
        BlobWriter::HashOnly(BlobHasher::default())
    };

    let (fixed_sender, fixed_receiver) = sync_channel(CHANNEL_CAPACITY);
    let (stored_sender, stored_receiver) = sync_channel(CHANNEL_CAPACITY);
    let (engine_output, original, parts) = thread::scope(|scope| {
        let store_thread =
            scope.spawn(|| store_original(original_writer, fixed_receiver, stored_sender));
        let write_thread = scope.spawn(|| {
            write_output(
                || create_blob_writer(output_directory),
                spool_file,
                &mut audit_log,
                stored_receiver,
            )
        });
        let engine_result = run_engine(file, request, committer.is_cancelled, fixed_sender);

        // An upstream thread fails when its channel closes, so the last thread's error is the cause.
        let parts = write_thread
            .join()
            .map_err(|_| FixError::PipelineStopped)??;
        let original = store_thread
            .join()
            .map_err(|_| FixError::PipelineStopped)??;
        Ok::<_, FixError>((engine_result?, original, parts))
    })?;
    Ok(PipelineOutput {
        engine_output,
        original,
        parts,
        audit_log,
    })
}

/// Sends each chunk of the engine's output to `sender`, until the request is cancelled or the channel closes.
fn run_engine(
    file: &File,
    request: &FixRequest,
    is_cancelled: CancelCheck,
    sender: SyncSender<OutputChunk>,
) -> Result<FixOutput, FixError> {
    let send_chunk = |chunk| {
        check_cancellation(is_cancelled)?;
        sender.send(chunk).map_err(|_| FixError::PipelineStopped)
    };

    // The engine's callback cannot return a `FixError`, so the error is kept here and a placeholder stops the engine.
    let mut send_error = None;
    let result = fix_csv(file, request, |chunk| {
        send_chunk(chunk).map_err(|error| {
            send_error = Some(error);
            io::Error::from(io::ErrorKind::BrokenPipe).into()
        })
    });
    result.map_err(|diagnostic| send_error.unwrap_or(FixError::Engine(diagnostic)))
}

/// Moves the original bytes of each chunk into `writer`, and forwards the chunk to `sender`.
fn store_original(
    mut writer: BlobWriter,
    chunks: Receiver<OutputChunk>,
    sender: SyncSender<StoredChunk>,
) -> Result<OriginalContent, FixError> {
    let mut hasher = crc32fast::Hasher::new();
    for mut chunk in chunks {
        hasher.update(&chunk.old_bytes);
        let original_address = writer.push_chunk(&mem::take(&mut chunk.old_bytes), None)?;
        sender
            .send(StoredChunk {
                chunk,
                original_address,
            })
            .map_err(|_| FixError::PipelineStopped)?;
    }
    Ok(OriginalContent {
        written: writer.finish_blob()?,
        crc32: hasher.finalize(),
    })
}

/// Writes the fixed bytes of each chunk to one writer for each output file, and its patch lines to `audit_log`.
///
/// If there is a `spool_file`, it receives the fixed bytes instead.
fn write_output<'a>(
    create_part_writer: impl Fn() -> Result<BlobWriter<'a>, WriteError>,
    mut spool_file: Option<File>,
    audit_log: &mut BlobWriter,
    chunks: Receiver<StoredChunk>,
) -> Result<Vec<WrittenBlob>, FixError> {
    let mut parts = Vec::new();
    let mut part_writer = create_part_writer()?;
    for StoredChunk {
        chunk,
        original_address,
    } in chunks
    {
        for (index, segment) in chunk.new_segments.iter().enumerate() {
            if let Some(spool_file) = &mut spool_file {
                if index > 0 {
                    return Err(FixError::SplitToStdout);
                }
                spool_file.write_all(segment)?;
                continue;
            }
            // Each segment after the first starts a new output file.
            if index > 0 {
                parts.push(mem::replace(&mut part_writer, create_part_writer()?).finish_blob()?);
            }
            part_writer.push_chunk(segment, original_address.zip(chunk.splices.as_deref()))?;
        }
        audit_log.push_chunk(&chunk.audit_log, None)?;
    }

    parts.push(part_writer.finish_blob()?);
    Ok(parts)
}
