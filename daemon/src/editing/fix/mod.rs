//! Fixes a CSV file, and stores the audit log of its patches with the change.
//!
//! The file is read once, before it is locked, and a large file is never held in memory: see [`pipeline`].

mod audit;
mod destination;
mod pipeline;
mod preview;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use belay_journal::PathState;
use belay_platform::{
    IoError, IoResultExt,
    directory_entry::{DirectoryEntry, get_permission_bits, is_not_found},
};
use belay_proto::{
    RequestError,
    fix::{FixRequest, FixResponse},
    response::{ChangeKind, WriteResponse},
};
use rustix::fs::{FileType, Stat};

use self::{
    audit::finish_audit_log,
    destination::FixPaths,
    pipeline::{OriginalContent, PipelineOutput, run_pipeline},
};
pub use self::{
    audit::{AuditError, list_runs, read_audit_log},
    preview::preview_audit_log,
};
use super::{CommitError, CommitEvents, CommitRequest, Committer, ReadOnlyError};
use crate::{
    history::HistoryError,
    snapshot::{MAX_FILE_BYTES, PathSnapshot, read_path_metadata},
    writer::WriteError,
};

#[derive(Debug, thiserror::Error)]
pub enum FixError {
    #[error("{0}")]
    Engine(RequestError),
    #[error("there is no such file")]
    NotFound,
    #[error("the path is not a regular file")]
    NotRegularFile,
    #[error("the file size of {size} bytes exceeds the limit of {} GiB", MAX_FILE_BYTES >> 30)]
    FileTooLarge { size: u64 },
    #[error("the file has changed since its patches were reviewed")]
    HashMismatch,
    #[error("a part of the split file would overwrite this path")]
    PartExists { path: PathBuf },
    #[error("the output path is not a regular file")]
    OutputNotRegularFile { path: PathBuf },
    #[error(
        "the output path is a hard link to the input file, so writing it would change the input"
    )]
    OutputLinksToInput { path: PathBuf },
    #[error("the result is split into several files, so it cannot be written to standard output")]
    SplitToStdout,
    #[error("the fix was interrupted, because one of its threads stopped")]
    PipelineStopped,
    #[error(transparent)]
    ReadOnly(#[from] ReadOnlyError),
    #[error(transparent)]
    File(#[from] IoError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Commit(#[from] CommitError),
}

/// Fixes the file at `input_path`, and writes the result to `output_path`, or to numbered parts of it after a split.
///
/// Both paths are resolved. They are equal for a fix in place.
pub fn fix_file(
    committer: &Committer,
    input_path: &Path,
    output_path: &Path,
    request: &FixRequest,
) -> Result<FixResponse, FixError> {
    let paths = FixPaths {
        input_path,
        output_path,
    };
    if request.is_journaled() {
        committer.writer.reject_excluded_fix(input_path)?;
        committer.writer.reject_excluded_fix(output_path)?;
    }
    let (file, stat) = open_regular_file(input_path)?;
    paths.validate_output(&stat)?;

    // The pipeline stores blobs that no version refers to until the commit.
    let pin = committer.history.journal.pin();
    let PipelineOutput {
        engine_output,
        original,
        parts,
        audit_log,
    } = run_pipeline(
        committer,
        &pin,
        request,
        output_path,
        &file,
        stat.st_size as u64,
    )?;
    let original_blob = original.written.blob;
    if request
        .content_hash
        .is_some_and(|expected_hash| expected_hash != original_blob.hash)
    {
        return Err(FixError::HashMismatch);
    }

    let is_split = parts.len() > 1;
    let output_paths = paths.list_output_paths(parts.len());
    let mut written = WriteResponse {
        dry_run: request.dry_run,
        ..WriteResponse::default()
    };
    if !request.is_journaled() {
        if is_split {
            let resolver = committer.history.paths;
            written.notes.extend(output_paths.iter().map(|part_path| {
                format!("a part would be {}", resolver.to_display_path(part_path))
            }));
        }
    } else if is_split || !paths.is_in_place() || parts[0].blob != original_blob {
        let mut transaction = committer.begin_transaction(
            output_paths
                .iter()
                .map(PathBuf::as_path)
                .chain([input_path]),
        );
        transaction.use_snapshot(input_path, build_snapshot(input_path, original, stat))?;

        let separate_input =
            (!paths.is_in_place()).then(|| (input_path.into(), original_blob.hash));
        let audit_log = finish_audit_log(audit_log, &engine_output, separate_input)?;
        paths.plan_output_files(
            committer,
            &mut transaction,
            request,
            audit_log,
            output_paths.into_iter().zip(parts),
        )?;

        let info = committer.build_change_info(ChangeKind::Fix, None);
        written = committer.commit_or_preview(
            transaction,
            CommitRequest {
                info,
                dry_run: false,
                events: CommitEvents::default(),
            },
        )?;
    }

    written.notes.extend(engine_output.notes);
    written.warnings.splice(..0, engine_output.warnings);
    Ok(FixResponse {
        written,
        run_id: None,
        checksum_before: Some(original_blob.hash),
        detected: Some(engine_output.detected),
        report: engine_output.report,
        inferred_rules: engine_output.inferred_rules,
    })
}

/// Opens `path` for reading, and checks its type and its size.
fn open_regular_file(path: &Path) -> Result<(File, Stat), FixError> {
    let file = match DirectoryEntry::open_parent(path).and_then(|entry| entry.open_without_atime())
    {
        Err(error) if is_not_found(&error) => return Err(FixError::NotFound),
        result => result.with_path_context("read", path)?,
    };

    let stat = rustix::fs::fstat(&file).with_path_context("read", path)?;
    let size = stat.st_size as u64;
    if !FileType::from_raw_mode(stat.st_mode).is_file() {
        return Err(FixError::NotRegularFile);
    }
    if size > MAX_FILE_BYTES {
        return Err(FixError::FileTooLarge { size });
    }
    Ok((file, stat))
}

/// Returns the snapshot of the file as the pipeline read it. `stat` is from before the read.
fn build_snapshot(path: &Path, original: OriginalContent, stat: Stat) -> PathSnapshot {
    let state = PathState::File {
        mode: get_permission_bits(&stat),
        blob: original.written.blob,
    };
    PathSnapshot {
        content: original.written.content,
        crc32: Some(original.crc32),
        metadata: read_path_metadata(path, &stat),
        ..PathSnapshot::without_content(state, Some(stat))
    }
}
