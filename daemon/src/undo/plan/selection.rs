//! Restricts an undo to a part of its target: `--except`, `--only PATH:LINE` and `--patch`.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    path::{Path, PathBuf},
};

use belay_edit::{MAX_LISTED_LINES, truncate_for_message};
use belay_journal::PathState;
use belay_merge::{HunkStatus, MergedHunk};
use belay_proto::{
    FsPath,
    request::UndoRequest,
    write::{HunkSelection, UndoHunk},
};

use super::{
    UndoPlanner, file_merge::FileVersions, line_ranges::to_line_numbers, path_states::StepError,
    steps::RevertStep,
};
use crate::{history::History, undo::UndoError};

/// The part of the selected changes to revert. All paths are absolute.
pub struct PartSelection {
    excluded_paths: Vec<PathBuf>,
    /// Files with a 1-based line of their current content. Of such a file, only the hunks at its lines are reverted.
    lines: Vec<(PathBuf, usize)>,
    hunks: HunkSelection,
    /// The paths of `--only`, with or without a line. Empty for all paths.
    pub path_filter: Vec<PathBuf>,
}

#[derive(Default)]
pub struct SelectionState {
    /// The indexes in [`PartSelection::lines`] of the lines that have a hunk.
    matched_lines: HashSet<usize>,
    /// Every hunk that is in effect, unless the selection is [`HunkSelection::All`].
    hunks: Vec<UndoHunk>,
}

impl PartSelection {
    pub fn from_request(history: History, request: &UndoRequest) -> Result<Self, UndoError> {
        let resolve_path = |path: &FsPath| history.resolve_history_path(path, None);
        let mut path_filter: Vec<PathBuf> = request
            .path_filter
            .iter()
            .map(resolve_path)
            .collect::<Result<_, _>>()?;
        let mut lines = Vec::new();
        for location in &request.hunk_filter {
            let path = resolve_path(&location.path)?;
            if !path_filter
                .iter()
                .any(|whole_path| path.starts_with(whole_path))
            {
                lines.push((path, location.line));
            }
        }
        path_filter.extend(lines.iter().map(|(path, _)| path.clone()));
        path_filter.dedup();

        let excluded_paths: Vec<PathBuf> = request
            .excluded_paths
            .iter()
            .map(resolve_path)
            .collect::<Result<_, _>>()?;
        // After a misspelled path, the undo would revert the file that was meant to stay.
        for path in &excluded_paths {
            if path.symlink_metadata().is_err() && history.journal.get_head(path)?.is_none() {
                return Err(UndoError::UnknownExcludedPath { path: path.clone() });
            }
        }
        Ok(Self {
            excluded_paths,
            lines,
            hunks: request.hunk_selection.clone(),
            path_filter,
        })
    }

    pub fn is_excluded(&self, path: &Path) -> bool {
        self.excluded_paths
            .iter()
            .any(|excluded| path.starts_with(excluded))
    }
}

impl UndoPlanner<'_, '_> {
    /// Returns the `steps` that are not excluded under any name of their file, with directories last if hunks are selected.
    pub(super) fn apply_exclusions<'s>(
        &mut self,
        steps: &'s [RevertStep<'s>],
    ) -> Vec<&'s RevertStep<'s>> {
        let selection = self.options.selection;
        let mut remaining: Vec<&RevertStep> = steps.iter().collect();
        while !selection.excluded_paths.is_empty() {
            let excluded: Vec<&RevertStep> = remaining
                .extract_if(.., |step| {
                    self.list_names(step).any(|name| {
                        selection.is_excluded(name) || self.pending_paths.contains(name)
                    })
                })
                .collect();
            if excluded.is_empty() {
                break;
            }
            excluded
                .into_iter()
                .for_each(|step| self.mark_pending(step));
        }
        if selection.hunks != HunkSelection::All {
            remaining.sort_by_key(|step| step.is_directory_change());
        }
        remaining
    }

    /// Plans the part of `step` that the lines and the hunk ids select.
    pub(super) fn plan_selected_part(&mut self, step: &RevertStep) -> Result<(), StepError> {
        let line_indexes = self.list_line_indexes(step);
        if line_indexes.is_empty() && self.options.selection.hunks == HunkSelection::All {
            return self.plan_step(step);
        }

        let path = self.find_current_path(step);
        let original = step.source.unwrap_or(&step.transition);
        let current = self.plan.get_state(&path);
        // A move is one hunk, unless a line selects an edit in the moved file.
        if step.is_file_edit()
            && (step.source.is_none() || !line_indexes.is_empty())
            && let PathState::File {
                mode: to_mode,
                blob: to_blob,
            } = original.before
            && let PathState::File {
                mode: from_mode,
                blob: from_blob,
            } = step.transition.after
            && let PathState::File { mode, .. } = current
            && (from_blob != to_blob || !line_indexes.is_empty())
            && self.load_planned_text(&path)?.is_some()
            && self.load_text(original.before)?.is_some()
        {
            let merged = self.merge_content(step, &path, [&from_blob, &to_blob])?;
            let reverts_mode = mode == from_mode && !merged.has_deselected_hunks;
            self.plan_content(
                &path,
                if reverts_mode { to_mode } else { mode },
                merged.bytes,
            );
            if step.source.is_some() {
                self.mark_pending(step);
            }
            return Ok(());
        }

        if step.source.is_none() && current == original.before && !step.is_metadata_only() {
            return Ok(());
        }
        self.selection_state.matched_lines.extend(line_indexes);
        let is_selected = if step.is_directory_change() {
            // A directory follows the files in it.
            self.pending_paths.is_empty() || self.plan.has_writes_below(&path)
        } else {
            let action = match (original.before, step.transition.after) {
                _ if step.source.is_some() => {
                    format!(
                        "move the file back to {}, and revert its edits",
                        self.history.paths.to_display_path(&original.path)
                    )
                }
                _ if step.is_metadata_only() => "restore the owner and the attributes".into(),
                (PathState::Absent, _) => "delete the file".into(),
                (_, PathState::Absent) => "restore the deleted file".into(),
                _ => "restore the previous content and mode".into(),
            };
            self.select_hunk(step, &path, 0..0, None, || vec![action])
        };
        if is_selected {
            return self.plan_step(step);
        }
        self.mark_pending(step);
        Ok(())
    }

    /// Removes and returns the `hunks` that are not selected.
    pub(super) fn remove_deselected_hunks(
        &mut self,
        step: &RevertStep,
        versions: &FileVersions,
        hunks: &mut Vec<MergedHunk>,
    ) -> Result<Vec<MergedHunk>, UndoError> {
        let selection = self.options.selection;
        let line_indexes = self.list_line_indexes(step);
        let selects_by_id = selection.hunks != HunkSelection::All
            && (step.source.is_none() || !line_indexes.is_empty());
        if line_indexes.is_empty() && !selects_by_id {
            return Ok(Vec::new());
        }

        let disk_lines = self.load_disk_lines(versions)?;
        let ranges: Vec<Range<usize>> = hunks
            .iter()
            .map(|hunk| disk_lines.map_planned_range(&hunk.lines.theirs))
            .collect();
        let mut is_at_line = vec![line_indexes.is_empty(); hunks.len()];
        for line_index in line_indexes {
            for hunk_index in find_ranges_at_line(&ranges, selection.lines[line_index].1) {
                is_at_line[hunk_index] = true;
                self.selection_state.matched_lines.insert(line_index);
            }
        }

        let hides_content = self.is_hidden(step) && self.list_line_indexes(step).is_empty();
        let mut positions = ranges.iter().zip(is_at_line);
        let deselected = hunks.extract_if(.., |hunk| {
            let Some((range, true)) = positions.next() else {
                return true;
            };
            let line_number = to_line_numbers(range, disk_lines.line_count).0;
            let format_lines = || match hides_content {
                true => vec!["revert a hunk of this ignored or external file".into()],
                false => format_hunk(versions, hunk),
            };
            hunk.status != HunkStatus::AlreadyApplied
                && !self.select_hunk(
                    step,
                    versions.path,
                    hunk.lines.base.clone(),
                    Some(line_number),
                    format_lines,
                )
        });
        Ok(deselected.collect())
    }

    /// Fails if the selection names a hunk that does not exist, or asks for the list of hunks.
    pub(super) fn check_selection(&mut self) -> Result<(), UndoError> {
        let SelectionState {
            matched_lines,
            mut hunks,
        } = std::mem::take(&mut self.selection_state);
        let selection = self.options.selection;
        if let Some(index) = (0..selection.lines.len()).find(|index| !matched_lines.contains(index))
        {
            let (path, line) = selection.lines[index].clone();
            return Err(UndoError::NoHunkAtLine {
                target: self.options.target_name.clone(),
                path,
                line,
            });
        }
        match &selection.hunks {
            HunkSelection::Ask if !hunks.is_empty() => {
                hunks.sort_by(|left, right| {
                    (&*left.path, left.line).cmp(&(&*right.path, right.line))
                });
                Err(UndoError::HunkQuestions(hunks))
            }
            HunkSelection::Ids(ids)
                if !ids.is_subset(&hunks.iter().map(|hunk| hunk.id).collect()) =>
            {
                Err(UndoError::StaleHunks)
            }
            _ => Ok(()),
        }
    }

    /// Records a hunk, and returns whether it is selected. Its id is valid only while the file on disk is unchanged.
    fn select_hunk(
        &mut self,
        step: &RevertStep,
        path: &Path,
        base_lines: Range<usize>,
        line: Option<usize>,
        format_lines: impl FnOnce() -> Vec<String>,
    ) -> bool {
        let selection = &self.options.selection.hunks;
        if *selection == HunkSelection::All {
            return true;
        }
        let disk_path = self.find_disk_path(path);
        let disk_hash = self
            .plan
            .transaction
            .get_pre_image(&disk_path)
            .state
            .get_hash();
        let mut hasher = DefaultHasher::new();
        (
            step.newest_change.id,
            &step.transition.path,
            base_lines,
            disk_hash.map(|hash| hash.0),
        )
            .hash(&mut hasher);
        let id = hasher.finish();
        let path = self.history.paths.to_display_path(&disk_path);
        self.selection_state.hunks.push(UndoHunk {
            id,
            path,
            line,
            lines: format_lines(),
        });
        // While asking, every hunk is reverted, so that the older steps of a file apply.
        !matches!(selection, HunkSelection::Ids(ids) if !ids.contains(&id))
    }

    /// Returns the indexes in [`PartSelection::lines`] of the lines in the file of `step`.
    fn list_line_indexes(&self, step: &RevertStep) -> Vec<usize> {
        let lines = &self.options.selection.lines;
        (0..lines.len())
            .filter(|index| self.list_names(step).any(|name| name == lines[*index].0))
            .collect()
    }
}

/// Returns the indexes of the `ranges` that contain the 1-based `line`, or else of the empty ones next to it.
fn find_ranges_at_line(ranges: &[Range<usize>], line: usize) -> Vec<usize> {
    let predicates: [fn(&Range<usize>, usize) -> bool; 3] = [
        |range, line| range.start < line && line <= range.end,
        |range, line| range.is_empty() && range.start + 1 == line,
        |range, line| range.is_empty() && range.start == line,
    ];
    let mut matches = predicates.iter().map(|predicate| {
        (0..ranges.len())
            .filter(|index| predicate(&ranges[*index], line))
            .collect::<Vec<_>>()
    });
    matches
        .find(|indexes| !indexes.is_empty())
        .unwrap_or_default()
}

/// Formats the reverse of `hunk` as the lines of a unified diff.
fn format_hunk(versions: &FileVersions, hunk: &MergedHunk) -> Vec<String> {
    const CONTEXT_LINES: usize = 2;

    let [base, target, _] = &versions.lines;
    let removed = hunk.lines.base.clone();
    let sections = [
        (
            ' ',
            &base[removed.start.saturating_sub(CONTEXT_LINES)..removed.start],
        ),
        ('-', &base[removed.clone()]),
        ('+', &target[hunk.lines.ours.clone()]),
        (
            ' ',
            &base[removed.end..base.len().min(removed.end + CONTEXT_LINES)],
        ),
    ];
    let mut output = Vec::new();
    for (sign, lines) in sections {
        let listed = lines.iter().take(MAX_LISTED_LINES);
        output
            .extend(listed.map(|line| format!("{sign}{}", truncate_for_message(line.trim_end()))));
        if lines.len() > MAX_LISTED_LINES {
            output.push(format!(
                "{sign}({} more lines)",
                lines.len() - MAX_LISTED_LINES
            ));
        }
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_ranges_at_line_prefers_changed_lines_to_adjacent_deletions() {
        let ranges = [1..3, 3..3, 8..8];
        let matches = [1, 2, 3, 4, 8, 9, 10].map(|line| find_ranges_at_line(&ranges, line));
        assert_eq!(matches, [&[][..], &[0], &[0], &[1], &[2], &[2], &[]]);
    }
}
