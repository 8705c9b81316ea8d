//! An I/O error that names the failed operation and its path.

use std::{
    io,
    path::{Path, PathBuf},
};

#[derive(Debug, thiserror::Error)]
#[error("cannot {operation} {}: {source}", path.display())]
pub struct IoError {
    pub operation: &'static str,
    pub path: PathBuf,
    pub source: io::Error,
}

/// Converts `NotFound` to `None`.
pub fn allow_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub trait IoResultExt<T> {
    /// Adds the `operation`, as a verb such as "read", and its `path` to an error.
    fn with_path_context(self, operation: &'static str, path: &Path) -> Result<T, IoError>;
}

impl<T, E: Into<io::Error>> IoResultExt<T> for Result<T, E> {
    fn with_path_context(self, operation: &'static str, path: &Path) -> Result<T, IoError> {
        self.map_err(|error| IoError {
            operation,
            path: path.into(),
            source: error.into(),
        })
    }
}
