//! Classifies and measures the versions that the size limit can evict.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    time::Duration,
};

use belay_proto::Timestamp;
use belay_text::encoding::is_text;

use super::{
    eviction_order::{Candidate, Priority, Reservation, sort_candidates},
    index_rewrite::EMPTY_INDEX_BYTES,
    retention::find_oldest_protected,
};
use crate::{
    BlobAddress, BlobRef, Journal, LogOffset, PathState, Result, RetentionPolicy, Version,
    format::block::{self, BlockLayout},
};

/// A larger version is bulk content.
const MAX_SOURCE_BYTES: u64 = 32 << 20;
/// The maximum size of an ignored text file that counts as source, and of a deleted file whose last copy is reserved.
const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;
/// Versions that free at least this many bytes are evicted before the others of their class and age.
const MIN_LARGE_VERSION_BYTES: u64 = 64 << 10;
const RECENT_AGE: Duration = Duration::from_hours(1);
/// The approximate size of a version in a record.
const RECORD_BYTES_PER_VERSION: u64 = 60;
/// Bounds the estimate for an index that has few versions and many other rows.
const MAX_INDEX_BYTES_PER_VERSION: u64 = 1000;

pub struct EvictionPlan {
    pub paths: Vec<PathBuf>,
    /// In the order of eviction.
    pub candidates: Vec<Candidate>,
}

/// The storage that the content of one version uses.
#[derive(Clone, Copy, Default)]
struct ContentUsage {
    byte_count: u64,
    is_delta: bool,
}

/// Measures content, and counts shared content only for the first version that it is asked about.
struct ContentMeter<'a> {
    journal: &'a Journal,
    counted_addresses: HashSet<BlobAddress>,
    /// The payload length and the member lengths of each block that several files share.
    shared_blocks: HashMap<LogOffset, (u64, Vec<u64>)>,
}

impl Journal {
    /// Lists every version except the current ones of existing paths. The caller must block renames.
    pub(super) fn plan_eviction(
        &self,
        limit: u64,
        policy: RetentionPolicy,
    ) -> Result<EvictionPlan> {
        let workspaces = self.index.list_workspaces()?;
        // The last index is for the paths outside all workspaces.
        let find_workspace_index = |path: &Path| {
            workspaces
                .iter()
                .rposition(|workspace| path.starts_with(&*workspace.path))
                .unwrap_or(workspaces.len())
        };
        let mut workspace_bytes = vec![0; workspaces.len() + 1];
        let mut meter = ContentMeter {
            journal: self,
            counted_addresses: HashSet::new(),
            shared_blocks: HashMap::new(),
        };

        // Heads are measured first, because evicting a version frees none of the content that it shares with a head.
        let mut histories = Vec::new();
        let mut head_counts = vec![0; workspace_bytes.len()];
        let mut version_count = 1;
        for row in self.index.list_subtree_heads(Path::new("/")) {
            let (path, head) = row?;
            let head_usage = meter.measure_version(&head);
            let workspace_index = find_workspace_index(&path);
            workspace_bytes[workspace_index] += head_usage.byte_count;

            let older_count = self.index.list_older_versions(&path).count() as u64;
            version_count += 1 + older_count;
            let is_deleted = head.entry.state == PathState::Absent;
            head_counts[workspace_index] += u64::from(!is_deleted);
            if older_count > 0 || is_deleted {
                histories.push((path, head.offset, head_usage));
            }
        }
        let index_bytes_per_version =
            self.get_index_bytes().saturating_sub(EMPTY_INDEX_BYTES) / version_count;
        let overhead_bytes =
            RECORD_BYTES_PER_VERSION + index_bytes_per_version.min(MAX_INDEX_BYTES_PER_VERSION);
        for (used_bytes, head_count) in workspace_bytes.iter_mut().zip(head_counts) {
            *used_bytes += head_count * overhead_bytes;
        }

        let recent_time = self.compute_cutoff(RECENT_AGE);
        let mut plan = EvictionPlan {
            paths: Vec::new(),
            candidates: Vec::new(),
        };
        for (path, head_offset, head_usage) in histories {
            let workspace_index = find_workspace_index(&path);
            for candidate in
                meter.list_candidates(&path, head_offset, head_usage, policy, recent_time)?
            {
                let freed_bytes = candidate.freed_bytes + overhead_bytes;
                workspace_bytes[workspace_index] += freed_bytes;
                plan.candidates.push(Candidate {
                    freed_bytes,
                    path_index: plan.paths.len(),
                    workspace_index,
                    ..candidate
                });
            }
            plan.paths.push(path);
        }
        sort_candidates(&mut plan.candidates, workspace_bytes, limit);
        Ok(plan)
    }

    /// Returns whether `version` is large, or ignored and not an individually ignored small text file such as `.env`.
    fn is_bulk_content(&self, path: &Path, version: &Version) -> Result<bool> {
        let blob = version.entry.state.get_blob();
        let size = blob.map_or(0, |blob| blob.size);
        if !version.entry.is_ignored {
            return Ok(size > MAX_SOURCE_BYTES);
        }
        let parent_head = self.index.get_head(path.parent().unwrap_or(path))?;
        // Unreadable content is not worth retaining.
        let is_small_text = |blob: &BlobRef| {
            size <= MAX_SMALL_FILE_BYTES && self.load_blob(blob).is_ok_and(|bytes| is_text(&bytes))
        };
        Ok(parent_head.is_some_and(|head| head.entry.is_ignored)
            || !blob.is_some_and(is_small_text))
    }
}

impl ContentMeter<'_> {
    /// Returns the candidates among the versions of `path` through `head_offset`, oldest first.
    fn list_candidates(
        &mut self,
        path: &Path,
        head_offset: LogOffset,
        head_usage: ContentUsage,
        policy: RetentionPolicy,
        recent_time: Timestamp,
    ) -> Result<Vec<Candidate>> {
        let journal = self.journal;
        let (mut versions, audited_flags): (Vec<Version>, Vec<bool>) = journal
            .classify_versions(path, head_offset)?
            .into_iter()
            .map(|classified| (classified.version, classified.is_audited))
            .unzip();
        versions.reverse();
        let protected_offset =
            find_oldest_protected(versions.iter().cloned().map(Ok), policy.min_version_count)?;
        let mut usages = vec![head_usage];
        usages.extend(
            versions
                .iter()
                .skip(1)
                .map(|version| self.measure_version(version)),
        );
        versions.reverse();
        usages.reverse();

        let Some(head) = versions.last() else {
            return Ok(Vec::new());
        };
        let is_deleted = head.entry.state == PathState::Absent;
        let last_content_index = versions
            .iter()
            .rposition(|version| version.entry.state.has_content());

        let mut candidates = Vec::new();
        let mut deletion_id = None;
        let mut full_bytes = 0;
        for (index, version) in versions[..versions.len() - usize::from(!is_deleted)]
            .iter()
            .enumerate()
        {
            // A successor that is a delta inherits the full content, so only the size of that delta is freed.
            if !usages[index].is_delta {
                full_bytes = usages[index].byte_count;
            }
            let successor_delta = usages.get(index + 1).filter(|usage| usage.is_delta);
            let freed_bytes = successor_delta.map_or(full_bytes, |usage| usage.byte_count);

            // The record of a deletion lets undo name the loss, so it outlives bulk content.
            let is_source =
                version.offset == head.offset || !journal.is_bulk_content(path, version)?;
            let is_small_file = version
                .entry
                .state
                .get_blob()
                .is_some_and(|blob| blob.size <= MAX_SMALL_FILE_BYTES);
            if is_deleted && is_source && is_small_file && last_content_index == Some(index) {
                deletion_id = Some(head.change_id.unwrap_or(0));
            }

            let successor = versions.get(index + 1).unwrap_or(version);
            let priority = Priority {
                reservation: Reservation::None,
                is_source,
                is_recent: successor.time > recent_time,
                is_small: freed_bytes < MIN_LARGE_VERSION_BYTES,
                is_protected: version.offset >= protected_offset,
            };
            candidates.push(Candidate {
                priority,
                successor_offset: successor.offset,
                offset: version.offset,
                time: version.time,
                freed_bytes,
                deletion_id,
                ..Candidate::default()
            });
        }

        // A path's history has no gaps, so a trivial version must not delay the eviction of its successors.
        for index in (1..candidates.len()).rev() {
            let successor_priority = candidates[index].priority;
            let entry = &versions[index - 1].entry;
            let is_empty = entry.state.get_blob().is_none_or(|blob| blob.size == 0);
            let priority = &mut candidates[index - 1].priority;
            priority.is_small &= successor_priority.is_small;
            priority.is_source &= successor_priority.is_source || !(entry.is_ignored || is_empty);
        }
        for (candidate, is_audited) in candidates.iter_mut().zip(audited_flags) {
            if is_audited {
                candidate.priority = Priority::AUDITED;
            }
        }
        Ok(candidates)
    }

    /// Measures the content and the audit log of `version`. Unreadable content counts as empty.
    fn measure_version(&mut self, version: &Version) -> ContentUsage {
        let mut usage = ContentUsage::default();
        for blob in version.entry.list_blobs() {
            for address in self.journal.list_chunks(blob.address).unwrap_or_default() {
                if self.counted_addresses.insert(address) {
                    let block_usage = self.measure_block(address).unwrap_or_default();
                    usage.byte_count += block_usage.byte_count;
                    usage.is_delta |= block_usage.is_delta;
                }
            }
        }
        usage
    }

    fn measure_block(&mut self, address: BlobAddress) -> Result<ContentUsage> {
        if !self.shared_blocks.contains_key(&address.block_offset) {
            let payload = self.journal.log.read_payload(address.block_offset)?;
            let byte_count = payload.len() as u64;
            match block::parse_block(&payload)?.0 {
                BlockLayout::Full(member_lens) if member_lens.len() > 1 => self
                    .shared_blocks
                    .insert(address.block_offset, (byte_count, member_lens)),
                layout => {
                    return Ok(ContentUsage {
                        byte_count,
                        is_delta: matches!(layout, BlockLayout::Delta(_) | BlockLayout::Spliced(_)),
                    });
                }
            };
        }

        let (payload_len, member_lens) = &self.shared_blocks[&address.block_offset];
        let member_len = member_lens.get(address.member_index as usize).unwrap_or(&0);
        Ok(ContentUsage {
            byte_count: payload_len * member_len / member_lens.iter().sum::<u64>().max(1),
            is_delta: false,
        })
    }
}
