//! Handles an edit that was written for a previous version of its file.
//!
//! A `content_hash` or a diff's `index` line identifies that version. The edit is rejected, or it is applied to that
//! version and merged with the current one.

use std::path::Path;

use belay_edit::{EditOutput, FileOperation};
use belay_journal::{BlobRef, JournalError, PathState};
use belay_merge::{MergeOptions, MergeOutcome, merge_hunks, merge_versions};
use belay_proto::{ChangeId, ContentHash, ErrorCode, HashPrefix, RequestError};
use belay_text::work::charge_work;

use super::{
    EditError,
    error::HASH_MISMATCH_MESSAGE,
    file_edit::FileEdit,
    planner::EditPlanner,
    versions::{ContentVersion, MAX_SEARCHED_VERSIONS, PreviousVersionLoader},
};

/// The number of versions that are loaded to find the one with a git object ID, or the one that causes a conflict.
const MAX_LOADED_VERSIONS: usize = 32;
/// The cost of loading and hashing one byte, in the engine's work units.
const OBJECT_ID_WORK_PER_BYTE: usize = 4;

/// The version that an edit was written for.
pub(super) struct RebaseBase {
    content: Vec<u8>,
    /// The versions after it, oldest first.
    later_versions: Vec<ContentVersion>,
}

/// A [`RebaseBase`] whose content is not loaded yet.
struct BaseVersion {
    blob: BlobRef,
    later_versions: Vec<ContentVersion>,
}

impl EditPlanner<'_> {
    /// Compares the `content_hash` of `edit` with the file on disk. `planned_state` includes the preceding edits.
    ///
    /// Returns the version to rebase from if the hash is stale and the request has `retry`, and `None` if the hash
    /// matches or is not required.
    pub(super) fn check_content_hash(
        &mut self,
        edit: &FileEdit,
        planned_state: PathState,
    ) -> Result<Option<RebaseBase>, EditError> {
        let current_hash = self
            .plan
            .transaction
            .get_pre_image(&edit.path)
            .state
            .get_hash();
        let requires_hash = || {
            planned_state.has_content()
                && (edit.request.needs_hash() || self.committer.config.require_hash)
        };

        match (&edit.request.content_hash, current_hash) {
            (Some(expected_hash), Some(current_hash))
                if !expected_hash.matches_hash(&current_hash) =>
            {
                self.resolve_hash_mismatch(edit, expected_hash, current_hash)
                    .map(Some)
            }
            (Some(_), None) => Err(self.build_missing_file_error(edit)),
            (None, Some(_)) if requires_hash() => Err(EditError::HashRequired),
            _ => Ok(None),
        }
    }

    /// Returns the version to rebase from, if the line numbers of a diff refer to a version other than the planned one.
    pub(super) fn check_object_id(&self, edit: &FileEdit) -> Result<Option<RebaseBase>, EditError> {
        let Some(object_id) = &edit.request.base_object_id else {
            return Ok(None);
        };
        if object_id.matches_text(&self.plan.load_content(&edit.path)?) {
            return Ok(None);
        }

        let has_object_id = |blob: &BlobRef| {
            charge_work(OBJECT_ID_WORK_PER_BYTE * blob.size as usize);
            self.try_load_blob(blob)
                .is_some_and(|bytes| object_id.matches_text(&bytes))
        };
        let base = self.find_base_version(&edit.path, MAX_LOADED_VERSIONS, has_object_id)?;
        match base.and_then(|base| self.load_base(base)) {
            Some(base) => Ok(Some(base)),
            None => Err(belay_edit::build_unanchored_hunk_error(
                "the diff's `index` line names neither this version nor a recent one",
            )
            .into()),
        }
    }

    /// Applies `edit` to `base`, and merges the result with `current_content`. It is attempted only once.
    pub(super) fn rebase_edit(
        &self,
        edit: &FileEdit,
        base: &RebaseBase,
        current_content: &[u8],
    ) -> Result<EditOutput, EditError> {
        let mut output = self.apply_operation(edit, &base.content, &|_| None)?;
        let merge_with =
            |content: &[u8]| merge_versions(&edit.path, &base.content, &output.bytes, content);

        let versions = [&*base.content, &*output.bytes, current_content];
        let (outcome, adaptations) =
            match merge_hunks(&edit.path, versions, &MergeOptions::default()) {
                Ok(report) => {
                    let adaptations = report.describe_adaptations();
                    (report.into_outcome(current_content), adaptations)
                }
                // Versions without lines can still be equal.
                Err(_) => (merge_with(current_content), None),
            };

        output.bytes = match outcome {
            MergeOutcome::Clean(merged_content) => merged_content,
            MergeOutcome::AlreadyApplied => {
                let applied_by = self.find_conflicting_change(base, |content| {
                    matches!(merge_with(content), MergeOutcome::AlreadyApplied)
                });
                return Err(EditError::AlreadyApplied { applied_by });
            }
            MergeOutcome::Conflict(conflict) => {
                let diagnostic =
                    belay_edit::build_conflict_error(&conflict, &output.bytes, current_content);
                let caused_by = self.find_conflicting_change(base, |content| {
                    matches!(merge_with(content), MergeOutcome::Conflict(_))
                });
                return Err(EditError::MergeConflict {
                    diagnostic,
                    caused_by,
                });
            }
        };
        output.violations.extend(belay_edit::run_guards(
            &edit.path,
            current_content,
            &output.bytes,
        ));
        let adaptations = adaptations.map_or_default(|phrase| format!(", including {phrase}"));
        output.notes.push(format!(
            "the file had changed since it was read; the edit was merged with that change{adaptations}"
        ));
        Ok(output)
    }

    /// Returns the version with `expected_hash` if `edit` may be rebased from it, or else the error for the mismatch.
    fn resolve_hash_mismatch(
        &mut self,
        edit: &FileEdit,
        expected_hash: &HashPrefix,
        current_hash: ContentHash,
    ) -> Result<RebaseBase, EditError> {
        let base = self.find_base_version(&edit.path, MAX_SEARCHED_VERSIONS, |blob| {
            expected_hash.matches_hash(&blob.hash)
        })?;
        if self.options.retry {
            self.retried_paths.push(edit.path.clone());
        }

        let current_content = self
            .plan
            .transaction
            .get_pre_image(&edit.path)
            .content
            .as_bytes();
        let base = base.and_then(|base| match current_content {
            Some(_) => self.load_base(base),
            // The edit only moves or deletes a large file, so no content is compared or merged.
            None => Some(RebaseBase {
                content: Vec::new(),
                later_versions: base.later_versions,
            }),
        });
        let Some(base) = base else {
            return Err(EditError::UnknownHash { current_hash });
        };
        if self.options.retry && !matches!(edit.request.operation, FileOperation::Delete(_)) {
            return Ok(base);
        }

        // The engine adds the changed lines here, where the diff counts against the work limit.
        let mut diagnostic = RequestError::new(ErrorCode::HashMismatch, HASH_MISMATCH_MESSAGE);
        if let Some(current_content) = current_content {
            diagnostic =
                belay_edit::attach_changed_lines(&base.content, current_content, diagnostic);
        }
        let changed_by = base
            .later_versions
            .last()
            .and_then(|version| version.change_id);
        Err(EditError::HashMismatch {
            diagnostic: Box::new(diagnostic),
            current_hash,
            changed_by,
        })
    }

    /// Returns the newest of the last `max_version_count` versions of `path` whose blob satisfies `predicate`.
    fn find_base_version(
        &self,
        path: &Path,
        max_version_count: usize,
        predicate: impl Fn(&BlobRef) -> bool,
    ) -> Result<Option<BaseVersion>, JournalError> {
        let mut later_versions = Vec::new();
        for version in PreviousVersionLoader::new(self.committer, path)
            .list_content_versions()
            .take(max_version_count)
        {
            let version = version?;
            if predicate(&version.blob) {
                later_versions.reverse();
                return Ok(Some(BaseVersion {
                    blob: version.blob,
                    later_versions,
                }));
            }
            later_versions.push(version);
        }
        Ok(None)
    }

    /// Returns the first change after `base` whose content satisfies `predicate`, or else the newest change.
    fn find_conflicting_change(
        &self,
        base: &RebaseBase,
        predicate: impl Fn(&[u8]) -> bool,
    ) -> Option<ChangeId> {
        let is_match = |version: &&ContentVersion| {
            self.try_load_blob(&version.blob)
                .is_some_and(|content| predicate(&content))
        };
        let first_match = base
            .later_versions
            .iter()
            .take(MAX_LOADED_VERSIONS)
            .find(is_match);
        first_match.or(base.later_versions.last())?.change_id
    }

    fn load_base(&self, base: BaseVersion) -> Option<RebaseBase> {
        Some(RebaseBase {
            content: self.try_load_blob(&base.blob)?,
            later_versions: base.later_versions,
        })
    }

    /// Returns `None` for a corrupt or oversized version, so that it is treated like a version that has expired.
    fn try_load_blob(&self, blob: &BlobRef) -> Option<Vec<u8>> {
        self.committer.history.journal.load_blob(blob).ok()
    }
}
