//! Determines whether git would commit a settings file, and keeps one out of commits with `info/exclude`.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::Path,
    process::{Command, Stdio},
};

use belay_proto::RequestError;

use crate::Result;

/// The line before each pattern that belay has added.
const EXCLUDE_COMMENT: &str = "# Added by `belay setup`: names paths of this machine";

#[derive(Clone, Copy, PartialEq)]
pub enum GitStatus {
    OutsideRepository,
    /// The file is tracked or a negated pattern includes it, or git cannot tell.
    Committed,
    Ignored,
    Untracked,
}

/// Returns the status of `path`, which need not exist.
pub fn read_git_status(path: &Path) -> GitStatus {
    let Some(work_tree) = path
        .ancestors()
        .skip(1)
        .find(|directory| directory.join(".git").exists())
    else {
        return GitStatus::OutsideRepository;
    };
    let run_query = |arguments: &[&str]| {
        run_git(
            work_tree,
            arguments.iter().map(OsStr::new).chain([path.as_os_str()]),
        )
    };

    if run_query(&["--literal-pathspecs", "ls-files", "--"]).is_none_or(|paths| !paths.is_empty()) {
        GitStatus::Committed
    } else if run_query(&["check-ignore", "--"]).is_some() {
        GitStatus::Ignored
    } else if run_query(&["check-ignore", "--verbose", "--"]).is_some() {
        // Only `--verbose` reports a negated pattern, which takes precedence over `info/exclude`.
        GitStatus::Committed
    } else {
        GitStatus::Untracked
    }
}

/// Adds or removes belay's pattern for `path` in the repository of `work_tree`. Does nothing without a repository.
pub fn set_excluded(work_tree: &Path, path: &Path, is_excluded: bool) -> Result<()> {
    let Ok(relative_path) = path.strip_prefix(work_tree) else {
        return Ok(());
    };
    let Some(output) = run_git(work_tree, ["rev-parse", "--git-path", "info/exclude"])
        .filter(|_| work_tree.join(".git").exists())
    else {
        return Ok(());
    };
    if !is_excluded && is_needed_by_other_work_tree(work_tree, relative_path) {
        return Ok(());
    }

    let exclude_path = work_tree.join(OsStr::from_bytes(output.trim_ascii_end()));
    update_exclude_file(&exclude_path, relative_path, is_excluded)
        .map_err(|error| RequestError::from(error).with_path(&exclude_path))
}

fn update_exclude_file(
    exclude_path: &Path,
    relative_path: &Path,
    is_excluded: bool,
) -> io::Result<()> {
    let mut content = match fs::read(exclude_path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        result => result?,
    };
    let mut entry = format!("{EXCLUDE_COMMENT}\n/").into_bytes();
    for &byte in relative_path.as_os_str().as_bytes() {
        if b"\\*?[ ".contains(&byte) {
            entry.push(b'\\');
        }
        entry.push(byte);
    }
    entry.push(b'\n');

    match content
        .windows(entry.len())
        .position(|window| window == entry)
    {
        Some(offset) if !is_excluded => drop(content.drain(offset..offset + entry.len())),
        None if is_excluded => {
            if content.last().is_some_and(|&byte| byte != b'\n') {
                content.push(b'\n');
            }
            content.extend(entry);
        }
        _ => return Ok(()),
    }
    exclude_path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(exclude_path, content)
}

/// Returns whether another work tree, which shares `info/exclude`, has a file at `relative_path`.
fn is_needed_by_other_work_tree(work_tree: &Path, relative_path: &Path) -> bool {
    run_git(work_tree, ["worktree", "list", "--porcelain", "-z"])
        .unwrap_or_default()
        .split(|&byte| byte == 0)
        .filter_map(|field| field.strip_prefix(b"worktree "))
        .map(|path| Path::new(OsStr::from_bytes(path)))
        .any(|other| other != work_tree && other.join(relative_path).exists())
}

/// Returns the output of git in `work_tree`, or `None` if it fails.
fn run_git(work_tree: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Option<Vec<u8>> {
    let output = Command::new("git")
        .current_dir(work_tree)
        .args(["-c", "core.fsmonitor=false"])
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then_some(output.stdout)
}
