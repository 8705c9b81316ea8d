//! Separates the steps that can be reverted from the paths that must stay as they are.

use std::{collections::HashMap, path::PathBuf};

use belay_journal::{Change, JournalError, LogOffset, PathState, Transition};
use belay_proto::response::{ChangeKind, UntrackedReason};

use super::{
    UndoError,
    imported::extract_imported_files,
    incidental::is_log_append,
    moves::LaterMoves,
    select::SelectedChange,
    skipped::{SkipReason, SkippedPaths, is_in_use},
};
use crate::{
    editing::Committer,
    history::VisibilityFilter,
    workspace::{Exclusions, ignore::is_ignore_file_name},
};

/// Unstored content is stored before an undo replaces it, if it takes at most `max_store` divided by this.
const BACKUP_BUDGET_DIVISOR: u64 = 4;

#[derive(Clone, Copy)]
pub enum RevertMode<'a> {
    /// Leaves logs alone unless they are among `named_paths`, and does not delete imported files.
    Undo { named_paths: &'a [PathBuf] },
    /// Reverts all that is stored and not in use.
    Rollback,
}

/// Fails if any version of `change` has expired.
pub fn ensure_fully_retained(change: &Change) -> Result<(), UndoError> {
    match change.expired_count {
        0 => Ok(()),
        expired_count => Err(UndoError::PartlyExpired {
            id: change.id,
            expired_count,
        }),
    }
}

/// Removes from `changes` each step that cannot or must not be reverted, and returns the paths of those steps.
///
/// Fails if a version to restore has expired.
pub fn remove_unrevertible_steps(
    committer: &Committer,
    changes: &mut [SelectedChange],
    mode: RevertMode,
) -> Result<SkippedPaths, UndoError> {
    let history = committer.history;
    join_steps_across_unstored_states(changes);
    let mut skipped = find_protected_paths(committer, changes, mode)?;
    for selected in changes.iter_mut() {
        selected
            .steps
            .retain(|step| skipped.get(&step.path).is_none());
    }

    let last_offset = changes
        .iter()
        .map(|selected| selected.change.last_offset)
        .max()
        .unwrap_or_default();
    for SelectedChange { change, steps, .. } in changes {
        if matches!(mode, RevertMode::Undo { .. }) {
            for step in extract_imported_files(history, change, steps)? {
                skipped.insert(&step.path, SkipReason::MovedIn);
            }
        }

        let has_new_rules = steps
            .iter()
            .any(|step| step.path.file_name().is_some_and(is_ignore_file_name));
        let is_first_read = matches!(change.info.kind, ChangeKind::Watch | ChangeKind::Found);
        for mut step in std::mem::take(steps) {
            let reason = match (step.before, step.after) {
                (PathState::Untracked(reason), _)
                    if reason == UntrackedReason::Expired || is_first_read =>
                {
                    return Err(UndoError::PreviousVersionMissing {
                        id: change.id,
                        path: step.path,
                        reason,
                    });
                }
                (PathState::Untracked(_), PathState::Directory { .. }) => continue,
                (PathState::Untracked(reason), after)
                    if after.has_content()
                        && has_new_rules
                        && reason != UntrackedReason::TooLarge =>
                {
                    SkipReason::NewlyTracked
                }
                (PathState::Untracked(reason), _) => SkipReason::classify_unstored(
                    history,
                    &step.path,
                    step.before,
                    SkipReason::NotStored(reason),
                ),
                (PathState::Absent, PathState::Untracked(_))
                    if step.path.symlink_metadata().is_err() =>
                {
                    continue;
                }
                (PathState::Absent, PathState::Untracked(_)) => SkipReason::classify_unstored(
                    history,
                    &step.path,
                    step.after,
                    SkipReason::CreatedUnstored,
                ),
                (_, PathState::Untracked(_))
                    if !resolve_unstored_result(committer, &mut step, last_offset)? =>
                {
                    SkipReason::classify_unstored(
                        history,
                        &step.path,
                        step.after,
                        SkipReason::CannotBackUp,
                    )
                }
                _ => {
                    steps.push(step);
                    continue;
                }
            };
            skipped.insert(&step.path, reason);
        }
    }
    Ok(skipped)
}

/// Returns the logs, the open, the excluded and the hidden files among the paths of `changes`.
fn find_protected_paths(
    committer: &Committer,
    changes: &[SelectedChange],
    mode: RevertMode,
) -> Result<SkippedPaths, JournalError> {
    let history = committer.history;
    let mut visibility = VisibilityFilter::new(history);
    let list_steps = || changes.iter().flat_map(|selected| &selected.steps);
    let exclusions = Exclusions::from_belayignore(history.workspaces);
    let later_moves = LaterMoves::find_moves(history, list_steps())?;

    let mut skipped = SkippedPaths::default();
    for SelectedChange { change, steps, .. } in changes {
        for step in steps {
            let is_open = later_moves.list_names(&step.path).any(is_in_use);
            let skips_logs = || matches!(mode, RevertMode::Undo { named_paths } if !named_paths.contains(&step.path));
            if is_log_append(history, change, step)? && (is_open || skips_logs()) {
                skipped.insert(&step.path, SkipReason::Log);
            } else if is_open {
                skipped.insert(&step.path, SkipReason::OpenForWriting);
            } else if exclusions.is_excluded(&step.path) {
                skipped.insert(&step.path, SkipReason::Excluded);
            } else if history.paths.is_mcp_caller()
                && step.before.has_content()
                && !committer.is_own_mcp_change(change)
                && (visibility.is_transition_hidden(step)?
                    || later_moves
                        .list_names(&step.path)
                        .any(|name| visibility.is_path_hidden(name)))
            {
                skipped.insert(&step.path, SkipReason::Hidden);
            }
        }
    }

    // Both halves of a move are skipped together.
    for step in list_steps() {
        if let Some(source) = &step.moved_from
            && let Some(reason) = skipped.get(&step.path).or(skipped.get(source))
        {
            skipped.insert(source, reason);
            skipped.insert(&step.path, reason);
        }
    }
    Ok(skipped)
}

/// Joins the steps of a path that passes through an unstored state, so that the last stored version can be restored.
fn join_steps_across_unstored_states(changes: &mut [SelectedChange]) {
    let mut unstored_step_counts: HashMap<PathBuf, usize> = HashMap::new();
    for step in changes
        .iter()
        .flat_map(|selected| &selected.steps)
        .filter(|step| !step.after.is_tracked())
    {
        *unstored_step_counts.entry(step.path.clone()).or_default() += 1;
    }

    // The steps are visited newest first.
    let mut final_states: HashMap<PathBuf, PathState> = HashMap::new();
    for SelectedChange { steps, .. } in changes {
        steps.reverse();
        steps.retain_mut(|step| {
            let Some(remaining_count) = unstored_step_counts.get_mut(&step.path) else {
                return true;
            };
            if !step.after.is_tracked() {
                *remaining_count -= 1;
                step.after = final_states.remove(&step.path).unwrap_or(step.after);
            }
            if !step.before.is_tracked() && *remaining_count > 0 {
                final_states.insert(step.path.clone(), step.after);
                return false;
            }
            step.has_effect()
        });
        steps.reverse();
    }
}

/// Sets `step.after` to the content that replaced a stored file, and stores that content if it is still on disk.
///
/// `last_offset` is the end of the newest change to revert. Returns false if the content cannot be stored.
fn resolve_unstored_result(
    committer: &Committer,
    step: &mut Transition,
    last_offset: LogOffset,
) -> Result<bool, UndoError> {
    let journal = committer.history.journal;
    let later_versions = journal.list_versions(&step.path).take_while(|result| {
        result
            .as_ref()
            .map_or(true, |version| version.offset > last_offset)
    });
    for version in later_versions
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .rev()
    {
        let change = version
            .change_id
            .map(|id| journal.get_change(id))
            .transpose()?
            .flatten();
        match version.entry.state {
            // An earlier undo, or its dry run, or the baseline has stored it.
            state
                if state.has_content()
                    && (version.change_id.is_none()
                        || change.is_some_and(|change| change.info.kind == ChangeKind::Found)) =>
            {
                step.after = state;
                return Ok(true);
            }
            PathState::Untracked(_) => {}
            _ => return Ok(false),
        }
    }

    let max_bytes = committer.config.max_store / BACKUP_BUDGET_DIVISOR;
    if !step
        .path
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= max_bytes)
    {
        return Ok(false);
    }
    step.after = committer
        .begin_transaction([step.path.as_path()])
        .read_state(&step.path)?;
    Ok(true)
}
