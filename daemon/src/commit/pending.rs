//! Marks the parts of a file's steps that are committed or reverted.

use std::{ops::Range, path::Path};

use belay_journal::PathState;
use belay_merge::{HunkStatus, MergedHunk};

use super::{
    CommitError,
    content::{ContentStore, get_mode, replace_mode},
    timeline::Step,
};

/// Marks what `base` contains, by reverting the old `steps` in it, newest first.
pub fn mark_committed_parts(
    contents: &mut ContentStore,
    path: &Path,
    steps: &mut [Step],
    base: PathState,
) -> Result<(), CommitError> {
    let mut state = base;
    for step in steps.iter_mut().rev().filter(|step| step.is_old) {
        let before = step.get_original_state();
        let is_committed_creation = before == PathState::Absent && state.has_content();
        if state == step.after || is_committed_creation {
            step.is_omitted = true;
            state = step.before;
            continue;
        }
        if step
            .new_mode
            .take_if(|mode| get_mode(state) == Some(*mode))
            .is_some()
        {
            state = replace_mode(state, get_mode(before));
        }
        if let Some(merged) = contents.merge_states(path, [step.after, before, state], None)? {
            step.committed_hunks = list_base_ranges(&merged.hunks, &HunkStatus::Applied);
            state = merged.state;
        }
    }
    Ok(())
}

/// Marks the hunks of each turn that a later step outside a turn reverted, unless another such step restored them.
pub fn mark_reverted_parts(
    contents: &mut ContentStore,
    path: &Path,
    steps: &mut [Step],
) -> Result<(), CommitError> {
    for index in 0..steps.len() {
        let Some((step, later_steps)) = steps[index..]
            .split_first_mut()
            .filter(|(step, _)| step.owner.is_some() && !step.is_omitted)
        else {
            continue;
        };
        let (before, new_mode) = (step.get_original_state(), step.new_mode);
        let is_restoration = |later: &Step| {
            later.owner.is_none() && (later.is_revert || later.move_source.is_some())
        };
        if step.after == PathState::Absent {
            step.is_omitted = later_steps.first().is_some_and(is_restoration);
            continue;
        }
        for later in later_steps.iter().filter(|later| later.owner.is_none()) {
            if later.new_mode.is_some() && get_mode(before).is_some() {
                step.new_mode = new_mode.filter(|mode| later.new_mode == Some(*mode));
            }
            let Some(merged) = contents.merge_states(
                path,
                [step.after, before, later.moved_state.unwrap_or(later.after)],
                None,
            )?
            else {
                continue;
            };
            let present_hunks = list_base_ranges(&merged.hunks, &HunkStatus::Applied);
            let mut absent_hunks = list_base_ranges(&merged.hunks, &HunkStatus::AlreadyApplied);
            absent_hunks.retain(|hunk| !step.reverted_hunks.contains(hunk));
            if absent_hunks.is_empty()
                && !step
                    .reverted_hunks
                    .iter()
                    .any(|hunk| present_hunks.contains(hunk))
            {
                continue;
            }

            // What was already so before `later` is another turn's work.
            let previous = contents.merge_states(path, [step.after, before, later.before], None)?;
            let previous_hunks = previous.map_or_default(|previous| previous.hunks);
            let previously_present = list_base_ranges(&previous_hunks, &HunkStatus::Applied);
            let previously_absent = list_base_ranges(&previous_hunks, &HunkStatus::AlreadyApplied);
            step.reverted_hunks
                .retain(|hunk| !present_hunks.contains(hunk) || previously_present.contains(hunk));
            step.reverted_hunks.extend(
                absent_hunks
                    .into_iter()
                    .filter(|hunk| !previously_absent.contains(hunk)),
            );
        }
    }
    Ok(())
}

pub fn list_base_ranges(hunks: &[MergedHunk], status: &HunkStatus) -> Vec<Range<usize>> {
    hunks
        .iter()
        .filter(|hunk| hunk.status == *status)
        .map(|hunk| hunk.lines.base.clone())
        .collect()
}
