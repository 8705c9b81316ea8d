//! A serializable path that need not be UTF-8.

use std::{
    ffi::OsString,
    fmt,
    ops::Deref,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A path that is serialized as raw bytes. In JSON, invalid UTF-8 becomes U+FFFD.
///
/// The journal stores this type, so its binary encoding must not change.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FsPath(pub PathBuf);

impl FsPath {
    /// Joins this path to `directory` and resolves `..` lexically, without file system access.
    pub fn resolve_against(&self, directory: &Path) -> PathBuf {
        let mut path = directory.to_owned();
        for component in self.components() {
            if component == Component::ParentDir {
                path.pop();
            } else {
                path.push(component);
            }
        }
        path
    }
}

impl Deref for FsPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl<P: Into<PathBuf>> From<P> for FsPath {
    fn from(path: P) -> Self {
        Self(path.into())
    }
}

impl fmt::Display for FsPath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.display().fmt(formatter)
    }
}

impl Serialize for FsPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_bytes(self.0.as_os_str().as_bytes())
        }
    }
}

impl<'de> Deserialize<'de> for FsPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_bytes::deserialize(deserializer).map(|bytes| Self(OsString::from_vec(bytes).into()))
    }
}
