//! Distinguishes a rename from a deletion and a creation.
//!
//! File events do not pair the two paths reliably, so a new file is matched to a removed one by its
//! content hash, then by its inode, and then by the similarity of its lines.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use belay_journal::{BlobRef, FileStat, Journal, PathState};
use belay_proto::ContentHash;
use belay_text::encoding::is_text;
use parking_lot::Mutex;

use crate::{snapshot::Observation, workspace::get_birth_time};

/// Similarity matching is skipped while the removed files have more distinct contents than this.
const MAX_SIMILARITY_CANDIDATES: usize = 64;
/// Similarity matching stops after this many comparisons in one burst.
const MAX_COMPARISON_COUNT: usize = 256;
const MAX_COMPARED_BYTES: u64 = 1 << 20;
/// Unrelated scripts often have fewer lines than this in common.
const MIN_COMMON_LINES: usize = 4;

/// Matches the new files of one burst to the files that the burst removed.
#[derive(Default)]
pub struct RenameDetector {
    removed_files: Mutex<RemovedFiles>,
}

#[derive(Default)]
struct RemovedFiles {
    files_by_hash: HashMap<ContentHash, Vec<RemovedFile>>,
    hashes_by_inode: HashMap<u64, ContentHash>,
    comparison_count: usize,
}

struct RemovedFile {
    path: PathBuf,
    blob: BlobRef,
    stat: Option<FileStat>,
    is_ignored: bool,
}

impl RenameDetector {
    /// Remembers the file if `observation` is a removal. Otherwise sets `observation.moved_from` if
    /// a removed file matches.
    pub fn detect_rename(&self, journal: &Journal, observation: &mut Observation) {
        if observation.snapshot.state == PathState::Absent
            && let Some(&blob) = observation.get_previous_state().get_blob()
            && let Some(head) = &observation.head
        {
            self.removed_files.lock().add_file(RemovedFile {
                path: observation.path.clone(),
                blob,
                stat: head.entry.stat,
                is_ignored: head.entry.is_ignored,
            });
        } else if let Some(hash) = observation.snapshot.state.get_hash()
            && let Some(FileStat { inode, .. }) = observation.snapshot.stat
        {
            let mut removed_files = self.removed_files.lock();
            let source = removed_files
                .match_by_hash(observation, &hash, inode)
                .or_else(|| removed_files.match_by_inode(observation, inode))
                .or_else(|| removed_files.match_by_similarity(journal, observation, &hash));
            observation.moved_from = source.map(|source| (source.path, source.blob));
        }
    }
}

impl RemovedFiles {
    fn add_file(&mut self, file: RemovedFile) {
        if let Some(stat) = file.stat {
            self.hashes_by_inode.insert(stat.inode, file.blob.hash);
        }
        self.files_by_hash
            .entry(file.blob.hash)
            .or_default()
            .push(file);
    }

    fn take_file(
        &mut self,
        hash: &ContentHash,
        predicate: impl Fn(&RemovedFile) -> bool,
    ) -> Option<RemovedFile> {
        let files = self.files_by_hash.get_mut(hash)?;
        let file = files.swap_remove(files.iter().position(predicate)?);
        if files.is_empty() {
            self.files_by_hash.remove(hash);
        }
        Some(file)
    }

    /// Matches a file that was renamed without a change to its content.
    fn match_by_hash(
        &mut self,
        observation: &Observation,
        hash: &ContentHash,
        inode: u64,
    ) -> Option<RemovedFile> {
        self.take_file(hash, |file| {
            file.path != observation.path && file.stat.is_none_or(|stat| stat.inode == inode)
        })
    }

    /// Matches a file that was renamed and modified in place.
    ///
    /// A new file can reuse the inode of a deleted one, but its birth time cannot precede that
    /// file's last change.
    fn match_by_inode(&mut self, observation: &Observation, inode: u64) -> Option<RemovedFile> {
        let hash = self.hashes_by_inode.remove(&inode)?;
        let birth_time = get_birth_time(&observation.path.symlink_metadata().ok()?)?;
        let is_same_file = |stat: FileStat| {
            stat.inode == inode
                && (birth_time < stat.ctime || birth_time == stat.ctime && !stat.is_racy)
        };
        self.take_file(&hash, |file| {
            file.path != observation.path && file.stat.is_some_and(is_same_file)
        })
    }

    /// Matches a text file that was renamed and then replaced by an edited copy.
    ///
    /// This is a heuristic, so it never links the history of an ignored file to another path.
    fn match_by_similarity(
        &mut self,
        journal: &Journal,
        observation: &Observation,
        hash: &ContentHash,
    ) -> Option<RemovedFile> {
        let content = observation.snapshot.content.as_bytes()?;
        let is_within_limits = (1..=MAX_SIMILARITY_CANDIDATES).contains(&self.files_by_hash.len())
            && self.comparison_count < MAX_COMPARISON_COUNT
            && content.len() as u64 <= MAX_COMPARED_BYTES;
        if !is_within_limits
            || observation.get_previous_state() != PathState::Absent
            || !is_text(content)
        {
            return None;
        }

        let new_lines = collect_significant_lines(content);
        let mut matches = Vec::new();
        for file in self.files_by_hash.values().map(|files| &files[0]) {
            if file.blob.hash == *hash
                || file.path == observation.path
                || file.is_ignored
                || file.blob.size > MAX_COMPARED_BYTES
            {
                continue;
            }

            self.comparison_count += 1;
            // An unreadable version must not prevent the new file from being recorded.
            if let Ok(old_content) = journal.load_blob(&file.blob)
                && let Some(score) =
                    score_similarity(&collect_significant_lines(&old_content), &new_lines)
            {
                matches.push((score, file));
            }
        }

        let (_, best_match) = matches
            .into_iter()
            .max_by_key(|&(score, file)| (score, &file.path))?;
        let best_hash = best_match.blob.hash;
        let best_path = best_match.path.clone();
        self.take_file(&best_hash, |file| file.path == best_path)
    }
}

/// Returns the number of common lines, if that is at least [`MIN_COMMON_LINES`] and two thirds of
/// the larger set.
fn score_similarity(old_lines: &HashSet<&[u8]>, new_lines: &HashSet<&[u8]>) -> Option<usize> {
    let common_count = old_lines.intersection(new_lines).count();
    let is_similar = common_count >= MIN_COMMON_LINES
        && 3 * common_count >= 2 * old_lines.len().max(new_lines.len());
    is_similar.then_some(common_count)
}

/// Returns the distinct lines of `content` that contain an ASCII letter or digit.
fn collect_significant_lines(content: &[u8]) -> HashSet<&[u8]> {
    content
        .split(|byte| *byte == b'\n')
        .filter(|line| line.iter().any(u8::is_ascii_alphanumeric))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn score_similarity_requires_four_lines_and_two_thirds() {
        let compute_score = |old: &str, new: &str| {
            score_similarity(
                &collect_significant_lines(old.as_bytes()),
                &collect_significant_lines(new.as_bytes()),
            )
        };

        assert_eq!(compute_score("a\nb\nc\nd", "a\nb\nc\nd\ne\nf"), Some(4));
        assert_eq!(compute_score("a\nb\nc\nd", "a\nb\nc\nd\ne\nf\ng"), None);
        assert_eq!(compute_score("a\nb\nc\n}", "a\nb\nc\n}"), None);
    }
}
