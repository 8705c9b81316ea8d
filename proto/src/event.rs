//! Events that record the outcome of edits, and statistics over them. They contain no file content.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{ChangeId, ErrorCode, FsPath, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub event: EventKind,
    /// Shared by all events of one request. Later requests have higher IDs.
    pub id: u64,
    pub time: Timestamp,
    pub path: Option<FsPath>,
    pub author: String,
    pub change: Option<ChangeId>,
    pub error_code: Option<ErrorCode>,
    pub stage: Option<RevertStage>,
    pub line: Option<usize>,
    pub diff_summary: Option<DiffSummary>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    EditApplied,
    EditRejected,
    EditRetried,
    DuplicateDetected,
    AutoRevert,
    Rollback,
    RetentionFailed,
    /// A guard found a violation, but `safe_ai_edits` is `observe`.
    GuardObserved,
    /// The inexact input of an agent's own edit tool was replaced with the exact text.
    EditRepaired,
    /// Content that an agent's own edit tool had damaged or dropped was restored.
    DamageRepaired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RevertStage {
    /// The edit was discarded before it was written.
    Buffer,
    Disk,
}

/// The number of lines that an edit added and removed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DiffSummary {
    pub added: usize,
    pub removed: usize,
}

/// The matching events, oldest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct EventsResponse {
    pub events: Vec<Event>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StatsResponse {
    pub total: EditStatistics,
    pub by_author: BTreeMap<String, EditStatistics>,
    pub by_day: BTreeMap<String, EditStatistics>,
}

/// Counts of edit requests. A request counts once, regardless of its number of files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EditStatistics {
    pub applied: u64,
    pub rejected: u64,
    pub rejection_rate: f64,
    pub auto_reverts: u64,
    pub retries: u64,
    pub retries_succeeded: u64,
    /// `None` if there were no retries.
    pub retry_success_rate: Option<f64>,
    /// The number of requests that a guard would have rejected outside `observe` mode.
    pub observed: u64,
    /// The number of calls of agents' own edit tools whose input was corrected.
    pub repaired: u64,
    /// The number of edits that were reverted, or whose damage was repaired.
    pub damage_prevented: u64,
    pub rejections: BTreeMap<ErrorCode, u64>,
}

impl Event {
    /// Returns whether an edit was rejected, reverted on disk, or not retained.
    pub fn is_failure(&self) -> bool {
        self.event == EventKind::EditRejected
            || self.stage == Some(RevertStage::Disk)
            || self.event == EventKind::RetentionFailed
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}
