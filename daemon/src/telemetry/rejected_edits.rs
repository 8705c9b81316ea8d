//! The most recently rejected edit requests. They contain file content, so they are never written to disk.

use std::collections::BTreeMap;

use belay_journal::LogOffset;
use belay_proto::response::RejectedEdit;
use parking_lot::Mutex;

const MAX_CACHED_REJECTIONS: usize = 32;
/// A request with a larger input is not cached.
const MAX_CACHED_INPUT_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct RejectedEditCache {
    edits_by_event_id: Mutex<BTreeMap<LogOffset, RejectedEdit>>,
}

impl RejectedEditCache {
    /// Calls `record_events`, and caches `edit` under the event ID that it returns. The oldest entry may be evicted.
    ///
    /// The cache is locked during `record_events`, because a subscriber requests the edit when it sees the events.
    pub fn insert_edit(
        &self,
        edit: RejectedEdit,
        record_events: impl FnOnce() -> Option<LogOffset>,
    ) {
        let mut edits = self.edits_by_event_id.lock();
        if let Some(event_id) = record_events()
            && edit.request.input.len() <= MAX_CACHED_INPUT_BYTES
        {
            edits.insert(event_id, edit);
            if edits.len() > MAX_CACHED_REJECTIONS {
                edits.pop_first();
            }
        }
    }

    /// Removes every cached request, since any of them can contain the content of a purged file.
    pub fn clear_edits(&self) {
        self.edits_by_event_id.lock().clear();
    }

    pub fn get_edit(&self, event_id: LogOffset) -> Option<RejectedEdit> {
        self.edits_by_event_id.lock().get(&event_id).cloned()
    }
}

#[cfg(test)]
mod tests {
    use belay_proto::{RequestError, request::ApplyRequest};

    use super::*;

    fn build_rejected_edit(input_length: usize) -> RejectedEdit {
        RejectedEdit {
            cwd: Default::default(),
            request: ApplyRequest {
                input: vec![0; input_length],
                ..ApplyRequest::default()
            },
            error: RequestError::invalid_request(""),
        }
    }

    #[test]
    fn insert_edit_evicts_oldest_when_full() {
        let cache = RejectedEditCache::default();
        for event_id in 0..=MAX_CACHED_REJECTIONS as u64 {
            cache.insert_edit(build_rejected_edit(1), || Some(event_id));
        }
        assert!(cache.get_edit(0).is_none());
        assert!(cache.get_edit(1).is_some());
    }

    #[test]
    fn insert_edit_only_records_events_when_input_is_too_large() {
        let cache = RejectedEditCache::default();
        let mut is_recorded = false;
        cache.insert_edit(build_rejected_edit(MAX_CACHED_INPUT_BYTES + 1), || {
            is_recorded = true;
            Some(1)
        });
        assert!(is_recorded);
        assert!(cache.get_edit(1).is_none());
    }
}
