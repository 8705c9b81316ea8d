//! Writes the new files of an intent under temporary names, with their final metadata.

use std::{
    ffi::OsStr,
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, fchown},
    },
    path::Path,
};

use belay_journal::{BlobReader, BlobRef, FileMetadata, Intent, Journal, PathState, WriteStep};
use belay_platform::{
    IoResultExt, directory_entry::DirectoryEntry, parallel, writeback::start_writeback,
};
use rustix::fs::OFlags;
use xattr::FileExt;

use super::{
    Result, WriteError,
    backup::is_unstored,
    durability::{should_use_syncfs, sync_directories},
    metadata::set_file_metadata,
    temp_files::{TempRole, get_temp_path, write_private_file},
};
use crate::snapshot::{Content, FileFingerprint};

/// The number of steps in one task of the thread pool.
pub const STEPS_PER_TASK: usize = 32;
/// With at least this many files, an additional sync starts when two thirds of them are staged.
const MIN_STEPS_FOR_EARLY_SYNC: usize = 256;

/// The data for executing a step that the intent does not contain.
#[derive(Clone, Copy)]
pub struct StepInput<'a> {
    /// The content of the step's `after` state.
    pub content: &'a Content,
    /// An anonymous file on the same file system that already holds `content`.
    pub prewritten_file: Option<&'a File>,
    /// The fingerprint of the file that the step is expected to displace.
    pub fingerprint: Option<&'a FileFingerprint>,
    /// The owner and attributes of the new file. Without them, it gets those of the file that it replaces.
    pub metadata: Option<&'a FileMetadata>,
}

/// How a staged file is made durable.
#[derive(Clone, Copy, PartialEq)]
pub enum SyncMode {
    Fsync,
    /// The caller syncs the entire file system afterwards.
    Deferred,
}

impl<'a> From<&'a Content> for StepInput<'a> {
    fn from(content: &'a Content) -> Self {
        Self {
            content,
            prewritten_file: None,
            fingerprint: None,
            metadata: None,
        }
    }
}

/// Durably stages the new files of `intent`. `inputs` has one item for each step.
pub fn stage_intent(journal: &Journal, intent: &Intent, inputs: &[StepInput]) -> Result<()> {
    // Recovery needs both versions to recognize a torn in-place write, so an unstored one is staged too.
    let needs_staging = |step: &WriteStep| {
        step.after.has_content() && (!step.is_in_place || is_unstored(&step.after))
    };
    let step_indexes: Vec<usize> = (0..intent.steps.len())
        .filter(|&index| needs_staging(&intent.steps[index]))
        .collect();
    let early_sync_index = (step_indexes.len() >= MIN_STEPS_FOR_EARLY_SYNC)
        .then(|| step_indexes[step_indexes.len() * 2 / 3]);

    parallel::map_batches(&step_indexes, STEPS_PER_TASK, |batch| {
        // The other threads continue during this sync, which leaves little for the final one to write.
        if early_sync_index.is_some_and(|index| batch.contains(&index)) {
            sync_directories(intent)?;
        }
        let mut reader = journal.create_reader();
        batch
            .iter()
            .try_for_each(|&index| stage_step(&mut reader, intent, index, inputs[index]))
    })?;

    if should_use_syncfs(intent) && !step_indexes.is_empty() {
        sync_directories(intent)?;
    }
    Ok(())
}

/// Writes `bytes` to an anonymous file in the parent directory of `path`. A crash cannot leave that file behind.
pub fn write_anonymous_file(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut file = DirectoryEntry::open_parent(path)?.create_anonymous_file()?;
    file.write_all(bytes)?;
    start_writeback(&file)?;
    Ok(file)
}

/// Writes `blob` to an anonymous file in the parent directory of `path`, and verifies it against its hash.
pub fn restore_anonymous_file(journal: &Journal, blob: &BlobRef, path: &Path) -> Result<File> {
    let file = write_anonymous_file(path, &[]).with_path_context("write", path)?;
    write_content(
        &mut journal.create_reader(),
        &file,
        blob,
        &Content::Stored,
        path,
    )?;
    Ok(file)
}

/// Creates the file or symlink `step.after` at `temp_path`.
pub fn stage_file(
    reader: &mut BlobReader,
    step: &WriteStep,
    temp_path: &Path,
    input: StepInput,
    sync_mode: SyncMode,
) -> Result<()> {
    let temp_entry =
        DirectoryEntry::open_parent(temp_path).with_path_context("write", &step.path)?;
    let PathState::File { mode, blob } = step.after else {
        let target = input.content.load_bytes(reader, &step.after)?;
        return Ok(temp_entry
            .create_symlink(OsStr::from_bytes(&target))
            .with_path_context("write", &step.path)?);
    };

    let created_file;
    let file = match input.prewritten_file.or(input.content.as_file()) {
        Some(anonymous_file) if temp_entry.link_anonymous_file(anonymous_file).is_ok() => {
            anonymous_file
        }
        _ => {
            created_file = temp_entry
                .create_file()
                .with_path_context("write", &step.path)?;
            write_content(reader, &created_file, &blob, input.content, &step.path)?;
            &created_file
        }
    };

    match input.metadata {
        Some(metadata) => set_file_metadata(file, metadata, mode),
        None => inherit_metadata(step, &temp_entry, file, mode),
    }
    .with_path_context("write", &step.path)?;
    if sync_mode == SyncMode::Fsync {
        file.sync_all().with_path_context("write", &step.path)?;
    }
    Ok(())
}

fn stage_step(
    reader: &mut BlobReader,
    intent: &Intent,
    index: usize,
    input: StepInput,
) -> Result<()> {
    let step = &intent.steps[index];
    let temp_path = get_temp_path(intent, index, TempRole::Exchange);
    if step.is_in_place {
        let bytes = input.content.load_bytes(reader, &step.after)?;
        return Ok(write_private_file(&temp_path, &bytes)
            .with_path_context("write a temporary copy of", &step.path)?);
    }
    if try_link_rename_source(intent, step, &temp_path) {
        return Ok(());
    }

    let sync_mode = if should_use_syncfs(intent) {
        SyncMode::Deferred
    } else {
        SyncMode::Fsync
    };
    stage_file(reader, step, &temp_path, input, sync_mode).map_err(|error| {
        WriteError::StagingFailed {
            path: step.path.to_path_buf(),
            source: error.into(),
        }
    })
}

/// Stages an unmodified, renamed file as a hard link, which preserves its inode and its other links.
///
/// Returns `false` if `step` is not such a rename, or if the file system cannot create the link.
fn try_link_rename_source(intent: &Intent, step: &WriteStep, temp_path: &Path) -> bool {
    let Some(source_path) = &step.moved_from else {
        return false;
    };
    let Ok(source_index) = intent
        .steps
        .binary_search_by(|candidate| candidate.path.cmp(source_path))
    else {
        return false;
    };

    let source_step = &intent.steps[source_index];
    let create_link = || {
        DirectoryEntry::open_parent(source_path)?
            .create_hard_link(&DirectoryEntry::open_parent(temp_path)?)
    };
    source_step.before == step.after && !source_step.is_in_place && create_link().is_ok()
}

/// Writes `content` to `file`, or streams `blob` from the journal if it is not in memory. Errors name `path`.
fn write_content(
    reader: &mut BlobReader,
    mut file: &File,
    blob: &BlobRef,
    content: &Content,
    path: &Path,
) -> Result<()> {
    let mut write_chunk = |chunk: &[u8]| -> Result<()> {
        file.write_all(chunk).with_path_context("write", path)?;
        if blob.address.is_chunked() {
            start_writeback(file).with_path_context("write", path)?;
        }
        Ok(())
    };
    match content.as_bytes() {
        Some(bytes) => write_chunk(bytes),
        None => reader.stream_blob(blob, write_chunk),
    }
}

/// Gives `file` the permission bits `mode`, and the remaining metadata of the file that `step` moves or replaces.
fn inherit_metadata(
    step: &WriteStep,
    temp_entry: &DirectoryEntry,
    file: &File,
    mode: u32,
) -> io::Result<()> {
    let replaced_path = matches!(step.before, PathState::File { .. }).then_some(&step.path);
    // If the source cannot be opened because it was deleted, the exchange detects that.
    if let Some(source_path) = step.moved_from.as_ref().or(replaced_path)
        && let Ok(source) = temp_entry
            .open_sibling(source_path)
            .and_then(|entry| entry.open_file(OFlags::RDONLY))
    {
        copy_owner(&source, file)?;
        copy_extended_attributes(&source, file)?;
    }
    file.set_permissions(Permissions::from_mode(mode))
}

fn copy_owner(source: &File, destination: &File) -> io::Result<()> {
    let expected = source.metadata()?;
    let actual = destination.metadata()?;
    if expected.uid() != actual.uid() || expected.gid() != actual.gid() {
        fchown(destination, Some(expected.uid()), Some(expected.gid()))?;
    }
    Ok(())
}

/// Replaces the extended attributes of `destination`, which include its ACLs, with those of `source`.
fn copy_extended_attributes(source: &File, destination: &File) -> io::Result<()> {
    // Listing fails on a file system without extended attributes, which is equivalent to an empty list.
    let list_names = |file: &File| file.list_xattr().into_iter().flatten();
    let is_security_label = |name: &OsStr| name.as_bytes().starts_with(b"security.");

    let source_names: Vec<_> = list_names(source).collect();
    for inherited_name in list_names(destination) {
        if !is_security_label(&inherited_name) && !source_names.contains(&inherited_name) {
            // An inherited attribute that cannot be removed does not prevent the write.
            _ = destination.remove_xattr(inherited_name);
        }
    }

    for name in source_names {
        let result = source
            .get_xattr(&name)
            .and_then(|value| destination.set_xattr(&name, &value.unwrap_or_default()));
        // The system assigns security labels itself, and may reject a copy.
        if !is_security_label(&name) {
            result?;
        }
    }
    Ok(())
}
