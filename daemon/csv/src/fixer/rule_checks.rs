//! Checks a row's values against the column rules, and applies the fixes that those rules list.

use std::hash::{BuildHasher, Hash};

use belay_proto::fix::RuleViolation;
use foldhash::{HashSet, fast::RandomState};

use super::RowFixer;
use crate::{
    records::Record,
    report::Reporter,
    rules::{Column, ViolationKind},
};

/// The most values that are stored for uniqueness checks, across all columns and keys.
const MAX_UNIQUE_VALUES: usize = 1_500_000;

impl RowFixer<'_> {
    /// Checks and fixes the values of a well-formed data row.
    pub(super) fn check_row_values(&mut self, record: &Record, used_field_count: usize) {
        self.switch_side_if_negative(record);
        for column in &self.rules.columns {
            // Fast path: most DATEV columns are optional and empty.
            if matches!(record.get_raw_field(column.index), b"" | b"\"\"")
                && !column.is_required
                && !column.rejects_empty
                && self.edits.new_values.is_empty()
            {
                continue;
            }

            match record.decode_field(column.index) {
                Some(value)
                    if column.rejects_empty
                        && value.is_empty()
                        && self.edits.get_new_value(column.index).is_none() =>
                {
                    let rule_code = column.format_rule_code(ViolationKind::Type);
                    let reason =
                        "the value is empty, and missingValues does not list the empty string";
                    self.report_violation(Some(column.index), "", &rule_code, reason);
                }
                Some(value) => self.check_cell(record, column, column.blank_if_missing(&value)),
                None => {
                    let bytes = record.unquote_field(column.index);
                    let reason = format!(
                        "the value is not valid {}, the encoding of the file",
                        self.layout.dialect.encoding.get_name()
                    );
                    self.report_violation(
                        Some(column.index),
                        &String::from_utf8_lossy(&bytes),
                        "encoding",
                        &reason,
                    );
                }
            }
        }

        self.check_composite_keys(record);
        self.check_row_rules(record, used_field_count);
    }

    /// Fixes `value` if it is invalid, and reports any violation that remains.
    fn check_cell(&mut self, record: &Record, column: &Column, value: &str) {
        let mut violation = column.find_violation(value);
        self.separator_check
            .record_value(self.row_number, column, value, violation.is_none());
        if violation.is_none() {
            if !column.is_unique && self.patched_columns.is_empty() {
                return;
            }
        } else if self.skip_totals_row() {
            return;
        } else if !column.fixes.is_empty()
            && !self.fixed_columns.contains(&column.index)
            && !self.is_shifted_booking(record)
        {
            self.apply_fix_chain(record, column, value);
        }

        let new_value = self.edits.get_new_value(column.index).map(str::to_owned);
        let mut value = value;
        if let Some(new_value) = &new_value {
            value = column.blank_if_missing(new_value);
            violation = column.find_violation(value);
        }

        if let Some(kind) = violation {
            let obstacle = self
                .fix_obstacles
                .iter()
                .find(|(index, _)| *index == column.index);
            self.reporter.add_violation(|| RuleViolation {
                row_no: self.row_number,
                field: self.layout.get_column_label(column.index),
                value: value.into(),
                rule_code: column.format_rule_code(kind),
                reason: obstacle.map_or_else(
                    || column.describe_violation(kind, value),
                    |(_, reason)| reason.clone(),
                ),
            });
        } else if column.is_unique
            && !value.is_empty()
            && self
                .duplicates
                .check_duplicate((column.index, column.canonicalize_value(value)))
        {
            let rule_code = format!("{}.unique", column.name);
            self.report_violation(
                Some(column.index),
                value,
                &rule_code,
                "an earlier row has the same value",
            );
        }
    }

    /// Reports each composite key that repeats an earlier row. Keys with a missing value are exempt.
    fn check_composite_keys(&mut self, record: &Record) {
        for (key_index, key) in self.rules.composite_keys.iter().enumerate() {
            let values: Vec<String> = key
                .columns
                .iter()
                .map(|column| self.edits.get_current_value(record, column.index).into())
                .collect();
            let cells = || key.columns.iter().zip(&values);
            if cells().any(|(column, value)| column.blank_if_missing(value).is_empty()) {
                continue;
            }

            let canonical_values: Vec<_> = cells()
                .map(|(column, value)| column.canonicalize_value(value))
                .collect();
            if self
                .duplicates
                .check_duplicate((key.rule_code, key_index, canonical_values))
            {
                self.report_violation(
                    None,
                    &values.join(", "),
                    key.rule_code,
                    "an earlier row has the same key",
                );
            }
        }
    }
}

/// The hashes of the values seen so far in unique columns and keys.
#[derive(Default)]
pub(super) struct DuplicateDetector {
    hasher: RandomState,
    hashes: HashSet<u64>,
}

impl DuplicateDetector {
    /// Returns whether `value` was seen before, and stores it unless the limit is reached.
    fn check_duplicate(&mut self, value: impl Hash) -> bool {
        let hash = self.hasher.hash_one(value);
        if self.hashes.len() < MAX_UNIQUE_VALUES {
            !self.hashes.insert(hash)
        } else {
            self.hashes.contains(&hash)
        }
    }

    pub(super) fn warn_if_full(&self, reporter: &mut Reporter) {
        if self.hashes.len() >= MAX_UNIQUE_VALUES {
            reporter.add_warning(format!(
                "uniqueness was checked against only the first {MAX_UNIQUE_VALUES} values"
            ));
        }
    }
}
