//! Recognizes the hunks that a rejection has already reverted, together with an earlier turn's edit of the same lines.

use belay_merge::{HunkStatus, MergeOptions, MergedHunk};
use belay_text::{encoding::DecodedText, lines::split_lines};

use super::{UndoPlanner, file_merge::FileVersions, steps::RevertStep};
use crate::undo::UndoError;

impl UndoPlanner<'_, '_> {
    /// Removes the `hunks` that conflict only with an earlier undo of a part of the same change.
    pub(super) fn remove_rejected_hunks(
        &self,
        step: &RevertStep,
        versions: &FileVersions,
        hunks: &mut Vec<MergedHunk>,
    ) -> Result<(), UndoError> {
        let is_conflict = |hunk: &MergedHunk| {
            !matches!(
                hunk.status,
                HunkStatus::Applied | HunkStatus::AlreadyApplied
            )
        };
        let journal = self.history.journal;
        for result in journal.follow_renames(&self.find_disk_path(versions.path)) {
            let (path, version) = result?;
            if version.offset <= step.newest_change.last_offset || !hunks.iter().any(is_conflict) {
                break;
            }
            let change = journal.get_version_change(&version)?;
            if change.is_some_and(|change| {
                change
                    .info
                    .reverted_changes
                    .contains(&step.newest_change.id)
            }) && let Some(before) =
                self.load_text(journal.get_state_before(&path, &version)?)?
                && let Some(after) = self.load_text(version.entry.state)?
            {
                let [base, target, _] = versions.bytes;
                let merge_into = |content| {
                    self.run_merge(&path, [base, target, content], &MergeOptions::default())
                };
                let (Ok(before_report), Ok(after_report)) =
                    (merge_into(&before)?, merge_into(&after)?)
                else {
                    continue;
                };
                let after_text = DecodedText::decode_with_hint(&after, versions.encoding_hint);
                let after_lines = split_lines(&after_text.text);
                hunks.retain(|hunk| {
                    let is_same_hunk = |other: &&MergedHunk| other.lines.base == hunk.lines.base;
                    let was_applicable = before_report
                        .hunks
                        .iter()
                        .find(is_same_hunk)
                        .is_some_and(|other| other.status == HunkStatus::Applied);
                    let is_unchanged_since = after_report
                        .hunks
                        .iter()
                        .find(is_same_hunk)
                        .is_some_and(|other| {
                            is_conflict(other)
                                && after_lines.get(other.lines.theirs.clone())
                                    == versions.lines[2].get(hunk.lines.theirs.clone())
                        });
                    !(is_conflict(hunk) && was_applicable && is_unchanged_since)
                });
            }
        }
        Ok(())
    }
}
