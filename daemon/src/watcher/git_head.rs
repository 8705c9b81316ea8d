//! Records changes of git's current branch or commit. It only reads `HEAD` and the ref that `HEAD`
//! points to.

use std::path::{Path, PathBuf};

use belay_journal::{FileStat, GitHeadRecord, Journal, JournalError};
use belay_proto::{Timestamp, response::GitHead};

use super::debounce::DirtyPath;
use crate::workspace::{
    git,
    reftable::{self, RefRecord},
};

/// The length of a SHA-256 object ID in hexadecimal digits.
const MAX_COMMIT_ID_LENGTH: usize = 64;

/// The content of the file `HEAD` in a repository that stores its refs in reftables.
const REFTABLE_HEAD: &str = "ref: refs/heads/.invalid";

/// Caches the git head of one workspace.
#[derive(Default)]
pub struct GitHeadTracker {
    /// The files that `last_head` was read from: `HEAD`, then the loose ref and `packed-refs`, or the lists of reftables.
    source_files: Vec<SourceFile>,
    last_head: Option<GitHead>,
}

struct SourceFile {
    path: PathBuf,
    /// The metadata before the file was read. `None` if it did not exist.
    stat: Option<FileStat>,
}

impl GitHeadTracker {
    /// Records the git head of `root` if it has changed. Call it after `dirty_paths` have been
    /// recorded.
    pub fn record_head_change(
        &mut self,
        journal: &Journal,
        root: &Path,
        dirty_paths: &[DirtyPath],
    ) -> Result<(), JournalError> {
        if !self.source_files.is_empty() && self.source_files.iter().all(SourceFile::is_unchanged) {
            return Ok(());
        }

        self.source_files.clear();
        let Some(head) = self.read_head(root) else {
            return Ok(());
        };
        let previous_head = match self.last_head.replace(head.clone()) {
            Some(previous_head) => Some(previous_head),
            None => find_recorded_head(journal, root)?,
        };
        if previous_head.as_ref() == Some(&head) {
            return Ok(());
        }

        let record = GitHeadRecord {
            root: root.into(),
            time: self.estimate_change_time(dirty_paths),
            from: previous_head,
            to: head,
        };
        journal.record_git_head(&journal.pin(), record)
    }

    /// Returns the time at which the head was written if that precedes all of `dirty_paths`, or
    /// else the current time.
    ///
    /// A checkout writes the files before `HEAD`, so its record must follow the change that
    /// contains those files.
    fn estimate_change_time(&self, dirty_paths: &[DirtyPath]) -> Timestamp {
        let head_and_loose_ref = self.source_files.iter().take(2);
        let head_mtime = head_and_loose_ref
            .filter_map(|file| Some(file.stat?.mtime))
            .max();
        let get_ctime = |dirty: &DirtyPath| {
            dirty
                .path
                .ancestors()
                .find_map(read_stat)
                .map(|stat| stat.ctime)
        };

        match head_mtime {
            Some(mtime)
                if dirty_paths
                    .iter()
                    .all(|dirty| get_ctime(dirty) > Some(mtime)) =>
            {
                mtime.min(Timestamp::now())
            }
            _ => Timestamp::now(),
        }
    }

    fn read_head(&mut self, root: &Path) -> Option<GitHead> {
        let directories = git::find_git_directories(git::find_work_tree(root)?)?;
        let mut head = self.read_source_file(directories.git_directory.join("HEAD"))?;
        let has_reftables = head == REFTABLE_HEAD;
        if has_reftables {
            head = self.read_reftable_ref(&directories.git_directory, "HEAD")?;
        }
        let Some(ref_name) = head.strip_prefix("ref: ") else {
            return Some(GitHead {
                branch: None,
                commit: parse_commit_id(&head),
            });
        };

        let commit_id = if has_reftables {
            self.read_reftable_ref(&directories.common_directory, ref_name)
        } else {
            self.read_ref(&directories.common_directory, ref_name)
        };
        Some(GitHead {
            branch: Some(ref_name.trim_start_matches("refs/heads/").into()),
            commit: commit_id.as_deref().and_then(parse_commit_id),
        })
    }

    /// Returns the value of `ref_name` from its loose file, or else from `packed-refs`.
    fn read_ref(&mut self, common_directory: &Path, ref_name: &str) -> Option<String> {
        if let Some(value) = self.read_source_file(common_directory.join(ref_name)) {
            return Some(value);
        }

        let packed_refs = self.read_source_file(common_directory.join("packed-refs"))?;
        let (value, _) = packed_refs
            .lines()
            .filter_map(|line| line.split_once(' '))
            .find(|(_, name)| *name == ref_name)?;
        Some(value.into())
    }

    /// Returns the value of `ref_name` from the newest reftable in `git_directory` that has it.
    fn read_reftable_ref(&mut self, git_directory: &Path, ref_name: &str) -> Option<String> {
        let directory = git_directory.join("reftable");
        for table_name in self
            .read_source_file(directory.join("tables.list"))?
            .lines()
            .rev()
        {
            let path = Some(directory.join(table_name)).filter(|path| path.is_file())?;
            match reftable::find_ref(&std::fs::read(path).ok()?, ref_name) {
                Some(RefRecord::Value(value)) => return Some(value),
                Some(RefRecord::Deleted) => break,
                None => {}
            }
        }
        None
    }

    fn read_source_file(&mut self, path: PathBuf) -> Option<String> {
        let stat = read_stat(&path);
        let content = git::read_trimmed(&path);
        self.source_files.push(SourceFile { path, stat });
        content
    }
}

impl SourceFile {
    fn is_unchanged(&self) -> bool {
        match (self.stat, read_stat(&self.path)) {
            (Some(previous), Some(current)) => previous.proves_unchanged(&current),
            (None, None) => true,
            _ => false,
        }
    }
}

/// Reads the current git head of the work tree that contains `directory`.
pub fn read_git_head(directory: &Path) -> Option<GitHead> {
    GitHeadTracker::default().read_head(directory)
}

/// Returns the last git head that the journal has for `root`.
fn find_recorded_head(journal: &Journal, root: &Path) -> Result<Option<GitHead>, JournalError> {
    for row in journal.list_git_heads() {
        let (_, record) = row?;
        if *record.root == *root {
            return Ok(Some(record.to));
        }
    }
    Ok(None)
}

fn read_stat(path: &Path) -> Option<FileStat> {
    rustix::fs::lstat(path)
        .ok()
        .as_ref()
        .map(FileStat::from_stat)
}

fn parse_commit_id(text: &str) -> Option<String> {
    let is_valid =
        text.len() <= MAX_COMMIT_ID_LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_valid.then(|| text.into())
}
