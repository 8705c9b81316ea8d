//! Tracks the records that modify existing history, so that a cache of that history can be invalidated.

use std::collections::VecDeque;

use belay_proto::ChangeId;

use crate::{Journal, LogOffset, format::Record};

const MAX_AMENDMENT_COUNT: usize = 4096;

/// The modifications of existing history after some offset.
pub struct HistoryEdits {
    pub amended_ids: Vec<ChangeId>,
    pub has_expired_versions: bool,
}

/// The modifications since the journal was opened.
#[derive(Default)]
pub struct RecentEdits {
    /// Oldest first.
    amendments: VecDeque<(LogOffset, ChangeId)>,
    /// The offset of the newest workspace rename, or amendment that was evicted from `amendments`.
    unlisted_offset: LogOffset,
    expiry_offset: LogOffset,
}

impl RecentEdits {
    pub fn observe_record(&mut self, offset: LogOffset, record: &Record) {
        match record {
            Record::ChangeAmended(id, _) => self.amendments.push_back((offset, *id)),
            Record::VersionsExpired(_) => self.expiry_offset = offset,
            Record::WorkspaceRenamed { .. } => self.unlisted_offset = offset,
            _ => {}
        }
        if self.amendments.len() > MAX_AMENDMENT_COUNT
            && let Some((evicted_offset, _)) = self.amendments.pop_front()
        {
            self.unlisted_offset = self.unlisted_offset.max(evicted_offset);
        }
    }
}

impl Journal {
    /// Returns the modifications after `after_offset`, or `None` if they cannot be listed.
    ///
    /// `after_offset` must be from after the journal was opened.
    pub fn list_history_edits(&self, after_offset: LogOffset) -> Option<HistoryEdits> {
        let edits = self.recent_edits.lock();
        let amendments = edits
            .amendments
            .iter()
            .rev()
            .take_while(|(offset, _)| *offset > after_offset);
        (edits.unlisted_offset <= after_offset).then(|| HistoryEdits {
            amended_ids: amendments.map(|(_, id)| *id).collect(),
            has_expired_versions: edits.expiry_offset > after_offset,
        })
    }
}
