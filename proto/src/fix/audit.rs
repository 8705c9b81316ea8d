//! The audit log of a CSV fix.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{ControlTotals, CsvPatch, FixRequest, FixSummary, RuleViolation};
use crate::{ChangeId, ContentHash, FsPath, Timestamp};

/// The number of hexadecimal digits in a [`RunId`]. No change number reaches this length.
const RUN_ID_DIGITS: usize = 16;

/// Identifies a fix, also outside the journal that recorded it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunId(pub u64);

/// A change as the user names it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunSpec {
    Change(ChangeId),
    Run(RunId),
}

impl fmt::Display for RunId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:0RUN_ID_DIGITS$x}", self.0)
    }
}

impl FromStr for RunSpec {
    type Err = &'static str;

    /// Only the length distinguishes the variants, because a run ID can consist of decimal digits.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.len() == RUN_ID_DIGITS {
            u64::from_str_radix(text, 16).map(RunId).map(Self::Run)
        } else {
            text.parse().map(Self::Change)
        }
        .map_err(|_| "expected a change number, or a run ID of 16 hexadecimal digits")
    }
}

/// Requests the audit log of a fix. Its entries are streamed in output frames as JSON Lines.
#[derive(Debug, Serialize, Deserialize)]
pub struct AuditRequest {
    pub run: RunSpec,
}

/// One line of an audit log, as JSON.
pub enum AuditEntry {
    Patch(CsvPatch),
    Violation(RuleViolation),
}

impl AuditEntry {
    /// Precedes the JSON of a violation. Stored in audit logs: keep it.
    pub const VIOLATION_PREFIX: &[u8] = b"!";
}

/// Requests the audit log that a fix would have, streamed as for an [`AuditRequest`]. It writes nothing.
#[derive(Debug, Serialize, Deserialize)]
pub struct PreviewAuditRequest(pub FixRequest);

#[derive(Debug, Serialize, Deserialize)]
pub struct PreviewAuditResponse {
    pub timestamp: Timestamp,
    pub author: String,
    pub versions: EngineVersions,
    pub file: PreviewedFile,
    pub summary: FixSummary,
    pub totals: ControlTotals,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PreviewedFile {
    pub path: FsPath,
    pub checksum_before: ContentHash,
}

/// Requests the fixes of all workspaces, newest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListRunsRequest;

/// One fix in the response to a [`ListRunsRequest`].
#[derive(Debug, Serialize, Deserialize)]
pub struct RunEntry {
    pub run_id: String,
    pub change: ChangeId,
    pub timestamp: Timestamp,
    pub author: String,
    pub path: FsPath,
    pub rolled_back_by: Option<ChangeId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditResponse {
    pub run_id: String,
    pub change: ChangeId,
    pub timestamp: Timestamp,
    pub author: String,
    pub versions: EngineVersions,
    pub file: AuditedFile,
    pub summary: FixSummary,
    /// `None` in a log from an earlier release, which also has no entries for its violations.
    pub totals: Option<ControlTotals>,
    pub warnings: Vec<String>,
    /// The change that reverted this fix.
    pub rolled_back_by: Option<ChangeId>,
}

/// The code, rules and options of a fix. Stored in audit logs as JSON: keep the field names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EngineVersions {
    pub engine: String,
    pub ruleset: String,
    /// The accepted risk, the write mode and the output encoding.
    pub profile: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditedFile {
    pub path: FsPath,
    /// The file that the fix read, if it is not `path`. `checksum_before` and `backup` refer to it.
    pub input: Option<FsPath>,
    pub checksum_before: Option<ContentHash>,
    /// `None` if a split replaced the file with `parts`.
    pub checksum_after: Option<ContentHash>,
    pub parts: Vec<(FsPath, ContentHash)>,
    /// A shell command that prints the file's content before the fix.
    pub backup: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_run_spec_treats_sixteen_decimal_digits_as_run_id() {
        assert_eq!("0000000000000010".parse(), Ok(RunSpec::Run(RunId(16))));
        assert_eq!("10".parse(), Ok(RunSpec::Change(10)));
        assert!("1e5".parse::<RunSpec>().is_err());
    }
}
