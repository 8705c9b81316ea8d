//! Runs git on one git directory.

use std::{
    env,
    ffi::OsString,
    fmt,
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::Command,
};

use belay_proto::RequestError;

/// The variables that would redirect git to another repository.
const LOCATION_VARIABLES: [&str; 5] = [
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

#[derive(Clone)]
pub struct Git {
    pub git_directory: PathBuf,
    /// Replaces the object directory in `git_directory`.
    pub object_directory: Option<PathBuf>,
    /// A further directory to read objects from.
    pub alternate_directory: Option<PathBuf>,
}

pub struct GitError {
    subcommand: String,
    message: String,
}

pub type GitResult<T> = Result<T, GitError>;

impl Git {
    pub fn new(git_directory: &Path) -> Self {
        Self {
            git_directory: git_directory.into(),
            object_directory: None,
            alternate_directory: None,
        }
    }

    /// Opens an exported snapshot, whose objects are in `source_directory` or in the repository's `object_directory`.
    pub fn from_snapshot(
        git_directory: &Path,
        source_directory: &Path,
        object_directory: &Path,
    ) -> Self {
        Self {
            git_directory: git_directory.into(),
            object_directory: source_directory.exists().then(|| source_directory.into()),
            alternate_directory: Some(object_directory.into()),
        }
    }

    pub fn find_object_directory(&self) -> GitResult<String> {
        self.run_command(&[
            "rev-parse",
            "--path-format=absolute",
            "--git-path",
            "objects",
        ])
    }

    /// Runs git, and returns its output without the final newline. Invalid UTF-8 is replaced.
    pub fn run_command(&self, arguments: &[&str]) -> GitResult<String> {
        Ok(
            String::from_utf8_lossy(&self.run_with_input(arguments, b"")?)
                .trim_end_matches('\n')
                .into(),
        )
    }

    /// Runs git with `input` on stdin, and returns its output. A query that exits with 1 and no message has no output.
    pub fn run_with_input(&self, arguments: &[&str], input: &[u8]) -> GitResult<Vec<u8>> {
        let mut command = create_git_command();
        // No command reads the work tree. Naming one overrides a submodule's relative `core.worktree`.
        command
            .args(["-c", "core.fsmonitor=false"])
            .args(arguments)
            .env("GIT_DIR", &self.git_directory)
            .env("GIT_WORK_TREE", env::temp_dir())
            .current_dir(env::temp_dir());
        command.envs(
            self.object_directory
                .iter()
                .map(|path| ("GIT_OBJECT_DIRECTORY", path)),
        );
        command.envs(
            self.alternate_directory
                .iter()
                .map(|path| ("GIT_ALTERNATE_OBJECT_DIRECTORIES", quote_path(path))),
        );

        run_git_command(command, arguments[0], input)
    }
}

/// Returns a command for git that no inherited variable redirects to another repository.
pub fn create_git_command() -> Command {
    let mut command = Command::new("git");
    for name in LOCATION_VARIABLES {
        command.env_remove(name);
    }
    command
}

/// Runs `command` like [`Git::run_with_input`]. An error names `subcommand`.
pub fn run_git_command(mut command: Command, subcommand: &str, input: &[u8]) -> GitResult<Vec<u8>> {
    let create_error = |message| GitError {
        subcommand: subcommand.into(),
        message,
    };
    let result = tempfile::tempfile().and_then(|mut file| {
        file.write_all(input)?;
        file.rewind()?;
        command.stdin(file).output()
    });
    let output = result.map_err(|error| create_error(error.to_string()))?;
    let is_empty_query = output.status.code() == Some(1) && output.stderr.is_empty();
    if output.status.success() || is_empty_query {
        Ok(output.stdout)
    } else {
        Err(create_error(
            String::from_utf8_lossy(&output.stderr).trim().into(),
        ))
    }
}

impl From<GitError> for RequestError {
    fn from(error: GitError) -> Self {
        Self::invalid_request(error.to_string())
    }
}

impl fmt::Display for GitError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "`git {}` failed: {}",
            self.subcommand, self.message
        )
    }
}

/// Quotes `path` in git's C style, so that a colon in it is not a separator.
fn quote_path(path: &Path) -> OsString {
    let escaped: String = path
        .as_os_str()
        .as_encoded_bytes()
        .iter()
        .map(|byte| format!("\\{byte:03o}"))
        .collect();
    format!("\"{escaped}\"").into()
}
