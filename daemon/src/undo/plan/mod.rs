//! Merges the reverse of the selected changes into the current files, and collects every conflict.

mod attribution;
mod conflict;
mod file_merge;
mod later_files;
mod line_ranges;
mod metadata;
mod moved_blocks;
mod path_states;
mod rejected_hunks;
mod selection;
mod stale_names;
mod steps;

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use belay_proto::{ChangeId, response::UnrevertedPath, write::ConflictMode};
use belay_text::{encoding::is_text, normalize::is_formatting_change};

pub use self::{conflict::UndoConflict, selection::PartSelection};
use self::{
    conflict::{FileConflict, list_unreverted_paths},
    later_files::LaterFiles,
    path_states::StepError,
    selection::SelectionState,
    steps::{RevertStep, list_net_steps},
};
use super::{
    UndoError,
    moves::LaterMoves,
    select::SelectedChange,
    skipped::{SkipReason, SkippedPaths},
};
use crate::{
    editing::Committer,
    history::{CancelCheck, History},
    workspace::IgnoreFilter,
    writer::{Transaction, WritePlan},
};

const MAX_NOTE_COUNT: usize = 10;

/// What to do with a file that conflicts only because it was reformatted after the change.
#[derive(Clone, Copy, PartialEq)]
pub enum ReformatPolicy {
    Conflict,
    /// For the rollback after a failed check, since the check may include a formatter.
    Overwrite,
}

impl ReformatPolicy {
    /// Returns whether the difference between `old` and `current` may be discarded.
    fn can_overwrite(self, old: &[u8], current: &[u8]) -> bool {
        self == Self::Overwrite
            && is_text(old)
            && is_text(current)
            && is_formatting_change(old, current)
    }
}

pub struct PlanOptions<'a> {
    pub reformat_policy: ReformatPolicy,
    pub conflict_mode: ConflictMode,
    pub selection: &'a PartSelection,
    /// The name of the target in conflict markers, such as "turn 3".
    pub target_name: String,
}

pub struct UndoPlan<'a> {
    pub transaction: Transaction<'a>,
    pub notes: Vec<String>,
    /// The files that keep a conflict.
    pub incomplete: Vec<UnrevertedPath>,
    /// All names of the paths in which a part of the target stays in effect, by a conflict or by the selection.
    pub pending_paths: BTreeSet<PathBuf>,
}

struct UndoPlanner<'a, 'o> {
    history: History<'a>,
    is_cancelled: CancelCheck<'a>,
    options: &'o PlanOptions<'o>,
    later_moves: &'o LaterMoves,
    selected_ids: HashSet<ChangeId>,
    plan: WritePlan<'a>,
    notes: Vec<String>,
    conflicts: Vec<FileConflict>,
    pending_paths: BTreeSet<PathBuf>,
    /// The paths with a conflict of the whole file. Their older steps would apply to the wrong file.
    blocked_paths: HashSet<PathBuf>,
    selection_state: SelectionState,
    later_files: LaterFiles,
}

/// Locks the paths of `changes`, which are given newest first, and plans the writes that revert them.
///
/// An ignored or external path that conflicts is added to `skipped`, unless the undo is all or nothing.
pub fn plan_undo<'a>(
    committer: &Committer<'a>,
    changes: &[SelectedChange],
    options: &PlanOptions,
    skipped: &mut SkippedPaths,
) -> Result<UndoPlan<'a>, UndoError> {
    let list_transitions = || changes.iter().flat_map(|selected| &selected.steps);
    let later_moves = LaterMoves::find_moves(committer.history, list_transitions())?;
    let steps = list_net_steps(changes);
    let mut later_files = LaterFiles::default();
    loop {
        let mut paths: Vec<&Path> = list_transitions()
            .map(|step| &*step.path)
            .chain(later_moves.list_destinations())
            .chain(later_files.destinations.iter().map(PathBuf::as_path))
            .collect();
        paths.sort_by_key(|path| path.as_os_str());
        paths.dedup_by_key(|path| path.as_os_str());
        let mut transaction = committer.begin_transaction(paths.iter().copied());
        transaction.read_states(&paths)?;

        let destination_count = later_files.destinations.len();
        let mut planner = UndoPlanner {
            history: committer.history,
            is_cancelled: committer.is_cancelled,
            options,
            later_moves: &later_moves,
            selected_ids: changes.iter().map(|selected| selected.change.id).collect(),
            plan: WritePlan::new(transaction),
            notes: Vec::new(),
            conflicts: Vec::new(),
            pending_paths: BTreeSet::new(),
            blocked_paths: HashSet::new(),
            selection_state: SelectionState::default(),
            later_files,
        };
        planner.plan_steps(&steps)?;
        if planner.later_files.destinations.len() == destination_count {
            return planner.finish_plan(skipped);
        }
        // Lines were moved to a file that is not locked, and a transaction takes all of its locks at once.
        later_files = planner.later_files;
    }
}

impl<'a> UndoPlanner<'a, '_> {
    fn plan_steps(&mut self, steps: &[RevertStep]) -> Result<(), UndoError> {
        for step in self.apply_exclusions(steps) {
            let is_blocked = self
                .list_names(step)
                .any(|name| self.blocked_paths.contains(name));
            if is_blocked {
                self.block_step(step);
                continue;
            }
            match self.plan_selected_part(step) {
                Ok(()) => {}
                Err(StepError::Failed(error)) => return Err(error),
                Err(StepError::Conflict(conflict)) => {
                    self.conflicts.push(*conflict);
                    self.block_step(step);
                }
            }
        }
        Ok(())
    }

    fn finish_plan(mut self, skipped: &mut SkippedPaths) -> Result<UndoPlan<'a>, UndoError> {
        self.check_selection()?;
        let selection = self.options.selection;
        self.pending_paths
            .extend(skipped.remove_matching(|path, _| selection.is_excluded(path)));
        if matches!(
            self.options.conflict_mode,
            ConflictMode::Refuse | ConflictMode::Cascade
        ) {
            self.refuse_conflicts(skipped)?;
        }
        self.notes.dedup();
        self.notes.truncate(MAX_NOTE_COUNT);
        let transaction = self.plan.into_transaction();
        Ok(UndoPlan {
            incomplete: list_unreverted_paths(self.history, &transaction, &self.conflicts),
            transaction,
            notes: self.notes,
            pending_paths: self.pending_paths,
        })
    }

    /// Fails with the conflicts, except that ignored and external paths move to `skipped` and stay as they are.
    fn refuse_conflicts(&mut self, skipped: &mut SkippedPaths) -> Result<(), UndoError> {
        // Leaving out one half of a move could delete the only copy of a file.
        let (skippable, blocking): (Vec<_>, Vec<_>) = std::mem::take(&mut self.conflicts)
            .into_iter()
            .partition(|conflict| {
                self.options.reformat_policy == ReformatPolicy::Conflict
                    && conflict.is_hidden
                    && !conflict.is_moved
                    && (self.plan.get_planned(&conflict.path))
                        .is_none_or(|write| write.moved_from.is_none())
            });
        if !blocking.is_empty() {
            return Err(self.build_conflict_error(blocking)?);
        }
        if skippable.is_empty() {
            return Ok(());
        }

        for conflict in &skippable {
            self.plan.remove(&conflict.path);
            self.pending_paths.remove(&conflict.path);
        }
        // If only conflicts in the workspace remain, nothing is blocked, and the error explains more than a status.
        let root = &self.history.paths.root;
        if !self.plan.has_writes_below("/".as_ref())
            && skippable
                .iter()
                .all(|conflict| conflict.path.starts_with(root))
        {
            return Err(self.build_conflict_error(skippable)?);
        }
        for conflict in &skippable {
            skipped.insert(&conflict.path, SkipReason::Conflict);
        }
        Ok(())
    }

    /// Returns whether the path of `step` is ignored or outside the workspace.
    fn is_hidden(&self, step: &RevertStep) -> bool {
        let root = &self.history.paths.root;
        let mut ignore_filter = IgnoreFilter::new(root);
        step.transition.is_ignored
            || step.source.is_some_and(|source| source.is_ignored)
            || (self.list_names(step))
                .any(|name| !name.starts_with(root) || ignore_filter.is_ignored(name))
    }

    fn mark_pending(&mut self, step: &RevertStep) {
        let names: Vec<PathBuf> = self.list_names(step).map(Into::into).collect();
        self.pending_paths.extend(names);
    }

    fn block_step(&mut self, step: &RevertStep) {
        self.mark_pending(step);
        self.blocked_paths.extend(step.list_paths().map(Into::into));
    }

    /// Lists the paths of `step` and the names that later moves gave its file.
    fn list_names<'s>(&'s self, step: &'s RevertStep) -> impl Iterator<Item = &'s Path> {
        step.list_paths()
            .flat_map(|path| self.later_moves.list_names(path))
    }
}
