//! Finds the recorded paths that have been deleted or are no longer tracked.

use std::path::{Path, PathBuf};

use belay_journal::{FileStat, JournalError, PathState};
use belay_proto::response::UntrackedReason;

use super::TreeWalker;
use crate::{
    watcher::listing::ListedEntry,
    workspace::{git::GIT_DIRECTORY_NAME, ignore::TrackingDecision},
};

impl TreeWalker<'_> {
    /// Finds the files that are recorded as present in a directory that is neither on disk nor
    /// recorded as present.
    ///
    /// An interrupted scan leaves such files, and no listing leads to them.
    pub(super) fn visit_orphans(&mut self) -> Result<(), JournalError> {
        let mut visited_subtree: Option<PathBuf> = None;
        for directory in self.journal.list_directories(self.root) {
            if self.is_watched(&directory)
                || visited_subtree
                    .as_ref()
                    .is_some_and(|root| directory.starts_with(root))
            {
                continue;
            }

            let existing_ancestor = directory.ancestors().find(|ancestor| ancestor.exists());
            if existing_ancestor.is_some_and(|ancestor| self.is_watched(ancestor)) {
                self.mark_descendants_removed(&directory, TrackingDecision::Track)?;
                visited_subtree = Some(directory);
            }
        }
        Ok(())
    }

    /// Makes `entry` a candidate unless its head is already untracked for `reason`.
    pub(super) fn mark_untracked(
        &mut self,
        entry: &ListedEntry,
        reason: UntrackedReason,
        is_parent_tracked: bool,
    ) -> Result<(), JournalError> {
        if entry.is_directory()
            && (reason == UntrackedReason::Gitignore || entry.path.ends_with(GIT_DIRECTORY_NAME))
        {
            self.candidates
                .unstored_directories
                .push(entry.path.clone());
        }

        let head_stat = entry.head.as_ref().and_then(|head| head.entry.stat);
        let is_modified_excluded_file = reason == UntrackedReason::Belayignore
            && entry.is_leaf()
            && head_stat.zip(entry.stat).is_none_or(|(recorded, current)| {
                recorded.has_other_content(&FileStat::from_stat(&current))
            });
        if entry.get_head_state() != Some(PathState::Untracked(reason)) || is_modified_excluded_file
        {
            self.mark_subtree_removed(
                entry,
                TrackingDecision::Exclude(UntrackedReason::NotWatched),
            )?;
            self.candidates
                .removed
                .push(entry.to_candidate(TrackingDecision::Exclude(reason), is_parent_tracked));
        }
        Ok(())
    }

    /// Makes `entry`, which no longer exists, and its journaled descendants candidates.
    pub(super) fn mark_removed(&mut self, entry: &ListedEntry) -> Result<(), JournalError> {
        if entry
            .get_head_state()
            .is_some_and(|state| state != PathState::Absent)
        {
            self.candidates
                .removed
                .push(entry.to_candidate(TrackingDecision::Track, true));
        }
        self.mark_subtree_removed(entry, TrackingDecision::Track)
    }

    /// Unwatches `entry`, which is not a tracked directory, and makes its journaled descendants
    /// candidates.
    pub(super) fn mark_subtree_removed(
        &mut self,
        entry: &ListedEntry,
        decision: TrackingDecision,
    ) -> Result<(), JournalError> {
        // A directory that was deleted during its scan has no head, although some of its files have
        // one.
        let was_watched = self.is_watched(&entry.path);
        self.unwatch_subtree(&entry.path);

        let can_have_descendants = match entry.get_head_state() {
            Some(state) => state.is_directory() || !state.is_tracked() && !entry.is_leaf(),
            None => entry.is_directory(),
        };
        if was_watched || can_have_descendants {
            self.mark_descendants_removed(&entry.path, decision)?;
        }
        Ok(())
    }

    /// Makes every descendant of `directory` whose head is not absent a candidate.
    fn mark_descendants_removed(
        &mut self,
        directory: &Path,
        decision: TrackingDecision,
    ) -> Result<(), JournalError> {
        for row in self.journal.list_subtree_heads(directory) {
            let (path, head) = row?;
            if path != directory
                && head.entry.state != PathState::Absent
                && !self.is_in_nested_workspace(&path)
            {
                self.candidates
                    .removed
                    .push(ListedEntry::from_head(path, head).to_candidate(decision, true));
            }
        }
        Ok(())
    }

    /// Returns whether a nested workspace records `path`. One whose root is missing does not.
    fn is_in_nested_workspace(&self, path: &Path) -> bool {
        self.workspaces
            .find_enclosing_workspace(path)
            .is_some_and(|workspace| workspace.root != self.root && workspace.root.is_dir())
    }
}
