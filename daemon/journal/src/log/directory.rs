//! Lists and creates the files in the pack directory.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs::{self, File},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_platform::IoResultExt;

use super::Pack;
use crate::{Corruption, LogOffset, Result};

/// The file name of a compacted pack until it is complete.
pub const TEMP_PACK_NAME: &str = "draft";

/// Opens all packs in `directory`, and returns them by start offset.
///
/// It deletes the remains of an interrupted compaction: the temporary pack, or packs that a compacted pack replaces.
pub fn load_packs(directory: &Path) -> Result<BTreeMap<LogOffset, Arc<Pack>>> {
    // The file is normally absent, and the next compaction overwrites it if it cannot be deleted.
    let _ = fs::remove_file(directory.join(TEMP_PACK_NAME));

    let mut all_packs = Vec::new();
    for entry in fs::read_dir(directory)? {
        all_packs.extend(Pack::open(entry?.path())?);
    }
    all_packs.sort_by_key(|pack| (pack.start_offset, Reverse(pack.compacted_end_offset)));

    let mut packs = BTreeMap::new();
    let mut compacted_end_offset = 0;
    for pack in all_packs {
        if pack.start_offset < compacted_end_offset {
            fs::remove_file(&pack.path).with_path_context("remove", &pack.path)?;
        } else {
            compacted_end_offset = pack.compacted_end_offset.unwrap_or(compacted_end_offset);
            packs.insert(pack.start_offset, Arc::new(pack));
        }
    }
    Ok(packs)
}

/// Creates the file of an empty pack that starts at `start_offset`, and returns its path.
pub fn create_pack_file(directory: &Path, start_offset: LogOffset) -> Result<PathBuf> {
    let path = Pack::build_path(directory, start_offset, None);
    File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(&path)
        .with_path_context("create", &path)?;
    Ok(path)
}

/// Makes the directory entry of the new pack at `path` durable, and opens the pack.
pub fn open_new_pack(directory: &Path, path: PathBuf) -> Result<Arc<Pack>> {
    sync_directory(directory)?;
    open_pack(path)
}

pub fn open_pack(path: PathBuf) -> Result<Arc<Pack>> {
    let pack = Pack::open(path.clone())?.ok_or(Corruption::InvalidPackName { path })?;
    Ok(Arc::new(pack))
}

pub fn sync_directory(directory: &Path) -> Result<()> {
    Ok(File::open(directory)
        .and_then(|file| file.sync_all())
        .with_path_context("sync", directory)?)
}
