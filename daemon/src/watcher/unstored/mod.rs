//! Detects data loss inside `.git`, and inside the ignored directories that exceed the tree walk's
//! entry limit. The journal does not store their content.
//!
//! An in-memory inventory holds each file's metadata. When a command or a tool call deletes or
//! overwrites a file that existed before it, the path becomes an entry of that change, so that an
//! undo can report it.

mod loss;

use std::{
    collections::{BTreeSet, VecDeque},
    path::{Path, PathBuf},
};

use belay_journal::{FileStat, JournalError};
use belay_platform::path_map::PathMap;
use rustix::fs::FileType;

use self::loss::{Creator, LostPath, record_losses};
use super::{debounce::DirtyPath, event_source::EventSource};
use crate::{
    snapshot::Recorder,
    workspace::{WorkspaceRegistry, file_class, git::GIT_DIRECTORY_NAME},
};

/// The limits of one workspace's inventory. Directories are listed breadth-first, so the deepest
/// ones are omitted.
const MAX_DIRECTORY_COUNT: usize = 2_000;
const MAX_ENTRY_COUNT: usize = 50_000;
/// The directories of `.git` that are listed. The others are too large, or change in normal use.
const LISTED_GIT_DIRECTORIES: [&str; 2] = ["hooks", "logs"];

/// The metadata of the paths in one workspace's unstored directories.
#[derive(Default)]
pub struct UnstoredInventory {
    /// The outermost unstored directories.
    roots: BTreeSet<PathBuf>,
    entries: PathMap<InventoryEntry>,
    entry_count: usize,
    listed_directory_count: usize,
}

struct InventoryEntry {
    /// `None` for a directory.
    stat: Option<FileStat>,
    /// Whether this is a directory whose entries are in the inventory.
    is_listed: bool,
    creator: Creator,
}

/// Updates `inventory` after one scan pass.
pub struct InventoryUpdate<'a> {
    pub inventory: &'a mut UnstoredInventory,
    pub recorder: &'a Recorder,
    pub workspaces: &'a WorkspaceRegistry,
    pub state_directory: &'a Path,
    pub event_source: &'a mut EventSource,
}

impl UnstoredInventory {
    /// Returns whether `path` is a descendant of an unstored directory.
    pub fn contains_path(&self, path: &Path) -> bool {
        path.ancestors()
            .skip(1)
            .any(|ancestor| self.roots.contains(ancestor))
    }

    fn is_root_or_listed_child(&self, path: &Path) -> bool {
        self.roots.contains(path)
            || path
                .parent()
                .and_then(|parent| self.entries.get(parent))
                .is_some_and(|parent| parent.is_listed)
    }

    /// Removes the roots that are now stored, or whose parent no longer is.
    fn remove_obsolete_roots(&mut self, is_stored_directory: impl Fn(&Path) -> bool) {
        let is_obsolete = |root: &PathBuf| {
            is_stored_directory(root) || !root.parent().is_some_and(&is_stored_directory)
        };
        let obsolete_roots: Vec<_> = self.roots.extract_if(.., is_obsolete).collect();
        for root in obsolete_roots {
            self.remove_subtree(&root);
        }
    }

    fn remove_subtree(&mut self, root: &Path) -> Vec<(PathBuf, InventoryEntry)> {
        let paths: Vec<PathBuf> = self
            .entries
            .iter_subtree(root)
            .map(|(path, _)| path.to_owned())
            .collect();
        let removed: Vec<_> = paths
            .into_iter()
            .filter_map(|path| self.entries.remove(&path).map(|entry| (path, entry)))
            .collect();

        self.entry_count -= removed.len();
        self.listed_directory_count -= removed.iter().filter(|(_, entry)| entry.is_listed).count();
        removed
    }
}

impl InventoryUpdate<'_> {
    /// Rereads `skipped_directories` and the `dirty_paths` inside the inventory, and records the
    /// losses.
    ///
    /// `is_stored_directory` returns whether the tree walk has entered a directory.
    pub fn run(
        mut self,
        dirty_paths: &[DirtyPath],
        skipped_directories: Vec<PathBuf>,
        is_stored_directory: impl Fn(&Path) -> bool,
    ) -> Result<(), JournalError> {
        self.inventory.remove_obsolete_roots(is_stored_directory);
        self.inventory
            .roots
            .extend(skipped_directories.iter().cloned());

        let mut queue: VecDeque<PathBuf> = dirty_paths
            .iter()
            .map(|dirty| &dirty.path)
            .filter(|path| self.inventory.is_root_or_listed_child(path))
            .cloned()
            .chain(skipped_directories)
            .collect();
        let mut losses = Vec::new();
        while let Some(path) = queue.pop_front() {
            let is_directory = self.update_entry(&path, &mut losses);
            if is_directory {
                queue.extend(self.list_directory(&path));
            }
        }

        let inventory = self.inventory;
        inventory
            .roots
            .retain(|root| inventory.entries.get(root).is_some());
        // The tree walk records the deletion of a whole root, and a nested workspace records its
        // own deletion.
        losses.retain(|loss| {
            loss.is_significant()
                && inventory.contains_path(&loss.path)
                && !self.workspaces.is_root(&loss.path)
        });
        record_losses(self.recorder, losses)
    }

    /// Replaces the entry of `path` if it changed, and adds the replaced entries to `losses`.
    ///
    /// Returns whether `path` is a directory.
    fn update_entry(&mut self, path: &Path, losses: &mut Vec<LostPath>) -> bool {
        let inventory = &mut *self.inventory;
        let raw_stat = rustix::fs::lstat(path).ok();
        let is_directory =
            raw_stat.is_some_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir());
        let stat = raw_stat
            .as_ref()
            .filter(|_| !is_directory)
            .map(FileStat::from_stat);

        let previous = inventory.entries.get(path);
        let is_unchanged = previous.is_some_and(|entry| match entry.stat.zip(stat) {
            Some((previous, current)) => !previous.has_other_content(&current),
            None => entry.stat.is_none() && is_directory,
        });
        if is_unchanged {
            return is_directory;
        }

        let creator = match previous {
            Some(entry) => entry.creator.clone(),
            None => Creator::from_active_scope(&self.recorder.scopes, path),
        };
        for (removed_path, entry) in inventory.remove_subtree(path) {
            losses.push(LostPath {
                current_stat: stat.filter(|_| removed_path == path),
                path: removed_path,
                previous_stat: entry.stat,
                creator: entry.creator,
            });
        }

        if raw_stat.is_some()
            && path
                .file_name()
                .is_some_and(file_class::is_regenerable_marker)
        {
            inventory.remove_subtree(path.parent().unwrap_or(path));
        } else if raw_stat.is_some() && inventory.entry_count < MAX_ENTRY_COUNT {
            inventory.entry_count += 1;
            inventory.entries.insert(
                path,
                InventoryEntry {
                    stat,
                    is_listed: false,
                    creator,
                },
            );
        }
        is_directory
    }

    /// Watches `directory`, and returns its current and previous entries. Returns none if it must
    /// not be listed.
    fn list_directory(&mut self, directory: &Path) -> BTreeSet<PathBuf> {
        let inventory = &mut *self.inventory;
        let Some(entry) = inventory.entries.get_mut(directory) else {
            return BTreeSet::new();
        };
        if !entry.is_listed {
            let should_list = inventory.listed_directory_count < MAX_DIRECTORY_COUNT
                && is_relevant_directory(directory)
                && directory != self.state_directory
                && !self.workspaces.is_root(directory);
            if !should_list {
                return BTreeSet::new();
            }
            entry.is_listed = true;
            inventory.listed_directory_count += 1;
        }
        self.event_source.watch_unstored_directory(directory);

        // An unreadable directory or entry is omitted: no stored version depends on the inventory.
        let current_paths = directory
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .take(MAX_ENTRY_COUNT)
            .map(|entry| entry.path());
        let previous_paths = inventory
            .entries
            .iter_subtree(directory)
            .map(|(path, _)| path)
            .filter(|path| path.parent() == Some(directory));
        current_paths
            .chain(previous_paths.map(Path::to_owned))
            .collect()
    }
}

/// Returns whether `directory` can contain files whose loss must be reported.
fn is_relevant_directory(directory: &Path) -> bool {
    match get_path_in_git_directory(directory) {
        Some(path) => path.iter().next().is_none_or(|name| {
            LISTED_GIT_DIRECTORIES
                .iter()
                .any(|listed_name| name == *listed_name)
        }),
        None => !file_class::is_regenerable_directory(directory),
    }
}

/// Returns `path` relative to its enclosing `.git` directory, or `None` if there is none.
fn get_path_in_git_directory(path: &Path) -> Option<&Path> {
    let git_directory = path
        .ancestors()
        .find(|ancestor| ancestor.ends_with(GIT_DIRECTORY_NAME))?;
    path.strip_prefix(git_directory).ok()
}
