//! Detects identifiers that were distinct in the input and that a fix makes equal.

use std::{
    collections::{BTreeSet, hash_map::Entry},
    hash::BuildHasher,
    io::{Read, Seek},
};

use foldhash::{HashMap, fast::RandomState};

use crate::{
    Result, input::InputReader, layout::Layout, records::Record, report::MAX_WARNING_COUNT,
};

/// The most changed values that are checked for collisions.
const MAX_TRACKED_VALUES: usize = 400_000;

/// Tracks changed values by hash, so that memory use is independent of their length.
#[derive(Default)]
pub struct CollisionDetector {
    hasher: RandomState,
    /// Keyed by the hash of a column index and a new value.
    first_changes: HashMap<u64, FirstChange>,
    /// The row number and column index of each changed cell.
    changed_cells: Vec<(u64, usize)>,
    changed_columns: BTreeSet<usize>,
    /// Holds one entry beyond `MAX_WARNING_COUNT`, to detect that the limit was exceeded.
    collisions: Vec<Collision>,
}

/// The first change that produced a given value in a column.
struct FirstChange {
    row_number: u64,
    old_value_hash: u64,
}

struct Collision {
    column_index: usize,
    /// In ascending order.
    row_numbers: [u64; 2],
    value: String,
}

impl CollisionDetector {
    /// Records a changed cell, and any collision with an earlier changed cell.
    pub fn record_value(
        &mut self,
        row_number: u64,
        column_index: usize,
        old_value: &str,
        new_value: &str,
    ) {
        if self.changed_cells.len() >= MAX_TRACKED_VALUES {
            return;
        }
        self.changed_columns.insert(column_index);
        self.changed_cells.push((row_number, column_index));

        let old_value_hash = self.hasher.hash_one(old_value);
        match self
            .first_changes
            .entry(self.hasher.hash_one((column_index, new_value)))
        {
            Entry::Vacant(entry) => {
                entry.insert(FirstChange {
                    row_number,
                    old_value_hash,
                });
            }
            Entry::Occupied(entry) => {
                let first = entry.get();
                if first.old_value_hash != old_value_hash
                    && self.collisions.len() <= MAX_WARNING_COUNT
                {
                    self.collisions.push(Collision {
                        column_index,
                        row_numbers: [first.row_number, row_number],
                        value: new_value.into(),
                    });
                }
            }
        }
    }

    /// Returns a warning for each collision.
    ///
    /// If any value changed, this rereads `source` to compare with the unchanged values.
    pub fn list_warnings(
        mut self,
        source: &mut (impl Read + Seek),
        layout: &Layout,
    ) -> Result<Vec<String>> {
        if self.changed_cells.is_empty() {
            return Ok(Vec::new());
        }

        self.changed_cells.sort_unstable();
        InputReader::open(source, Some(layout.dialect.encoding))?.for_each_batch(
            layout.dialect,
            |batch| {
                while let Some(record) = batch.read_record()? {
                    if record.row_number > layout.header_row {
                        self.check_unchanged_cells(&record);
                    }
                }
                Ok(())
            },
        )?;

        let mut warnings = Vec::new();
        for collision in self.collisions.iter().take(MAX_WARNING_COUNT) {
            let [first_row, second_row] = collision.row_numbers;
            warnings.push(format!("rows {first_row} and {second_row} had different values in {}, and the fix makes them equal: {:.60}", layout.get_column_label(collision.column_index), collision.value));
        }
        if self.collisions.len() > MAX_WARNING_COUNT {
            warnings.push("the fix makes further values equal, which are not listed".into());
        }
        if self.changed_cells.len() == MAX_TRACKED_VALUES {
            warnings.push(format!(
                "only the first {MAX_TRACKED_VALUES} changed values were checked for collisions"
            ));
        }
        Ok(warnings)
    }

    /// Records collisions between the unchanged cells of `record` and changed cells.
    fn check_unchanged_cells(&mut self, record: &Record) {
        for &column_index in &self.changed_columns {
            let value = record.decode_field(column_index).unwrap_or_default();
            let hash = self.hasher.hash_one((column_index, &*value));
            if self.first_changes.contains_key(&hash)
                && self
                    .changed_cells
                    .binary_search(&(record.row_number, column_index))
                    .is_err()
                && let Some(first) = self.first_changes.remove(&hash)
                && self.collisions.len() <= MAX_WARNING_COUNT
            {
                let mut row_numbers = [first.row_number, record.row_number];
                row_numbers.sort_unstable();
                self.collisions.push(Collision {
                    column_index,
                    row_numbers,
                    value: value.into(),
                });
            }
        }
    }
}
