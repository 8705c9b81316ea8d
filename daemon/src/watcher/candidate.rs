//! The result of a tree walk: the paths whose metadata does not prove that the journal is up to
//! date.

use std::path::PathBuf;

use belay_proto::ChangeId;

use crate::workspace::ignore::TrackingDecision;

/// The candidates of one scan pass, in recording order.
///
/// Removals come first, so that a new file can be matched to its previous path. Directories come
/// last, so that a directory in the journal proves that its entries were recorded, even if a crash
/// interrupts the scan.
#[derive(Default)]
pub struct ScanCandidates {
    /// The paths that were deleted or are no longer tracked.
    pub removed: Vec<ScanCandidate>,
    pub files: Vec<ScanCandidate>,
    pub directories: Vec<ScanCandidate>,
    /// The ignored and `.git` directories that the walk did not enter.
    pub unstored_directories: Vec<PathBuf>,
    /// The ignored and large files that the walk visited, whether or not they changed.
    pub bulk_files: Vec<PathBuf>,
    /// The new ignored directories that the next barrier visits.
    pub deferred_directories: Vec<PathBuf>,
}

/// A path that must be read and compared with its head.
pub struct ScanCandidate {
    pub path: PathBuf,
    /// The byte offset of the last component of `path`.
    pub file_name_offset: usize,
    pub decision: TrackingDecision,
    /// Whether the parent directory was tracked before this scan.
    pub is_parent_tracked: bool,
    pub is_regular_file: bool,
    pub size: u64,
    /// The change that recorded the head's content. `None` if the head is absent or empty.
    pub content_change_id: Option<ChangeId>,
}

impl ScanCandidates {
    /// Sorts `removed` and `files` by directory and file name, and removes duplicate paths.
    pub fn sort_and_deduplicate(&mut self) {
        for candidates in [&mut self.removed, &mut self.files] {
            candidates.sort_by(|left, right| left.get_sort_key().cmp(&right.get_sort_key()));
            candidates
                .dedup_by(|later, earlier| later.path.as_os_str() == earlier.path.as_os_str());
        }
    }
}

impl ScanCandidate {
    fn get_sort_key(&self) -> (&[u8], &[u8]) {
        self.path
            .as_os_str()
            .as_encoded_bytes()
            .split_at(self.file_name_offset)
    }
}
