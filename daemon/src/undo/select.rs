//! Selects the changes that an undo reverts. Nothing is ever erased: an undo is a change that names its targets.

mod group;
mod name;
mod steps;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, time::Duration};

use belay_journal::{Change, JournalError, PathState, Transition};
use belay_proto::{ChangeId, Timestamp, request::UndoTarget, response::ChangeKind};

use self::steps::list_effective_steps;
pub use self::{name::TargetName, steps::SelectedChange};
use super::{
    UndoError,
    background::{UndoneTurns, get_background_turn},
    deletion::list_deletion_changes,
    incidental::is_incidental,
    revert_tracker::{RevertTracker, Reverts},
};
use crate::{history::History, workspace::file_class};

/// How long after a workspace's deletion a bare undo in its parent directory means that deletion.
const RECENT_DELETION_AGE: Duration = Duration::from_hours(24);

pub struct UndoSelector<'a> {
    pub history: History<'a>,
    /// The paths of `--only`. Empty for all paths.
    pub path_filter: &'a [PathBuf],
    /// If set, only this MCP server's changes are selected without a number.
    pub mcp_client_id: Option<u64>,
    /// If set, only this agent session's changes are selected without a number.
    pub session_id: Option<String>,
}

pub struct UndoSelection {
    /// Newest first.
    pub changes: Vec<SelectedChange>,
    pub name: TargetName,
    /// The changes and turns that the target consists of, oldest first. A redo has its undo here.
    pub members: Vec<TargetName>,
    pub passed_over: PassedOverCounts,
}

/// The numbers of later changes that a selection without a number passed over.
#[derive(Clone, Copy, Default)]
pub struct PassedOverCounts {
    /// Changes that wrote only logs or ignored files.
    incidental: usize,
    /// Changes that a background job made after its turn was undone.
    background: usize,
}

impl UndoSelector<'_> {
    pub fn select_changes(&self, target: &UndoTarget) -> Result<UndoSelection, UndoError> {
        let (predicate, description): (fn(&Change) -> bool, _) = match target {
            UndoTarget::Id(id) | UndoTarget::FailedCheck(id) => return self.select_by_id(*id),
            UndoTarget::Ids(ids) => return self.select_by_ids(ids),
            UndoTarget::Rewind(id) => return self.select_turns_from(*id),
            UndoTarget::RedoOf(id) => return self.select_undo(*id),
            UndoTarget::LastChange if self.mcp_client_id.is_some() => {
                (is_undoable, "no change of yours")
            }
            UndoTarget::LastChange => (is_undoable, "no change"),
            UndoTarget::LastTurn => (
                |change| change.info.turn_id.is_some() && is_undoable(change),
                "no turn",
            ),
            UndoTarget::Redo => (|change| change.info.kind == ChangeKind::Undo, "no undo"),
        };
        let (newest, passed_over) = self.find_newest(target, predicate, description)?;

        let selection = match (target, newest.change.info.turn_id) {
            (UndoTarget::LastTurn, Some(turn_id)) => self.select_turn(turn_id)?,
            (UndoTarget::Redo, _) => UndoSelection::from_undo(newest),
            _ => self.select_change(newest)?,
        };
        Ok(UndoSelection {
            passed_over,
            ..selection
        })
    }

    /// Returns whether no step of the `changes` within the path filter is still in effect.
    pub fn are_all_reverted(&self, changes: &[SelectedChange]) -> Result<bool, JournalError> {
        let ids: Vec<ChangeId> = changes.iter().map(|selected| selected.change.id).collect();
        let Some(&oldest_id) = ids.last() else {
            return Ok(true);
        };
        for selected in
            self.list_unreverted_changes(oldest_id, |change| ids.contains(&change.id))?
        {
            if !list_effective_steps(self.history, &selected?)?.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn select_by_id(&self, id: ChangeId) -> Result<UndoSelection, UndoError> {
        let mut changes = self.history.get_change_or_turn(id)?;
        self.check_path_filter(TargetName::from_changes(id, &changes), &changes)?;
        let Some(change) = changes.pop().filter(|change| change.id == id) else {
            return self.select_turn(id);
        };

        let selected = SelectedChange::load_steps(
            self.history,
            change,
            self.path_filter,
            &Reverts::default(),
        )?;
        if selected.steps.is_empty() {
            return Err(UndoError::NoEffect { id });
        }
        self.select_change(selected)
    }

    /// Selects the undo `id`, or else the newest undo of the change or turn `id`, unless it has been reverted.
    fn select_undo(&self, id: ChangeId) -> Result<UndoSelection, UndoError> {
        let changes = self.history.get_change_or_turn(id)?;
        let is_undo = |change: &Change| change.info.kind == ChangeKind::Undo;
        let names_undo = changes[0].id == id && is_undo(&changes[0]);
        let is_match = |undo: &Change| {
            let is_reverted = |change: &Change| undo.info.reverted_changes.contains(&change.id);
            if names_undo {
                undo.id == id
            } else {
                is_undo(undo) && changes.iter().any(is_reverted)
            }
        };
        let undo = self.list_unreverted_changes(id, is_match)?.next();
        match undo {
            Some(undo) => Ok(UndoSelection::from_undo(undo?)),
            None => Err(UndoError::NothingToUndo {
                description: "no undo with that number or target",
                filter_path: None,
                is_in_workspace: true,
            }),
        }
    }

    /// The deletion of a workspace can span several changes, and is reverted as one.
    fn select_change(&self, selected: SelectedChange) -> Result<UndoSelection, UndoError> {
        let is_root_deletion = |step: &Transition| {
            step.after == PathState::Absent && self.history.workspaces.is_root(&step.path)
        };
        let mut earlier_ids = Vec::new();
        if selected.change.info.kind == ChangeKind::Save
            && selected.steps.iter().any(is_root_deletion)
        {
            let changes = list_deletion_changes(self.history, selected.change.clone())?;
            earlier_ids.extend(changes[1..].iter().map(|change| change.id));
        }

        let mut selection =
            UndoSelection::new(TargetName::Change(selected.change.id), vec![selected]);
        if let Some(&oldest_id) = earlier_ids.last() {
            for earlier in
                self.list_unreverted_changes(oldest_id, |change| earlier_ids.contains(&change.id))?
            {
                selection.changes.push(earlier?);
            }
        }
        Ok(selection)
    }

    fn select_turn(&self, id: ChangeId) -> Result<UndoSelection, UndoError> {
        let name = TargetName::Turn(id);
        let changes = self.collect_unreverted_changes(name, |change| {
            change.info.turn_id == Some(id) && is_undoable(change)
        })?;
        Ok(UndoSelection::new(name, changes))
    }

    /// Fails if a path of the filter matches no step of `changes`, reverted or not.
    fn check_path_filter(&self, target: TargetName, changes: &[Change]) -> Result<(), UndoError> {
        'paths: for path in self.path_filter {
            for change in changes {
                let selected = SelectedChange::load_steps(
                    self.history,
                    change.clone(),
                    std::slice::from_ref(path),
                    &Reverts::default(),
                )?;
                if !selected.steps.is_empty() {
                    continue 'paths;
                }
            }
            return Err(UndoError::UnmatchedPath {
                target,
                id: target.get_id(),
                path: path.clone(),
            });
        }
        Ok(())
    }

    /// Returns the newest change that matches `predicate` and is neither reverted nor passed over.
    ///
    /// For [`UndoTarget::LastTurn`], a background job's change is only as new as the start of its turn.
    fn find_newest(
        &self,
        target: &UndoTarget,
        predicate: fn(&Change) -> bool,
        description: &'static str,
    ) -> Result<(SelectedChange, PassedOverCounts), UndoError> {
        let history = self.history;
        let root = &history.paths.root;
        let is_in_workspace = history.workspaces.find_enclosing_workspace(root).is_some();
        let is_candidate = |change: &Change| {
            predicate(change)
                && (self.mcp_client_id.is_none() || change.info.mcp_client_id == self.mcp_client_id)
                && (self.session_id.is_none() || change.info.attribution.session == self.session_id)
        };

        let mut passed_over = PassedOverCounts::default();
        let mut undone_turns = UndoneTurns::default();
        // The background change whose turn started last.
        let mut deferred: Option<SelectedChange> = None;
        for selected in self.list_unreverted_changes(0, is_candidate)? {
            let selected = selected?;
            let change = &selected.change;
            let deferred_turn = deferred
                .as_ref()
                .and_then(|deferred| deferred.change.info.turn_id);
            if deferred_turn > Some(change.id) {
                break;
            }
            if !(is_in_workspace
                || root.starts_with(&*change.info.root)
                || is_recent_workspace_deletion(history, change)?)
            {
                continue;
            }

            let steps = list_effective_steps(history, &selected)?;
            if !self.has_significant_step(change, &steps)? {
                let is_temporary = |step: &&Transition| file_class::is_editor_temp_file(&step.path);
                passed_over.incidental += usize::from(!steps.iter().all(is_temporary));
            } else if self.path_filter.is_empty()
                && undone_turns.is_write_after_undo(history, change)?
            {
                passed_over.background += 1;
            } else if *target != UndoTarget::LastTurn || get_background_turn(change).is_none() {
                return Ok((selected, passed_over));
            } else if change.info.turn_id > deferred_turn {
                deferred = Some(selected);
            }
        }
        if let Some(selected) = deferred {
            return Ok((selected, passed_over));
        }

        let filter_path = if let [path] = self.path_filter {
            Some(path.clone())
        } else {
            None
        };
        Err(UndoError::NothingToUndo {
            description,
            filter_path,
            is_in_workspace,
        })
    }

    /// Returns whether the path filter names one of the `steps` of `change`, or one is not incidental.
    fn has_significant_step(
        &self,
        change: &Change,
        steps: &[&Transition],
    ) -> Result<bool, JournalError> {
        for step in steps {
            if !self.path_filter.is_empty() || !is_incidental(self.history, change, step)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Lists the unreverted steps of each change that matches `predicate`, newest first and back to `oldest_id`.
    fn list_unreverted_changes(
        &self,
        oldest_id: ChangeId,
        predicate: impl Fn(&Change) -> bool,
    ) -> Result<impl Iterator<Item = Result<SelectedChange, JournalError>>, JournalError> {
        let mut tracker = RevertTracker::default();
        let mut load_change = move |change: Change| {
            let reverts = tracker.visit_change(change.id, &change.info);
            if reverts.is_fully_reverted() || !predicate(&change) {
                return Ok(None);
            }
            let selected =
                SelectedChange::load_steps(self.history, change, self.path_filter, &reverts)?;
            Ok((!selected.steps.is_empty()).then_some(selected))
        };
        let changes = self.history.list_changes()?.take_while(move |result| {
            result
                .as_ref()
                .map_or(true, |change| change.id >= oldest_id)
        });
        Ok(changes.filter_map(move |result| result.and_then(&mut load_change).transpose()))
    }
}

impl UndoSelection {
    fn new(name: TargetName, changes: Vec<SelectedChange>) -> Self {
        Self {
            changes,
            name,
            members: vec![name],
            passed_over: PassedOverCounts::default(),
        }
    }

    pub fn list_member_ids(&self) -> Vec<ChangeId> {
        self.members.iter().map(|member| member.get_id()).collect()
    }

    /// Returns the selection of a redo of `undo`.
    fn from_undo(undo: SelectedChange) -> Self {
        let name = match undo.change.info.reverted_changes[..] {
            [id] => TargetName::Change(id),
            _ => TargetName::RevertedBy(undo.change.id),
        };
        Self {
            members: vec![TargetName::Change(undo.change.id)],
            ..Self::new(name, vec![undo])
        }
    }
}

impl PassedOverCounts {
    pub fn format_notes(self) -> impl Iterator<Item = String> {
        [
            (self.incidental, "they wrote only logs or ignored files"),
            (
                self.background,
                "a background job made them after its turn was undone",
            ),
        ]
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, reason)| format!("later changes passed over, since {reason}: {count}"))
    }
}

/// Returns false for an undo or a redo, and for a change that only records files as belay found them.
fn is_undoable(change: &Change) -> bool {
    change.info.reverted_changes.is_empty()
        && !matches!(
            change.info.kind,
            ChangeKind::Watch | ChangeKind::Found | ChangeKind::Late
        )
}

/// Returns whether `change` recently deleted a workspace directly below the caller's directory that is still missing.
fn is_recent_workspace_deletion(history: History, change: &Change) -> Result<bool, JournalError> {
    let root = &*change.info.root;
    if root.parent() != Some(&history.paths.cwd)
        || Timestamp::now().duration_since(change.time) >= RECENT_DELETION_AGE
    {
        return Ok(false);
    }
    let head = history.journal.get_head(root)?;
    Ok(head.is_some_and(|head| {
        head.entry.state == PathState::Absent && head.change_id == Some(change.id)
    }))
}
