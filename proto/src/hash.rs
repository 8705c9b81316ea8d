//! Content hashes and their text form.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, Serializer};

/// The SHA-256 of a file's bytes, displayed as `sha256:` and 64 hex digits.
///
/// The journal stores this type, so its binary encoding must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(transparent)]
pub struct ContentHash(pub [u8; 32]);

impl fmt::Display for ContentHash {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("sha256:")?;
        formatter.write_str(const_hex::Buffer::<32>::new().format(&self.0))
    }
}

impl Serialize for ContentHash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

/// A possibly abbreviated [`ContentHash`]: 12 to 64 hex digits, with or without `sha256:`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HashPrefix(String);

impl HashPrefix {
    pub fn matches_hash(&self, hash: &ContentHash) -> bool {
        hash.to_string().starts_with(&self.0)
    }
}

impl FromStr for HashPrefix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lowercase = text.trim().to_ascii_lowercase();
        let digits = lowercase.strip_prefix("sha256:").unwrap_or(&lowercase);
        if (12..=64).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            Ok(Self(format!("sha256:{digits}")))
        } else {
            Err("content_hash must be 12 to 64 hex digits of the file's SHA-256, with or without `sha256:`".into())
        }
    }
}

impl fmt::Display for HashPrefix {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
