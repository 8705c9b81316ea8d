//! The pending hunks, grouped by turn.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use belay_proto::{
    ChangeId,
    review::{PendingFile, PendingHunk},
};

use super::row_list::{Row, RowList};

/// The index of a file, and the index of a hunk in it.
pub type HunkIndex = (usize, usize);

#[derive(Default)]
pub struct PendingHunks {
    pub files: Arc<Vec<PendingFile>>,
    pub list: RowList,
    pub folded_turns: HashSet<ChangeId>,
    turn_hunks: BTreeMap<ChangeId, Vec<HunkIndex>>,
    indexes_by_id: HashMap<String, HunkIndex>,
}

/// Returns the ID of the group that contains `hunk`.
pub fn get_group_id(hunk: &PendingHunk) -> ChangeId {
    hunk.turn.unwrap_or(hunk.change)
}

impl PendingHunks {
    pub fn replace_files(&mut self, files: Vec<PendingFile>) {
        self.turn_hunks.clear();
        self.indexes_by_id.clear();
        for (file_index, file) in files.iter().enumerate() {
            for (hunk_index, hunk) in file.hunks.iter().enumerate() {
                self.turn_hunks
                    .entry(get_group_id(hunk))
                    .or_default()
                    .push((file_index, hunk_index));
                self.indexes_by_id
                    .insert(hunk.id.clone(), (file_index, hunk_index));
            }
        }
        self.files = Arc::new(files);
        self.rebuild_rows();
    }

    pub fn count_hunks(&self) -> usize {
        self.indexes_by_id.len()
    }

    pub fn get_hunk(&self, (file_index, hunk_index): HunkIndex) -> (&PendingFile, &PendingHunk) {
        let file = &self.files[file_index];
        (file, &file.hunks[hunk_index])
    }

    /// Returns the pending hunks of `row`, which may belong to any tab.
    pub fn list_hunks(&self, row: &Row) -> Vec<HunkIndex> {
        match row {
            Row::Turn(turn) | Row::PendingTurn(turn) => {
                self.turn_hunks.get(turn).cloned().unwrap_or_default()
            }
            Row::Change(id) => self
                .turn_hunks
                .values()
                .flatten()
                .copied()
                .filter(|index| self.get_hunk(*index).1.change == *id)
                .collect(),
            Row::Hunk(id) => self.indexes_by_id.get(id).copied().into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Folds or unfolds the group of the selected row, and selects the group.
    pub fn toggle_fold(&mut self) {
        let Some(&index) = self
            .list
            .get_selected()
            .map(|row| self.list_hunks(row))
            .unwrap_or_default()
            .first()
        else {
            return;
        };
        let turn = get_group_id(self.get_hunk(index).1);
        self.list.select_row(&Row::PendingTurn(turn));
        if !self.folded_turns.remove(&turn) {
            self.folded_turns.insert(turn);
        }
        self.rebuild_rows();
    }

    /// Lists the oldest turn first, in reading order.
    fn rebuild_rows(&mut self) {
        let mut rows = Vec::new();
        for (turn, indexes) in &self.turn_hunks {
            rows.push(Row::PendingTurn(*turn));
            if !self.folded_turns.contains(turn) {
                rows.extend(
                    indexes
                        .iter()
                        .map(|index| Row::Hunk(self.get_hunk(*index).1.id.clone())),
                );
            }
        }
        self.list.replace_rows(rows);
    }
}
