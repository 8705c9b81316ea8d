//! A file that exists from the moment a purge drops versions until it has erased their bytes.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use belay_platform::{allow_missing, durability::sync_path};

const MARKER_NAME: &str = "purge-in-progress";

pub struct PurgeMarker {
    state_directory: PathBuf,
}

impl PurgeMarker {
    pub fn new(state_directory: &Path) -> Self {
        Self {
            state_directory: state_directory.into(),
        }
    }

    pub(super) fn exists(&self) -> bool {
        self.get_path().exists()
    }

    /// Creates the marker durably.
    pub(super) fn create_file(&self) -> io::Result<()> {
        fs::write(self.get_path(), "")?;
        sync_path(&self.state_directory)
    }

    pub fn remove_file(&self) -> io::Result<()> {
        allow_missing(fs::remove_file(self.get_path())).map(drop)
    }

    fn get_path(&self) -> PathBuf {
        self.state_directory.join(MARKER_NAME)
    }
}
