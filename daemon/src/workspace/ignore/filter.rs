//! Finds the paths that git or `.belayignore` ignores. Output omits their content unless a request
//! specifies them.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use belay_proto::response::UntrackedReason;

use super::rules::{IgnoreRules, TrackingDecision};

/// Checks single paths against the current ignore files. It caches those files, so use it for one
/// request only.
pub struct IgnoreFilter<'a> {
    /// The user selected this directory, so it and its ancestors never count as ignored.
    root: &'a Path,
    rules_by_directory: HashMap<PathBuf, DirectoryRules>,
}

#[derive(Clone)]
struct DirectoryRules {
    rules: IgnoreRules,
    /// Whether the directory itself is ignored, and with it all descendants.
    is_ignored: bool,
    /// Whether `.belayignore` excludes the directory, and with it the files that git tracks.
    is_excluded: bool,
}

impl<'a> IgnoreFilter<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self {
            root,
            rules_by_directory: HashMap::new(),
        }
    }

    /// Returns whether a file or symlink at `path` is ignored. The path need not exist.
    pub fn is_ignored(&mut self, path: &Path) -> bool {
        self.is_entry_ignored(path, false)
    }

    /// Returns whether a directory at `path` is ignored. The path need not exist.
    pub fn is_directory_ignored(&mut self, path: &Path) -> bool {
        self.is_entry_ignored(path, true)
    }

    fn is_entry_ignored(&mut self, path: &Path, is_directory: bool) -> bool {
        let Some(parent) = path.parent().filter(|_| !self.root.starts_with(path)) else {
            return false;
        };

        let parent = self.get_directory_rules(parent);
        match parent.rules.classify_path(path, is_directory) {
            TrackingDecision::Track if parent.is_ignored => {
                is_directory || parent.is_excluded || !parent.rules.is_in_git_index(path, false)
            }
            decision => decision != TrackingDecision::Track,
        }
    }

    fn get_directory_rules(&mut self, directory: &Path) -> DirectoryRules {
        if let Some(cached) = self.rules_by_directory.get(directory) {
            return cached.clone();
        }

        let (inherited_rules, is_parent_excluded) = match directory.parent() {
            Some(parent) => {
                let parent = self.get_directory_rules(parent);
                (parent.rules, parent.is_excluded)
            }
            None => (IgnoreRules::load_with_exclude_files(), false),
        };
        let loaded = DirectoryRules {
            rules: inherited_rules.load_from_disk(directory),
            is_excluded: is_parent_excluded
                || inherited_rules.classify_path(directory, true)
                    == TrackingDecision::Exclude(UntrackedReason::Belayignore),
            is_ignored: self.is_directory_ignored(directory),
        };
        self.rules_by_directory
            .insert(directory.into(), loaded.clone());
        loaded
    }
}
