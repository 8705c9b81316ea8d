//! The typed patches of a CSV fix.

use serde::{Deserialize, Serialize};

/// How much information a patch can lose. Stored in audit logs as JSON: keep the names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    #[default]
    Low,
    Medium,
    High,
}

/// The kind of a patch. Stored in audit logs as JSON: keep the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    NormalizeDecimal,
    Upper,
    Truncate,
    SanitizeChars,
    SplitFile,
    SetField,
    DeleteRow,
    NormalizeDate,
    SwitchSide,
    NormalizeAmount,
    NormalizeInteger,
    Trim,
    MapValues,
    NormalizeFormat,
}

/// The key by which patches are grouped for confirmation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PatchGroup {
    pub rule_code: String,
    pub operation: Operation,
    pub risk: Risk,
}

/// One proposed change to a CSV file. Stored in audit logs as JSON: keep the field names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CsvPatch {
    /// The 1-based record number, counting header and empty rows.
    pub row_no: u64,
    pub field: String,
    pub operation: Operation,
    pub old_value: String,
    pub new_value: String,
    pub risk: Risk,
    pub rule_code: String,
    pub requires_approval: bool,
    pub status: PatchStatus,
    /// The violation in `old_value`, or the reason why the patch was not applied.
    pub reason: String,
}

/// The outcome of a patch. Stored in audit logs as JSON: keep the names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PatchStatus {
    Applied,
    Skipped,
    /// Another patch for the same field or row took precedence.
    Conflict,
}
