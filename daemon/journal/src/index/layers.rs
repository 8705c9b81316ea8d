//! Reads the snapshot and the newer generations as one sorted map.

use std::{cmp::Ordering, ops::Bound, sync::Arc};

use itertools::Itertools;
use sled::IVec;

use super::{
    generation::{Generation, LayerValue},
    key_range::{Direction, KeyRange, Row},
    snapshot::Snapshot,
};
use crate::Result;

type LayerRow = Result<(IVec, LayerValue)>;
type LayerRows = Box<dyn Iterator<Item = LayerRow> + Send>;

#[derive(Clone, Default)]
pub struct Layers {
    /// Newest first. The first receives the writes, and a second exists until it is merged into the snapshot.
    pub generations: Vec<Arc<Generation>>,
    pub snapshot: Option<Arc<Snapshot>>,
}

/// The rows in a key range. The files of its layers are not deleted while it exists.
pub struct Rows {
    /// Dropped before `layers`.
    cursor: Option<(Direction, LayerRows)>,
    layers: Arc<Layers>,
    remaining_range: KeyRange,
}

impl Layers {
    pub fn get_value(&self, key: &[u8]) -> Result<Option<IVec>> {
        for generation in &self.generations {
            if let Some(value) = generation.get_value(key)? {
                return Ok(value);
            }
        }
        self.snapshot
            .as_ref()
            .map_or(Ok(None), |snapshot| snapshot.get_value(key))
    }

    pub fn scan_rows(self: Arc<Self>, range: KeyRange) -> Rows {
        Rows {
            cursor: None,
            layers: self,
            remaining_range: range,
        }
    }

    /// Returns the newest row or tombstone of each key in `range`.
    fn merge_rows(&self, range: &KeyRange, direction: Direction) -> LayerRows {
        let mut merged_rows: LayerRows = match self.snapshot.clone() {
            Some(snapshot) => Box::new(
                snapshot
                    .scan_rows(range.clone(), direction)
                    .map_ok(|(key, value)| (key, Some(value))),
            ),
            None => Box::new(std::iter::empty()),
        };
        let compare_rows = move |newer: &LayerRow, older: &LayerRow| match (newer, older) {
            (Err(_), _) => Ordering::Less,
            (_, Err(_)) => Ordering::Greater,
            (Ok((newer_key, _)), Ok((older_key, _))) => match direction {
                Direction::Ascending => newer_key.cmp(older_key),
                Direction::Descending => older_key.cmp(newer_key),
            },
        };
        for generation in self.generations.iter().rev() {
            merged_rows = Box::new(
                generation
                    .scan_rows(range.clone(), direction)
                    .merge_join_by(merged_rows, compare_rows)
                    .map(|rows| rows.reduce(|newer, _| newer)),
            );
        }
        merged_rows
    }
}

impl Rows {
    fn take_next(&mut self, direction: Direction) -> Option<Result<Row>> {
        self.cursor
            .take_if(|(cursor_direction, _)| *cursor_direction != direction);
        let (_, rows) = self.cursor.get_or_insert_with(|| {
            (
                direction,
                self.layers.merge_rows(&self.remaining_range, direction),
            )
        });

        let row = rows
            .filter_map_ok(|(key, value)| Some((key, value?)))
            .next()?;
        if let Ok((key, _)) = &row {
            let bound = match direction {
                Direction::Ascending => &mut self.remaining_range.0,
                Direction::Descending => &mut self.remaining_range.1,
            };
            *bound = Bound::Excluded(key.clone());
        }
        Some(row)
    }
}

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        self.take_next(Direction::Ascending)
    }
}

impl DoubleEndedIterator for Rows {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.take_next(Direction::Descending)
    }
}
