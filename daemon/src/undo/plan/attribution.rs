//! Finds the later change that causes each conflict.

use std::iter;

use belay_journal::{BlobRef, Change, Version};
use belay_merge::MergeOptions;

use super::{
    UndoPlanner,
    conflict::{ConflictKind, FileConflict, RangeConflict},
};
use crate::{history::find_line_origins, undo::UndoError};

/// The most versions of a file that are merged to find the one that introduced a conflict.
const MAX_MERGED_VERSIONS: usize = 128;

impl UndoPlanner<'_, '_> {
    /// Returns one change for each range of `conflict`, or a single one for a whole file. None of them is selected.
    pub(super) fn find_conflicting_changes(
        &self,
        conflict: &FileConflict,
    ) -> Result<Vec<Option<Change>>, UndoError> {
        let versions = self.list_versions_since(conflict)?;
        let is_later = |index: &usize| {
            let version = &versions[*index];
            version.offset > conflict.reverted_change.first_offset
                && version
                    .change_id
                    .is_some_and(|id| !self.selected_ids.contains(&id))
        };
        // An undo or a redo that repeats a state is not its author.
        let find_author = |state| {
            (0..versions.len())
                .filter(is_later)
                .find(|index| versions[*index].entry.state == state)
        };

        let indexes: Vec<Option<usize>> = match &conflict.kind {
            ConflictKind::Hunks { blobs, ranges } => {
                let origins =
                    find_line_origins(self.history.journal, &versions, self.is_cancelled)?;
                let mut indexes: Vec<Option<usize>> = ranges
                    .iter()
                    .map(|range| {
                        origins
                            .get(range.causing_lines.clone())?
                            .iter()
                            .copied()
                            .filter(is_later)
                            .max()
                    })
                    .collect();
                let (unattributed, slots): (Vec<_>, Vec<_>) = ranges
                    .iter()
                    .zip(&mut indexes)
                    .filter(|(_, index)| index.is_none())
                    .unzip();
                let first_indexes = self.find_first_conflicting_versions(
                    conflict,
                    blobs,
                    &unattributed,
                    &versions,
                )?;
                for (slot, index) in slots.into_iter().zip(first_indexes) {
                    *slot = index.and_then(|index| find_author(versions[index].entry.state));
                }
                indexes
            }
            _ => vec![find_author(conflict.planned_state)],
        };

        let newest_index = (0..versions.len()).rfind(is_later);
        let load_change = |index: Option<usize>| {
            let Some(index) = index.or(newest_index) else {
                return Ok(None);
            };
            let mut change = self.history.journal.get_version_change(&versions[index])?;
            if let Some(change) = &mut change {
                change.info.description = self.history.journal.load_description(change);
            }
            Ok(change)
        };
        indexes.into_iter().map(load_change).collect()
    }

    /// Lists the versions of the conflicting file, oldest first, starting with the result of the reverted change.
    fn list_versions_since(&self, conflict: &FileConflict) -> Result<Vec<Version>, UndoError> {
        let change = &conflict.reverted_change;
        let mut versions = Vec::new();
        for result in self.history.journal.follow_renames(&conflict.path) {
            let (_, version) = result?;
            let is_oldest =
                version.change_id == Some(change.id) || version.offset <= change.first_offset;
            versions.push(version);
            if is_oldest {
                break;
            }
        }
        versions.reverse();
        Ok(versions)
    }

    /// Returns, for each of `ranges`, the index of the version since which it has conflicted without interruption.
    ///
    /// This finds the causes that have no line of their own, such as a deletion.
    fn find_first_conflicting_versions(
        &self,
        conflict: &FileConflict,
        blobs: &[BlobRef; 2],
        ranges: &[&RangeConflict],
        versions: &[Version],
    ) -> Result<Vec<Option<usize>>, UndoError> {
        let mut indexes = vec![None; ranges.len()];
        let mut is_found = vec![false; ranges.len()];
        let base = self.history.journal.load_blob(&blobs[0])?;
        let target = self.history.journal.load_blob(&blobs[1])?;
        for index in list_effective_indexes(versions).take(MAX_MERGED_VERSIONS) {
            if !is_found.contains(&false) {
                break;
            }
            let Some(content) = self.load_text(versions[index].entry.state)? else {
                continue;
            };
            let Ok(report) = self.run_merge(
                &conflict.path,
                [&base, &target, &content],
                &MergeOptions::default(),
            )?
            else {
                continue;
            };
            for (range_index, range) in ranges.iter().enumerate() {
                let has_conflict = report
                    .list_conflicts()
                    .any(|(lines, _)| lines.base.start == range.base_lines.start);
                if !has_conflict {
                    is_found[range_index] |= indexes[range_index].is_some();
                } else if !is_found[range_index] {
                    indexes[range_index] = Some(index);
                }
            }
        }
        Ok(indexes)
    }
}

/// Lists indexes of `versions`, newest first. Omits each run that returns to an earlier state, such as an undo and its redo.
fn list_effective_indexes(versions: &[Version]) -> impl Iterator<Item = usize> {
    let find_previous_index = |end_index: usize| {
        let state = versions[..end_index].last()?.entry.state;
        versions
            .iter()
            .position(|version| version.entry.state == state)
    };
    iter::successors(find_previous_index(versions.len()), move |index| {
        find_previous_index(*index)
    })
}
