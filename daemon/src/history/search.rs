//! `log -S`: finds the versions that add or remove a text.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use belay_journal::{BlobReader, BlobRef, JournalError, PathState, Version};
use belay_platform::parallel::map_batches;
use belay_proto::{ChangeId, ContentHash, response::LineMatch};
use belay_text::encoding::{decode_for_display, is_text};
use memchr::memmem::Finder;

use super::{
    CancelCheck, History, HistoryError, check_cancellation, matching_lines::find_matching_lines,
};
use crate::workspace::{Exclusions, IgnoreFilter};

const BLOBS_PER_TASK: usize = 128;
/// A larger version is searched one chunk at a time.
const MAX_BUFFERED_SEARCH_BYTES: u64 = 16 << 20;

pub struct ContentSearch<'a> {
    history: History<'a>,
    is_cancelled: CancelCheck<'a>,
    /// The text with CRLF line endings, if that differs, and then with LF.
    finders: Vec<Finder<'static>>,
    /// An ignored file is searched only if it has this path, and never for an MCP server.
    requested_path: &'a Path,
    ignore_filter: IgnoreFilter<'a>,
    exclusions: Exclusions<'a>,
    /// Cached, since one version's predecessor is the next version to check.
    match_counts: HashMap<ContentHash, usize>,
}

impl<'a> ContentSearch<'a> {
    pub fn new(
        history: History<'a>,
        text: &str,
        requested_path: &'a Path,
        is_cancelled: CancelCheck<'a>,
    ) -> Result<Self, HistoryError> {
        if text.is_empty() {
            return Err(HistoryError::EmptySearchText);
        }
        let crlf_text = text.contains('\n').then(|| text.replace('\n', "\r\n"));
        let finders = crlf_text
            .as_deref()
            .into_iter()
            .chain([text])
            .map(|needle| Finder::new(needle).into_owned())
            .collect();
        let ignore_filter = IgnoreFilter::new(&history.paths.root);
        Ok(Self {
            history,
            is_cancelled,
            finders,
            requested_path,
            ignore_filter,
            exclusions: Exclusions::new(history.workspaces),
            match_counts: HashMap::new(),
        })
    }

    /// Returns those `versions` of one change whose number of matches differs from their predecessor's.
    pub fn filter_versions(
        &mut self,
        versions: Vec<(PathBuf, Version)>,
    ) -> Result<Vec<(PathBuf, Version)>, HistoryError> {
        check_cancellation(self.is_cancelled)?;
        let move_sources: HashSet<PathBuf> = versions
            .iter()
            .filter_map(|(_, version)| Some(version.entry.moved_from.clone()?.0))
            .collect();

        let mut candidates = Vec::new();
        for (path, version) in versions {
            let is_moved_away =
                version.entry.state == PathState::Absent && move_sources.contains(&path);
            let is_mcp_caller = self.history.paths.is_mcp_caller();
            if !is_moved_away
                && !(is_mcp_caller && self.exclusions.is_excluded(&path))
                && (path == self.requested_path && !is_mcp_caller
                    || !version.entry.is_ignored && !self.ignore_filter.is_ignored(&path))
            {
                candidates.push((self.find_previous_state(&path, &version)?, path, version));
            }
        }

        let states = candidates
            .iter()
            .flat_map(|(previous, _, version)| [previous, &version.entry.state]);
        let blobs = states
            .filter_map(PathState::get_blob)
            .filter(|blob| !self.match_counts.contains_key(&blob.hash));
        self.cache_match_counts(blobs.copied().collect())?;

        let get_count =
            |state: &PathState| state.get_hash().map_or(0, |hash| self.match_counts[&hash]);
        candidates.retain(|(previous, _, version)| {
            get_count(previous) != get_count(&version.entry.state)
        });
        Ok(candidates
            .into_iter()
            .map(|(_, path, version)| (path, version))
            .collect())
    }

    /// Returns up to `limit` matching lines that `versions` added or removed. Binary and large files have none.
    pub fn list_line_matches<'v>(
        &self,
        change: ChangeId,
        versions: impl Iterator<Item = &'v (PathBuf, Version)>,
        limit: usize,
    ) -> Result<Vec<LineMatch>, HistoryError> {
        let load_text = |state: PathState| -> Result<Option<String>, JournalError> {
            let bytes = match state.get_blob() {
                None => Vec::new(),
                Some(blob) if blob.size > MAX_BUFFERED_SEARCH_BYTES => return Ok(None),
                Some(blob) => self.history.journal.load_blob(blob)?,
            };
            Ok(is_text(&bytes).then(|| decode_for_display(&bytes).into()))
        };

        let mut matches = Vec::new();
        for (path, version) in versions {
            if matches.len() == limit {
                break;
            }
            check_cancellation(self.is_cancelled)?;
            if let Some(old) = load_text(self.find_previous_state(path, version)?)?
                && let Some(new) = load_text(version.entry.state)?
            {
                let lines = find_matching_lines(&old, &new, &self.finders, limit - matches.len());
                matches.extend(lines.into_iter().map(|line| LineMatch {
                    change,
                    path: self.history.paths.to_display_path(path),
                    line: line.index + 1,
                    added: line.is_added,
                    text: line.text,
                }));
            }
        }
        Ok(matches)
    }

    /// For a moved file, returns its last content under its former name.
    fn find_previous_state(
        &self,
        path: &Path,
        version: &Version,
    ) -> Result<PathState, JournalError> {
        let journal = self.history.journal;
        let Some(source) = &version.entry.moved_from else {
            return journal.get_state_before(path, version);
        };
        for source_version in journal.list_versions_through(source, version.offset) {
            let state = source_version?.entry.state;
            if state.has_content() {
                return Ok(state);
            }
        }
        Ok(PathState::Absent)
    }

    fn cache_match_counts(&mut self, mut blobs: Vec<BlobRef>) -> Result<(), HistoryError> {
        blobs.sort_by_key(|blob| blob.address);
        let batches = map_batches(&blobs, BLOBS_PER_TASK, |batch| {
            let mut reader = self.history.journal.create_reader();
            batch
                .iter()
                .map(|blob| Ok((blob.hash, self.count_matches(&mut reader, blob)?)))
                .collect::<Result<Vec<_>, HistoryError>>()
        })?;
        self.match_counts.extend(batches.into_iter().flatten());
        Ok(())
    }

    fn count_matches(
        &self,
        reader: &mut BlobReader,
        blob: &BlobRef,
    ) -> Result<usize, HistoryError> {
        let count_in_bytes = |bytes: &[u8]| {
            let text = decode_for_display(bytes);
            self.finders
                .iter()
                .map(|finder| finder.find_iter(text.as_bytes()).count())
                .sum::<usize>()
        };
        check_cancellation(self.is_cancelled)?;
        if blob.size <= MAX_BUFFERED_SEARCH_BYTES {
            return Ok(count_in_bytes(&reader.load_blob(blob)?));
        }

        // A match can span two chunks. One that lies entirely in the overlap was counted with the first chunk.
        let overlap_len = self.finders[0].needle().len();
        let mut total_count = 0;
        let mut buffer = Vec::new();
        reader.stream_blob(blob, |chunk| {
            buffer.drain(..buffer.len().saturating_sub(overlap_len));
            let overlap_count = count_in_bytes(&buffer);
            buffer.extend_from_slice(chunk);
            total_count += count_in_bytes(&buffer).saturating_sub(overlap_count);
            check_cancellation(self.is_cancelled)
        })?;
        Ok(total_count)
    }
}
