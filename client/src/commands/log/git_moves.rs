//! Determines which changes a move of git's `HEAD` caused.

use std::{
    collections::HashSet,
    env,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use belay_proto::response::{ChangeKind, GitHeadChange, LogEntry};

use crate::git::command::Git;

/// The longest time between two changes of one checkout, or between its last change and the move.
const MAX_CHANGE_INTERVAL: Duration = Duration::from_secs(5);
const MAX_REFLOG_ENTRIES: &str = "--max-count=1000";

/// Returns how many of the first `changes`, which precede `head_change` and are newest first, git made for that move.
///
/// These are the saves just before the move whose listed files all differ between its two commits.
pub fn count_caused_changes(head_change: &GitHeadChange, changes: &[LogEntry]) -> usize {
    let mut later_time = head_change.time;
    let candidate_count = changes
        .iter()
        .take_while(|change| {
            let interval = later_time.duration_since(change.time);
            later_time = change.time;
            change.kind == ChangeKind::Save
                && change.turn.is_none()
                && interval <= MAX_CHANGE_INTERVAL
        })
        .count();
    if candidate_count > 0
        && let Ok(directory) = env::current_dir()
        && let Some(paths) = list_written_paths(head_change, &directory)
    {
        let is_caused = |change: &&LogEntry| {
            change
                .files
                .iter()
                .all(|file| paths.contains(&file.path.resolve_against(&directory)))
        };
        return changes[..candidate_count]
            .iter()
            .take_while(is_caused)
            .count();
    }
    0
}

/// Returns the absolute paths that `head_change` wrote in the repository that contains `directory`.
///
/// Returns `None` if it wrote none, as for a new commit, or if git fails. The log then lists the changes separately.
fn list_written_paths(head_change: &GitHeadChange, directory: &Path) -> Option<HashSet<PathBuf>> {
    let GitHeadChange { from, to, .. } = head_change;
    let (old_commit, new_commit) = from.commit.as_deref().zip(to.commit.as_deref())?;
    let work_tree = directory
        .ancestors()
        .find(|ancestor| ancestor.join(".git").exists())?;
    let git = Git::new(&work_tree.join(".git"));
    if old_commit == new_commit || from.branch == to.branch && is_new_commit(&git, head_change)? {
        return None;
    }
    let arguments = [
        "diff-tree",
        "-r",
        "-t",
        "-z",
        "--name-only",
        old_commit,
        new_commit,
        "--",
    ];
    let output = git.run_with_input(&arguments, b"").ok()?;
    Some(
        output
            .split(|byte| *byte == 0)
            .map(|path| work_tree.join(OsStr::from_bytes(path)))
            .collect(),
    )
}

/// Returns whether the reflog attributes `head_change` to `git commit`, or `None` if it has no entry for it.
fn is_new_commit(git: &Git, head_change: &GitHeadChange) -> Option<bool> {
    let read_reflog = |name: &str| {
        let arguments = [
            "log",
            "--walk-reflogs",
            "--no-show-signature",
            MAX_REFLOG_ENTRIES,
            "--date=unix",
            "--format=%H %gd %gs",
            name,
            "--",
        ];
        git.run_command(&arguments).ok()
    };
    let GitHeadChange { to, time, .. } = head_change;
    let branch_reflog = to
        .branch
        .as_ref()
        .and_then(|branch| read_reflog(&format!("refs/heads/{branch}")));
    branch_reflog
        .or_else(|| read_reflog("HEAD"))?
        .lines()
        .find_map(|line| {
            let (_, entry) = line.strip_prefix(to.commit.as_deref()?)?.split_once("@{")?;
            let (seconds, subject) = entry.split_once("} ")?;
            // The recorded time can be a file's modification time, which lags the clock by a tick.
            (seconds.parse::<i64>().ok()? <= time.to_jiff().as_second() + 1)
                .then(|| subject.starts_with("commit"))
        })
}
