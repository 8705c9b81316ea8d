//! Parsing of `--only PATH[:LINE]`.

use std::{
    ffi::OsStr,
    num::NonZeroUsize,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use belay_proto::{FsPath, write::HunkLocation};
use itertools::{Either, Itertools};

/// Splits `arguments`, which are relative to `directory`, into whole paths and hunks.
pub fn split_path_filter(
    arguments: &[PathBuf],
    directory: &Path,
) -> (Vec<FsPath>, Vec<HunkLocation>) {
    arguments
        .iter()
        .partition_map(|argument| match parse_hunk_location(argument, directory) {
            Some(location) => Either::Right(location),
            None => Either::Left(FsPath::from(argument)),
        })
}

/// Parses `PATH:LINE`. Returns `None` if `argument` as a whole exists, or if PATH is no file and so has no lines.
fn parse_hunk_location(argument: &Path, directory: &Path) -> Option<HunkLocation> {
    let bytes = argument.as_os_str().as_bytes();
    let colon_index = bytes.iter().rposition(|byte| *byte == b':')?;
    let line: NonZeroUsize = str::from_utf8(&bytes[colon_index + 1..])
        .ok()?
        .parse()
        .ok()?;
    let path = Path::new(OsStr::from_bytes(&bytes[..colon_index]));
    let is_hunk =
        directory.join(argument).symlink_metadata().is_err() && directory.join(path).is_file();
    is_hunk.then(|| HunkLocation {
        path: path.into(),
        line: line.get(),
    })
}
