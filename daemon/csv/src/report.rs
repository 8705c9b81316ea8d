//! Collects the patches, violations and warnings of a run.

use std::collections::BTreeMap;

use belay_proto::fix::{
    AuditEntry, CsvPatch, FixReport, PatchGroup, PatchGroupSummary, PatchStatus, RuleViolation,
};

/// The most patches, violations or groups that a report lists. The audit log has every patch and violation.
pub const MAX_REPORTED_ITEMS: usize = 1000;
/// The most example patches per group.
const MAX_EXAMPLE_COUNT: usize = 3;
const MAX_REPORTED_VALUE_BYTES: usize = 2000;
pub const MAX_WARNING_COUNT: usize = 20;

/// Builds a [`FixReport`] in bounded memory, and buffers the audit log.
#[derive(Default)]
pub struct Reporter {
    pub report: FixReport,
    /// Keyed by group and `PatchStatus` discriminant.
    group_summaries: BTreeMap<(PatchGroup, u8), PatchGroupSummary>,
    pub warnings: Vec<String>,
    /// The only group whose patches `report` lists.
    pub listed_group: Option<PatchGroup>,
    /// The audit log entries since the last output chunk.
    audit_log: Vec<u8>,
}

impl Reporter {
    /// Appends `patch` to the audit log in full, and to the report with truncated values.
    pub fn add_patch(&mut self, mut patch: CsvPatch) {
        serde_json::to_writer(&mut self.audit_log, &patch)
            .expect("serializing a patch into memory cannot fail");
        self.audit_log.push(b'\n');

        let summary = &mut self.report.summary;
        match patch.status {
            PatchStatus::Applied => summary.patches_applied += 1,
            PatchStatus::Skipped => summary.patches_skipped += 1,
            PatchStatus::Conflict => summary.conflicts += 1,
        }

        truncate_value(&mut patch.old_value);
        truncate_value(&mut patch.new_value);
        let key = (get_patch_group(&patch), patch.status as u8);
        let group_summary = self
            .group_summaries
            .entry(key)
            .or_insert_with_key(|(group, _)| PatchGroupSummary {
                group: group.clone(),
                status: patch.status,
                count: 0,
                examples: Vec::new(),
            });
        group_summary.count += 1;
        if group_summary.examples.len() < MAX_EXAMPLE_COUNT {
            group_summary.examples.push(patch.clone());
        }
        if self.report.patches.len() < MAX_REPORTED_ITEMS
            && self
                .listed_group
                .as_ref()
                .is_none_or(|group| group.contains_patch(&patch))
        {
            self.report.patches.push(patch);
        }
    }

    /// Appends a violation to the audit log in full, and to the report with a truncated value.
    pub fn add_violation(&mut self, build_violation: impl FnOnce() -> RuleViolation) {
        let mut violation = build_violation();
        self.audit_log.extend(AuditEntry::VIOLATION_PREFIX);
        serde_json::to_writer(&mut self.audit_log, &violation)
            .expect("serializing a violation into memory cannot fail");
        self.audit_log.push(b'\n');

        self.report.summary.violations += 1;
        if self.report.violations.len() < MAX_REPORTED_ITEMS {
            truncate_value(&mut violation.value);
            self.report.violations.push(violation);
        }
    }

    /// Adds `warning` unless it is a duplicate or `MAX_WARNING_COUNT` is reached.
    pub fn add_warning(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNING_COUNT && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Returns the audit log lines that were added since the previous call.
    pub fn take_audit_log(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.audit_log)
    }

    /// Passes the buffered audit log to `emit_audit_log` if it has at least `min_bytes` bytes.
    pub fn flush_audit_log(
        &mut self,
        min_bytes: usize,
        emit_audit_log: impl FnOnce(Vec<u8>) -> crate::Result<()>,
    ) -> crate::Result<()> {
        if self.audit_log.len() < min_bytes {
            return Ok(());
        }
        emit_audit_log(self.take_audit_log())
    }

    /// Returns the report, with violations sorted by row, and the warnings.
    pub fn finish_report(mut self) -> (FixReport, Vec<String>) {
        self.report
            .violations
            .sort_by_key(|violation| violation.row_no);
        self.report.by_rule = self
            .group_summaries
            .into_values()
            .take(MAX_REPORTED_ITEMS)
            .collect();
        (self.report, self.warnings)
    }
}

pub fn get_patch_group(patch: &CsvPatch) -> PatchGroup {
    PatchGroup {
        rule_code: patch.rule_code.clone(),
        operation: patch.operation,
        risk: patch.risk,
    }
}

fn truncate_value(value: &mut String) {
    if value.len() > MAX_REPORTED_VALUE_BYTES {
        *value = belay_text::truncate_text(value, MAX_REPORTED_VALUE_BYTES, "…").into_owned();
    }
}
