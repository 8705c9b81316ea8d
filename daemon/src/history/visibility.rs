//! Decides which stored content an agent may see: none of an ignored, excluded or external file.

use std::path::Path;

use belay_journal::{JournalError, Transition};

use super::History;
use crate::workspace::{Exclusions, IgnoreFilter};

/// How many of a file's versions are checked for whether the file was ignored.
const IGNORE_LOOKBACK_COUNT: usize = 16;

/// Caches the ignore files, so use it for one request only.
pub struct VisibilityFilter<'a> {
    history: History<'a>,
    ignore_filter: IgnoreFilter<'a>,
    exclusions: Exclusions<'a>,
}

impl<'a> VisibilityFilter<'a> {
    pub fn new(history: History<'a>) -> Self {
        Self {
            history,
            ignore_filter: IgnoreFilter::new(&history.paths.root),
            exclusions: Exclusions::new(history.workspaces),
        }
    }

    /// Returns whether the resolved `path` is ignored, excluded or outside the caller's allowed root.
    pub fn is_path_hidden(&mut self, path: &Path) -> bool {
        !path.starts_with(&self.history.paths.allowed_root)
            || self.ignore_filter.is_ignored(path)
            || self.exclusions.is_excluded(path)
    }

    /// Returns whether the path of `transition` is hidden now, or was ignored with the content of either side.
    pub fn is_transition_hidden(&mut self, transition: &Transition) -> Result<bool, JournalError> {
        Ok(self.is_path_hidden(&transition.path) || self.is_ignored(transition)?)
    }

    /// Returns whether the file is ignored now, or was ignored when it had the content of either side.
    pub fn is_ignored(&mut self, transition: &Transition) -> Result<bool, JournalError> {
        if transition.is_ignored || self.ignore_filter.is_ignored(&transition.path) {
            return Ok(true);
        }
        let versions = self.history.journal.list_versions(&transition.path);
        for version in versions.take(IGNORE_LOOKBACK_COUNT) {
            let entry = version?.entry;
            if entry.is_ignored
                && entry.state.has_content()
                && [transition.before, transition.after].contains(&entry.state)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
