//! Decides which directory entries a scan tracks.

use std::{ffi::OsStr, path::Path, sync::Arc};

use belay_journal::{Journal, JournalError};
use belay_proto::response::UntrackedReason;

use super::{
    credentials::CredentialStores,
    git_config::IgnoreConfig,
    git_index::GitIndex,
    negations::{IgnoreFileHistory, push_belayignore},
    patterns::{PatternMatch, PatternStack, read_ignore_file},
    retained_rules::push_retained_exclusions,
};
use crate::workspace::git::{self, GIT_DIRECTORY_NAME};

const GITIGNORE_FILE_NAME: &str = ".gitignore";
pub const BELAYIGNORE_FILE_NAME: &str = ".belayignore";

/// What a scan stores for a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrackingDecision {
    Track,
    /// Git ignores the file. A small text file such as `.env` is still stored, since it has no
    /// other backup.
    TrackIgnored,
    /// The path is an ignored directory, or is inside one. Content is stored within the bulk budget.
    TrackBulk,
    /// Only the path and the reason are stored.
    Exclude(UntrackedReason),
}

impl TrackingDecision {
    /// Returns the value of `is_ignored` for a version that is recorded under this decision.
    pub fn is_ignored(self) -> bool {
        matches!(self, Self::TrackIgnored | Self::TrackBulk)
    }
}

/// The ignore patterns that apply to the entries of one directory. Cloning is cheap.
#[derive(Clone, Default)]
pub struct IgnoreRules {
    git_patterns: PatternStack,
    belay_patterns: PatternStack,
    credentials: Option<Arc<CredentialStores>>,
    git_index: Option<Arc<GitIndex>>,
    /// `Gitignore` or `Regenerable`, if the directory is ignored. It applies to every entry that git does not track.
    inherited_reason: Option<UntrackedReason>,
    /// Whether `info/exclude` and `core.excludesFile` apply. They hide content, but do not decide
    /// what is stored.
    uses_exclude_files: bool,
}

impl IgnoreRules {
    /// Loads the rules that `directory` inherits from its ancestors in the enclosing git work tree.
    pub fn load_ancestor_rules(directory: &Path, journal: &Journal) -> Self {
        let history = IgnoreFileHistory {
            journal,
            is_watched: false,
        };
        let rules = Self {
            credentials: Some(CredentialStores::load_for_user()),
            ..Self::default()
        };
        list_parents_in_work_tree(directory).fold(rules, |rules, parent| {
            rules.load_directory_rules(parent, Some(history), |name| parent.join(name).exists())
        })
    }

    /// Returns the rules outside any repository, with git's exclude files enabled for all
    /// descendants.
    pub(super) fn load_with_exclude_files() -> Self {
        let mut rules = Self {
            uses_exclude_files: true,
            credentials: Some(CredentialStores::load_for_user()),
            ..Self::default()
        };
        rules.git_patterns = rules.load_repository_patterns(Path::new("/"));
        rules
    }

    /// Returns `self` extended by the ignore files in `directory`. A repository root resets git's
    /// patterns.
    ///
    /// `has_entry` returns whether `directory` has an entry with the given name.
    pub fn load_directory_rules(
        &self,
        directory: &Path,
        history: Option<IgnoreFileHistory>,
        has_entry: impl Fn(&str) -> bool,
    ) -> Self {
        let mut rules = self.clone();
        if has_entry(GIT_DIRECTORY_NAME) {
            rules.git_patterns = self.load_repository_patterns(directory);
            rules.git_index = Some(Arc::new(GitIndex::new(directory)));
            rules.inherited_reason = None;
        }
        if has_entry(GITIGNORE_FILE_NAME) {
            let gitignore_path = directory.join(GITIGNORE_FILE_NAME);
            // Git does not follow a symlinked `.gitignore`.
            if !gitignore_path.is_symlink() {
                rules
                    .git_patterns
                    .push_patterns(directory, &read_ignore_file(&gitignore_path));
            }
        }
        if has_entry(BELAYIGNORE_FILE_NAME) {
            rules.belay_patterns = push_belayignore(rules.belay_patterns, directory, history);
        }
        rules
    }

    /// Like [`Self::load_directory_rules`], for a caller that has no listing of `directory` and no journal.
    pub(super) fn load_from_disk(&self, directory: &Path) -> Self {
        self.load_directory_rules(directory, None, |name| directory.join(name).exists())
    }

    /// Adds the exclusions that an agent or a command has removed from the `.belayignore` of `directory`.
    pub fn add_retained_exclusions(
        &mut self,
        journal: &Journal,
        directory: &Path,
    ) -> Result<(), JournalError> {
        push_retained_exclusions(&mut self.belay_patterns, journal, directory)
    }

    /// Makes every entry ignored for `reason`, down to the next repository root.
    pub fn set_inherited_reason(&mut self, reason: UntrackedReason) {
        self.inherited_reason = Some(reason);
    }

    pub fn get_inherited_reason(&self) -> Option<UntrackedReason> {
        self.inherited_reason
    }

    /// Returns whether git tracks `path` or, if `is_directory`, one of its descendants.
    pub fn is_in_git_index(&self, path: &Path, is_directory: bool) -> bool {
        self.git_index
            .as_ref()
            .is_some_and(|index| index.contains_path(path, is_directory))
    }

    /// Classifies `path`, an entry of the directory that these rules apply to.
    ///
    /// `.belayignore` takes precedence, so `!dist/` there tracks a directory that git ignores.
    pub fn classify_path(&self, path: &Path, is_directory: bool) -> TrackingDecision {
        if path.file_name().is_some_and(git::is_version_control_name) {
            return TrackingDecision::Exclude(UntrackedReason::VersionControl);
        }

        if self
            .credentials
            .as_ref()
            .is_some_and(|stores| stores.contains_path(path))
        {
            return TrackingDecision::Exclude(UntrackedReason::Belayignore);
        }
        match self.belay_patterns.match_path(path, is_directory) {
            PatternMatch::Ignored => {
                return TrackingDecision::Exclude(UntrackedReason::Belayignore);
            }
            PatternMatch::Included if self.inherited_reason.is_none() => {
                return TrackingDecision::Track;
            }
            PatternMatch::Included | PatternMatch::Unmatched => {}
        }

        let is_ignored = self.inherited_reason.is_some()
            || self.git_patterns.match_path(path, is_directory) == PatternMatch::Ignored;
        if !is_ignored || !is_directory && self.is_in_git_index(path, false) {
            return TrackingDecision::Track;
        }
        match self.inherited_reason {
            Some(UntrackedReason::Regenerable) => {
                TrackingDecision::Exclude(UntrackedReason::Regenerable)
            }
            _ if is_directory => TrackingDecision::Exclude(UntrackedReason::Gitignore),
            Some(_) => TrackingDecision::TrackBulk,
            None => TrackingDecision::TrackIgnored,
        }
    }

    fn load_repository_patterns(&self, work_tree: &Path) -> PatternStack {
        let config = IgnoreConfig::load_for_work_tree(work_tree);
        let mut patterns = PatternStack::new(config.ignore_case);
        if self.uses_exclude_files {
            for exclude_file in &config.exclude_files {
                patterns.push_patterns(work_tree, &read_ignore_file(exclude_file));
            }
        }
        patterns
    }
}

/// Returns whether a change to a file called `name` changes the rules of its directory.
pub fn is_ignore_file_name(name: &OsStr) -> bool {
    name == GITIGNORE_FILE_NAME || name == BELAYIGNORE_FILE_NAME
}

/// Lists the ancestors of `directory`, outermost first, from the root of the enclosing git work
/// tree, if there is one.
pub(super) fn list_parents_in_work_tree(directory: &Path) -> impl Iterator<Item = &Path> {
    let work_tree = directory.parent().and_then(git::find_work_tree);
    let parents: Vec<&Path> = directory
        .ancestors()
        .skip(1)
        .take_while(|parent| work_tree.is_some_and(|root| parent.starts_with(root)))
        .collect();
    parents.into_iter().rev()
}
