//! Keeps the exclusions of a `.belayignore` in force after a command or a tool call modifies or deletes that file.

use std::path::Path;

use belay_journal::{Journal, JournalError, PathState};
use belay_proto::response::ChangeKind;

use super::{BELAYIGNORE_FILE_NAME, belayignore::translate_to_gitignore, patterns::PatternStack};

/// Adds the exclusions of the earlier versions of the `.belayignore` in `directory` that still apply to `patterns`.
pub(super) fn push_retained_exclusions(
    patterns: &mut PatternStack,
    journal: &Journal,
    directory: &Path,
) -> Result<(), JournalError> {
    for state in list_retained_states(journal, &directory.join(BELAYIGNORE_FILE_NAME))? {
        let content = journal.create_reader().load_content(&state)?;
        patterns.push_exclusions(directory, &translate_to_gitignore(&content));
    }
    Ok(())
}

/// Returns the head of `path`, and the versions that an agent or a command replaced since the user's last save.
///
/// The head applies until its replacement is recorded, since the author is unknown until then.
fn list_retained_states(journal: &Journal, path: &Path) -> Result<Vec<PathState>, JournalError> {
    let mut next_version = journal.get_head(path)?;
    let mut states: Vec<_> = next_version.iter().map(|head| head.entry.state).collect();
    while let Some(version) = next_version {
        let change = version
            .change_id
            .map(|id| journal.get_change(id))
            .transpose()?;
        match change.flatten().map(|change| change.info.kind) {
            None | Some(ChangeKind::Save | ChangeKind::Watch) => break,
            Some(ChangeKind::Tool | ChangeKind::Run | ChangeKind::Apply) => {
                let state = journal.get_state_before(path, &version)?;
                if !states.contains(&state) {
                    states.push(state);
                }
            }
            // A revert discards the version that it replaces, but can restore one that an agent wrote.
            Some(_) => {}
        }
        next_version = journal.get_predecessor(path, version.offset)?;
    }
    states.retain(|state| matches!(state, PathState::File { .. }));
    Ok(states)
}
