//! A generation: the sled database with the rows that were written after one snapshot.
//!
//! sled is consistent after a process crash, but its `flush` does not survive a power failure. A marker file therefore
//! records either that the files were synced, or which page cache has their unsynced writes.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use belay_platform::{IoResultExt, panics::catch_panic, writeback::read_page_cache_id};
use sled::IVec;
use walkdir::WalkDir;

use super::{
    SCHEMA_VERSION,
    key_range::{Direction, KeyRange},
};
use crate::{Corruption, Result, journal::measure_directory};

/// sled measures a page by its size on disk. In memory the page takes several times as much.
const CACHE_BYTES: u64 = 4 << 20;
const MARKER_FILE_NAME: &str = "marker";
const SYNCED_STATE: &str = "synced";
const SLED_LOCK_FILE_NAME: &str = "db";

/// A value, or `None` for a tombstone, which hides the row in older layers.
pub type LayerValue = Option<IVec>;

pub struct Generation {
    pub number: u64,
    pub directory: PathBuf,
    database: sled::Db,
}

impl Generation {
    /// Creates the generation with `number` in `index_directory`, and replaces an existing one.
    pub fn create(index_directory: &Path, number: u64) -> Result<Self> {
        let directory = build_directory_path(index_directory, number);
        match fs::remove_dir_all(&directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            result => result.with_path_context("remove", &directory)?,
        }
        let generation = Self::open_database(directory, number)?;
        mark_in_use(&generation.directory)?;
        Ok(generation)
    }

    /// Opens the generation with `number`. Returns `None` if it is missing, or can have lost unsynced writes.
    pub fn open(index_directory: &Path, number: u64) -> Result<Option<Self>> {
        let directory = build_directory_path(index_directory, number);
        let marker = fs::read_to_string(directory.join(MARKER_FILE_NAME)).unwrap_or_default();
        if marker == format_marker(SYNCED_STATE) {
            mark_in_use(&directory)?.sync_all()?;
        } else if read_page_cache_id(&directory).is_none_or(|id| marker != format_marker(&id)) {
            return Ok(None);
        }

        // An exiting daemon releases its locks in no fixed order, and sled does not wait for its own lock.
        File::open(directory.join(SLED_LOCK_FILE_NAME))?.lock()?;

        // sled can panic on corrupt files.
        catch_panic(|| Self::open_database(directory, number))
            .map_err(|_| Corruption::UnreadableIndex)?
            .map(Some)
    }

    /// Returns `None` if this generation has no row and no tombstone for `key`.
    pub fn get_value(&self, key: &[u8]) -> Result<Option<LayerValue>> {
        Ok(self.database.get(key)?.map(decode_layer_value))
    }

    pub fn scan_rows(
        &self,
        range: KeyRange,
        direction: Direction,
    ) -> impl Iterator<Item = Result<(IVec, LayerValue)>> + use<> {
        let mut rows = self.database.range(range);
        std::iter::from_fn(move || direction.take_next(&mut rows)).map(|row| {
            let (key, value) = row?;
            Ok((key, decode_layer_value(value)))
        })
    }

    /// Stores `value` with a trailing byte, or a tombstone as an empty value.
    pub fn write_row(&self, key: &[u8], value: Option<Vec<u8>>) -> Result<()> {
        let stored_value = value.map_or_default(|mut value| {
            value.push(0);
            value
        });
        self.database.insert(key, stored_value)?;
        Ok(())
    }

    /// Writes all rows to the files, after which they survive a process crash.
    pub fn flush_rows(&self) -> Result<()> {
        self.database.flush()?;
        Ok(())
    }

    /// Makes all rows durable. No row may be written afterwards.
    pub fn close(&self) -> Result<()> {
        self.flush_rows()?;
        for entry in WalkDir::new(&self.directory) {
            File::open(entry.map_err(io::Error::other)?.path())?.sync_all()?;
        }
        let marker_path = self.directory.join(MARKER_FILE_NAME);
        Ok(fs::write(marker_path, format_marker(SYNCED_STATE))?)
    }

    /// Prevents [`Generation::open`] from opening this generation, unless it is closed first.
    pub fn remove_marker(&self) -> Result<()> {
        let marker_path = self.directory.join(MARKER_FILE_NAME);
        Ok(fs::write(&marker_path, "").with_path_context("write", &marker_path)?)
    }

    pub fn get_disk_usage(&self) -> u64 {
        measure_directory(&self.directory)
    }

    fn open_database(directory: PathBuf, number: u64) -> Result<Self> {
        let database = sled::Config::new()
            .path(&directory)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(None)
            .open()?;
        Ok(Self {
            number,
            directory,
            database,
        })
    }
}

fn build_directory_path(index_directory: &Path, number: u64) -> PathBuf {
    index_directory.join(format!("generation-{number}"))
}

/// Records that `directory` is valid only with the current page cache, and returns the marker file.
fn mark_in_use(directory: &Path) -> Result<File> {
    let marker_path = directory.join(MARKER_FILE_NAME);
    let marker = format_marker(&read_page_cache_id(directory).unwrap_or_default());
    fs::write(&marker_path, marker).with_path_context("write", &marker_path)?;
    Ok(File::open(marker_path)?)
}

fn format_marker(state: &str) -> String {
    format!("{SCHEMA_VERSION} {state}\n")
}

fn decode_layer_value(stored_value: IVec) -> LayerValue {
    stored_value.split_last().map(|(_, value)| value.into())
}
