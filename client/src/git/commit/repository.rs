//! Runs git in the caller's work tree, with the user's configuration.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use belay_proto::{ErrorCode, FsPath, RequestError, Timestamp};

use crate::{
    Result,
    git::command::{create_git_command, run_git_command},
};

/// The entries of a git directory that mark an unfinished operation, and its command.
const OPERATION_MARKERS: [(&str, &str); 6] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick"),
];

#[derive(Clone)]
pub struct Repository {
    pub work_tree: PathBuf,
    pub git_directory: PathBuf,
    pub index_path: PathBuf,
}

impl Repository {
    /// Opens the repository that contains `directory`.
    pub fn open_enclosing(directory: &Path) -> Result<Self> {
        let query_path = |option| -> Result<PathBuf> {
            let mut command = create_git_command();
            command.args(["rev-parse", option]).current_dir(directory);
            let mut output = run_git_command(command, "rev-parse", b"")?;
            output.pop();
            Ok(OsString::from_vec(output).into())
        };
        let git_directory = query_path("--absolute-git-dir")?;
        Ok(Self {
            work_tree: query_path("--show-toplevel")?,
            index_path: git_directory.join("index"),
            git_directory,
        })
    }

    /// Returns a command for `arguments`, which start with the subcommand.
    pub fn build_command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = create_git_command();
        command
            .args(arguments)
            .current_dir(&self.work_tree)
            .env("GIT_INDEX_FILE", &self.index_path);
        command
    }

    pub fn run_with_input(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        Ok(run_git_command(
            self.build_command(arguments),
            &arguments[0].as_ref().to_string_lossy(),
            input,
        )?)
    }

    /// Runs git, and returns its trimmed output.
    pub fn run_command(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        Ok(
            String::from_utf8_lossy(&self.run_with_input(arguments, b"")?)
                .trim()
                .into(),
        )
    }

    /// Returns `None` before the first commit.
    pub fn find_head(&self) -> Result<Option<String>> {
        Ok(
            Some(self.run_command(&["rev-parse", "--quiet", "--verify", "HEAD"])?)
                .filter(|id| !id.is_empty()),
        )
    }

    /// Returns when `HEAD` last moved. The reflog's modification time is more precise than a commit's time.
    pub fn get_head_time(&self) -> Result<Timestamp> {
        let time = match self.git_directory.join("logs/HEAD").metadata() {
            Ok(metadata) => metadata.modified()?,
            Err(_) => {
                let seconds = self.run_command(&[
                    "log",
                    "-1",
                    "--no-show-signature",
                    "--format=%ct",
                    "HEAD",
                    "--",
                ])?;
                std::time::UNIX_EPOCH + Duration::from_secs(seconds.parse().unwrap_or(0) + 1)
            }
        };
        Ok(jiff::Timestamp::try_from(time).unwrap_or_default().into())
    }

    /// Fails during a merge, a rebase, a cherry-pick or a revert, and if the index is locked or has conflicts.
    pub fn ensure_idle(&self) -> Result<()> {
        let build_error = |message: String| RequestError::new(ErrorCode::Conflict, message);
        if let Some((_, operation)) = OPERATION_MARKERS
            .iter()
            .find(|(name, _)| self.git_directory.join(name).exists())
        {
            return Err(
                build_error(format!("a {operation} is in progress")).with_suggestion(format!(
                    "Finish it with `git {operation} --continue`, or run `git {operation} --abort`."
                )),
            );
        }
        let lock_path = self.index_path.with_extension("lock");
        if lock_path.exists() {
            return Err(
                build_error("another git process has locked the index".into()).with_path(lock_path),
            );
        }
        if !self.run_command(&["ls-files", "--unmerged"])?.is_empty() {
            return Err(build_error("the index has unmerged files".into())
                .with_suggestion("Resolve the conflicts that `git status` lists."));
        }
        Ok(())
    }

    /// Lists the files that are staged, modified or untracked, and not ignored.
    pub fn list_dirty_paths(&self) -> Result<Vec<FsPath>> {
        let mut command = self.build_command(&[
            "status",
            "--porcelain",
            "-z",
            "--untracked-files=all",
            "--no-renames",
            "--ignore-submodules",
        ]);
        command.env("GIT_OPTIONAL_LOCKS", "0");
        let output = run_git_command(command, "status", b"")?;
        Ok(split_records(&output)
            .map(|record| parse_path(&record["XY ".len()..]))
            .collect())
    }
}

/// Splits the output of a command with `-z`.
pub fn split_records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output
        .split_inclusive(|byte| *byte == 0)
        .map(|record| &record[..record.len() - 1])
}

pub fn parse_path(bytes: &[u8]) -> FsPath {
    OsStr::from_bytes(bytes).into()
}

/// Formats `paths` as the input of a command with `-z --stdin`.
pub fn join_paths<'a>(paths: impl IntoIterator<Item = &'a FsPath>) -> Vec<u8> {
    paths
        .into_iter()
        .flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0]))
        .collect()
}
