//! Converts the selection into the operation that a key requests.
//!
//! Each function fails with a message for the status line if the selection has no such target.

use belay_proto::{
    ChangeId, FsPath,
    request::{RestoreRequest, RevisionSpec, UndoRequest, UndoTarget},
    response::ChangeKind,
    review::HunkSelector,
    write::GitMode,
};

use super::{
    actions::{Operation, Write, WriteRequest},
    model::{Model, Tab},
    pending::HunkIndex,
    row_list::Row,
};
use crate::{git::commit::CommitOptions, output::style::format_count};

pub type TargetResult<T> = Result<T, &'static str>;

#[derive(Clone, Copy, PartialEq)]
pub enum HunkScope {
    /// The selected turn, change or hunk, limited to the selected file.
    Selection,
    /// All pending hunks of the selected file.
    File,
}

impl Model {
    pub fn get_selected_turn(&self) -> TargetResult<ChangeId> {
        let turn = self
            .get_list()
            .get_selected()
            .and_then(|row| match self.get_timeline() {
                Some(timeline) => timeline.get_turn(row),
                None => {
                    self.pending
                        .get_hunk(*self.pending.list_hunks(row).first()?)
                        .1
                        .turn
                }
            });
        turn.ok_or("Select an agent's turn first.")
    }

    /// Returns the path of the selected hunk or file, or of the selected row's only file.
    pub fn get_selected_path(&self) -> Option<FsPath> {
        match (
            self.get_list().get_selected()?,
            &self.list_selected_files()[..],
        ) {
            (row @ Row::Hunk(_), _) => Some(
                self.pending
                    .get_hunk(*self.pending.list_hunks(row).first()?)
                    .0
                    .path
                    .clone(),
            ),
            (_, [file]) => Some(file.path.clone()),
            _ => self.selected_path.clone(),
        }
    }

    pub fn build_accept(&self, scope: HunkScope) -> TargetResult<Operation> {
        Ok(Operation::Accept(self.select_hunks(scope)?))
    }

    pub fn build_reject(&self, scope: HunkScope) -> TargetResult<Operation> {
        let selectors = self.select_hunks(scope)?;
        let title = format!("Reject {}", format_count(selectors.len(), "hunk"));
        Ok(Operation::Preview(Write {
            title,
            request: WriteRequest::Reject(selectors),
        }))
    }

    /// Names hunks by ID, which excludes those that an agent has written since the last frame.
    fn select_hunks(&self, scope: HunkScope) -> TargetResult<Vec<HunkSelector>> {
        let pending = &self.pending;
        let indexes: Vec<HunkIndex> = match scope {
            HunkScope::Selection => {
                let mut indexes = self
                    .get_list()
                    .get_selected()
                    .map(|row| pending.list_hunks(row))
                    .unwrap_or_default();
                if let Some(file) = self.get_selected_file() {
                    indexes.retain(|index| pending.get_hunk(*index).0.path == file.path);
                }
                indexes
            }
            HunkScope::File => {
                let path = self
                    .get_selected_path()
                    .ok_or("Select a hunk or a file first.")?;
                let files = pending
                    .files
                    .iter()
                    .enumerate()
                    .filter(|(_, file)| file.path == path);
                files
                    .flat_map(|(file_index, file)| {
                        (0..file.hunks.len()).map(move |hunk_index| (file_index, hunk_index))
                    })
                    .collect()
            }
        };
        if indexes.is_empty() {
            return Err("The selection has no pending hunks.");
        }
        Ok(indexes
            .into_iter()
            .map(|index| HunkSelector::Id(pending.get_hunk(index).1.id.clone()))
            .collect())
    }

    /// Undoes the selected change or turn, limited to the file that the arrow keys have selected.
    pub fn build_undo(&self) -> TargetResult<Operation> {
        let (noun, id) = match self.get_list().get_selected() {
            Some(Row::Hunk(_)) => return self.build_reject(HunkScope::Selection),
            Some(Row::Change(id)) => ("change", *id),
            Some(Row::Turn(id) | Row::PendingTurn(id)) => ("turn", *id),
            _ => return Err("Select a change or a turn first."),
        };
        let suffix = self
            .selected_path
            .as_ref()
            .map(|path| format!(" in {path}"))
            .unwrap_or_default();
        Ok(build_undo_preview(
            format!("Undo {noun} {id}{suffix}"),
            UndoTarget::Id(id),
            self.selected_path.clone(),
        ))
    }

    pub fn build_turn_undo(&self) -> TargetResult<Operation> {
        let turn = self.get_selected_turn()?;
        Ok(build_undo_preview(
            format!("Undo turn {turn}"),
            UndoTarget::Id(turn),
            None,
        ))
    }

    pub fn build_rewind(&self) -> TargetResult<Operation> {
        let turn = self.get_selected_turn()?;
        Ok(build_undo_preview(
            format!("Rewind turn {turn} and all later turns"),
            UndoTarget::Rewind(turn),
            None,
        ))
    }

    /// Reverts the selected undo, or else the latest one.
    pub fn build_redo(&self) -> Operation {
        let entries = self
            .get_timeline()
            .zip(self.get_list().get_selected())
            .map(|(timeline, row)| timeline.list_entries(row));
        match entries.as_deref() {
            Some([entry]) if entry.kind == ChangeKind::Undo => build_undo_preview(
                format!("Redo what change {} reverted", entry.change),
                UndoTarget::RedoOf(entry.change),
                None,
            ),
            _ => build_undo_preview(
                "Redo what the last undo reverted".into(),
                UndoTarget::Redo,
                None,
            ),
        }
    }

    /// Commits the turn that is selected in a timeline, or else all uncommitted turns.
    pub fn build_commit(&self) -> Operation {
        let turns = self
            .get_selected_turn()
            .into_iter()
            .filter(|_| self.tab != Tab::Review)
            .collect();
        Operation::PreviewCommit(CommitOptions {
            turns,
            ..CommitOptions::default()
        })
    }

    pub fn build_restore(&self) -> TargetResult<Operation> {
        let (Tab::File, Some(path), Some(Row::Change(id))) = (
            self.tab,
            &self.file_versions.path,
            self.get_list().get_selected(),
        ) else {
            return Err("Select a version in the File tab first.");
        };
        let request = RestoreRequest {
            paths: vec![path.clone()],
            at: Some(RevisionSpec::After(*id)),
            output_directory: None,
            dry_run: false,
            require_confirmation: false,
        };
        Ok(Operation::Preview(Write {
            title: format!("Restore {path} as it was after change {id}"),
            request: WriteRequest::Restore(request),
        }))
    }
}

fn build_undo_preview(title: String, target: UndoTarget, only_path: Option<FsPath>) -> Operation {
    let request = UndoRequest {
        target,
        path_filter: only_path.into_iter().collect(),
        git_mode: GitMode::RestoreDeleted,
        ..UndoRequest::default()
    };
    Operation::Preview(Write {
        title,
        request: WriteRequest::Undo(request),
    })
}
