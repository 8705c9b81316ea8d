//! Parses the paths in a diff's headers.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

/// The path of a side that does not exist.
pub const NULL_PATH: &str = "/dev/null";

/// Parses the two paths of a `diff --git` line. Returns `None` if they differ and contain spaces,
/// in which case later header lines specify them.
pub fn parse_git_paths(header: &str) -> Option<(PathBuf, PathBuf)> {
    let space_offsets: Vec<usize> = header
        .match_indices(' ')
        .map(|(offset, _)| offset)
        .collect();
    let offset = if space_offsets.len() == 1 {
        space_offsets[0]
    } else {
        space_offsets
            .into_iter()
            .find(|offset| 2 * offset + 1 == header.len())?
    };
    Some(strip_path_prefixes(
        unquote_path(&header[..offset]),
        unquote_path(&header[offset + 1..]),
    ))
}

/// Removes `a/` and `b/`, or any first component that is the only difference between the paths.
pub fn strip_path_prefixes(old: PathBuf, new: PathBuf) -> (PathBuf, PathBuf) {
    let strip_first_component = |path: &Path| path.iter().skip(1).collect::<PathBuf>();
    let has_prefix = |path: &Path, prefix: &str| path.starts_with(prefix) || path == NULL_PATH;
    let differ_only_in_prefix = old != new
        && strip_first_component(&old) == strip_first_component(&new)
        && old.iter().count() > 1;
    if has_prefix(&old, "a") && has_prefix(&new, "b") || differ_only_in_prefix {
        (strip_first_component(&old), strip_first_component(&new))
    } else {
        (old, new)
    }
}

/// Decodes git's C-style quoting.
pub fn unquote_path(name: &str) -> PathBuf {
    let Some(quoted) = name
        .strip_prefix('"')
        .and_then(|name| name.strip_suffix('"'))
    else {
        return name.into();
    };

    let mut bytes = Vec::new();
    let mut rest = quoted;
    while let Some((before, after)) = rest.split_once('\\') {
        let octal = after
            .get(..3)
            .and_then(|digits| u8::from_str_radix(digits, 8).ok())
            .map(|byte| (byte, 3));
        let escaped_byte = after.bytes().next().filter(u8::is_ascii).map(|letter| {
            b"abtnvfr"
                .iter()
                .position(|escape| *escape == letter)
                .map_or(letter, |index| 7 + index as u8)
        });

        let (byte, len) = octal
            .or(escaped_byte.map(|byte| (byte, 1)))
            .unwrap_or((b'\\', 0));
        bytes.extend(before.bytes().chain([byte]));
        rest = &after[len..];
    }
    bytes.extend(rest.bytes());
    OsString::from_vec(bytes).into()
}
