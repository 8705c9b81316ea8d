//! Reverts the hunks of one file, and decides for each whether it is applied, left out, followed or marked.

use std::{ops::Range, path::Path};

use belay_edit::{build_conflict_error, run_bounded};
use belay_journal::BlobRef;
use belay_merge::{
    HunkStatus, MergeConflict, MergeOptions, MergeReport, MergedContent, MergedHunk, merge_hunks,
};
use belay_proto::{ErrorCode, write::ConflictMode};
use belay_text::{
    diff::compute_hunks,
    encoding::{DecodedText, TextEncoding},
    lines::split_lines,
};

use super::{
    UndoPlanner,
    conflict::{ConflictKind, HunkConflict},
    line_ranges::{CURRENT_MARKER_LABEL, find_marked_ranges, is_touching, map_range},
    path_states::StepError,
    steps::RevertStep,
};
use crate::undo::UndoError;

pub type MergeResult = Result<MergeReport<MergedContent>, MergeConflict>;

pub struct MergedFile {
    pub bytes: Vec<u8>,
    /// Whether the selection left out a hunk that is still in effect.
    pub has_deselected_hunks: bool,
}

/// The three versions of a merge, in the order: after the step, before the step, and planned.
pub struct FileVersions<'a> {
    /// The planned name of the file.
    pub path: &'a Path,
    pub blobs: [&'a BlobRef; 2],
    pub bytes: [&'a [u8]; 3],
    pub lines: [Vec<&'a str>; 3],
    pub encoding_hint: TextEncoding,
}

/// The lines of a file on disk, which differ from the planned ones once a newer step is reverted.
pub struct DiskLines {
    hunks: Vec<belay_text::diff::Hunk>,
    pub line_count: usize,
}

impl DiskLines {
    pub fn map_planned_range(&self, range: &Range<usize>) -> Range<usize> {
        map_range(&self.hunks, range)
    }
}

impl UndoPlanner<'_, '_> {
    /// Returns the planned content of `path` with the selected hunks between `blobs` applied, and records their conflicts.
    pub(super) fn merge_content(
        &mut self,
        step: &RevertStep,
        path: &Path,
        blobs: [&BlobRef; 2],
    ) -> Result<MergedFile, StepError> {
        let build_file = |bytes| MergedFile {
            bytes,
            has_deselected_hunks: false,
        };
        let current = self.plan.load_content(path)?.into_owned();
        if blobs[0] == blobs[1] || self.plan.get_state(path).get_blob() == Some(blobs[1]) {
            return Ok(build_file(current));
        }
        let base = self.history.journal.load_blob(blobs[0])?;
        let target = self.history.journal.load_blob(blobs[1])?;
        let bytes = [&*base, &*target, &*current];
        let result = self.run_merge(path, bytes, &MergeOptions::default())?;
        let has_conflict = !result
            .as_ref()
            .is_ok_and(|report| report.list_conflicts().next().is_none());
        if has_conflict && self.options.reformat_policy.can_overwrite(&base, &current) {
            return Ok(build_file(target));
        }
        let mut report = self.require_report(step, path, result)?;

        let encoding_hint = report.content.encoding_hint;
        let texts = bytes.map(|bytes| DecodedText::decode_with_hint(bytes, encoding_hint));
        let lines = texts.each_ref().map(|text| split_lines(&text.text));
        let versions = FileVersions {
            path,
            blobs,
            bytes,
            lines,
            encoding_hint,
        };

        let mut hunks = report.hunks.clone();
        let marked_ranges = match find_marked_ranges(&versions.lines[0]).is_empty() {
            true => find_marked_ranges(&versions.lines[2]),
            false => Vec::new(),
        };
        // Both sides of a marked conflict are in the file, so the status of such a hunk means nothing. But within
        // markers that this plan wrote, an older step completes the reverted side.
        let disk_path = self.find_disk_path(path);
        let has_planned_markers = self.options.conflict_mode == ConflictMode::Markers
            && self
                .conflicts
                .iter()
                .any(|conflict| conflict.path == disk_path);
        let is_marked = |hunk: &MergedHunk| {
            !(has_planned_markers && hunk.status == HunkStatus::Applied)
                && marked_ranges
                    .iter()
                    .any(|range| is_touching(&hunk.lines.theirs, range))
        };
        let deselected_hunks = self.remove_deselected_hunks(step, &versions, &mut hunks)?;
        let has_deselected_hunks = deselected_hunks
            .iter()
            .any(|hunk| hunk.status != HunkStatus::AlreadyApplied || is_marked(hunk));
        let marked_hunks: Vec<MergedHunk> = hunks.extract_if(.., |hunk| is_marked(hunk)).collect();
        self.remove_rejected_hunks(step, &versions, &mut hunks)?;
        self.revert_moved_hunks(step, &versions, &mut hunks)?;

        let writes_markers = has_conflict && self.options.conflict_mode == ConflictMode::Markers;
        if hunks.is_empty() && !report.hunks.is_empty() {
            report.content.bytes.clone_from(&current);
            report.hunks.clear();
        } else if hunks.len() < report.hunks.len() || writes_markers {
            let target_label = format!("before {}", self.options.target_name);
            let ranges = list_base_ranges(&hunks);
            let options = MergeOptions {
                selected_hunks: (hunks.len() < report.hunks.len()).then_some(&ranges),
                marker_labels: (self.options.conflict_mode == ConflictMode::Markers)
                    .then_some([CURRENT_MARKER_LABEL, &target_label]),
                is_other_file: false,
            };
            let result = self.run_merge(path, bytes, &options)?;
            report = self.require_report(step, path, result)?;
        }

        let conflicts: Vec<HunkConflict> = (report.list_conflicts())
            .map(|(lines, cause)| HunkConflict::new(lines, Some(cause)))
            .chain(
                marked_hunks
                    .iter()
                    .map(|hunk| HunkConflict::new(&hunk.lines, None)),
            )
            .collect();
        if has_deselected_hunks || !conflicts.is_empty() {
            self.mark_pending(step);
        }
        self.record_hunk_conflicts(step, &versions, conflicts)?;
        if current != base
            && report
                .hunks
                .iter()
                .any(|hunk| hunk.status == HunkStatus::Applied)
        {
            let path = self.history.paths.to_display_path(path);
            // A rename quotes names from the file.
            self.notes.push(
                match report
                    .describe_adaptations()
                    .filter(|_| !self.is_hidden(step))
                {
                    Some(adaptations) => {
                        format!("{path} keeps its later edits, including {adaptations}")
                    }
                    None => format!("{path} keeps its later edits"),
                },
            );
        }
        Ok(MergedFile {
            bytes: report.content.bytes,
            has_deselected_hunks,
        })
    }

    pub(super) fn run_merge(
        &self,
        path: &Path,
        versions: [&[u8]; 3],
        options: &MergeOptions,
    ) -> Result<MergeResult, UndoError> {
        run_bounded(self.is_cancelled, || {
            Ok(merge_hunks(path, versions, options))
        })
        .map_err(|error| UndoError::Engine(error.with_path(path)))
    }

    /// Converts a merge that produced no hunks to a conflict of the whole file.
    fn require_report(
        &self,
        step: &RevertStep,
        path: &Path,
        result: MergeResult,
    ) -> Result<MergeReport<MergedContent>, StepError> {
        result.map_err(|conflict| {
            let diagnostic = build_conflict_error(&conflict, &[], &[]).with_path(path);
            match diagnostic.error_code {
                ErrorCode::Conflict => self.build_file_conflict(
                    step,
                    path,
                    ConflictKind::Unmergeable(diagnostic.message),
                ),
                _ => UndoError::Engine(diagnostic).into(),
            }
        })
    }

    pub(super) fn load_disk_lines(&self, versions: &FileVersions) -> Result<DiskLines, UndoError> {
        let planned_lines = &versions.lines[2];
        let disk_state = self
            .plan
            .transaction
            .get_pre_image(&self.find_disk_path(versions.path))
            .state;
        if disk_state == self.plan.get_state(versions.path) {
            return Ok(DiskLines {
                hunks: Vec::new(),
                line_count: planned_lines.len(),
            });
        }
        let bytes = self.load_text(disk_state)?.unwrap_or_default();
        let text = DecodedText::decode_with_hint(&bytes, versions.encoding_hint);
        let lines = split_lines(&text.text);
        Ok(DiskLines {
            hunks: compute_hunks(planned_lines, &lines),
            line_count: lines.len(),
        })
    }
}

pub fn list_base_ranges<'a>(hunks: impl IntoIterator<Item = &'a MergedHunk>) -> Vec<Range<usize>> {
    hunks
        .into_iter()
        .map(|hunk| hunk.lines.base.clone())
        .collect()
}
