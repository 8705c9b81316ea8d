//! Determines which version of a file first wrote each of its lines.
//!
//! A line that is removed and returns, as through an undo, a stash or a branch switch, keeps its origin. So does a
//! line that is only reformatted or moved.

mod formatting;
mod tracker;

use std::collections::HashMap;

use belay_journal::{BlobRef, Journal, JournalError, Version};
use belay_proto::response::ChangeKind;
use belay_text::encoding::decode_for_display;

use self::tracker::{Origin, OriginTracker};
use super::{CancelCheck, HistoryError, check_cancellation};

/// The size of the versions that are loaded together, newest first, which is the order that the reader caches.
const BATCH_BYTES: u64 = 4 << 20;
/// The maximum total number of lines in the saved origins of versions whose content recurs.
const MAX_SAVED_LINES: usize = 1 << 23;

/// Returns, for each line of the last of `versions`, the index of the version that first wrote it.
///
/// `versions` is oldest first. Those without content are skipped.
pub fn find_line_origins(
    journal: &Journal,
    versions: &[Version],
    is_cancelled: CancelCheck,
) -> Result<Vec<usize>, HistoryError> {
    let blobs: Vec<(usize, &BlobRef)> = versions
        .iter()
        .enumerate()
        .filter_map(|(index, version)| Some((index, version.entry.state.get_blob()?)))
        .collect();
    let last_indexes: HashMap<_, _> = blobs
        .iter()
        .map(|(index, blob)| (blob.hash.0, *index))
        .collect();
    let max_size = blobs.iter().map(|(_, blob)| blob.size).fold(1, u64::max);

    let mut tracker = OriginTracker::default();
    // Content that recurs exactly gets its earlier origins, which also tells equal lines apart.
    let mut saved_origins: HashMap<_, Vec<Origin>> = HashMap::new();
    let mut saved_line_count = 0;
    let mut reader = journal.create_reader();
    for batch in blobs.chunks((BATCH_BYTES / max_size).max(1) as usize) {
        let contents = batch
            .iter()
            .rev()
            .map(|(_, blob)| reader.load_unverified(blob));
        let contents = contents.collect::<Result<Vec<_>, _>>()?;
        for (&(index, blob), content) in batch.iter().zip(contents.iter().rev()) {
            check_cancellation(is_cancelled)?;
            let text = decode_for_display(content).into_owned();
            tracker.advance_to(text, index as Origin, is_revert(journal, &versions[index])?);

            if let Some(origins) = saved_origins.remove(&blob.hash.0) {
                saved_line_count -= origins.len();
                tracker.origins = origins;
            }
            if last_indexes[&blob.hash.0] > index && saved_line_count < MAX_SAVED_LINES {
                saved_line_count += tracker.origins.len();
                saved_origins.insert(blob.hash.0, tracker.origins.clone());
            }
        }
    }
    Ok(tracker
        .origins
        .iter()
        .map(|origin| *origin as usize)
        .collect())
}

fn is_revert(journal: &Journal, version: &Version) -> Result<bool, JournalError> {
    use ChangeKind::{Redo, Restore, Rollback, Undo};
    let change = journal.get_version_change(version)?;
    Ok(change.is_some_and(|change| matches!(change.info.kind, Undo | Redo | Restore | Rollback)))
}
