//! Conversion between paths and the `file:` URIs of MCP and LSP.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

const ESCAPED_BYTES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~');

/// Returns the path of `uri`, or `None` if it has another scheme or a remote host.
pub fn parse_file_uri(uri: &str) -> Option<PathBuf> {
    let path = uri.strip_prefix("file:")?;
    let path = match path.strip_prefix("//") {
        Some(host_and_path) => host_and_path
            .strip_prefix("localhost")
            .unwrap_or(host_and_path),
        None => path,
    };
    path.starts_with('/')
        .then(|| OsString::from_vec(percent_decode_str(path).collect()).into())
}

/// Returns the `file:` URI of the absolute `path`.
pub fn format_file_uri(path: &Path) -> String {
    format!(
        "file://{}",
        percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_BYTES)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_file_uri_accepts_only_local_absolute_paths() {
        for uri in ["file:///a%20b", "file://localhost/a%20b", "file:/a%20b"] {
            assert_eq!(parse_file_uri(uri), Some("/a b".into()), "{uri}");
        }
        for uri in ["file://host/a", "file:a", "untitled:/a"] {
            assert_eq!(parse_file_uri(uri), None, "{uri}");
        }
    }
}
