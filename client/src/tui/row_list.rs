//! The rows of a tab's list, and the selection among them.

use std::collections::BTreeMap;

use belay_proto::{ChangeId, Timestamp};

/// Identifies a row independently of its index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Row {
    Turn(ChangeId),
    Change(ChangeId),
    Checkpoint(String),
    /// Consecutive changes of git's `HEAD`: the last one's time, and their descriptions, newest first.
    GitMoves(Timestamp, Vec<String>),
    /// The pending hunks of a turn, or of a change outside any turn.
    PendingTurn(ChangeId),
    Hunk(String),
    Rates,
    /// The ID of a failed edit's event.
    Failure(u64),
}

#[derive(Default)]
pub struct RowList {
    pub rows: Vec<Row>,
    pub selected_index: usize,
}

impl RowList {
    pub fn get_selected(&self) -> Option<&Row> {
        self.rows.get(self.selected_index)
    }

    pub fn select_index(&mut self, index: usize) {
        self.selected_index = index.min(self.rows.len().saturating_sub(1));
    }

    /// Selects `row`, if it is in the list.
    pub fn select_row(&mut self, row: &Row) {
        if let Some(index) = self.rows.iter().position(|other| other == row) {
            self.selected_index = index;
        }
    }

    /// Replaces the rows. If the selected row is removed, selects the next remaining one, or else the previous.
    pub fn replace_rows(&mut self, rows: Vec<Row>) {
        let indexes: BTreeMap<&Row, usize> = rows.iter().zip(0..).collect();
        let (earlier_rows, later_rows) = self.rows.split_at(self.selected_index);
        let mut candidates = later_rows.iter().chain(earlier_rows.iter().rev());
        self.selected_index = candidates
            .find_map(|row| indexes.get(row).copied())
            .unwrap_or(0);
        self.rows = rows;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replace_rows_selects_next_remaining_row() {
        let mut list = RowList {
            rows: (1..=5).map(Row::Change).collect(),
            selected_index: 2,
        };
        list.replace_rows([1, 4, 5].map(Row::Change).into());
        assert_eq!(list.get_selected(), Some(&Row::Change(4)));
        list.replace_rows([9, 1].map(Row::Change).into());
        assert_eq!(list.get_selected(), Some(&Row::Change(1)));
    }
}
