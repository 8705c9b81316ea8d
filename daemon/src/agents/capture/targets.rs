//! Resolves the targets of a shell command, and lists the entries that each one selects.

use std::{
    fs::{self, Metadata},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use belay_proto::hook::ShellCommand;
use belay_syntax::shell::{
    self, FileSystem, GitCleanFilter, ScriptAnalysis, Selection, Target, WritablePath,
};
use gix_index::hash::Kind;

use crate::{
    history::History,
    workspace::{IgnoreFilter, file_class, git},
};

const ANALYSIS_TIMEOUT: Duration = Duration::from_secs(1);
const TEMP_DIRECTORIES: [&str; 5] = [
    "/tmp",
    "/var/tmp",
    "/private/tmp",
    "/private/var/tmp",
    "/private/var/folders",
];
const VIRTUAL_DIRECTORIES: [&str; 3] = ["/dev", "/proc", "/sys"];

struct LocalFileSystem;

impl FileSystem for LocalFileSystem {
    fn list_names(&self, directory: &Path) -> Vec<String> {
        list_children(directory)
            .iter()
            .filter_map(|path| path.file_name()?.to_str().map(Into::into))
            .collect()
    }

    fn is_directory(&self, path: &Path) -> bool {
        path.is_dir()
    }
}

/// Analyzes `command`, and resolves the paths of the result.
///
/// The targets omit the paths that are temporary, regenerable or below `.git`.
pub fn analyze_command(history: History, command: &ShellCommand, home: &Path) -> ScriptAnalysis {
    let paths = history.paths;
    let directory = command.directory.as_ref().map_or_else(
        || paths.cwd.clone(),
        |directory| paths.cwd.join(&**directory),
    );
    let ScriptAnalysis { targets, write_set } = shell::analyze_script(
        &command.script,
        &directory,
        command.variables.clone(),
        &LocalFileSystem,
        Instant::now() + ANALYSIS_TIMEOUT,
    );

    // The resolver rejects `.git`, the state directory, and paths that no program can open.
    let resolve_path = |path: &Path, follows_symlink: bool| match (path.parent(), path.file_name())
    {
        (Some(parent), Some(name))
            if !follows_symlink && (path.is_symlink() || has_version_control_name(path)) =>
        {
            Some(paths.resolve_unconfined(parent).ok()?.join(name))
        }
        _ => paths.resolve_unconfined(path).ok(),
    };
    let is_virtual = |path: &Path| {
        VIRTUAL_DIRECTORIES
            .iter()
            .any(|directory| path.starts_with(directory))
            && !path.starts_with("/dev/shm")
    };
    let is_disposable = |path: &Path| {
        let workspace = history.workspaces.find_enclosing_workspace(path);
        let base = workspace
            .as_ref()
            .map(|workspace| workspace.root.as_path())
            .or(path.starts_with(home).then_some(home));
        let mut temp_directories = TEMP_DIRECTORIES.into_iter().chain(["/dev/shm"]).chain(
            command
                .variables
                .get("TMPDIR")
                .map(String::as_str)
                .filter(|directory| directory.starts_with('/')),
        );
        let contains_base = || home.starts_with(path) || paths.root.starts_with(path);
        is_virtual(path)
            || base.is_none()
                && !contains_base()
                && temp_directories.any(|directory| path.starts_with(directory))
            || path
                .ancestors()
                .take_while(|ancestor| Some(*ancestor) != base)
                .any(file_class::is_regenerable_directory)
    };
    // `/dev/stdout` would resolve to a file of the daemon.
    let targets = targets
        .into_iter()
        .filter(|target| !is_virtual(&target.path))
        .filter_map(|target| {
            let path = resolve_path(&target.path, target.selection == Selection::Content)
                .filter(|path| !is_disposable(path))?;
            let source = target
                .source
                .map(|source| resolve_path(&source, true).unwrap_or(source));
            Some(Target {
                path,
                source,
                ..target
            })
        })
        .collect();

    // A write can affect a symlink or the file that it refers to. A path that cannot be resolved makes the set unknown.
    let resolve_writable = |writable: &WritablePath, follows_symlink| {
        let path = resolve_path(&writable.path, follows_symlink)?;
        Some(WritablePath { path, ..*writable })
    };
    let write_set = write_set.and_then(|write_set| {
        write_set
            .iter()
            .flat_map(|writable| {
                [true, false].map(|follows_symlink| resolve_writable(writable, follows_symlink))
            })
            .collect()
    });
    ScriptAnalysis { targets, write_set }
}

/// Lists the existing entries that a target selects, each directory before its descendants.
pub struct TargetWalker<'a> {
    target: &'a Target,
    history: History<'a>,
    git_clean: Option<GitCleanSelector<'a>>,
    /// Each path, and whether it is selected because an ancestor is.
    pending: Vec<(PathBuf, bool)>,
}

impl<'a> TargetWalker<'a> {
    pub fn new(history: History<'a>, target: &'a Target) -> Self {
        let git_clean = match &target.selection {
            Selection::GitClean(filter) => GitCleanSelector::load_index(filter, &target.path),
            _ => None,
        };
        Self {
            target,
            history,
            git_clean,
            pending: vec![(target.path.clone(), target.selection == Selection::Tree)],
        }
    }

    /// Visits one path. Returns `None` at the end, and `Some(None)` if that path is not selected.
    pub fn visit_next(&mut self) -> Option<Option<(PathBuf, Metadata)>> {
        let (path, is_inherited) = self.pending.pop()?;
        let Some(metadata) = path
            .symlink_metadata()
            .ok()
            .filter(|metadata| !self.is_disposable(&path, metadata))
        else {
            return Some(None);
        };
        let relative_path = path.strip_prefix(&self.target.path).unwrap_or(&path);
        let (is_selected, children_selection) = match &self.target.selection {
            _ if is_inherited => (true, Some(true)),
            Selection::Find(filter) => {
                let is_match = filter.is_match(relative_path, metadata.is_dir());
                let is_tree = is_match && filter.is_recursive;
                (
                    is_match || metadata.is_dir(),
                    (is_tree || relative_path.iter().count() < filter.max_depth).then_some(is_tree),
                )
            }
            Selection::GitClean(_) => self.git_clean.as_mut().map_or((false, None), |selector| {
                let is_selected = relative_path.as_os_str().is_empty() && metadata.is_dir()
                    || selector.is_selected(&path, metadata.is_dir());
                (is_selected, is_selected.then_some(false))
            }),
            Selection::Content | Selection::Entry | Selection::Tree => (true, None),
        };
        if let Some(is_inherited) = children_selection
            && metadata.is_dir()
            && !has_version_control_name(&path)
        {
            self.pending.extend(
                list_children(&path)
                    .into_iter()
                    .map(|child| (child, is_inherited)),
            );
        }
        Some(is_selected.then_some((path, metadata)))
    }

    fn is_disposable(&self, path: &Path, metadata: &Metadata) -> bool {
        let name = path.file_name().unwrap_or_default();
        if metadata.is_dir() {
            !has_version_control_name(path) && self.history.paths.resolve_unconfined(path).is_err()
                || file_class::is_regenerable_directory(path)
        } else {
            !metadata.is_file() && !metadata.is_symlink()
                || file_class::has_regenerable_name(name.as_ref())
        }
    }
}

struct GitCleanSelector<'a> {
    filter: &'a GitCleanFilter,
    work_tree: &'a Path,
    /// `None` if the repository has no readable index, so that every file counts as untracked.
    index: Option<gix_index::File>,
    ignore_filter: IgnoreFilter<'a>,
}

impl<'a> GitCleanSelector<'a> {
    /// Returns `None` if `path` is not in a work tree.
    fn load_index(filter: &'a GitCleanFilter, path: &'a Path) -> Option<Self> {
        let work_tree = git::find_work_tree(path)?;
        let index_path = git::find_git_directories(work_tree)?
            .git_directory
            .join("index");
        let index = [Kind::Sha1, Kind::Sha256].into_iter().find_map(|kind| {
            gix_index::File::at(&index_path, kind, false, Default::default()).ok()
        });
        Some(Self {
            filter,
            work_tree,
            index,
            ignore_filter: IgnoreFilter::new(work_tree),
        })
    }

    /// Returns whether git removes the file at `path`, or can remove files in the directory at `path`.
    fn is_selected(&mut self, path: &Path, is_directory: bool) -> bool {
        let relative_path = path.strip_prefix(self.work_tree).unwrap_or(path);
        let key = relative_path.as_os_str().as_bytes().into();
        if self.filter.is_kept(relative_path)
            || self
                .index
                .as_ref()
                .is_some_and(|index| index.entry_by_path(key).is_some())
        {
            return false;
        }
        if is_directory {
            let is_protected_repository =
                !self.filter.removes_repositories && path.join(git::GIT_DIRECTORY_NAME).exists();
            return !is_protected_repository
                && (self.filter.removes_directories
                    || self
                        .index
                        .as_ref()
                        .is_some_and(|index| index.path_is_directory(key)));
        }
        if self.ignore_filter.is_ignored(path) {
            self.filter.removes_ignored
        } else {
            self.filter.removes_unignored
        }
    }
}

pub fn has_version_control_name(path: &Path) -> bool {
    path.file_name().is_some_and(git::is_version_control_name)
}

/// The command runs as the same user, so it cannot list an unreadable directory either.
fn list_children(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect()
}
