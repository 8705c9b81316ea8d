//! Recognizes the writes that nobody means by an undo: logs, editors' temporary files, and running programs' state.

use std::time::Duration;

use belay_journal::{Change, FileStat, JournalError, PathState, Transition};
use belay_proto::response::{ChangeKind, UntrackedReason};
use belay_text::encoding::is_text;

use super::skipped::is_in_use;
use crate::{history::History, repository::RefMarker, workspace::file_class};

/// A larger file is recognized as a log only by its name.
const MAX_COMPARED_BYTES: u64 = 4 << 20;
/// The most by which the recorded deletion of old output follows the first write of a rebuild.
const MAX_REBUILD_LAG: Duration = Duration::from_millis(500);
/// The number of paths in an ignored directory that are checked for a rebuild.
const MAX_REBUILD_SAMPLE_COUNT: usize = 500;

/// Returns whether an undo without a change number passes over a change that has only steps like this one.
pub fn is_incidental(
    history: History,
    change: &Change,
    step: &Transition,
) -> Result<bool, JournalError> {
    if let Some(marker) = RefMarker::from_path(&step.path) {
        return Ok(marker == RefMarker::Moved
            && change.info.kind == ChangeKind::Run
            && change.info.turn_id.is_none());
    }
    if is_log_append(history, change, step)? {
        return Ok(true);
    }

    let relative_path = history.paths.strip_root(&step.path);
    let is_deletion = step.after == PathState::Absent;
    let is_regenerable = step.before == PathState::Untracked(UntrackedReason::Regenerable)
        || file_class::has_regenerable_name(relative_path);
    if change.info.kind != ChangeKind::Save {
        return Ok(is_ignored(step) && is_regenerable && !is_deletion);
    }
    if file_class::is_editor_temp_file(&step.path) || is_in_use(&step.path) {
        return Ok(true);
    }

    // Programs write ignored files all the time. Users edit `.env`, and delete files that they still need.
    let is_environment_file = step
        .path
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"));
    let is_disposable = is_regenerable
        || file_class::is_runtime_file(&step.path)
        || file_class::has_log_name(relative_path);
    Ok(is_ignored(step)
        && if is_deletion {
            is_disposable || is_rebuilt_output(history, change, step)?
        } else {
            !is_environment_file
        })
}

/// Returns whether `step` is a program's write to its log, as opposed to an edit or a deletion of that file.
pub fn is_log_append(
    history: History,
    change: &Change,
    step: &Transition,
) -> Result<bool, JournalError> {
    let get_size = |state: PathState| state.get_blob().map(|blob| blob.size);
    let has_grown = match step.after {
        PathState::File { blob, .. } => get_size(step.before).is_none_or(|size| size < blob.size),
        state => !state.is_tracked(),
    };
    if !is_external_change(change) || !has_grown || step.moved_from.is_some() {
        return Ok(false);
    }
    if !file_class::has_log_name(history.paths.strip_root(&step.path)) {
        return Ok(is_in_use(&step.path) && is_text_append(history, step)?);
    }
    if is_ignored(step) || change.info.kind == ChangeKind::Save || is_in_use(&step.path) {
        return Ok(true);
    }

    let head = history.journal.get_head(&step.path)?;
    Ok(head.is_some_and(|head| get_size(head.entry.state) > get_size(step.after)))
}

/// Returns whether another program made `change`, so that belay only observed its result.
pub fn is_external_change(change: &Change) -> bool {
    matches!(
        change.info.kind,
        ChangeKind::Save | ChangeKind::Run | ChangeKind::Tool
    )
}

/// Returns whether `step` deleted a path in an ignored directory that got new entries then or later, as in a rebuild.
fn is_rebuilt_output(
    history: History,
    change: &Change,
    step: &Transition,
) -> Result<bool, JournalError> {
    let mut outermost_directory = None;
    for directory in step.path.ancestors() {
        match history.journal.get_head(directory)? {
            Some(head) if head.entry.is_ignored && head.entry.state.is_directory() => {
                outermost_directory = Some(directory)
            }
            Some(head) if head.entry.is_ignored => {}
            _ => break,
        }
    }
    let Some(directory) = outermost_directory else {
        return Ok(false);
    };

    for row in history
        .journal
        .list_subtree_heads(directory)
        .take(MAX_REBUILD_SAMPLE_COUNT)
    {
        let (_, head) = row?;
        // The stored baseline of an unchanged file is recorded late, but has an old `ctime`.
        let is_written = |stat: FileStat| stat.ctime >= change.time.saturating_sub(MAX_REBUILD_LAG);
        if head.offset > change.last_offset
            && head.change_id.is_none()
            && head.entry.stat.is_some_and(is_written)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_text_append(history: History, step: &Transition) -> Result<bool, JournalError> {
    if !step.before.is_tracked()
        || step
            .after
            .get_blob()
            .is_none_or(|blob| blob.size > MAX_COMPARED_BYTES)
    {
        return Ok(false);
    }
    let mut reader = history.journal.create_reader();
    let content = reader.load_content(&step.after)?;
    Ok(is_text(&content) && content.starts_with(&reader.load_content(&step.before)?))
}

fn is_ignored(step: &Transition) -> bool {
    use UntrackedReason::{Belayignore, Gitignore, Regenerable};
    let is_ignored_state = |state| {
        matches!(
            state,
            PathState::Untracked(Gitignore | Belayignore | Regenerable)
        )
    };
    step.is_ignored || is_ignored_state(step.before) || is_ignored_state(step.after)
}
