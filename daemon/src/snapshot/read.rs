//! Reads the type, mode and content of a path without following symlinks.

use std::{
    fs::File,
    io::{self, Read, Seek},
    mem,
    path::Path,
};

use belay_journal::{BlobHasher, BlobRef, FileStat, Journal, PathState, for_each_chunk};
use belay_platform::directory_entry::{DirectoryEntry, get_permission_bits, is_not_found};
use belay_proto::response::UntrackedReason;
use rustix::fs::{FileType, Stat, fstat};

use super::{
    Content, FileFingerprint, PathSnapshot, ReadLimits, limits::READ_BUFFER_BYTES,
    parallel_crc::compute_parallel_crc32, read_file_metadata, read_path_metadata,
};

/// How many times a file is read again because it was modified during the read.
const MAX_READ_RETRIES: usize = 2;

/// Reads `path` with [`ReadLimits::STREAMING`].
pub fn read_snapshot(path: &Path) -> io::Result<PathSnapshot> {
    read_snapshot_with_limits(path, ReadLimits::STREAMING)
}

/// Reads the type, mode and content of `path`.
///
/// Files larger than `limits.max_file_bytes`, sockets, pipes and devices are returned as `PathState::Untracked`.
pub fn read_snapshot_with_limits(path: &Path, limits: ReadLimits) -> io::Result<PathSnapshot> {
    let mut snapshot = map_not_found_to_absent(
        DirectoryEntry::open_parent(path).and_then(|entry| read_entry(&entry, limits)),
    )?;
    if let (PathState::Directory { .. } | PathState::Symlink { .. }, Some(stat)) =
        (snapshot.state, &snapshot.raw_stat)
    {
        snapshot.metadata = read_path_metadata(path, stat);
    }
    Ok(snapshot)
}

/// Returns the snapshot of `path` if it is a large file with the same mode and bytes as its head.
///
/// One comparison replaces both hashing the file and checking that the head is readable. Returns `None` on any error,
/// which [`read_snapshot`] then reports.
pub fn read_if_equal_to_head(journal: &Journal, path: &Path) -> Option<PathSnapshot> {
    let state = journal.get_head(path).ok()??.entry.state;
    let blob = *state.get_blob().filter(|blob| blob.address.is_chunked())?;
    let entry = DirectoryEntry::open_parent(path).ok()?;
    let is_regular_file = |stat: &Stat| FileType::from_raw_mode(stat.st_mode).is_file();
    entry.read_stat().ok().filter(is_regular_file)?;
    let file = entry.open_without_atime().ok()?;
    let raw_stat = fstat(&file).ok().filter(is_regular_file)?;
    if raw_stat.st_size as u64 != blob.size
        || state
            != (PathState::File {
                mode: get_permission_bits(&raw_stat),
                blob,
            })
    {
        return None;
    }

    // The racy flag of the stat must be computed before the content is read.
    let snapshot = PathSnapshot::without_content(state, Some(raw_stat));
    let crc32 = journal
        .create_reader()
        .compare_chunks(&blob, &file)
        .ok()??;
    let is_stable = snapshot
        .stat?
        .has_same_metadata(&FileStat::from_stat(&fstat(&file).ok()?));
    is_stable.then(|| PathSnapshot {
        crc32: Some(crc32),
        metadata: read_file_metadata(&file, &raw_stat),
        content: Content::File(file),
        ..snapshot
    })
}

/// Like [`read_snapshot`], but a file that matches `fingerprint` is neither hashed nor buffered.
pub fn reread_entry(
    entry: &DirectoryEntry,
    fingerprint: Option<&FileFingerprint>,
) -> io::Result<PathSnapshot> {
    // If the verification fails with an error, the full read reports the cause.
    if let Some(fingerprint) = fingerprint
        && let Ok(Some(snapshot)) = verify_entry(entry, fingerprint)
    {
        return Ok(snapshot);
    }
    map_not_found_to_absent(read_entry(entry, ReadLimits::STREAMING))
}

/// Reads `file` with [`ReadLimits::STREAMING`]. Its offset must be 0.
pub fn read_open_file(file: File) -> io::Result<PathSnapshot> {
    read_open_file_with_limits(file, ReadLimits::STREAMING)
}

/// Reads `file`, whose offset must be 0, and retries if its metadata changes during the read.
pub fn read_open_file_with_limits(mut file: File, limits: ReadLimits) -> io::Result<PathSnapshot> {
    let mut raw_stat = fstat(&file)?;
    let mut retry_count = 0;
    loop {
        let stat = FileStat::from_stat(&raw_stat);
        if !FileType::from_raw_mode(raw_stat.st_mode).is_file() {
            return Ok(create_untracked_snapshot(
                UntrackedReason::SpecialFile,
                raw_stat,
            ));
        }
        if stat.size > limits.max_file_bytes {
            return Ok(create_untracked_snapshot(
                UntrackedReason::TooLarge,
                raw_stat,
            ));
        }

        let mut bytes = Vec::new();
        let mut hasher = BlobHasher::default();
        let mut crc32 = None;
        let is_buffered = stat.size <= limits.max_buffered_bytes;
        if is_buffered {
            if retry_count > 0 {
                file.rewind()?;
            }
            bytes.reserve_exact(stat.size as usize + 1);
            (&file)
                .take(limits.max_buffered_bytes + 1)
                .read_to_end(&mut bytes)?;
            hasher.update(&bytes);
        } else {
            crc32 = Some(compute_crc32(&file, stat.size, |chunk| {
                hasher.update(chunk)
            })?);
        }

        let initial_stat = mem::replace(&mut raw_stat, fstat(&file)?);
        let is_stable = stat.has_same_metadata(&FileStat::from_stat(&raw_stat));
        let is_truncated = bytes.len() as u64 > limits.max_buffered_bytes;
        if is_stable || retry_count >= MAX_READ_RETRIES && !is_truncated {
            let state = PathState::File {
                mode: get_permission_bits(&initial_stat),
                blob: hasher.finish(),
            };
            let metadata = read_file_metadata(&file, &initial_stat);
            let (content, buffered_file) = if is_buffered {
                (Content::Memory(bytes), Some(file))
            } else {
                (Content::File(file), None)
            };
            return Ok(PathSnapshot {
                state,
                content,
                stat: Some(stat),
                raw_stat: Some(initial_stat),
                buffered_file,
                crc32,
                metadata,
                is_torn: !is_stable,
            });
        }
        retry_count += 1;
    }
}

fn read_entry(entry: &DirectoryEntry, limits: ReadLimits) -> io::Result<PathSnapshot> {
    let raw_stat = entry.read_stat()?;
    match FileType::from_raw_mode(raw_stat.st_mode) {
        FileType::RegularFile => read_open_file_with_limits(entry.open_without_atime()?, limits),
        FileType::Directory => {
            let state = PathState::Directory {
                mode: get_permission_bits(&raw_stat),
            };
            Ok(PathSnapshot::without_content(state, Some(raw_stat)))
        }
        FileType::Symlink => {
            // The racy flag of the stat must be computed before the target is read.
            let mut snapshot = PathSnapshot::without_content(PathState::Absent, Some(raw_stat));
            let target = entry.read_symlink()?;
            snapshot.state = PathState::Symlink {
                blob: BlobRef::from_bytes(&target),
            };
            snapshot.content = Content::Memory(target);
            Ok(snapshot)
        }
        _ => Ok(create_untracked_snapshot(
            UntrackedReason::SpecialFile,
            raw_stat,
        )),
    }
}

/// Returns a snapshot with the state of `fingerprint`, or `None` if the file at `entry` does not match it.
fn verify_entry(
    entry: &DirectoryEntry,
    fingerprint: &FileFingerprint,
) -> io::Result<Option<PathSnapshot>> {
    let raw_stat = entry.read_stat()?;
    let current_stat = FileStat::from_stat(&raw_stat);
    // The file was renamed, which updates its ctime.
    let expected_stat = FileStat {
        ctime: current_stat.ctime,
        ..fingerprint.stat
    };
    let has_same_mode = matches!(fingerprint.state, PathState::File { mode, .. } if mode == get_permission_bits(&raw_stat));
    if !has_same_mode || !expected_stat.has_same_metadata(&current_stat) {
        return Ok(None);
    }

    let file = entry.open_without_atime()?;
    let has_same_crc32 = compute_parallel_crc32(&file, current_stat.size)? == fingerprint.crc32;
    Ok(has_same_crc32.then(|| PathSnapshot {
        content: Content::File(file),
        ..PathSnapshot::without_content(fingerprint.state, Some(raw_stat))
    }))
}

/// Returns the CRC-32 of `file`, and passes each chunk to `visit_chunk`.
fn compute_crc32(
    file: &File,
    file_size: u64,
    mut visit_chunk: impl FnMut(&[u8]),
) -> io::Result<u32> {
    let mut hasher = crc32fast::Hasher::new();
    for_each_chunk(
        file,
        READ_BUFFER_BYTES.min(file_size + 1) as usize,
        |chunk| {
            hasher.update(chunk);
            visit_chunk(chunk);
            io::Result::Ok(())
        },
    )?;
    Ok(hasher.finalize())
}

fn create_untracked_snapshot(reason: UntrackedReason, raw_stat: Stat) -> PathSnapshot {
    PathSnapshot::without_content(PathState::Untracked(reason), Some(raw_stat))
}

fn map_not_found_to_absent(result: io::Result<PathSnapshot>) -> io::Result<PathSnapshot> {
    match result {
        Err(error) if is_not_found(&error) => {
            Ok(PathSnapshot::without_content(PathState::Absent, None))
        }
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn read_buffers_streams_or_skips_file_according_to_limits() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().canonicalize().unwrap().join("file");
        std::fs::write(&path, "12345").unwrap();
        let read_file = |max_file_bytes, max_buffered_bytes| {
            read_snapshot_with_limits(
                &path,
                ReadLimits {
                    max_file_bytes,
                    max_buffered_bytes,
                },
            )
            .unwrap()
        };

        let buffered = read_file(5, 5);
        assert_eq!(buffered.content.as_bytes(), Some(b"12345".as_slice()));

        let streamed = read_file(5, 4);
        assert_eq!(streamed.content.as_bytes(), None);
        assert!(streamed.state == buffered.state);

        assert!(read_file(4, 4).state == PathState::Untracked(UntrackedReason::TooLarge));
    }
}
