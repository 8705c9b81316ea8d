//! The `format` file, which contains the journal's format version.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use belay_platform::{IoResultExt, failpoint::evaluate_failpoint};
use belay_proto::Timestamp;

use crate::{FileStat, JournalError, Result};

/// The version of all stored data. Format 2 only appends to the types of format 1, so format 1 is a subset of it.
pub const FORMAT_VERSION: u8 = 2;
const FORMAT_FILE_NAME: &str = "format";

/// Returns the format version of the journal in `directory`, or `None` if there is no journal. Modifies nothing.
///
/// Fails with [`JournalError::UnsupportedFormat`] if this release cannot read that version.
pub fn check_format_version(directory: &Path) -> Result<Option<u8>> {
    let path = directory.join(FORMAT_FILE_NAME);
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        result => result.with_path_context("read", &path)?,
    };

    match (text.trim(), text.trim().parse()) {
        ("", _) => Ok(None),
        (_, Ok(version @ 1..=FORMAT_VERSION)) => Ok(Some(version)),
        (version, _) => Err(JournalError::UnsupportedFormat {
            directory: directory.into(),
            found_version: version.into(),
        }),
    }
}

/// Durably sets the format version of the journal in `directory` to [`FORMAT_VERSION`]. Call it before any append.
///
/// Only one byte changes, so the migration is atomic and needs no free space. A current file is synced too, because a
/// crash can have interrupted its migration before the sync.
pub fn migrate_format_file(directory: &Path) -> Result<()> {
    let path = directory.join(FORMAT_FILE_NAME);
    let is_current = check_format_version(directory)? == Some(FORMAT_VERSION);
    let migrate_file = || {
        let file = File::options().write(true).open(&path)?;
        if !is_current {
            evaluate_failpoint("before-migration")?;
            file.write_all_at(format!("{FORMAT_VERSION}\n").as_bytes(), 0)?;
            evaluate_failpoint("after-migration")?;
        }
        file.sync_all()
    };
    Ok(migrate_file().with_path_context("migrate", &path)?)
}

/// Returns when the journal in `directory` was created or migrated, which is the last write to its `format` file.
pub fn read_migration_time(directory: &Path) -> Result<Timestamp> {
    let path = directory.join(FORMAT_FILE_NAME);
    let stat = rustix::fs::stat(&path).with_path_context("read", &path)?;
    Ok(FileStat::from_stat(&stat).mtime)
}

/// Creates `directory` and its `format` file, and syncs the file and the two enclosing directories.
pub fn create_format_file(directory: &Path) -> Result<()> {
    let path = directory.join(FORMAT_FILE_NAME);
    fs::create_dir_all(directory)
        .and_then(|()| fs::write(&path, format!("{FORMAT_VERSION}\n")))
        .with_path_context("create", &path)?;

    for ancestor in directory.ancestors().skip(1).take(2) {
        File::open(ancestor)?.sync_all()?;
    }
    Ok(File::open(&path)?.sync_all()?)
}
