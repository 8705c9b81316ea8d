//! Loads the steps of a selected change that are still to be reverted.

use std::path::{Path, PathBuf};

use belay_journal::{Change, JournalError, MovePairs, PathState, Transition, Version};
use belay_proto::ChangeId;

use crate::{
    history::History,
    undo::{moves::LaterMoves, revert_tracker::Reverts},
};

/// The steps of one change that are to be reverted, in path order.
pub struct SelectedChange {
    pub change: Change,
    pub steps: Vec<Transition>,
    /// Whether the path filter and the caller's root left no step out.
    pub is_unfiltered: bool,
}

impl SelectedChange {
    /// Loads the steps that the caller may access and that lie in `path_filter`, and that `reverts` do not revert.
    ///
    /// A file matches by either name of a move in the change, and by each later name.
    pub(super) fn load_steps(
        history: History,
        change: Change,
        path_filter: &[PathBuf],
        reverts: &Reverts,
    ) -> Result<Self, JournalError> {
        let all_steps = history.journal.list_change_transitions(&change)?;
        let moves = MovePairs::new(&all_steps);
        let needs_later_names = !path_filter.is_empty() || !reverts.is_empty();
        let later_moves = if needs_later_names {
            LaterMoves::find_moves(history, all_steps.iter())?
        } else {
            LaterMoves::default()
        };

        let mut selected = Self {
            change,
            steps: Vec::new(),
            is_unfiltered: true,
        };
        for step in &all_steps {
            let own_names = [step.path.as_path()]
                .into_iter()
                .chain(moves.get_partner(&step.path));
            let names: Vec<&Path> = own_names
                .flat_map(|name| later_moves.list_names(name))
                .collect();
            let matches_filter = path_filter.is_empty()
                || names
                    .iter()
                    .any(|name| path_filter.iter().any(|path| name.starts_with(path)));
            let is_allowed = step.path.starts_with(&history.paths.allowed_root)
                || history.is_external_target(&selected.change, &step.path);
            if !matches_filter || !is_allowed {
                selected.is_unfiltered = false;
            } else if !reverts.is_file_reverted(&names) {
                let after = find_stored_result(history, selected.change.id, step)?;
                selected.steps.push(Transition {
                    after,
                    ..step.clone()
                });
            }
        }
        Ok(selected)
    }
}

/// Returns `step.after`, or the content behind that state if change `id` left it unstored and it was stored later.
fn find_stored_result(
    history: History,
    id: ChangeId,
    step: &Transition,
) -> Result<PathState, JournalError> {
    if step.after.is_tracked() {
        return Ok(step.after);
    }
    let mut successor: Option<Version> = None;
    for version in history.journal.list_versions(&step.path) {
        let version = version?;
        if version.change_id == Some(id) && version.entry.state == step.after {
            let is_same_content = |later: &Version| {
                later.change_id.is_none()
                    && later.entry.state.has_content()
                    && version
                        .entry
                        .stat
                        .zip(later.entry.stat)
                        .is_some_and(|(stat, later_stat)| !stat.has_other_content(&later_stat))
            };
            return Ok(successor
                .filter(is_same_content)
                .map_or(step.after, |later| later.entry.state));
        }
        successor = Some(version);
    }
    Ok(step.after)
}

/// Omits the steps that a later change has reversed, and those in which belay only read a path for the first time.
pub fn list_effective_steps<'a>(
    history: History,
    selected: &'a SelectedChange,
) -> Result<Vec<&'a Transition>, JournalError> {
    let mut steps = Vec::new();
    for step in &selected.steps {
        let has_no_effect = if step.before.is_tracked() {
            let is_filled_directory = || {
                step.after.is_directory()
                    && step
                        .path
                        .read_dir()
                        .is_ok_and(|mut entries| entries.next().is_some())
            };
            history.journal.get_head(&step.path)?.is_some_and(|head| {
                head.entry.state == step.before
                    && (!step.is_metadata_only()
                        || step
                            .metadata
                            .as_deref()
                            .is_none_or(|[before, _]| *before == head.entry.attachments.metadata))
            }) || step.before == PathState::Absent && is_filled_directory()
        } else {
            step.after.is_directory()
                || step.before == PathState::NOT_WATCHED && step.after.has_content()
        };
        if !has_no_effect {
            steps.push(step);
        }
    }
    Ok(steps)
}
