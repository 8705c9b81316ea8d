//! The findings of a CSV fix.

use serde::{Deserialize, Serialize};

use super::{CsvPatch, PatchGroup, PatchStatus};

/// A rule violation that remains after the patches are applied.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuleViolation {
    pub row_no: u64,
    pub field: String,
    pub value: String,
    pub rule_code: String,
    pub reason: String,
}

/// The totals of a fix. Stored in audit logs as JSON: keep the field names.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct FixSummary {
    pub patches_applied: u64,
    pub patches_skipped: u64,
    pub conflicts: u64,
    pub violations: u64,
    /// The number of data rows.
    pub rows: u64,
}

/// The number of patches with one group and status, and the first few as examples.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PatchGroupSummary {
    pub group: PatchGroup,
    pub status: PatchStatus,
    pub count: u64,
    pub examples: Vec<CsvPatch>,
}

/// The findings of a fix. The lists are truncated at a limit; `summary` has the full counts.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FixReport {
    pub summary: FixSummary,
    pub patches: Vec<CsvPatch>,
    pub violations: Vec<RuleViolation>,
    pub by_rule: Vec<PatchGroupSummary>,
    pub totals: ControlTotals,
}

/// The row counts and sums of the input and the output. Stored in audit logs as JSON: keep the field names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ControlTotals {
    pub rows: BeforeAfter<u64>,
    pub sums: Vec<ControlSum>,
    /// The number of amounts that are in no sum, since their value, side or currency cannot be read.
    pub unreadable_amounts: BeforeAfter<u64>,
}

/// The sum of one column, for one currency and side. Stored in audit logs as JSON: keep the field names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ControlSum {
    pub field: String,
    pub currency: Option<String>,
    pub side: Option<Side>,
    /// An exact number with a decimal point, as is `after`.
    pub before: String,
    pub after: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BeforeAfter<T> {
    pub before: T,
    pub after: T,
}

/// The side of a booking. Stored in audit logs as JSON: keep the names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Debit,
    Credit,
}
