//! Indexes the bulk files in memory, and selects those that fit the budget, smallest first.

use std::{
    collections::BTreeSet,
    ops::Bound,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use belay_journal::{PathState, VersionEntry};
use belay_platform::path_map::PathMap;
use belay_proto::response::UntrackedReason;

use crate::{
    snapshot::{MAX_FILE_BYTES, MAX_IGNORED_FILE_BYTES, MAX_SOURCE_FILE_BYTES},
    workspace::file_class,
};

/// The minimum cost of a file, which bounds the number of stored files.
const MIN_FILE_COST_BYTES: u64 = 1 << 10;
/// The time without writes after which the background thread stores a new file.
const NEW_FILE_DELAY: Duration = Duration::from_secs(1);
/// The time after which the background thread stores a modified file again.
const MODIFIED_FILE_DELAY: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct BulkFile {
    pub root: Arc<Path>,
    pub size: u64,
    pub is_stored: bool,
    /// Whether `belay protect` exempts the file from the budget.
    pub is_protected: bool,
    /// The earliest time at which the background thread stores the file.
    pub due_time: Instant,
    has_stored_version: bool,
}

#[derive(Default)]
pub struct Catalog {
    files: PathMap<BulkFile>,
    /// The priority and path of each file that is not stored.
    unstored_files: BTreeSet<(Option<u64>, PathBuf)>,
    total_cost: u64,
    stored_cost: u64,
    /// A budget and its result of [`Self::find_cutoff`]. An update clears it.
    cached_cutoff: Option<(u64, Option<(u64, PathBuf)>)>,
}

/// Returns the share of the budget that a file of `size` bytes takes.
pub fn compute_cost(size: u64) -> u64 {
    size.max(MIN_FILE_COST_BYTES)
}

/// Returns whether `state` is that of a file whose content was skipped, but may be stored.
pub fn is_storable_state(state: PathState) -> bool {
    matches!(
        state,
        PathState::Untracked(
            UntrackedReason::Gitignore | UntrackedReason::TooLarge | UntrackedReason::NotWatched
        )
    )
}

/// Returns whether the file name of `path` is that of compiler output.
pub fn is_compiler_output(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| file_class::has_regenerable_name(name.as_ref()))
}

impl BulkFile {
    /// Returns `None` unless `head` is that of a bulk file.
    pub fn from_head(
        root: &Arc<Path>,
        path: &Path,
        head: &VersionEntry,
        is_protected: bool,
    ) -> Option<Self> {
        let (size, is_stored) = match head.state {
            PathState::File { blob, .. } => (blob.size, true),
            state if is_storable_state(state) && (is_protected || !is_compiler_output(path)) => {
                (head.stat?.size, false)
            }
            _ => return None,
        };
        let is_bulk = (head.is_ignored || size > MAX_SOURCE_FILE_BYTES) && size <= MAX_FILE_BYTES;
        is_bulk.then(|| Self {
            root: root.clone(),
            size,
            is_stored,
            is_protected,
            due_time: Instant::now(),
            has_stored_version: is_stored,
        })
    }

    pub fn get_cost(&self) -> u64 {
        if self.is_protected {
            0
        } else {
            compute_cost(self.size)
        }
    }

    /// Orders the files for the budget: protected ones first, then by size.
    fn get_priority(&self) -> Option<u64> {
        (!self.is_protected).then_some(self.size)
    }

    pub fn get_stored_cost(&self) -> u64 {
        if self.is_stored { self.get_cost() } else { 0 }
    }
}

impl Catalog {
    pub fn get_file(&self, path: &Path) -> Option<&BulkFile> {
        self.files.get(path)
    }

    pub fn get_stored_cost(&self) -> u64 {
        self.stored_cost
    }

    pub fn list_workspace_paths<'a>(&'a self, root: &'a Path) -> impl Iterator<Item = &'a Path> {
        self.files
            .iter_subtree(root)
            .filter(move |(_, file)| *file.root == *root)
            .map(|(path, _)| path)
    }

    /// Replaces or removes the entry of `path`. With a `write_time`, the file is due only after a delay.
    pub fn update_file(
        &mut self,
        path: &Path,
        file: Option<BulkFile>,
        write_time: Option<Instant>,
    ) {
        self.cached_cutoff = None;
        let previous = self.files.remove(path);
        if let Some(previous) = &previous {
            self.total_cost -= previous.get_cost();
            self.stored_cost -= previous.get_stored_cost();
            self.unstored_files
                .remove(&(previous.get_priority(), path.into()));
        }
        let Some(mut file) = file else { return };

        file.has_stored_version |= previous
            .as_ref()
            .is_some_and(|previous| previous.has_stored_version);
        if let Some(write_time) = write_time {
            file.due_time = match previous {
                Some(previous) if previous.is_stored => write_time + MODIFIED_FILE_DELAY,
                Some(previous) if previous.has_stored_version && previous.due_time > write_time => {
                    previous.due_time
                }
                _ => write_time + NEW_FILE_DELAY,
            };
        }
        self.total_cost += file.get_cost();
        self.stored_cost += file.get_stored_cost();
        if !file.is_stored {
            self.unstored_files
                .insert((file.get_priority(), path.into()));
        }
        self.files.insert(path, file);
    }

    pub fn remove_unstored_file(&mut self, path: &Path) {
        if self.get_file(path).is_some_and(|file| !file.is_stored) {
            self.update_file(path, None, None);
        }
    }

    /// Returns the path and size of each unstored file that fits `budget` and satisfies `predicate`, smallest first.
    pub fn list_pending_files(
        &mut self,
        budget: u64,
        mut predicate: impl FnMut(&Path, &BulkFile) -> bool,
    ) -> Vec<(PathBuf, u64)> {
        let cutoff = self
            .find_cutoff(budget)
            .map_or(Bound::Unbounded, |(size, path)| {
                Bound::Excluded((Some(size), path))
            });
        let mut pending_files: Vec<_> = self
            .unstored_files
            .range((Bound::Unbounded, cutoff))
            .filter_map(|(_, path)| {
                let file = self.files.get(path).filter(|file| predicate(path, file))?;
                Some((path.clone(), file.size))
            })
            .collect();
        pending_files.sort_by_key(|(_, size)| *size);
        pending_files
    }

    /// Returns the stored files that no longer fit `budget`. Small files are exempt, since they include `.env`.
    pub fn list_displaced_files(&mut self, budget: u64) -> Vec<PathBuf> {
        if self.stored_cost <= budget {
            return Vec::new();
        }
        let Some((cutoff_size, cutoff_path)) = self.find_cutoff(budget) else {
            return Vec::new();
        };
        self.files
            .iter_subtree("/".as_ref())
            .filter(|(path, file)| {
                file.get_stored_cost() > MAX_IGNORED_FILE_BYTES
                    && (file.size, *path) >= (cutoff_size, cutoff_path.as_path())
            })
            .map(|(path, _)| path.into())
            .collect()
    }

    /// Returns the size and path of the smallest file that does not fit `budget`.
    fn find_cutoff(&mut self, budget: u64) -> Option<(u64, PathBuf)> {
        if self.total_cost <= budget {
            return None;
        }
        if let Some((cached_budget, cutoff)) = &self.cached_cutoff
            && *cached_budget == budget
        {
            return cutoff.clone();
        }

        let mut keys: Vec<(u64, &Path)> = self
            .files
            .iter_subtree("/".as_ref())
            .filter(|(_, file)| !file.is_protected)
            .map(|(path, file)| (file.size, path))
            .collect();
        keys.sort_unstable();
        let mut cost = 0;
        let cutoff = keys
            .into_iter()
            .find(|(size, _)| {
                cost += compute_cost(*size);
                cost > budget
            })
            .map(|(size, path)| (size, path.to_owned()));
        self.cached_cutoff = Some((budget, cutoff.clone()));
        cutoff
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add_file(catalog: &mut Catalog, path: &str, size_mib: u64, is_stored: bool) {
        let file = BulkFile {
            root: Path::new("/").into(),
            size: size_mib << 20,
            is_stored,
            is_protected: false,
            due_time: Instant::now(),
            has_stored_version: is_stored,
        };
        catalog.update_file(path.as_ref(), Some(file), None);
    }

    #[test]
    fn smaller_file_displaces_stored_larger_file() {
        let mut catalog = Catalog::default();
        let budget = 10 << 20;
        add_file(&mut catalog, "/large", 8, true);
        add_file(&mut catalog, "/medium", 7, false);
        add_file(&mut catalog, "/small", 4, false);
        assert_eq!(
            catalog.list_pending_files(budget, |_, _| true),
            [("/small".into(), 4 << 20)]
        );
        assert!(catalog.list_displaced_files(budget).is_empty());

        add_file(&mut catalog, "/small", 4, true);
        assert_eq!(catalog.list_displaced_files(budget), [Path::new("/large")]);
    }
}
