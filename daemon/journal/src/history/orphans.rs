//! Finds orphans: versions that are in the index although their frame is corrupt or missing.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use crate::{
    ChangeInfo, Journal, LogOffset, PathState, Result, Version, VersionEntry,
    format::{Record, encode_records},
};

type VersionsByPath = BTreeMap<PathBuf, Version>;

/// Caches orphans, because finding them scans the entire index and one missing pack can contain many frames.
#[derive(Default)]
pub struct OrphanCache {
    /// The number of workspace renames when the cache was filled.
    rename_count: usize,
    states_by_frame: HashMap<LogOffset, Vec<(PathBuf, PathState)>>,
}

impl Journal {
    /// Returns the paths and states that the index has for the unreadable frame at `offset`.
    pub(super) fn find_orphans(&self, offset: LogOffset) -> Result<Vec<(PathBuf, PathState)>> {
        let _rename_blocker = self.block_renames();
        let mut cache = self.orphans.lock();
        let rename_count = self.index.count_renames();
        if cache.rename_count != rename_count {
            *cache = OrphanCache {
                rename_count,
                ..OrphanCache::default()
            };
        }

        if !cache.states_by_frame.contains_key(&offset) {
            for (frame_offset, versions) in self.scan_orphans()? {
                let states = versions
                    .into_iter()
                    .map(|(path, version)| (path, version.entry.state));
                cache.states_by_frame.insert(frame_offset, states.collect());
            }
        }
        Ok(cache.states_by_frame.entry(offset).or_default().clone())
    }

    /// Returns a replacement payload for each unreadable frame that has versions in the index.
    pub(crate) fn rebuild_records(&self) -> Result<BTreeMap<LogOffset, Vec<u8>>> {
        let _rename_blocker = self.block_renames();
        let mut payloads = BTreeMap::new();
        for (offset, versions) in self.scan_orphans()? {
            payloads.insert(
                offset,
                encode_records(&[self.rebuild_record(offset, versions)?])?,
            );
        }
        Ok(payloads)
    }

    /// Reconstructs the record at `offset` from its `versions`, which must not be empty.
    fn rebuild_record(&self, offset: LogOffset, versions: VersionsByPath) -> Result<Record> {
        let time = versions
            .values()
            .next()
            .expect("an orphaned frame has at least one version")
            .time;
        // A tombstone has no change, even if the other versions of its frame do.
        let change_id = versions.values().find_map(|version| version.change_id);
        let get_recorded_path = |path: &Path| self.index.get_recorded_path(path, offset);

        let change = match change_id {
            Some(id) => self.index.get_change(id)?,
            None => None,
        };
        let expired_count = change.as_ref().map_or(0, |change| change.expired_count);
        let change = change.map(|change| {
            let root = get_recorded_path(&change.info.root);
            (
                change.id,
                ChangeInfo {
                    root,
                    ..change.info
                },
            )
        });

        let entries = versions.into_iter().map(|(path, version)| {
            let moved_from = version.entry.moved_from.as_deref().map(get_recorded_path);
            (
                get_recorded_path(&path),
                VersionEntry {
                    moved_from,
                    ..version.entry
                },
            )
        });
        Ok(Record::Versions {
            change,
            time,
            entries: entries.collect(),
            expired_count,
        })
    }

    /// Returns all orphans, by frame offset. The caller must block renames.
    fn scan_orphans(&self) -> Result<BTreeMap<LogOffset, VersionsByPath>> {
        let mut readability_by_frame = HashMap::new();
        let mut orphans: BTreeMap<LogOffset, VersionsByPath> = BTreeMap::new();
        for row in self.index.list_subtree_versions(Path::new("/")) {
            let (path, version) = row?;
            let is_readable = *readability_by_frame
                .entry(version.offset)
                .or_insert_with(|| self.log.read_payload(version.offset).is_ok());
            if !is_readable {
                orphans
                    .entry(version.offset)
                    .or_default()
                    .insert(path, version);
            }
        }
        Ok(orphans)
    }
}
