//! Classifies paths by name or marker file: regenerable output, logs, and the temporary files of
//! other programs.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

const REGENERABLE_DIRECTORIES: [&str; 20] = [
    "node_modules",
    "bower_components",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".angular",
    ".dart_tool",
    ".pnpm-store",
    ".zig-cache",
    ".stack-work",
    "CMakeFiles",
];
/// A directory that contains one of these files is a cache or a virtual environment.
const REGENERABLE_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const REGENERABLE_SUFFIXES: [&str; 6] =
    [".pyc", ".pyo", ".o", ".class", ".tsbuildinfo", ".DS_Store"];
pub const WAL_SUFFIX: &str = "-wal";
pub const SHM_SUFFIX: &str = "-shm";
pub const JOURNAL_SUFFIX: &str = "-journal";
pub const DATABASE_SIDECAR_SUFFIXES: [&str; 3] = [WAL_SUFFIX, SHM_SUFFIX, JOURNAL_SUFFIX];

/// Returns whether a build or a package manager regenerates `directory`. Reads its marker files
/// from disk.
pub fn is_regenerable_directory(directory: &Path) -> bool {
    directory
        .file_name()
        .is_some_and(is_regenerable_directory_name)
        || REGENERABLE_MARKERS
            .iter()
            .any(|marker| directory.join(marker).exists())
}

/// Returns whether `relative_path` below `root` is compiler output or lies in a regenerable directory.
pub fn is_regenerable_path(root: &Path, relative_path: &Path) -> bool {
    has_regenerable_name(relative_path)
        || relative_path
            .ancestors()
            .any(|path| !path.is_empty() && is_regenerable_directory(&root.join(path)))
}

/// Returns whether a file called `name` marks its directory as regenerable.
pub fn is_regenerable_marker(name: &OsStr) -> bool {
    REGENERABLE_MARKERS.iter().any(|marker| name == *marker)
}

/// Returns whether `relative_path` is compiler output or lies in a regenerable directory, by its
/// name alone.
pub fn has_regenerable_name(relative_path: &Path) -> bool {
    relative_path.iter().any(is_regenerable_directory_name)
        || has_suffix(relative_path, &REGENERABLE_SUFFIXES)
}

/// Matches `app.log`, the rotated `app.log.1`, `nohup.out`, and the files directly in `log/` or
/// `logs/` that have no extension or `.txt`, `.out`, `.err` or `.jsonl`.
pub fn has_log_name(relative_path: &Path) -> bool {
    let name = relative_path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let name = name
        .trim_end_matches(|character: char| character.is_ascii_digit() || ".-".contains(character));
    let directory_name = relative_path
        .parent()
        .and_then(Path::file_name)
        .unwrap_or_default();
    let has_log_extension = name
        .rsplit_once('.')
        .is_none_or(|(_, extension)| ["txt", "out", "err", "jsonl"].contains(&extension));
    name.ends_with(".log")
        || name == "nohup.out"
        || (directory_name == "log" || directory_name == "logs") && has_log_extension
}

/// Matches the swap, lock and backup files that an editor creates and deletes around each save.
pub fn is_editor_temp_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_vim_file = name.starts_with('.') && has_suffix(path, &[".swp", ".swo", ".swx"]);
    let is_emacs_file = name.starts_with(".#") || name.starts_with('#') && name.ends_with('#');
    is_vim_file
        || is_emacs_file
        || has_suffix(path, &["~", ".crswap", "___jb_tmp___", "___jb_old___"])
}

/// Matches the files that a running program deletes as part of its normal operation.
pub fn is_runtime_file(path: &Path) -> bool {
    has_suffix(path, &[".pid", ".lock", ".tmp"]) || has_suffix(path, &DATABASE_SIDECAR_SUFFIXES)
}

/// Returns the SQLite database that `path` belongs to, if `path` is named like its write-ahead log
/// or journal.
pub fn get_sidecar_database(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    DATABASE_SIDECAR_SUFFIXES
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
        .map(|name| path.with_file_name(name))
}

/// Returns the path of the sidecar file of `database` that has `suffix`.
pub fn get_sidecar_path(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

fn is_regenerable_directory_name(name: &OsStr) -> bool {
    REGENERABLE_DIRECTORIES.iter().any(|known| name == *known)
}

fn has_suffix(path: &Path, suffixes: &[&str]) -> bool {
    suffixes.iter().any(|suffix| {
        path.as_os_str()
            .as_encoded_bytes()
            .ends_with(suffix.as_bytes())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn has_log_name_matches_rotated_logs_but_not_source_files() {
        for name in [
            "app.log",
            "app.log.1",
            "app.log.2027-01-06",
            "nohup.out",
            "var/logs/access",
        ] {
            assert!(has_log_name(name.as_ref()), "{name}");
        }
        for name in ["log.rs", "catalog", "CHANGELOG.md", "src/log/mod.rs"] {
            assert!(!has_log_name(name.as_ref()), "{name}");
        }
    }

    #[test]
    fn get_sidecar_database_strips_sidecar_suffix() {
        assert_eq!(
            get_sidecar_database("a/app.db-wal".as_ref()),
            Some("a/app.db".into())
        );
        assert_eq!(get_sidecar_database("a/app.db".as_ref()), None);
    }
}
