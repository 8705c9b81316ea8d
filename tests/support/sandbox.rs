//! An isolated state directory and workspace for one test.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::{Tree, read_tree};

pub const BELAY_PATH: &str = env!("CARGO_BIN_EXE_belay");

/// A temporary environment with its own `HOME` and `BELAY_HOME`. Dropping it stops its daemon.
pub struct Sandbox {
    _guard: TempDir,
    /// The parent of `state_directory`, `root` and the user's home directory.
    pub temp_directory: PathBuf,
    /// The value of `BELAY_HOME`.
    pub state_directory: PathBuf,
    /// The workspace root, in which commands run.
    pub root: PathBuf,
}

impl Sandbox {
    /// Creates an unwatched workspace from `(path, content)` pairs.
    ///
    /// Background scans are paused, so writes are recorded only when a command runs, and their
    /// grouping into changes does not depend on timing.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let guard = tempfile::tempdir().unwrap();
        let temp_directory = guard.path().canonicalize().unwrap();
        let sandbox = Self {
            state_directory: temp_directory.join("home"),
            root: temp_directory.join("project"),
            temp_directory,
            _guard: guard,
        };

        fs::create_dir(&sandbox.root).unwrap();
        fs::create_dir_all(sandbox.get_failpoint_directory()).unwrap();
        sandbox.set_failpoint("debounced", "pause");
        for (path, content) in files {
            sandbox.write_file(path, content);
        }
        sandbox
    }

    /// Creates a workspace from `(path, content)` pairs and runs `belay watch` in it.
    pub fn with_watched_files(files: &[(&str, &str)]) -> Self {
        let sandbox = Self::new(files);
        sandbox.run_expecting_success("watch");
        sandbox
    }

    /// Enables the debounced background scans that run in production.
    pub fn with_background_scans(self) -> Self {
        self.clear_failpoint("debounced");
        self
    }

    /// Writes `toml` to `config.toml`.
    pub fn with_config(self, toml: &str) -> Self {
        fs::write(self.state_directory.join("config.toml"), toml).unwrap();
        self
    }

    /// Writes `path`, which is relative to the root, and creates its parent directories.
    pub fn write_file(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read_file(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    /// Returns whether `path` exists, without following a final symlink.
    pub fn path_exists(&self, path: &str) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    pub fn read_tree(&self) -> Tree {
        read_tree(&self.root)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        fs::remove_dir_all(self.get_failpoint_directory()).ok();
        self.build_command(BELAY_PATH)
            .args(["daemon", "stop"])
            .output()
            .ok();
    }
}
