//! Finds the paths that a shell command visibly removes or writes, without executing any part of it.
//!
//! Both branches of a condition count. A word that depends on a program's output yields no target.

mod arguments;
mod expansion;
mod find;
mod interpreter;
mod programs;
#[cfg(test)]
mod tests;
mod write_set;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Instant,
};

use self::interpreter::Interpreter;
pub use self::{find::FindFilter, write_set::WritablePath};

/// The read-only queries that globs and copies need.
pub trait FileSystem {
    /// Returns the entry names of `directory`, or none if it cannot be read.
    fn list_names(&self, directory: &Path) -> Vec<String>;
    /// Follows symlinks.
    fn is_directory(&self, path: &Path) -> bool;
}

/// A path that a command modifies.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// Absolute, but it can contain symlinks and `..`.
    pub path: PathBuf,
    pub selection: Selection,
    /// False if the previous content survives, as in an append or at the source of a move.
    pub is_destructive: bool,
    /// The path whose content is copied or moved to `path`.
    pub source: Option<PathBuf>,
}

/// The entries at or below a target's path that are modified.
#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    /// The file that the path resolves to.
    Content,
    /// The directory entry itself, which can be a symlink.
    Entry,
    /// The entry and all its descendants.
    Tree,
    Find(FindFilter),
    GitClean(GitCleanFilter),
}

/// The options of `git clean`.
#[derive(Clone, Debug, PartialEq)]
pub struct GitCleanFilter {
    pub removes_ignored: bool,
    pub removes_unignored: bool,
    pub removes_directories: bool,
    pub removes_repositories: bool,
    /// The patterns of `--exclude`.
    excluded_patterns: Vec<String>,
}

impl GitCleanFilter {
    /// Returns whether an `--exclude` pattern keeps `relative_path`, which is relative to the work tree.
    pub fn is_kept(&self, relative_path: &Path) -> bool {
        let candidates = [
            relative_path.as_os_str(),
            relative_path.file_name().unwrap_or_default(),
        ];
        self.removes_unignored
            && self.excluded_patterns.iter().any(|pattern| {
                candidates.iter().any(|text| {
                    expansion::matches_glob(pattern.trim_matches('/'), &text.to_string_lossy())
                })
            })
    }
}

#[derive(Debug, Default)]
pub struct ScriptAnalysis {
    pub targets: Vec<Target>,
    /// All paths that the script can write, or `None` if they are unknown. It is empty for a read-only script.
    pub write_set: Option<Vec<WritablePath>>,
}

impl ScriptAnalysis {
    pub fn is_read_only(&self) -> bool {
        self.write_set.as_ref().is_some_and(Vec::is_empty)
    }
}

/// Analyzes `script`, which starts in `directory` with the environment `variables`.
///
/// The targets omit what is not analyzed by `deadline`, and are empty for a script of more than 4 MiB.
pub fn analyze_script(
    script: &str,
    directory: &Path,
    variables: HashMap<String, String>,
    file_system: &dyn FileSystem,
    deadline: Instant,
) -> ScriptAnalysis {
    let mut interpreter = Interpreter::new(directory, variables, file_system, deadline);
    interpreter.visit_script(script);
    ScriptAnalysis {
        write_set: interpreter.build_write_set(),
        targets: interpreter.targets,
    }
}
