//! Integration tests for `fix_csv`, and their shared helpers.

mod datev;
mod datev_rules;
mod datev_values;
mod dialects;
mod inference;
mod operations;
mod patches;
mod safety;
mod schema;
mod totals;
mod values;

use std::io::Cursor;

use belay_proto::{
    RequestError,
    fix::{FixReport, FixRequest, Risk},
};
use serde_json::{Value, json};

/// The collected output of one `fix_csv` call.
struct TestOutput {
    /// One element per output file. There are several only after a split.
    files: Vec<Vec<u8>>,
    report: FixReport,
    warnings: String,
    notes: String,
}

impl TestOutput {
    fn get_text(&self) -> &str {
        str::from_utf8(&self.files[0]).unwrap()
    }

    fn list_violated_rows(&self) -> Vec<u64> {
        self.report
            .violations
            .iter()
            .map(|violation| violation.row_no)
            .collect()
    }

    /// Returns the counts of applied patches, skipped patches, conflicts and violations.
    fn get_counts(&self) -> [u64; 4] {
        let summary = self.report.summary;
        [
            summary.patches_applied,
            summary.patches_skipped,
            summary.conflicts,
            summary.violations,
        ]
    }
}

/// Runs `fix_csv` on `input`.
///
/// Also asserts that the chunks' old bytes add up to `input`, and that each chunk's splices
/// produce its new bytes.
fn run_fix(input: impl AsRef<[u8]>, request: &FixRequest) -> Result<TestOutput, RequestError> {
    let mut old_bytes = Vec::new();
    let mut files = vec![Vec::new()];
    let output = belay_csv::fix_csv(Cursor::new(input.as_ref()), request, |mut chunk| {
        old_bytes.extend_from_slice(&chunk.old_bytes);
        if let Some(splices) = chunk.splices {
            let mut spliced_bytes = chunk.old_bytes;
            for (span, replacement) in splices.into_iter().rev() {
                spliced_bytes.splice(span, replacement);
            }
            assert!(spliced_bytes == chunk.new_segments[0]);
        }

        files
            .last_mut()
            .unwrap()
            .extend(chunk.new_segments.remove(0));
        files.extend(chunk.new_segments);
        Ok(())
    })?;

    assert!(old_bytes == input.as_ref());
    Ok(TestOutput {
        files,
        report: output.report,
        warnings: output.warnings.join("\n"),
        notes: output.notes.join("\n"),
    })
}

fn build_request(accept_risk: Risk) -> FixRequest {
    FixRequest {
        accept_risk,
        ..FixRequest::default()
    }
}

/// Builds a request whose Table Schema has the given `fields`.
fn build_fields_request(fields: Value, accept_risk: Risk) -> FixRequest {
    FixRequest {
        rules: Some(json!({"fields": fields}).to_string()),
        ..build_request(accept_risk)
    }
}

/// Builds a request for a product list with an uppercase `sku` and a decimal-comma `price`.
fn build_product_request(accept_risk: Risk) -> FixRequest {
    let fields = json!([
        {
            "name": "sku",
            "constraints": {"pattern": "[A-Z0-9]+", "maxLength": 8},
            "fixes": ["upper", "sanitize_chars", "truncate"],
        },
        {"name": "price", "type": "number", "decimalChar": ",", "fixes": ["normalize_decimal"]},
    ]);
    build_fields_request(fields, accept_risk)
}

#[track_caller]
fn assert_error_contains(result: Result<TestOutput, RequestError>, expected: &str) {
    let error = result.err().expect("fix_csv should fail");
    assert!(error.message.contains(expected), "{error}");
}
