//! Collects the conflicts of a plan, and describes them as an error or as the unreverted paths of a response.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    path::{Path, PathBuf},
};

use belay_edit::{attach_changed_lines, build_hunk_conflict_error};
use belay_journal::{BlobRef, Change, PathState};
use belay_merge::{ConflictCause, LineConflict};
use belay_proto::{ErrorCode, RequestError, response::UnrevertedPath, write::ConflictMode};

use super::{
    UndoPlanner, file_merge::FileVersions, line_ranges::to_line_numbers, path_states::StepError,
    steps::RevertStep,
};
use crate::{history::History, undo::UndoError, writer::Transaction};

const UNRESOLVED_MARKERS_MESSAGE: &str =
    "these lines are between conflict markers that are not resolved yet";

/// A range of lines, or a whole file, that a later change prevents from being reverted.
#[derive(Debug)]
pub struct UndoConflict {
    /// The path, the cause and the quoted lines. Nothing is quoted from a binary, ignored or external file.
    pub diagnostic: RequestError,
    /// The 1-based first and last line in the current file. `None` for a whole file.
    pub line_numbers: Option<(usize, usize)>,
    /// The change that wrote those lines, with its description.
    pub later_change: Option<Change>,
}

/// The conflicts of one step.
pub struct FileConflict {
    /// The name of the file on disk.
    pub path: PathBuf,
    pub kind: ConflictKind,
    /// The change that the later changes follow.
    pub reverted_change: Change,
    pub planned_state: PathState,
    pub is_hidden: bool,
    /// Whether the step or a later change moved the file.
    pub is_moved: bool,
}

#[derive(thiserror::Error, Debug)]
pub enum ConflictKind {
    #[error("the file was moved away, and another file now has its path")]
    SourceOccupied,
    #[error("the file has been deleted since")]
    Deleted,
    /// Contains the deleted state.
    #[error("the file was deleted, and another file now has its path")]
    Recreated(PathState),
    /// Contains the created state.
    #[error("undo would delete the file, which has been edited since")]
    EditedAfterCreation(PathState),
    #[error("the path has been replaced since")]
    Replaced,
    /// The merge engine's description.
    #[error("{0}")]
    Unmergeable(String),
    /// `blobs` are the content after and before the step.
    #[error("conflicts with later changes")]
    Hunks {
        blobs: [BlobRef; 2],
        ranges: Vec<RangeConflict>,
    },
}

/// One conflicting hunk of a merge.
pub struct HunkConflict {
    lines: LineConflict,
    /// `None` if the hunk lies between existing conflict markers.
    cause: Option<ConflictCause>,
}

/// The hunks that conflict with one range of the current file.
#[derive(Debug)]
pub struct RangeConflict {
    pub base_lines: Range<usize>,
    /// The lines on disk whose author caused the conflict. Empty if only earlier versions can tell.
    pub causing_lines: Range<usize>,
    line_numbers: (usize, usize),
    has_markers: bool,
    diagnostic: RequestError,
}

impl HunkConflict {
    pub fn new(lines: &LineConflict, cause: Option<&ConflictCause>) -> Self {
        Self {
            lines: lines.clone(),
            cause: cause.cloned(),
        }
    }
}

impl UndoPlanner<'_, '_> {
    pub(super) fn build_file_conflict(
        &self,
        step: &RevertStep,
        path: &Path,
        kind: ConflictKind,
    ) -> StepError {
        StepError::Conflict(Box::new(self.describe_step(step, path, kind)))
    }

    fn describe_step(&self, step: &RevertStep, path: &Path, kind: ConflictKind) -> FileConflict {
        let disk_path = self.find_disk_path(path);
        FileConflict {
            kind,
            reverted_change: step.newest_change.clone(),
            planned_state: self.plan.get_state(path),
            is_hidden: self.is_hidden(step),
            is_moved: step.source.is_some()
                || disk_path != step.transition.path
                || disk_path != path,
            path: disk_path,
        }
    }

    pub(super) fn record_hunk_conflicts(
        &mut self,
        step: &RevertStep,
        versions: &FileVersions,
        mut hunks: Vec<HunkConflict>,
    ) -> Result<(), UndoError> {
        if hunks.is_empty() {
            return Ok(());
        }
        let disk_lines = self.load_disk_lines(versions)?;
        let is_hidden = self.is_hidden(step);
        hunks.sort_by_key(|hunk| hunk.lines.base.start);
        let groups = hunks.chunk_by(|left, right| left.lines.theirs == right.lines.theirs);
        let ranges = groups.map(|group| {
            let (
                HunkConflict {
                    lines: first,
                    cause,
                },
                last,
            ) = (&group[0], &group[group.len() - 1].lines);
            let lines = LineConflict {
                base: first.base.start..last.base.end,
                ours: first.ours.start..last.ours.end,
                theirs: first.theirs.clone(),
            };
            let disk_range = disk_lines.map_planned_range(&lines.theirs);
            let line_numbers = to_line_numbers(&disk_range, disk_lines.line_count);
            let (message, causing_lines) = match cause {
                None => (UNRESOLVED_MARKERS_MESSAGE.into(), disk_range),
                Some(cause @ ConflictCause::DanglingName { line, .. }) => (
                    match is_hidden {
                        true => {
                            "a later change uses a name whose declaration would be removed".into()
                        }
                        false => cause.to_string(),
                    },
                    disk_lines.map_planned_range(&(*line..line + 1)),
                ),
                Some(cause @ ConflictCause::Overlap) => (cause.to_string(), disk_range),
                Some(cause) => (cause.to_string(), 0..0),
            };
            let mut diagnostic = match is_hidden {
                true => RequestError::new(ErrorCode::Conflict, message),
                false => build_hunk_conflict_error(&versions.lines, &lines, &message),
            };
            // The excerpt has the numbers of the planned lines.
            let disk_start = disk_lines.map_planned_range(&lines.theirs).start;
            let details = &mut diagnostic.details;
            for line in details.start_line.iter_mut().chain(&mut details.end_line) {
                *line = (*line + disk_start)
                    .saturating_sub(lines.theirs.start)
                    .max(1);
            }
            details.conflicting_lines = Some(vec![line_numbers.0]);
            RangeConflict {
                base_lines: lines.base,
                causing_lines,
                line_numbers,
                has_markers: cause.is_none() || self.options.conflict_mode == ConflictMode::Markers,
                diagnostic,
            }
        });
        let kind = ConflictKind::Hunks {
            blobs: versions.blobs.map(|blob| *blob),
            ranges: ranges.collect(),
        };
        self.conflicts
            .push(self.describe_step(step, versions.path, kind));
        Ok(())
    }

    /// Attributes each of the `conflicts` to a later change, and returns them in the order of their paths and lines.
    pub(super) fn build_conflict_error(
        &self,
        conflicts: Vec<FileConflict>,
    ) -> Result<UndoError, UndoError> {
        let mut all_conflicts = Vec::new();
        for conflict in conflicts {
            let later_changes = self.find_conflicting_changes(&conflict)?;
            let disk_state = self.plan.transaction.get_pre_image(&conflict.path).state;
            let parts = match conflict.kind {
                ConflictKind::Hunks { ranges, .. } => (ranges.into_iter())
                    .map(|range| (range.diagnostic, Some(range.line_numbers)))
                    .collect(),
                _ => vec![(self.describe_whole_file(&conflict, disk_state)?, None)],
            };
            for ((diagnostic, line_numbers), later_change) in parts.into_iter().zip(later_changes) {
                let diagnostic = diagnostic
                    .with_path(conflict.path.as_path())
                    .with_details(|details| details.content_hash = disk_state.get_hash());
                all_conflicts.push(UndoConflict {
                    diagnostic,
                    line_numbers,
                    later_change,
                });
            }
        }
        let build_key = |conflict: &UndoConflict| {
            (
                conflict.diagnostic.path.as_deref().map(Path::to_path_buf),
                conflict.line_numbers,
                conflict.later_change.as_ref().map(|change| change.id),
            )
        };
        all_conflicts.sort_by_cached_key(build_key);
        all_conflicts.dedup_by_key(|conflict| build_key(conflict));
        Ok(UndoError::Conflicts {
            conflicts: all_conflicts,
            command: None,
        })
    }

    fn describe_whole_file(
        &self,
        conflict: &FileConflict,
        disk_state: PathState,
    ) -> Result<RequestError, UndoError> {
        let diagnostic = RequestError::new(ErrorCode::Conflict, conflict.kind.to_string());
        if let ConflictKind::Recreated(state) | ConflictKind::EditedAfterCreation(state) =
            conflict.kind
            && !conflict.is_hidden
            && let Some((other, current)) = self.load_text(state)?.zip(self.load_text(disk_state)?)
        {
            return Ok(attach_changed_lines(&other, &current, diagnostic));
        }
        Ok(diagnostic)
    }
}

/// Returns one entry for each file with `conflicts`, under the name that it has after `transaction`.
pub fn list_unreverted_paths(
    history: History,
    transaction: &Transaction,
    conflicts: &[FileConflict],
) -> Vec<UnrevertedPath> {
    let destinations: HashMap<&Path, &Path> = (transaction.list_writes())
        .filter_map(|(path, _, write)| Some((write.moved_from.as_deref()?, path)))
        .collect();
    let mut reasons: BTreeMap<&Path, Vec<String>> = BTreeMap::new();
    for conflict in conflicts {
        let reason = match &conflict.kind {
            ConflictKind::Hunks { ranges, .. } if ranges.iter().any(|range| range.has_markers) => {
                "it has conflict markers to resolve".into()
            }
            ConflictKind::Hunks { ranges, .. } if ranges.len() == 1 => {
                "1 hunk conflicts with a later change".into()
            }
            ConflictKind::Hunks { ranges, .. } => {
                format!("{} hunks conflict with later changes", ranges.len())
            }
            kind => kind.to_string(),
        };
        let path = conflict.path.as_path();
        let planned_path = destinations.get(path).copied().unwrap_or(path);
        reasons.entry(planned_path).or_default().push(reason);
    }
    let entries = reasons.into_iter().map(|(path, mut reasons)| {
        reasons.dedup();
        UnrevertedPath {
            path: history.paths.to_display_path(path),
            reason: reasons.join("; "),
        }
    });
    entries.collect()
}
