//! Loads a `.belayignore` such that only the negations that the user wrote cancel the exclusions of its ancestors.

use std::path::Path;

use belay_journal::{FileStat, Journal, JournalError, PathState, Version};
use belay_proto::response::{ChangeKind, UntrackedReason};

use super::{
    BELAYIGNORE_FILE_NAME,
    belayignore::translate_to_gitignore,
    patterns::{PatternStack, read_ignore_file},
};

/// Determines the author of the content of a `.belayignore`.
#[derive(Clone, Copy)]
pub struct IgnoreFileHistory<'a> {
    pub journal: &'a Journal,
    /// Whether a scan will record the author of content that has no version yet. If not, that content is the user's.
    pub is_watched: bool,
}

impl IgnoreFileHistory<'_> {
    /// Returns the content of the user's last write to `path`, or no bytes if there is none or it is not stored.
    fn load_user_content(self, path: &Path) -> Result<Vec<u8>, JournalError> {
        let mut next_version = self.journal.get_head(path)?;
        let mut is_current = next_version
            .as_ref()
            .is_some_and(|head| is_version_on_disk(head, path));
        if !is_current && !self.is_watched {
            return self.load_current_content(path);
        }
        while let Some(version) = next_version {
            let previous_state = self.journal.get_state_before(path, &version)?;
            let predecessor = self.journal.get_predecessor(path, version.offset)?;
            // A file that exceeds the bulk budget gets a new version without a write.
            let is_written = predecessor.as_ref().is_none_or(|previous| {
                previous.entry.stat.is_none()
                    || previous.entry.stat != version.entry.stat
                    || version.entry.state.has_content()
            });
            if is_written && self.is_user_write(&version, previous_state)? {
                return match version.entry.state {
                    state @ PathState::File { .. } => {
                        self.journal.create_reader().load_content(&state)
                    }
                    _ if is_current => self.load_current_content(path),
                    _ => Ok(Vec::new()),
                };
            }
            is_current &= version.change_id.is_none();
            next_version = predecessor;
        }
        Ok(Vec::new())
    }

    /// Reads `path`, which the user wrote. The target of a symlink can have another author.
    fn load_current_content(self, path: &Path) -> Result<Vec<u8>, JournalError> {
        match path.canonicalize() {
            Ok(target) if path.is_symlink() => Self {
                is_watched: self.is_watched && self.journal.get_head(&target)?.is_some(),
                ..self
            }
            .load_user_content(&target),
            _ => Ok(read_ignore_file(path)),
        }
    }

    fn is_user_write(
        self,
        version: &Version,
        previous_state: PathState,
    ) -> Result<bool, JournalError> {
        let state = version.entry.state;
        if let Some(id) = version.change_id {
            return Ok(state != previous_state
                && self.journal.get_change(id)?.is_some_and(|change| {
                    matches!(change.info.kind, ChangeKind::Save | ChangeKind::Watch)
                }));
        }
        // Outside a change, only a first version and a write in an ignored directory have new content.
        Ok(previous_state == PathState::NOT_WATCHED
            || state == PathState::Untracked(UntrackedReason::Gitignore)
            || state.has_content() && previous_state.is_tracked() && state != previous_state)
    }
}

/// Adds the `.belayignore` in `directory`, if any, to `patterns`. The file can be a symlink.
///
/// Without `history`, every negation applies.
pub(super) fn push_belayignore(
    mut patterns: PatternStack,
    directory: &Path,
    history: Option<IgnoreFileHistory>,
) -> PatternStack {
    let path = directory.join(BELAYIGNORE_FILE_NAME);
    let content = translate_to_gitignore(&read_ignore_file(&path));
    match history.filter(|_| content.contains(&b'!')) {
        Some(history) => {
            // If the journal cannot be read, no negation is trusted, which excludes more.
            let user_content = history.load_user_content(&path).unwrap_or_default();
            patterns.push_restricted_patterns(
                directory,
                &content,
                &translate_to_gitignore(&user_content),
            );
        }
        None => patterns.push_patterns(directory, &content),
    }
    patterns
}

/// Returns `false` if the status of `path` shows a write since `version`.
fn is_version_on_disk(version: &Version, path: &Path) -> bool {
    rustix::fs::lstat(path).is_ok_and(|current| match version.entry.stat {
        Some(recorded) => !recorded.has_other_content(&FileStat::from_stat(&current)),
        None => version.entry.state.has_content(),
    })
}
