//! The location of a version's content.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Seek, Write},
};

use belay_journal::{BlobReader, JournalError, PathState};

/// Where the content of a file, or the target of a symlink, can be read.
pub enum Content {
    /// The complete content. It is empty for a directory or an absent path.
    Memory(Vec<u8>),
    /// An open file that holds the content.
    File(File),
    /// The content is not loaded. It must be read from the journal.
    Stored,
}

impl Content {
    /// Returns the content, or `None` if it is not in memory.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Memory(bytes) => Some(bytes),
            Self::File(_) | Self::Stored => None,
        }
    }

    /// Returns the content from memory, or else loads the blob of `state` from the journal.
    pub fn load_bytes(
        &self,
        reader: &mut BlobReader,
        state: &PathState,
    ) -> Result<Cow<'_, [u8]>, JournalError> {
        match self.as_bytes() {
            Some(bytes) => Ok(bytes.into()),
            None => reader.load_content(state).map(Cow::Owned),
        }
    }

    /// Writes the content to `destination`. Fails if it is only in the journal.
    pub fn copy_to(&self, destination: &mut File) -> io::Result<()> {
        match self {
            Self::Memory(bytes) => destination.write_all(bytes),
            Self::File(file) => {
                let mut source: &File = file;
                source.rewind()?;
                io::copy(&mut source, destination).map(drop)
            }
            Self::Stored => Err(io::ErrorKind::InvalidInput.into()),
        }
    }

    pub fn as_file(&self) -> Option<&File> {
        match self {
            Self::File(file) => Some(file),
            Self::Memory(_) | Self::Stored => None,
        }
    }
}
