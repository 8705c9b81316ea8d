//! Applies the DATEV rules that concern more than one value: the file format, the header fields,
//! and the rules across the fields of a row.

use belay_proto::fix::{CsvPatch, Operation, WriteMode};

use super::RowFixer;
use crate::{
    records::Record,
    rules::datev::{HeaderViolation, file_format},
};

impl RowFixer<'_> {
    /// Reports the `defects` of the file format, and returns whether the file is to be rewritten.
    ///
    /// The patch is proposed only if the file `is_rewritable`. Unless it is applied, the defects are a warning.
    pub fn propose_format_repair(&mut self, defects: &[&str], is_rewritable: bool) -> bool {
        let defects = defects.join("; ");
        self.has_dialect_warning = true;
        if is_rewritable {
            let patch = self.build_patch(
                None,
                Operation::NormalizeFormat,
                "",
                String::new(),
                file_format::RULE_CODE.into(),
                format!("the file has {defects}"),
            );
            let row_no = self
                .layout
                .datev_header
                .as_ref()
                .map_or(1, |header| header.row_number);
            if self.approve_patch(CsvPatch { row_no, ..patch }) {
                return true;
            }
        }

        let options = if is_rewritable {
            "--accept-risk medium or --write-mode canonical"
        } else {
            "--write-mode canonical"
        };
        self.reporter.add_warning(format!(
            "the file is not in DATEV's format, which {options} writes: it has {defects}"
        ));
        false
    }

    /// Warns once if `preserve` mode would keep quoting or a line ending that DATEV rejects, in a
    /// booking after the rows that `file_format` samples.
    pub(super) fn check_datev_dialect(&mut self, record: &Record) {
        if self.has_dialect_warning
            || self.request.write_mode != WriteMode::Preserve
            || self.rules.skips_file_format
        {
            return;
        }

        // The debit/credit indicator is a text field that every booking has.
        let has_unquoted_text = matches!(record.get_raw_field(1), b"S" | b"H" | b"s" | b"h");
        if has_unquoted_text || record.span.len() == record.get_line().len() + 1 {
            self.has_dialect_warning = true;
            self.reporter.add_warning(format!(
                "DATEV requires quoted text and CRLF line endings, unlike row {}; --write-mode canonical writes that format",
                self.row_number
            ));
        }
    }

    /// Fixes or reports the invalid header fields and column names that belong to `record`.
    pub(super) fn check_header_row(&mut self, record: &Record) {
        let rules = self.rules;
        for HeaderViolation { violation, fix } in &rules.header_violations {
            if violation.row_no != record.row_number {
                continue;
            }
            if let Some((index, operation, new_value)) = fix
                && rules.allows_built_in_fixes
                && !record.has_stray_quote
            {
                let patch = self.build_patch(
                    None,
                    *operation,
                    &violation.value,
                    new_value.clone(),
                    violation.rule_code.clone(),
                    violation.reason.clone(),
                );
                if self.approve_patch(CsvPatch {
                    field: violation.field.clone(),
                    ..patch
                }) {
                    self.edits.new_values.push((*index, new_value.clone()));
                    continue;
                }
            }
            self.reporter.add_violation(|| violation.clone());
        }
    }

    /// Reports each rule across fields that the fixed row violates.
    pub(super) fn check_row_rules(&mut self, record: &Record, used_field_count: usize) {
        let rules = self.rules;
        let has_edits = !self.edits.new_values.is_empty();
        for rule in rules
            .row_rules
            .iter()
            .take_while(|rule| has_edits || rule.trigger_index < used_field_count)
        {
            // Fast path: most columns are empty.
            if !has_edits && matches!(record.get_raw_field(rule.trigger_index), b"" | b"\"\"") {
                continue;
            }
            let get_value = |index| {
                self.edits.get_new_value(index).map_or_else(
                    || record.unquote_field(index),
                    |value| value.as_bytes().into(),
                )
            };
            let Some((index, reason)) = rule.find_violation(get_value, self.layout) else {
                continue;
            };

            // A value that violates its own column's rules has been reported already.
            let value = self.edits.get_current_value(record, index).into_owned();
            if !rules
                .columns
                .iter()
                .any(|column| column.index == index && column.find_violation(&value).is_some())
            {
                self.report_violation(Some(index), &value, rule.get_rule_code(), &reason);
            }
        }
    }
}
