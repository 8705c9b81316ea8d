//! Implements `--strict`, which rejects a run that has any violation or warning.

use belay_proto::{
    ErrorCode, RequestError,
    fix::{FixReport, RuleViolation},
};

use crate::Result;

/// The most violations that the error lists.
const MAX_LISTED_VIOLATIONS: usize = 20;

/// Returns a `check_failed` error that lists the violations and `warnings`, if there are any.
pub fn require_clean_run(report: &FixReport, warnings: &[String]) -> Result<()> {
    let message = match (report.summary.violations, warnings.len()) {
        (0, 0) => return Ok(()),
        (0, count) => {
            format!("--strict allows no warnings (found {count}), so nothing was written")
        }
        (count, _) => {
            format!("--strict allows no rule violations (found {count}), so nothing was written")
        }
    };
    let violation_lines = report
        .violations
        .iter()
        .take(MAX_LISTED_VIOLATIONS)
        .map(format_violation);
    let warning_lines = warnings.iter().map(|warning| format!("warning: {warning}"));
    let lines = violation_lines.chain(warning_lines).collect();
    Err(RequestError::new(ErrorCode::CheckFailed, message)
        .with_suggestion("Correct the listed problems, raise --accept-risk, or omit --strict.")
        .with_details(|details| details.differences = Some(lines)))
}

fn format_violation(violation: &RuleViolation) -> String {
    let RuleViolation {
        row_no,
        field,
        value,
        reason,
        ..
    } = violation;
    if field.is_empty() {
        format!("row {row_no}: {reason}")
    } else {
        format!("row {row_no}, {field}: {value:?}: {reason}")
    }
}
