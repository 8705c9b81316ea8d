//! Git object ids of file contents, as in the `index` line of a diff.

use sha1::{Digest, Sha1};
use sha2::Sha256;

/// The length of git's shortest abbreviation.
const MIN_ID_DIGITS: usize = 4;
const SHA1_DIGITS: usize = 40;

/// A complete or abbreviated object id in hexadecimal.
#[derive(Debug, PartialEq)]
pub struct GitObjectId(String);

impl GitObjectId {
    /// Parses the old and new id from the text after `index`.
    pub(crate) fn parse_pair(index_line: &str) -> Option<(Self, Self)> {
        let parse_id = |hex: &str| {
            (hex.len() >= MIN_ID_DIGITS && hex.bytes().all(|digit| digit.is_ascii_hexdigit()))
                .then(|| Self(hex.to_lowercase()))
        };
        let (old, new) = index_line.split(' ').next()?.split_once("..")?;
        parse_id(old).zip(parse_id(new))
    }

    /// Returns whether the id is all zeros, which denotes a missing file.
    pub(crate) fn is_null(&self) -> bool {
        self.0.bytes().all(|digit| digit == b'0')
    }

    /// Returns whether this is the id of `bytes`. An abbreviated id may be SHA-1 or SHA-256.
    pub(crate) fn matches_content(&self, bytes: &[u8]) -> bool {
        self.0.len() <= SHA1_DIGITS && compute_object_id::<Sha1>(bytes).starts_with(&self.0)
            || self.0.len() != SHA1_DIGITS
                && compute_object_id::<Sha256>(bytes).starts_with(&self.0)
    }

    /// Like `matches_content`, and also accepts the id of the text with CRLF converted to LF, as
    /// git may store it.
    pub fn matches_text(&self, bytes: &[u8]) -> bool {
        let matches_with_lf = |text: &str| {
            text.contains("\r\n") && self.matches_content(text.replace("\r\n", "\n").as_bytes())
        };
        self.matches_content(bytes) || str::from_utf8(bytes).is_ok_and(matches_with_lf)
    }
}

/// Formats the `index` line without mode and terminator. Git requires complete ids for a binary
/// patch.
pub fn format_index_line(old: Option<&[u8]>, new: Option<&[u8]>) -> String {
    let [old, new] =
        [old, new].map(|side| side.map_or("0".repeat(SHA1_DIGITS), compute_object_id::<Sha1>));
    format!("index {old}..{new}")
}

fn compute_object_id<Hash: Digest>(bytes: &[u8]) -> String {
    let digest = Hash::new()
        .chain_update(format!("blob {}\0", bytes.len()))
        .chain_update(bytes)
        .finalize();
    const_hex::encode(digest)
}
