//! Queries about the versions and transitions of changes.

use std::{
    collections::{BTreeMap, BinaryHeap, HashSet},
    iter,
    path::{Path, PathBuf},
};

use belay_proto::ChangeId;

use crate::{
    Change, ChangeDescription, Journal, LogOffset, PathState, Result, Transition, Version,
    format::{Record, decode_records},
};

impl Journal {
    /// Reads the description of `change` from the log. Returns an empty one if its record is unreadable.
    ///
    /// The index omits descriptions, because they can contain command lines and sled cannot erase data.
    pub fn load_description(&self, change: &Change) -> ChangeDescription {
        for record in self
            .read_records(change.description_offset)
            .unwrap_or_default()
        {
            if let Record::Versions {
                change: Some((_, info)),
                ..
            }
            | Record::ChangeAmended(_, info) = record
            {
                return info.description;
            }
        }
        ChangeDescription::default()
    }

    /// Iterates lazily over the changes that have a version in the subtree of `root`, newest first.
    pub fn list_subtree_changes(
        &self,
        root: &Path,
    ) -> Result<impl Iterator<Item = Result<Change>> + use<'_>> {
        // A version without a change has the highest priority, so that its predecessor enters the heap in time.
        let build_heap_entry = |path: PathBuf, version: Version| {
            (
                version.change_id.unwrap_or(ChangeId::MAX),
                version.offset,
                path,
            )
        };
        let heads = self
            .index
            .list_subtree_heads(root)
            .map(|row| row.map(|(path, head)| build_heap_entry(path, head)));
        let mut heap = heads.collect::<Result<BinaryHeap<_>>>()?;
        let mut visited_ids = HashSet::new();

        let mut pop_change = move || -> Result<Option<Change>> {
            while let Some((id, offset, path)) = heap.pop() {
                if let Some(predecessor) = self.index.get_predecessor(&path, offset)? {
                    heap.push(build_heap_entry(path, predecessor));
                }
                if visited_ids.insert(id)
                    && let Some(change) = self.index.get_change(id)?
                {
                    return Ok(Some(change));
                }
            }
            Ok(None)
        };
        Ok(iter::from_fn(move || pop_change().transpose()))
    }

    /// Iterates over the retained versions of `change`, oldest first.
    pub fn list_change_versions(
        &self,
        change: &Change,
    ) -> impl Iterator<Item = Result<(PathBuf, Version)>> + use<'_> {
        self.filter_change_versions(change, |_, _| true)
    }

    /// Like [`Journal::list_change_versions`], but looks up only the versions that `predicate` accepts.
    pub fn filter_change_versions<F: Fn(&Path, &PathState) -> bool>(
        &self,
        change: &Change,
        predicate: F,
    ) -> impl Iterator<Item = Result<(PathBuf, Version)>> + use<'_, F> {
        let list_version_keys =
            move |offset: Result<LogOffset>| -> Result<Vec<(PathBuf, LogOffset)>> {
                let offset = offset?;
                let paths = self.find_frame_paths(offset, &predicate)?;
                Ok(paths.into_iter().map(|path| (path, offset)).collect())
            };
        let version_keys = self
            .index
            .list_change_frames(change)
            .flat_map(move |offset| match list_version_keys(offset) {
                Ok(keys) => keys.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            });

        let find_version = |(path, offset): (PathBuf, LogOffset)| {
            Ok(self
                .index
                .get_version(&path, offset)?
                .map(|version| (path, version)))
        };
        version_keys.filter_map(move |key| key.and_then(find_version).transpose())
    }

    /// Returns the transitions of `change`, sorted by path.
    ///
    /// If another change modified a path between two of its versions, that path has a transition for each side.
    pub fn list_change_transitions(&self, change: &Change) -> Result<Vec<Transition>> {
        let mut transitions_by_path: BTreeMap<PathBuf, Vec<Transition>> = BTreeMap::new();
        for row in self.list_change_versions(change) {
            let (path, version) = row?;
            let transition = self.build_transition(path.clone(), version)?;
            let transitions = transitions_by_path.entry(path).or_default();
            match transitions.last_mut() {
                Some(previous) if previous.after == transition.before => {
                    previous.append_transition(&transition)
                }
                _ => transitions.push(transition),
            }
        }
        Ok(transitions_by_path
            .into_values()
            .flatten()
            .filter(Transition::has_effect)
            .collect())
    }

    /// Returns one transition for each path that `changes` modified, sorted by path. `changes` is newest first.
    pub fn list_net_transitions(&self, changes: &[Change]) -> Result<Vec<Transition>> {
        self.coalesce_transitions(changes, |_, _| true)
    }

    /// Like [`Journal::list_net_transitions`], but splits a path's transition where another change intervened.
    pub fn list_contiguous_transitions(&self, changes: &[Change]) -> Result<Vec<Transition>> {
        self.coalesce_transitions(changes, |earlier, later| earlier.after == later.before)
    }

    /// Returns the current paths of the versions in the frame at `offset` that `predicate` accepts.
    pub(super) fn read_frame_paths(
        &self,
        offset: LogOffset,
        predicate: impl Fn(&Path, &PathState) -> bool,
    ) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for record in self.read_records(offset)? {
            let Record::Versions { entries, .. } = record else {
                continue;
            };
            for (recorded_path, entry) in entries {
                let path = self.index.translate_renamed_path(&recorded_path, offset);
                if predicate(&path, &entry.state) {
                    paths.push(path);
                }
            }
        }
        Ok(paths)
    }

    /// Like [`Journal::read_frame_paths`], but uses the index if the frame is corrupt or missing.
    fn find_frame_paths(
        &self,
        offset: LogOffset,
        predicate: impl Fn(&Path, &PathState) -> bool,
    ) -> Result<Vec<PathBuf>> {
        match self.read_frame_paths(offset, &predicate) {
            Err(error) if error.is_corruption() => {
                let orphans = self.find_orphans(offset)?.into_iter();
                Ok(orphans
                    .filter(|(path, state)| predicate(path, state))
                    .map(|(path, _)| path)
                    .collect())
            }
            result => result,
        }
    }

    /// Merges each pair of consecutive transitions of one path that `can_merge` accepts.
    fn coalesce_transitions(
        &self,
        changes: &[Change],
        can_merge: fn(&Transition, &Transition) -> bool,
    ) -> Result<Vec<Transition>> {
        let mut transitions = Vec::new();
        for change in changes.iter().rev() {
            transitions.extend(self.list_change_transitions(change)?);
        }
        transitions.sort_by(|left, right| left.path.cmp(&right.path));

        transitions.dedup_by(|later, earlier| {
            let should_merge = later.path == earlier.path && can_merge(earlier, later);
            if should_merge {
                earlier.append_transition(later);
            }
            should_merge
        });
        transitions.retain(Transition::has_effect);
        Ok(transitions)
    }

    fn read_records(&self, offset: LogOffset) -> Result<Vec<Record>> {
        decode_records(&self.log.read_payload(offset)?)
    }
}
