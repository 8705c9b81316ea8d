//! Detects that a path no longer refers to the file that the daemon opened.

use std::{fs::Metadata, os::unix::fs::MetadataExt};

#[derive(Clone, Copy, PartialEq)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl From<&Metadata> for FileId {
    fn from(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        }
    }
}
