//! The description of one snapshot. It is stored as JSON.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The length of a loose SHA-1 object's file name.
const MIN_OBJECT_NAME_LENGTH: usize = 38;

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    /// All but the objects. A directory precedes its children.
    pub entries: BTreeMap<RelativePath, Entry>,
    /// The key of the blob that lists the objects' paths. Many snapshots share one.
    pub object_list: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub mode: u32,
    pub content: Content,
}

/// The strings are blob keys.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Directory,
    File(String),
    Symlink(String),
}

/// A path in the common directory. Each byte is serialized as one character, since a ref's name need not be UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RelativePath(pub PathBuf);

impl Entry {
    pub fn get_blob_key(&self) -> Option<&str> {
        match &self.content {
            Content::Directory => None,
            Content::File(key) | Content::Symlink(key) => Some(key),
        }
    }
}

impl Serialize for RelativePath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(
            &self
                .0
                .as_os_str()
                .as_encoded_bytes()
                .iter()
                .copied()
                .map(char::from)
                .collect::<String>(),
        )
    }
}

impl<'de> Deserialize<'de> for RelativePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = String::deserialize(deserializer)?
            .chars()
            .map(|character| character as u8)
            .collect();
        Ok(Self(OsString::from_vec(bytes).into()))
    }
}

/// Returns whether the file at `path` is named by its content: a loose object, a part of a pack, or an LFS object.
pub fn is_object_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let has_hash = name
        .split(|byte| !byte.is_ascii_hexdigit())
        .any(|digits| digits.len() >= MIN_OBJECT_NAME_LENGTH);
    has_hash && path.iter().any(|name| name == "objects") && !path.iter().any(|name| name == "refs")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_object_file_rejects_mutable_files() {
        let hash = "a".repeat(40);
        for (path, expected) in [
            (format!("objects/pack/pack-{hash}.idx"), true),
            (format!("modules/a/objects/aa/{}", &hash[2..]), true),
            (format!("refs/heads/objects/{hash}"), false),
            ("objects/info/alternates".into(), false),
        ] {
            assert_eq!(is_object_file(path.as_ref()), expected, "{path}");
        }
    }

    #[test]
    fn relative_path_preserves_invalid_utf8() {
        let path = RelativePath(OsString::from_vec(b"refs/heads/\xff\xc3\xa9".into()).into());
        assert_eq!(
            serde_json::from_str::<RelativePath>(&serde_json::to_string(&path).unwrap()).unwrap(),
            path
        );
    }
}
