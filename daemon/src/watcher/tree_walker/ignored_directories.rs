//! Selects the ignored directories that a walk enters: breadth-first and smallest first, up to a number of entries.

use belay_journal::{JournalError, PathState};
use belay_proto::response::UntrackedReason;

use super::{QueuedDirectory, TreeWalker};
use crate::{
    watcher::listing::ListedEntry,
    workspace::{file_class, git::GIT_DIRECTORY_NAME, ignore::IgnoreRules},
};

/// The number of entries of ignored directories above which a workspace enters no further one.
const MAX_ENTRY_COUNT: usize = 50_000;
/// A directory counts as this many entries, since it needs a watch.
const DIRECTORY_WEIGHT: usize = 10;

impl TreeWalker<'_> {
    /// Returns the `directories` to enter, with the rules that their entries inherit. The others become untracked.
    pub(super) fn admit_directories(
        &mut self,
        directories: Vec<QueuedDirectory>,
    ) -> Result<Vec<QueuedDirectory>, JournalError> {
        let mut admitted_directories = Vec::new();
        let mut new_directories = Vec::new();
        for mut directory in directories {
            let QueuedDirectory {
                entry,
                parent,
                decision,
            } = &mut directory;
            if decision.is_ignored() {
                let is_skipped = is_regenerable(entry, &parent.rules)
                    && !self.bulk.protected_paths.covers_path(&entry.path);
                parent.rules.set_inherited_reason(if is_skipped {
                    UntrackedReason::Regenerable
                } else {
                    UntrackedReason::Gitignore
                });
            }

            if !decision.is_ignored() || self.is_watched(&entry.path) {
                admitted_directories.push(directory);
            } else if self.defers_ignored_directories {
                self.candidates
                    .deferred_directories
                    .push(directory.entry.path);
            } else {
                // The listing reports an unreadable directory.
                let entry_count = entry
                    .path
                    .read_dir()
                    .map_or(0, |entries| entries.take(MAX_ENTRY_COUNT).count());
                new_directories.push((entry_count + DIRECTORY_WEIGHT, directory));
            }
        }

        new_directories.sort_by_key(|(weight, _)| *weight);
        for (weight, directory) in new_directories {
            let QueuedDirectory { entry, parent, .. } = &directory;
            let remaining_count = self
                .remaining_entry_count
                .unwrap_or_else(|| MAX_ENTRY_COUNT.saturating_sub(self.count_ignored_entries()));
            let is_admitted = weight <= remaining_count
                || entry
                    .get_head_state()
                    .is_some_and(|state| state.is_directory())
                || entry.path.join(GIT_DIRECTORY_NAME).exists()
                || self.is_required(entry, &parent.rules);
            self.remaining_entry_count =
                Some(remaining_count.saturating_sub(if is_admitted { weight } else { 0 }));
            if is_admitted {
                admitted_directories.push(directory);
            } else {
                self.mark_untracked(entry, UntrackedReason::Gitignore, parent.is_tracked)?;
            }
        }
        Ok(admitted_directories)
    }

    /// Returns whether `entry` is or contains a path that git tracks, or that `belay protect` covers.
    pub(super) fn is_required(&self, entry: &ListedEntry, rules: &IgnoreRules) -> bool {
        let protected_paths = &self.bulk.protected_paths;
        protected_paths.covers_path(&entry.path)
            || !protected_paths.list_paths(&entry.path).is_empty()
            || rules.is_in_git_index(&entry.path, entry.is_directory())
    }

    fn count_ignored_entries(&self) -> usize {
        let directory_count = self
            .watched_directories
            .iter_subtree(self.root)
            .filter(|(_, rules)| rules.get_inherited_reason().is_some())
            .count();
        self.bulk.count_files(self.root) + directory_count * DIRECTORY_WEIGHT
    }
}

/// Returns whether the ignored `entry` is a regenerable directory, or is inside one.
pub fn is_regenerable(entry: &ListedEntry, rules: &IgnoreRules) -> bool {
    // A deletion in progress can remove the marker file first, so a recorded reason remains valid.
    rules.get_inherited_reason() == Some(UntrackedReason::Regenerable)
        || entry.get_head_state() == Some(PathState::Untracked(UntrackedReason::Regenerable))
        || file_class::is_regenerable_directory(&entry.path)
}
