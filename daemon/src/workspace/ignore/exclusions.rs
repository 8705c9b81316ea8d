//! Finds the files that `.belayignore` excludes, and the credential stores. No command may store their content.

use std::{path::Path, sync::Arc};

use belay_platform::path_map::PathMap;
use parking_lot::Mutex;

use super::{
    CredentialStores,
    negations::{IgnoreFileHistory, push_belayignore},
    patterns::{PatternMatch, PatternStack},
    retained_rules::push_retained_exclusions,
    rules::list_parents_in_work_tree,
};
use crate::workspace::WorkspaceRegistry;

/// Checks single paths against `.belayignore` files. It reads each file once, so use it for one
/// request only.
///
/// In a workspace, the result matches the scan's. Elsewhere there is no root, so the file of every
/// ancestor applies.
pub struct Exclusions<'a> {
    workspaces: &'a WorkspaceRegistry,
    credentials: Arc<CredentialStores>,
    /// The patterns inside each directory; `None` if the directory itself is excluded.
    patterns_by_directory: Mutex<PathMap<Option<PatternStack>>>,
}

impl<'a> Exclusions<'a> {
    pub fn new(workspaces: &'a WorkspaceRegistry) -> Self {
        Self {
            credentials: CredentialStores::load_for_user(),
            ..Self::from_belayignore(workspaces)
        }
    }

    /// Omits the credential stores. The user did not choose to exclude them, so their loss must be reported.
    pub fn from_belayignore(workspaces: &'a WorkspaceRegistry) -> Self {
        Self {
            workspaces,
            credentials: Arc::default(),
            patterns_by_directory: Mutex::default(),
        }
    }

    /// Returns whether a file or symlink at `path` is excluded. The path need not exist.
    pub fn is_excluded(&self, path: &Path) -> bool {
        self.get_parent_patterns(path, false).is_none()
    }

    /// Like [`Self::is_excluded`], for a directory at `path`.
    pub fn is_directory_excluded(&self, path: &Path) -> bool {
        self.get_patterns(path).is_none()
    }

    /// Returns the patterns that apply to `path`, or `None` if `path` is excluded.
    fn get_parent_patterns(&self, path: &Path, is_directory: bool) -> Option<PatternStack> {
        let patterns = path
            .parent()
            .map_or(Some(PatternStack::default()), |parent| {
                self.get_patterns(parent)
            })?;
        let is_excluded = self.credentials.contains_path(path)
            || patterns.match_path(path, is_directory) == PatternMatch::Ignored;
        (!is_excluded).then_some(patterns)
    }

    /// Adds the current and retained patterns of the `.belayignore` of `directory`. If the journal cannot be read, all entries are excluded.
    fn push_directory_patterns(
        &self,
        patterns: PatternStack,
        directory: &Path,
    ) -> Option<PatternStack> {
        let is_watched = self
            .workspaces
            .find_enclosing_workspace(directory)
            .is_some();
        let mut patterns = self.push_current_patterns(patterns, directory, is_watched);
        if is_watched {
            push_retained_exclusions(&mut patterns, &self.workspaces.journal, directory).ok()?;
        }
        Some(patterns)
    }

    fn push_current_patterns(
        &self,
        patterns: PatternStack,
        directory: &Path,
        is_watched: bool,
    ) -> PatternStack {
        let journal = &self.workspaces.journal;
        push_belayignore(
            patterns,
            directory,
            Some(IgnoreFileHistory {
                journal,
                is_watched,
            }),
        )
    }

    /// Returns the patterns that apply inside `directory`, or `None` if `directory` is excluded.
    fn get_patterns(&self, directory: &Path) -> Option<PatternStack> {
        if let Some(cached) = self.patterns_by_directory.lock().get(directory) {
            return cached.clone();
        }

        let inherited_patterns =
            if self.workspaces.is_root(directory) && !self.credentials.contains_path(directory) {
                Some(
                    list_parents_in_work_tree(directory)
                        .fold(PatternStack::default(), |patterns, parent| {
                            self.push_current_patterns(patterns, parent, false)
                        }),
                )
            } else {
                self.get_parent_patterns(directory, true)
            };
        let patterns = inherited_patterns
            .and_then(|patterns| self.push_directory_patterns(patterns, directory));
        self.patterns_by_directory
            .lock()
            .insert(directory, patterns.clone());
        patterns
    }
}
