//! Opens a batch of files and starts reading them from disk concurrently.

use std::{fs::File, path::Path};

use belay_platform::directory_entry::DirectoryEntry;

/// After this many consecutive files in the page cache, the rest of the batch is assumed to be cached.
const CACHE_PROBE_COUNT: usize = 8;

/// Opens each regular file in `paths`, and starts readahead for those that are not in the page cache.
///
/// The result has one item for each item of `paths`. It is `None` if the path is `None` or cannot be opened; a
/// subsequent [`super::read_snapshot_with_limits`] reports the cause.
pub fn open_with_readahead<'a>(paths: impl Iterator<Item = Option<&'a Path>>) -> Vec<Option<File>> {
    let mut previous_entry: Option<DirectoryEntry> = None;
    let mut cached_count = 0;
    let mut open_file = |path: &'a Path| {
        let entry = match &previous_entry {
            Some(previous_entry) => previous_entry.open_sibling(path),
            None => DirectoryEntry::open_parent(path),
        };
        let file = previous_entry
            .insert(entry.ok()?)
            .open_without_atime()
            .ok()?;
        if cached_count < CACHE_PROBE_COUNT {
            cached_count = if start_readahead(&file) {
                0
            } else {
                cached_count + 1
            };
        }
        Some(file)
    };
    paths.map(|path| open_file(path?)).collect()
}

/// Starts readahead unless the start of `file` is cached, and returns whether it did.
///
/// The cache probe costs a tenth of the `fadvise` call.
#[cfg(target_os = "linux")]
fn start_readahead(file: &File) -> bool {
    use rustix::{
        fs::{Advice, fadvise},
        io::{ReadWriteFlags, preadv2},
    };

    let is_cached = preadv2(
        file,
        &mut [std::io::IoSliceMut::new(&mut [0])],
        0,
        ReadWriteFlags::NOWAIT,
    )
    .is_ok();
    if !is_cached {
        // Readahead is only an optimization, so a failure is ignored.
        _ = fadvise(
            file,
            0,
            super::limits::READ_BUFFER_BYTES.try_into().ok(),
            Advice::WillNeed,
        );
    }
    !is_cached
}

#[cfg(not(target_os = "linux"))]
fn start_readahead(_file: &File) -> bool {
    false
}
