//! Turns the selected changes into the steps that the planner reverts, newest first.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use belay_journal::{Change, PathState, Transition};

use crate::undo::select::SelectedChange;

/// The net effect of one or more consecutive changes on one path.
pub struct RevertStep<'a> {
    pub transition: Transition,
    /// If `transition` is the destination of a move, the deletion of the former path.
    pub source: Option<&'a Transition>,
    /// The change that wrote `transition.after`.
    pub newest_change: &'a Change,
}

impl RevertStep<'_> {
    /// Returns the path, and for a move the former path.
    pub fn list_paths(&self) -> impl Iterator<Item = &Path> {
        let transitions = [&self.transition].into_iter().chain(self.source);
        transitions.map(|transition| transition.path.as_path())
    }

    /// Returns whether the path is a regular file both before and after the step.
    pub fn is_file_edit(&self) -> bool {
        [
            self.source.unwrap_or(&self.transition).before,
            self.transition.after,
        ]
        .iter()
        .all(|state| matches!(state, PathState::File { .. }))
    }

    /// Returns whether the step only creates, deletes or changes the mode of a directory.
    pub fn is_directory_change(&self) -> bool {
        !self.transition.before.has_content() && !self.transition.after.has_content()
    }

    /// Returns whether the step changes at most the owner and the extended attributes.
    pub fn is_metadata_only(&self) -> bool {
        self.source.is_none() && self.transition.is_metadata_only()
    }

    fn can_combine(&self) -> bool {
        self.source.is_none()
            && !self.transition.before.is_directory()
            && !self.transition.after.is_directory()
    }
}

/// Lists the steps of `changes`. A transition that starts from the result of the previous one is combined with it,
/// since an intermediate version need not parse.
pub fn list_net_steps(changes: &[SelectedChange]) -> Vec<RevertStep<'_>> {
    let mut steps: Vec<RevertStep> = Vec::new();
    let mut oldest_indexes: HashMap<&Path, usize> = HashMap::new();
    for selected in changes {
        for (transition, source) in pair_moves(&selected.steps) {
            let step = RevertStep {
                transition: transition.clone(),
                source,
                newest_change: &selected.change,
            };
            if let Some(&index) = oldest_indexes.get(&*transition.path)
                && steps[index].can_combine()
                && step.can_combine()
                && steps[index].transition.before == transition.after
            {
                let mut combined = step.transition;
                combined.append_transition(&steps[index].transition);
                steps[index].transition.before = combined.before;
                steps[index].transition.metadata = combined.metadata;
                steps[index].transition.is_ignored |= transition.is_ignored;
                continue;
            }
            for transition in [transition].into_iter().chain(source) {
                oldest_indexes.insert(&transition.path, steps.len());
            }
            steps.push(step);
        }
    }
    steps.retain(|step| step.source.is_some() || step.transition.has_effect());
    steps
}

/// Lists `transitions` in reverse. The source of a move is returned with its destination, and not by itself.
fn pair_moves(transitions: &[Transition]) -> Vec<(&Transition, Option<&Transition>)> {
    let deletions: HashMap<&Path, &Transition> = transitions
        .iter()
        .filter(|step| step.before.has_content() && step.after == PathState::Absent)
        .map(|step| (&*step.path, step))
        .collect();
    let find_source = |step: &Transition| {
        let path = step
            .moved_from
            .as_deref()
            .filter(|_| step.after.has_content())?;
        deletions.get(path).copied()
    };
    let source_paths: HashSet<&Path> = transitions
        .iter()
        .filter_map(find_source)
        .map(|source| &*source.path)
        .collect();
    transitions
        .iter()
        .rev()
        .filter(|step| !source_paths.contains(&*step.path))
        .map(|step| (step, find_source(step)))
        .collect()
}
