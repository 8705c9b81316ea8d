//! Reverts a hunk in the file to which a later change moved its lines.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    path::{Path, PathBuf},
};

use belay_journal::PathState;
use belay_merge::{
    ConflictCause, HunkStatus, MergeOptions, MergeReport, MergedContent, MergedHunk,
};
use belay_text::diff::compute_hunks;

use super::{
    ReformatPolicy, UndoPlanner,
    file_merge::{FileVersions, list_base_ranges},
    later_files::{MAX_CANDIDATE_COUNT, are_languages_related},
    steps::RevertStep,
};
use crate::undo::UndoError;

impl UndoPlanner<'_, '_> {
    /// Reverts each of `hunks` whose lines are now in exactly one other file, and removes it from `hunks`.
    pub(super) fn revert_moved_hunks(
        &mut self,
        step: &RevertStep,
        versions: &FileVersions,
        hunks: &mut Vec<MergedHunk>,
    ) -> Result<(), UndoError> {
        let missing_hunks = list_missing_hunks(versions, hunks);
        if missing_hunks.is_empty()
            || self.options.reformat_policy == ReformatPolicy::Overwrite
            || self.is_hidden(step)
        {
            return Ok(());
        }

        for (path, ranges) in self.find_destinations(step, versions, &missing_hunks)? {
            if self.plan.transaction.find_pre_image(&path).is_none() {
                self.later_files.destinations.insert(path);
                continue;
            }
            let (PathState::File { mode, .. }, Some(content)) =
                (self.plan.get_state(&path), self.load_planned_text(&path)?)
            else {
                continue;
            };
            let Some(report) = self.merge_into_other_file(versions, &ranges, &path, &content)?
            else {
                continue;
            };
            if report
                .hunks
                .iter()
                .all(|hunk| hunk.status == HunkStatus::Applied)
            {
                hunks.retain(|hunk| !ranges.contains(&hunk.lines.base));
                self.plan_content(&path, mode, report.content.bytes);
                let [source, destination] =
                    [versions.path, &path].map(|path| self.history.paths.to_display_path(path));
                self.notes.push(format!(
                    "lines that moved from {source} to {destination} are reverted there"
                ));
            }
        }
        Ok(())
    }

    /// Maps each file to the base ranges of those `hunks` whose lines only it has gained since `step`.
    fn find_destinations(
        &mut self,
        step: &RevertStep,
        versions: &FileVersions,
        hunks: &[MergedHunk],
    ) -> Result<BTreeMap<PathBuf, Vec<Range<usize>>>, UndoError> {
        let earlier_states = self.load_later_files(step.newest_change)?;
        let candidates: Vec<_> = (earlier_states.iter())
            .filter(|(path, _)| {
                are_languages_related(path, versions.path)
                    && !self.list_names(step).any(|name| name == *path)
            })
            .collect();
        if candidates.len() > MAX_CANDIDATE_COUNT {
            return Ok(BTreeMap::new());
        }

        let ranges = list_base_ranges(hunks);
        let list_matches =
            |path: &Path, state: PathState| -> Result<Vec<Range<usize>>, UndoError> {
                let content = self.load_candidate_text(state)?;
                let report = content
                    .map(|content| self.merge_into_other_file(versions, &ranges, path, &content));
                let hunks = report
                    .transpose()?
                    .flatten()
                    .map_or_default(|report| report.hunks);
                Ok(list_base_ranges(
                    hunks
                        .iter()
                        .filter(|hunk| hunk.status == HunkStatus::Applied),
                ))
            };
        let mut paths_by_range: HashMap<Range<usize>, Vec<&PathBuf>> = HashMap::new();
        for (path, earlier_state) in candidates {
            let Some(head) = self.history.journal.get_head(path)? else {
                continue;
            };
            let matches = list_matches(path, head.entry.state)?;
            if matches.is_empty() || !earlier_state.is_tracked() {
                continue;
            }
            let earlier_matches = list_matches(path, *earlier_state)?;
            for range in matches
                .into_iter()
                .filter(|range| !earlier_matches.contains(range))
            {
                paths_by_range.entry(range).or_default().push(path);
            }
        }

        let mut destinations: BTreeMap<PathBuf, Vec<Range<usize>>> = BTreeMap::new();
        for range in &ranges {
            if let Some(&[path]) = paths_by_range.get(range).map(Vec::as_slice)
                && !self.options.selection.is_excluded(path)
            {
                destinations
                    .entry(path.clone())
                    .or_default()
                    .push(range.clone());
            }
        }
        Ok(destinations)
    }

    fn merge_into_other_file(
        &self,
        versions: &FileVersions,
        ranges: &[Range<usize>],
        path: &Path,
        content: &[u8],
    ) -> Result<Option<MergeReport<MergedContent>>, UndoError> {
        let options = MergeOptions {
            selected_hunks: Some(ranges),
            is_other_file: true,
            ..MergeOptions::default()
        };
        let [base, target, _] = versions.bytes;
        Ok(self
            .run_merge(path, [base, target, content], &options)?
            .ok())
    }
}

/// Returns the conflicting `hunks` in a region that has lost most of its lines. An import or a call may have replaced it.
fn list_missing_hunks(versions: &FileVersions, hunks: &[MergedHunk]) -> Vec<MergedHunk> {
    let mut hunks = hunks.to_vec();
    hunks.retain(|hunk| hunk.status == HunkStatus::Conflict(ConflictCause::Overlap));
    if !hunks.is_empty() {
        let mut removals = compute_hunks(&versions.lines[0], &versions.lines[2]);
        removals.retain(|removal| removal.new.len() * 2 < removal.old.len());
        hunks.retain(|MergedHunk { lines, .. }| {
            (removals.iter()).any(|removal| {
                removal.old.start <= lines.base.end && lines.base.start <= removal.old.end
            })
        });
    }
    hunks
}
