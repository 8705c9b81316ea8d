//! Finds the hunks that agents wrote and the user has not dealt with, and accepts or rejects them.
//!
//! Only acceptances are stored. `lineage` lists a file's versions, `replay` passes them to `tracker` with the acceptances and
//! git's commits, and `cache` repeats that for the files that have changed. Callers run the barrier.

mod authorship;
mod cache;
mod commit_timeline;
mod committed_lines;
mod error;
mod file_review;
mod git_objects;
mod line_edits;
mod line_hunk;
mod lineage;
mod reject;
mod removed_hunks;
mod replay;
mod selection;
#[cfg(test)]
mod tests;
mod text;
mod tracker;
mod user_edits;

use belay_journal::{Acceptance, AcceptedPart};
use belay_proto::review::{
    AcceptHunksRequest, AcceptHunksResponse, HunkSelector, PendingFile, ReviewRequest,
    ReviewResponse,
};

use self::selection::{SelectedFile, select_hunks};
pub use self::{cache::ReviewCache, error::ReviewError};
use crate::editing::Committer;

/// Once the diffs of a response exceed this size, the remaining hunks have only their `@@` line.
const MAX_RESPONSE_DIFF_BYTES: usize = 64 << 20;

pub struct Reviewer<'a> {
    pub committer: Committer<'a>,
    pub cache: &'a ReviewCache,
}

impl Reviewer<'_> {
    pub fn list_hunks(&self, request: &ReviewRequest) -> Result<ReviewResponse, ReviewError> {
        let history = self.committer.history;
        let _pin = history.journal.pin();
        let (selection, mut warnings) = self.select_pending_hunks(&request.selectors)?;
        let mut files = Vec::new();
        let mut diff_bytes = 0;
        for selected in selection {
            let file = &selected.file;
            let mut hunks: Vec<_> = selected
                .list_hunks()
                .map(|hunk| hunk.summary.clone())
                .collect();
            for hunk in &mut hunks {
                diff_bytes += hunk.diff.len();
                if diff_bytes > MAX_RESPONSE_DIFF_BYTES {
                    hunk.diff = hunk.diff.split_inclusive('\n').take(1).collect();
                }
            }
            files.push(PendingFile {
                path: history.paths.to_display_path(file.get_listed_path()),
                action: file.action,
                moved_from: file
                    .get_move_source()
                    .map(|path| history.paths.to_display_path(path)),
                hunks,
            });
        }
        if diff_bytes > MAX_RESPONSE_DIFF_BYTES {
            let limit = MAX_RESPONSE_DIFF_BYTES >> 20;
            warnings.push(format!("the diffs exceed {limit} MiB, so the last hunks have no lines; name their paths to see them"));
        }
        Ok(ReviewResponse { files, warnings })
    }

    /// Durably marks the selected hunks as reviewed.
    pub fn accept_hunks(
        &self,
        request: &AcceptHunksRequest,
    ) -> Result<AcceptHunksResponse, ReviewError> {
        let journal = self.committer.history.journal;
        let pin = journal.pin();
        let (selection, warnings) = self.select_pending_hunks(&request.selectors)?;
        let build_acceptance = |selected: &SelectedFile| Acceptance {
            path: selected.file.path.as_path().into(),
            version_offset: selected.file.head_offset,
            parts: if selected.is_whole_file() {
                vec![AcceptedPart::All]
            } else {
                selected
                    .list_hunks()
                    .map(|hunk| hunk.part.clone())
                    .collect()
            },
        };
        if !selection.is_empty() {
            journal.record_acceptances(&pin, selection.iter().map(build_acceptance).collect())?;
            self.cache.invalidate_paths(
                selection
                    .iter()
                    .map(|selected| selected.file.path.as_path()),
            );
            journal.sync()?;
        }
        let hunks = selection.iter().flat_map(SelectedFile::list_hunks);
        Ok(AcceptHunksResponse {
            accepted: hunks.map(|hunk| hunk.summary.id.clone()).collect(),
            warnings,
        })
    }

    /// Returns the pending hunks that `selectors` match, and warnings. The caller holds a compaction pin.
    fn select_pending_hunks(
        &self,
        selectors: &[HunkSelector],
    ) -> Result<(Vec<SelectedFile>, Vec<String>), ReviewError> {
        let history = self.committer.history;
        let (files, warnings) = self
            .cache
            .list_pending_files(history, self.committer.is_cancelled)?;
        Ok((select_hunks(history, files, selectors)?, warnings))
    }
}
