//! The rows of the index: a synced snapshot, and a sled generation with the rows that were written since.
//!
//! sled never shrinks or erases its files, and takes several hundred bytes for a row. A generation is therefore merged
//! into a new snapshot once it has grown, and then deleted.

use std::{
    fs,
    ops::Bound,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use belay_platform::IoResultExt;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use sled::IVec;

use super::{
    generation::Generation,
    key_range::KeyRange,
    layers::{Layers, Rows},
    snapshot::{SNAPSHOT_FILE_NAME, Snapshot},
};
use crate::{
    Corruption, LogOffset, Result,
    format::{decode_value, encode_value},
};

/// No table has this key, because table ids start at 1.
const POSITION_KEY: &[u8] = &[0];
/// A generation of this size is merged, unless it is small beside the snapshot.
const MIN_MERGE_BYTES: u64 = 2 << 20;
/// A generation can reach the snapshot's size divided by this value, so that the total time of all merges is linear.
const SNAPSHOT_TO_GENERATION_RATIO: u64 = 24;
const READER_POLL_INTERVAL: Duration = Duration::from_millis(2);

pub struct Database {
    directory: PathBuf,
    layers: RwLock<Arc<Layers>>,
    /// Whether the position row describes the current rows. The next write removes that row first, so the state that
    /// sled recovers after a crash has a position only if it contains no partly applied record.
    has_position: AtomicBool,
}

/// The point in the log up to which the rows are complete.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplayPosition {
    pub end_offset: LogOffset,
    pub last_change_id: belay_proto::ChangeId,
    pub open_intent_offsets: Vec<LogOffset>,
}

impl Database {
    /// Opens the newest rows in `directory` whose position `can_replay_from` accepts, and deletes all other files.
    ///
    /// These are the snapshot with its generation, or the snapshot alone. Without either, the database is empty and has
    /// the default position.
    pub fn open(
        directory: &Path,
        can_replay_from: impl Fn(&ReplayPosition) -> bool,
    ) -> Result<(Self, ReplayPosition)> {
        let read_position = |layers: &Layers| -> Result<Option<ReplayPosition>> {
            let position = layers.get_value(POSITION_KEY)?;
            let position = position.map(|bytes| decode_value(&bytes)).transpose()?;
            Ok(position.filter(&can_replay_from))
        };

        fs::create_dir_all(directory).with_path_context("create", directory)?;
        let mut layers = Layers {
            generations: Vec::new(),
            snapshot: log_failure(Snapshot::open(directory)).map(Arc::new),
        };
        let mut number = layers
            .snapshot
            .as_ref()
            .map_or(0, |snapshot| snapshot.get_generation_number());
        layers
            .generations
            .extend(log_failure(Generation::open(directory, number)).map(Arc::new));

        let mut position = log_failure(read_position(&layers));
        if position.is_none() {
            layers.generations.clear();
            position = log_failure(read_position(&layers));
        }
        if position.is_none() {
            layers.snapshot = None;
            number = 0;
        }
        if layers.generations.is_empty() {
            remove_unused_files(directory, &layers)?;
            let generation = Generation::create(directory, number)?;
            layers.generations.push(generation.into());
        }
        remove_unused_files(directory, &layers)?;

        let database = Self {
            directory: directory.into(),
            layers: Arc::new(layers).into(),
            has_position: position.is_some().into(),
        };
        Ok((database, position.unwrap_or_default()))
    }

    pub fn get_value(&self, key: &[u8]) -> Result<Option<IVec>> {
        self.get_layers().get_value(key)
    }

    pub fn scan_rows(&self, range: KeyRange) -> Rows {
        self.get_layers().scan_rows(range)
    }

    /// Stores `value` under `key`, or removes `key` if `value` is `None`. Other writers must be excluded.
    pub fn write_row(&self, key: &[u8], value: Option<Vec<u8>>) -> Result<()> {
        let layers = self.layers.read();
        if self.has_position.swap(false, SeqCst) {
            layers.generations[0].write_row(POSITION_KEY, None)?;
        }
        layers.generations[0].write_row(key, value)
    }

    /// Records that the current rows are complete up to `position`. Writers must be excluded.
    pub fn write_position(&self, position: &ReplayPosition) -> Result<()> {
        self.layers.read().generations[0].write_row(POSITION_KEY, Some(encode_value(position)))?;
        self.has_position.store(true, SeqCst);
        Ok(())
    }

    pub fn has_position(&self) -> bool {
        self.has_position.load(SeqCst)
    }

    /// Makes the rows survive a process crash.
    pub fn flush_rows(&self) -> Result<()> {
        self.get_layers().generations[0].flush_rows()
    }

    /// Makes the rows survive a power failure. No row may be written afterwards.
    pub fn close(&self) -> Result<()> {
        self.get_layers().generations[0].close()
    }

    /// Makes the next start rebuild the index, unless a merge or [`Database::close`] completes first.
    pub fn discard_stored_rows(&self) -> Result<()> {
        for generation in &self.get_layers().generations {
            generation.remove_marker()?;
        }
        remove_entries(&self.directory, |path| path.ends_with(SNAPSHOT_FILE_NAME))
    }

    /// Returns whether the snapshot has failed a checksum, so that only a rebuild can restore its rows.
    pub fn is_corrupt(&self) -> bool {
        let layers = self.layers.read();
        layers
            .snapshot
            .as_ref()
            .is_some_and(|snapshot| snapshot.is_corrupt())
    }

    pub fn is_merge_due(&self) -> bool {
        let layers = self.get_layers();
        let snapshot_bytes = layers
            .snapshot
            .as_ref()
            .map_or(0, |snapshot| snapshot.get_byte_count());
        layers.generations.len() > 1
            || layers.generations[0].get_disk_usage()
                > MIN_MERGE_BYTES.max(snapshot_bytes / SNAPSHOT_TO_GENERATION_RATIO)
    }

    /// Creates the successor of the current generation, for [`Database::switch_generation`].
    pub fn create_generation(&self) -> Result<Generation> {
        Generation::create(&self.directory, self.get_layers().generations[0].number + 1)
    }

    /// Directs all further writes to `generation`. Writers must be excluded, and the rows must have a position.
    pub fn switch_generation(&self, generation: Generation) {
        Arc::make_mut(&mut self.layers.write())
            .generations
            .insert(0, generation.into());
    }

    /// Merges the generations that receive no more writes into a new snapshot, and deletes them.
    ///
    /// The log must be durable up to their position. Writers can run concurrently, but no other merge.
    pub fn merge_generations(&self) -> Result<()> {
        let mut old_layers = Layers::clone(&self.get_layers());
        let current_generation = old_layers.generations.remove(0);
        if old_layers.generations.is_empty() {
            return Ok(());
        }

        let old_layers = Arc::new(old_layers);
        let rows = old_layers
            .clone()
            .scan_rows((Bound::Unbounded, Bound::Unbounded));
        Snapshot::write_rows(&self.directory, current_generation.number, rows)?;
        let snapshot = Snapshot::open(&self.directory)?.ok_or(Corruption::UnreadableIndex)?;
        *self.layers.write() = Arc::new(Layers {
            generations: vec![current_generation],
            snapshot: Some(snapshot.into()),
        });

        // sled opens the files of large rows on demand, so they must remain until the last reader has finished.
        let is_in_use = |generation| Arc::strong_count(generation) > 1;
        while old_layers.generations.iter().any(is_in_use) {
            thread::sleep(READER_POLL_INTERVAL);
        }
        drop(old_layers);
        remove_unused_files(&self.directory, &self.get_layers())
    }

    fn get_layers(&self) -> Arc<Layers> {
        self.layers.read().clone()
    }
}

/// Treats a part of the index that cannot be opened as missing, because the log can rebuild it.
fn log_failure<T>(result: Result<Option<T>>) -> Option<T> {
    result
        .inspect_err(|error| tracing::warn!(%error, "cannot open a part of the index"))
        .ok()
        .flatten()
}

fn remove_unused_files(directory: &Path, layers: &Layers) -> Result<()> {
    remove_entries(directory, |path| {
        let is_snapshot = layers.snapshot.is_some() && path.ends_with(SNAPSHOT_FILE_NAME);
        let mut generations = layers.generations.iter();
        !is_snapshot && generations.all(|generation| generation.directory != path)
    })
}

fn remove_entries(directory: &Path, should_remove: impl Fn(&Path) -> bool) -> Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let path = entry.path();
        if should_remove(&path) {
            let result = if entry.file_type()?.is_dir() {
                fs::remove_dir_all(&path)
            } else {
                fs::remove_file(&path)
            };
            result.with_path_context("remove", &path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, ops::RangeBounds};

    use super::*;

    fn open_database(directory: &Path) -> (Database, LogOffset) {
        let (database, position) = Database::open(directory, |_| true).unwrap();
        (database, position.end_offset)
    }

    fn write_position(database: &Database, end_offset: LogOffset) {
        let position = ReplayPosition {
            end_offset,
            ..ReplayPosition::default()
        };
        database.write_position(&position).unwrap();
    }

    fn switch_generation(database: &Database, end_offset: LogOffset) {
        write_position(database, end_offset);
        database.switch_generation(database.create_generation().unwrap());
    }

    #[test]
    fn reads_match_a_sorted_map_across_merges() {
        let directory = tempfile::tempdir().unwrap();
        let (database, _) = open_database(directory.path());
        let mut expected_rows = BTreeMap::new();
        let mut random = fastrand::Rng::with_seed(1);
        let create_key = |random: &mut fastrand::Rng| IVec::from(&[1, random.u8(..)]);

        for step in 1..1500 {
            let key = create_key(&mut random);
            let value = (random.u8(..4) > 0).then(|| vec![step as u8; random.usize(..900)]);
            database.write_row(&key, value.clone()).unwrap();
            match value {
                Some(value) => expected_rows.insert(key, IVec::from(value)),
                None => expected_rows.remove(&key),
            };
            match step % 400 {
                300 => switch_generation(&database, step),
                0 => database.merge_generations().unwrap(),
                _ => {}
            }

            let key = create_key(&mut random);
            assert_eq!(
                database.get_value(&key).unwrap().as_ref(),
                expected_rows.get(&key)
            );
            if step % 10 == 0 {
                let [start, end] = [(); 2].map(|()| match random.bool() {
                    true => Bound::Included(create_key(&mut random)),
                    false => Bound::Excluded(create_key(&mut random)),
                });
                let range = (start, end);
                let mut actual = database.scan_rows(range.clone()).map(Result::unwrap);
                let mut expected = expected_rows
                    .clone()
                    .into_iter()
                    .filter(|(key, _)| range.contains(key));
                for _ in 0..40 {
                    match random.u8(..8) > 0 {
                        true => assert_eq!(actual.next(), expected.next()),
                        false => assert_eq!(actual.next_back(), expected.next_back()),
                    }
                }
                assert!(actual.rev().eq(expected.rev()));
            }
        }
    }

    #[test]
    fn open_uses_generation_only_if_it_ends_at_a_position() {
        for (has_position, expected_offset) in [(true, 2), (false, 1)] {
            let directory = tempfile::tempdir().unwrap();
            let (database, _) = open_database(directory.path());
            switch_generation(&database, 1);
            database.merge_generations().unwrap();
            database.write_row(b"key", Some(vec![1])).unwrap();
            if has_position {
                write_position(&database, 2);
            }
            database.close().unwrap();
            drop(database);

            let (database, end_offset) = open_database(directory.path());
            assert_eq!(end_offset, expected_offset);
            assert_eq!(database.get_value(b"key").unwrap().is_some(), has_position);
        }
    }

    #[test]
    fn open_is_empty_after_snapshot_fails_its_checksum() {
        let directory = tempfile::tempdir().unwrap();
        let (database, _) = open_database(directory.path());
        database.write_row(b"key", Some(vec![1])).unwrap();
        switch_generation(&database, 1);
        database.merge_generations().unwrap();

        let path = directory.path().join(SNAPSHOT_FILE_NAME);
        let mut bytes = fs::read(&path).unwrap();
        bytes[10] ^= 1;
        fs::write(&path, bytes).unwrap();
        assert!(database.get_value(b"key").unwrap_err().is_corruption());
        assert!(database.is_corrupt());
        drop(database);
        assert_eq!(open_database(directory.path()).1, 0);
    }
}
