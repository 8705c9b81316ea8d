//! Changes that are fetched in pages and grouped by turn, with checkpoints and changes of git's `HEAD`.

use std::collections::{BTreeMap, HashMap, HashSet};

use belay_proto::{
    ChangeId, FsPath,
    request::LogRequest,
    response::{ChangedFile, FileAction, FileKind, GitHeadChange, LogEntry, LogResponse},
};
use itertools::Itertools;

use super::row_list::{Row, RowList};
use crate::{Result, daemon::Connection};

const CHANGES_PER_PAGE: usize = 100;
const MAX_FILES_PER_CHANGE: usize = 40;
/// The number of rows that are loaded below the selection.
const PREFETCH_ROW_COUNT: usize = 50;
/// Bounds the time of one key press, since a folded turn can have any number of changes.
const MAX_PAGES_PER_LOAD: usize = 10;

#[derive(Default)]
pub struct Timeline {
    /// The file whose changes are listed, or `None` for the whole workspace. A file's changes are not grouped.
    pub path: Option<FsPath>,
    pub list: RowList,
    pub entries: BTreeMap<ChangeId, LogEntry>,
    pub has_more: bool,
    pub unfolded_turns: HashSet<ChangeId>,
    /// The fetched changes of each turn, newest first.
    turn_changes: HashMap<ChangeId, Vec<ChangeId>>,
    /// Newest first.
    git_moves: Vec<GitHeadChange>,
}

impl Timeline {
    pub fn new(path: Option<FsPath>) -> Self {
        Self {
            path,
            ..Self::default()
        }
    }

    /// Returns the changes that `row` represents, newest first.
    pub fn list_entries(&self, row: &Row) -> Vec<&LogEntry> {
        match row {
            Row::Turn(turn) => self
                .turn_changes
                .get(turn)
                .into_iter()
                .flatten()
                .map(|id| &self.entries[id])
                .collect(),
            Row::Change(id) => self.entries.get(id).into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Returns the files of `row` in path order. A renamed file appears once, under its last name.
    pub fn list_files(&self, row: &Row) -> Vec<&ChangedFile> {
        let mut files: BTreeMap<&FsPath, &ChangedFile> = BTreeMap::new();
        let entries = self.list_entries(row);
        for file in entries
            .iter()
            .rev()
            .flat_map(|entry| &entry.files)
            .filter(|file| file.kind != FileKind::Directory)
        {
            if let Some(source) = &file.moved_from {
                files.remove(source);
            }
            if file.action != FileAction::Modified || !files.contains_key(&file.path) {
                files.insert(&file.path, file);
            }
        }
        files.into_values().collect()
    }

    /// Returns the turn that `row` is or belongs to.
    pub fn get_turn(&self, row: &Row) -> Option<ChangeId> {
        self.list_entries(row).first()?.turn
    }

    /// Folds or unfolds `turn`, and selects it.
    pub fn toggle_fold(&mut self, turn: ChangeId) {
        self.list.select_row(&Row::Turn(turn));
        if !self.unfolded_turns.remove(&turn) {
            self.unfolded_turns.insert(turn);
        }
        self.rebuild_rows();
    }

    /// Fetches the first page again.
    pub fn reload_first_page(&mut self, connection: &mut Connection) -> Result<()> {
        let response = self.fetch_page(connection, None)?;
        // Keep the older pages only if the new page overlaps them. Otherwise they are fetched again on demand.
        match response.changes.last() {
            Some(oldest) if response.more && self.entries.contains_key(&oldest.change) => {
                self.entries.retain(|id, _| *id < oldest.change);
                self.git_moves
                    .retain(|git_move| git_move.time <= oldest.time);
                self.has_more |= self.entries.is_empty();
            }
            _ => {
                self.entries.clear();
                self.git_moves.clear();
                self.has_more = response.more;
            }
        }
        self.git_moves.splice(..0, response.git);
        self.add_entries(response.changes);
        Ok(())
    }

    /// Fetches older pages until some rows follow `row_index`.
    pub fn load_through_row(
        &mut self,
        connection: &mut Connection,
        row_index: usize,
    ) -> Result<()> {
        for _ in 0..MAX_PAGES_PER_LOAD {
            if !self.has_more || row_index + PREFETCH_ROW_COUNT < self.list.rows.len() {
                break;
            }
            let response = self.fetch_page(connection, self.entries.keys().next().copied())?;
            self.has_more = response.more;
            if !response.changes.is_empty() {
                self.git_moves = response.git;
            }
            self.add_entries(response.changes);
        }
        Ok(())
    }

    fn fetch_page(
        &self,
        connection: &mut Connection,
        before_id: Option<ChangeId>,
    ) -> Result<LogResponse> {
        connection.send_request(LogRequest {
            path: self.path.clone(),
            limit: CHANGES_PER_PAGE,
            max_files: MAX_FILES_PER_CHANGE,
            before_id,
            ..LogRequest::default()
        })
    }

    fn add_entries(&mut self, entries: Vec<LogEntry>) {
        self.entries
            .extend(entries.into_iter().map(|entry| (entry.change, entry)));
        self.turn_changes.clear();
        for entry in self.entries.values().rev() {
            if let Some(turn) = entry.turn {
                self.turn_changes
                    .entry(turn)
                    .or_default()
                    .push(entry.change);
            }
        }
        self.rebuild_rows();
    }

    /// Places each turn at its newest change.
    fn rebuild_rows(&mut self) {
        let is_workspace = self.path.is_none();
        let mut git_moves = self.git_moves.iter().filter(|_| is_workspace).peekable();
        let mut rows = Vec::new();
        for entry in self.entries.values().rev() {
            let moves: Vec<_> = git_moves
                .peeking_take_while(|git_move| git_move.time > entry.time)
                .collect();
            rows.extend(build_git_row(&moves));
            rows.extend(
                entry
                    .checkpoints
                    .iter()
                    .filter(|_| is_workspace)
                    .cloned()
                    .map(Row::Checkpoint),
            );
            match entry.turn.filter(|_| is_workspace) {
                None => rows.push(Row::Change(entry.change)),
                Some(turn) if self.turn_changes[&turn][0] == entry.change => {
                    rows.push(Row::Turn(turn));
                    if self.unfolded_turns.contains(&turn) {
                        rows.extend(self.turn_changes[&turn].iter().copied().map(Row::Change));
                    }
                }
                Some(_) => {}
            }
        }
        self.list.replace_rows(rows);
    }
}

/// Combines consecutive `moves`, newest first, into one row.
fn build_git_row(moves: &[&GitHeadChange]) -> Option<Row> {
    let descriptions = moves.iter().map(ToString::to_string).collect();
    Some(Row::GitMoves(moves.first()?.time, descriptions))
}
