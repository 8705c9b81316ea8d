//! Validates each row and computes its edits.
//!
//! Explicit patches are processed first, then the row's structure, then each column's rules.

mod ambiguous_values;
mod datev_checks;
mod explicit_patches;
mod fix_chain;
mod rule_checks;
mod separators;
mod side_switch;
mod structure;

use std::{borrow::Cow, collections::BTreeMap};

use belay_proto::{
    ErrorCode, RequestError,
    fix::{CsvPatch, FixReport, FixRequest, Operation, PatchStatus, Risk, RuleViolation},
};

use self::{
    explicit_patches::PatchedColumn, rule_checks::DuplicateDetector,
    separators::SeparatorAmbiguityCheck,
};
use crate::{
    Result,
    booking::BookingColumns,
    collisions::CollisionDetector,
    formula::is_formula,
    layout::Layout,
    patch_list::{PatchList, get_default_risk},
    records::Record,
    report::Reporter,
    rules::{Column, ColumnType, RuleSet},
};

/// The size of the audit log chunks that follow the last record.
const AUDIT_CHUNK_BYTES: usize = 1 << 20;

/// How a row counts in the control totals.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum RowKind {
    /// A header, a title, an empty row, or any row after the table.
    #[default]
    Other,
    Data,
    /// A row that sums up other rows.
    Totals,
}

/// The changes that the writer applies to one row.
#[derive(Default)]
pub struct RowEdits {
    pub kind: RowKind,
    /// Column indexes with their new values, sorted by index.
    pub new_values: Vec<(usize, String)>,
    /// The columns in which a patch may have changed the meaning, and not only the notation.
    pub reassigned_columns: Vec<usize>,
    pub is_deleted: bool,
    /// Whether a split starts a new output file with this row.
    pub starts_new_file: bool,
    /// Whether the row's fields may be misaligned with the header's columns.
    pub is_malformed: bool,
}

impl RowEdits {
    pub fn get_new_value(&self, column_index: usize) -> Option<&str> {
        self.new_values
            .iter()
            .find(|(index, _)| *index == column_index)
            .map(|(_, value)| value.as_str())
    }

    /// Returns the new value at `column_index`, or else the one in `record`. An undecodable value is empty.
    pub fn get_current_value<'a>(
        &'a self,
        record: &Record<'a>,
        column_index: usize,
    ) -> Cow<'a, str> {
        self.get_new_value(column_index).map_or_else(
            || record.decode_field(column_index).unwrap_or_default(),
            Into::into,
        )
    }
}

/// Processes the records of one file in order.
pub struct RowFixer<'a> {
    request: &'a FixRequest,
    layout: &'a Layout,
    rules: &'a RuleSet,
    patch_list: PatchList,
    pub reporter: Reporter,
    collisions: CollisionDetector,
    separator_check: SeparatorAmbiguityCheck,
    duplicates: DuplicateDetector,
    booking_columns: BookingColumns<'a>,
    /// The first currency sign in each amount column, by column index.
    column_currencies: BTreeMap<usize, &'static str>,
    is_split_approved: bool,
    /// Whether a second, different header has ended the table.
    is_past_table: bool,
    is_previous_row_empty: bool,
    has_dialect_warning: bool,
    /// The current row. The remaining fields refer to it.
    row_number: u64,
    edits: RowEdits,
    patched_columns: Vec<PatchedColumn>,
    /// The indexes of the columns whose fixes have run.
    fixed_columns: Vec<usize>,
    /// Column indexes, each with the reason why its value could not be fixed.
    fix_obstacles: Vec<(usize, String)>,
}

impl<'a> RowFixer<'a> {
    pub fn new(
        request: &'a FixRequest,
        layout: &'a Layout,
        rules: &'a RuleSet,
        patch_list: PatchList,
    ) -> Self {
        let mut reporter = Reporter::default();
        reporter.warnings.clone_from(&rules.warnings);
        if let Some(alternative_row) = layout.alternative_header_row {
            let header_row = layout.header_row;
            reporter.add_warning(format!("rows {alternative_row} and {header_row} both look like a header; no row above {header_row} is checked"));
        }

        let mut fixer = Self {
            request,
            layout,
            rules,
            patch_list,
            reporter,
            collisions: CollisionDetector::default(),
            separator_check: SeparatorAmbiguityCheck::new(&rules.columns),
            duplicates: DuplicateDetector::default(),
            is_split_approved: false,
            is_past_table: false,
            is_previous_row_empty: false,
            has_dialect_warning: false,
            row_number: 0,
            edits: RowEdits::default(),
            patched_columns: Vec::new(),
            fixed_columns: Vec::new(),
            fix_obstacles: Vec::new(),
            booking_columns: BookingColumns::find_columns(layout, rules),
            column_currencies: BTreeMap::new(),
        };
        fixer.warn_if_side_is_unknown();
        fixer
    }

    /// Reports the patches and violations of `record`, and returns the edits to apply to it.
    pub fn fix_row(&mut self, record: &Record) -> Result<&RowEdits> {
        self.row_number = record.row_number;
        self.edits.new_values.clear();
        self.edits.kind = RowKind::Other;
        self.edits.is_deleted = false;
        self.edits.starts_new_file = false;
        self.edits.is_malformed = self.is_past_table;
        self.edits.reassigned_columns.clear();
        self.patched_columns.clear();
        self.fixed_columns.clear();
        self.fix_obstacles.clear();

        while let Some(entry) = self.patch_list.pop_for_row(record.row_number) {
            self.apply_explicit_patch(record, entry)?;
        }

        let used_field_count = record.count_used_fields();
        if record.row_number <= self.layout.header_row {
            self.check_header_row(record);
            // A stray quote in a single-line title above the table cannot shift any data.
            if record.row_number == self.layout.header_row
                || record.is_multiline
                || self.layout.datev_header.is_some()
            {
                self.report_stray_quote(record)?;
            }
        } else if self.layout.units_row == Some(record.row_number) {
            self.reporter.add_warning(format!(
                "row {} looks like a row of units, so it is not checked or fixed",
                self.row_number
            ));
        } else if used_field_count > 0 && !is_markdown_fence(record) {
            if !self.edits.is_deleted {
                self.check_data_row(record, used_field_count)?;
            } else if !self.is_past_table {
                self.edits.kind = self.classify_row(record);
                self.edits.is_malformed = record.has_stray_quote
                    || self
                        .find_wrong_field_count(record, used_field_count)
                        .is_some();
            }
        }

        self.is_previous_row_empty = used_field_count == 0;
        self.edits.new_values.sort_by_key(|(index, _)| *index);
        Ok(&self.edits)
    }

    /// Runs the end-of-file checks. Returns the report, the warnings, and the collision detector,
    /// which needs a second pass over the input.
    pub fn finish_report(
        mut self,
        mut emit_audit_log: impl FnMut(Vec<u8>) -> Result<()>,
    ) -> Result<(FixReport, Vec<String>, CollisionDetector)> {
        if let Some(row_number) = self.patch_list.find_unused_row() {
            let message = format!(
                "a patch targets row {row_number}, but the file ends at row {}",
                self.row_number
            );
            return Err(RequestError::new(ErrorCode::Conflict, message));
        }

        self.duplicates.warn_if_full(&mut self.reporter);
        self.separator_check.report_ambiguous_values(
            &self.rules.columns,
            self.layout,
            &mut self.reporter,
            |reporter| reporter.flush_audit_log(AUDIT_CHUNK_BYTES, &mut emit_audit_log),
        )?;
        self.reporter.flush_audit_log(1, &mut emit_audit_log)?;
        let (report, warnings) = self.reporter.finish_report();
        Ok((report, warnings, self.collisions))
    }

    fn check_data_row(&mut self, record: &Record, used_field_count: usize) -> Result<()> {
        if self.is_past_table {
            self.report_stray_quote(record)?;
            return Ok(());
        }
        if self.report_second_header(record) {
            return Ok(());
        }

        // Only a DATEV batch has a row limit.
        if let Some(max_row_count) = self.rules.max_row_count {
            self.enforce_row_limit(max_row_count);
            self.check_datev_dialect(record);
        }
        self.reporter.report.summary.rows += 1;
        self.edits.kind = self.classify_row(record);

        if !self.report_stray_quote(record)? && !self.report_field_count(record, used_field_count) {
            self.check_row_values(record, used_field_count);
        }
        Ok(())
    }

    /// Proposes a split at the first row over `max_row_count`, and marks where each file starts.
    fn enforce_row_limit(&mut self, max_row_count: u64) {
        let previous_row_count = self.reporter.report.summary.rows;
        if previous_row_count == max_row_count {
            let reason = format!("DATEV accepts at most {max_row_count} bookings per file");
            let patch = self.build_patch(
                None,
                Operation::SplitFile,
                "",
                String::new(),
                "file.rows".into(),
                reason.clone(),
            );
            self.is_split_approved = self.approve_patch(patch);
            if !self.is_split_approved {
                self.report_violation(None, "", "file.rows", &reason);
            }
        }
        self.edits.starts_new_file =
            self.is_split_approved && previous_row_count.is_multiple_of(max_row_count);
    }

    /// Adds a new value to the row's edits, and tracks it for collisions if it is an identifier.
    ///
    /// If the change `is_lossy`, any non-DATEV text column with a pattern counts as an identifier.
    fn set_value(
        &mut self,
        column_index: usize,
        old_value: &str,
        new_value: String,
        is_lossy: bool,
    ) {
        let is_code = |column: &Column| {
            column.pattern.is_some()
                && matches!(column.column_type, ColumnType::Text)
                && self.layout.datev_header.is_none()
        };
        let is_tracked = |column: &Column| {
            column.index == column_index && (column.is_identifier || (is_lossy && is_code(column)))
        };
        if self.rules.columns.iter().any(is_tracked) {
            self.collisions
                .record_value(self.row_number, column_index, old_value, &new_value);
        }
        self.edits
            .new_values
            .retain(|(index, _)| *index != column_index);
        self.edits.new_values.push((column_index, new_value));
    }

    /// Reports `patch` as applied or skipped, and returns whether it is applied.
    fn approve_patch(&mut self, patch: CsvPatch) -> bool {
        let is_applied = self.is_accepted(&patch) && !is_formula(&patch.new_value);
        self.record_patch(patch, is_applied);
        is_applied
    }

    /// Returns the user's answer for `patch`, or else whether its risk is accepted.
    fn is_accepted(&self, patch: &CsvPatch) -> bool {
        self.request.is_patch_accepted(patch)
    }

    fn record_patch(&mut self, mut patch: CsvPatch, is_applied: bool) {
        if !is_applied && is_formula(&patch.new_value) {
            patch.reason = "a spreadsheet would run the new value as a formula".into();
            self.reporter.add_warning(format!(
                "row {}, {}: not changed, since {}",
                self.row_number, patch.field, patch.reason
            ));
        }
        patch.status = if is_applied {
            PatchStatus::Applied
        } else {
            PatchStatus::Skipped
        };
        self.reporter.add_patch(patch);
    }

    /// Builds a patch for the current row, with the default risk of `operation` and status `Skipped`.
    fn build_patch(
        &self,
        column_index: Option<usize>,
        operation: Operation,
        old_value: &str,
        new_value: String,
        rule_code: String,
        reason: String,
    ) -> CsvPatch {
        let risk = get_default_risk(operation);
        CsvPatch {
            row_no: self.row_number,
            field: self.get_field_label(column_index),
            operation,
            old_value: old_value.into(),
            new_value,
            risk,
            rule_code,
            requires_approval: risk > Risk::Low,
            status: PatchStatus::Skipped,
            reason,
        }
    }

    /// Reports a violation in the current row. `column_index` is `None` for the row as a whole.
    fn report_violation(
        &mut self,
        column_index: Option<usize>,
        value: &str,
        rule_code: &str,
        reason: &str,
    ) {
        let field = self.get_field_label(column_index);
        self.reporter.add_violation(|| RuleViolation {
            row_no: self.row_number,
            field,
            value: value.into(),
            rule_code: rule_code.into(),
            reason: reason.into(),
        });
    }

    fn get_field_label(&self, column_index: Option<usize>) -> String {
        column_index
            .map(|index| self.layout.get_column_label(index))
            .unwrap_or_default()
    }
}

/// Returns whether `record` is a Markdown code fence, as found around a table copied from a chat.
fn is_markdown_fence(record: &Record) -> bool {
    record.fields.len() == 1 && record.get_raw_field(0).starts_with(b"```")
}
