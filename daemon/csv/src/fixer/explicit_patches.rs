//! Applies the `--patches` entries for a row, and reports patches that conflict with them.

use belay_proto::{
    ErrorCode, RequestError,
    fix::{CsvPatch, Operation, PatchStatus, Risk},
};

use super::RowFixer;
use crate::{Result, patch_list::PatchListEntry, records::Record};

/// The explicit patch that takes precedence in one column of the current row.
#[derive(Clone)]
pub(super) struct PatchedColumn {
    column_index: usize,
    rule_code: String,
    new_value: String,
}

impl RowFixer<'_> {
    /// Verifies `entry` against `record`, then applies it, skips it or reports it as a conflict.
    pub(super) fn apply_explicit_patch(
        &mut self,
        record: &Record,
        entry: PatchListEntry,
    ) -> Result<()> {
        let decode_line = || self.layout.dialect.encoding.decode_text(record.get_line());
        let current_value = entry
            .column_index
            .map_or_else(decode_line, |index| record.decode_field(index))
            .unwrap_or_default();
        self.verify_old_value(record, &entry, &current_value)?;

        let risk = entry.compute_risk();
        let rule_code = entry.rule_code.unwrap_or_else(|| "list".into());
        let column_index = entry
            .column_index
            .filter(|_| entry.operation != Operation::DeleteRow);
        let (old_value, new_value) = match column_index {
            Some(_) => (current_value, entry.new_value.unwrap_or_default()),
            None => (decode_line().unwrap_or_default(), String::new()),
        };
        let reason = "the patch list requests this change".into();
        let mut patch = self.build_patch(
            column_index,
            entry.operation,
            &old_value,
            new_value,
            rule_code,
            reason,
        );
        patch.risk = risk;
        patch.requires_approval = risk > Risk::Low;

        if self.edits.is_deleted {
            self.record_conflict(patch, "delete_row");
            return Ok(());
        }
        let Some(column_index) = column_index else {
            self.edits.is_deleted = self.approve_patch(patch);
            return Ok(());
        };
        if self.yield_to_explicit_patch(column_index, &patch) {
            return Ok(());
        }

        let new_value = patch.new_value.clone();
        self.patched_columns.push(PatchedColumn {
            column_index,
            rule_code: patch.rule_code.clone(),
            new_value: new_value.clone(),
        });
        if new_value != old_value && self.approve_patch(patch) {
            let is_lossy = true;
            self.set_value(column_index, &old_value, new_value, is_lossy);
            self.edits.reassigned_columns.push(column_index);
        }
        Ok(())
    }

    pub(super) fn is_explicitly_patched(&self, column_index: usize) -> bool {
        self.patched_columns
            .iter()
            .any(|patched| patched.column_index == column_index)
    }

    /// Returns whether an explicit patch already targets `column_index`. If so, `patch` is reported
    /// as a conflict unless both have the same new value.
    pub(super) fn yield_to_explicit_patch(
        &mut self,
        column_index: usize,
        patch: &CsvPatch,
    ) -> bool {
        let Some(winner) = self
            .patched_columns
            .iter()
            .find(|patched| patched.column_index == column_index)
            .cloned()
        else {
            return false;
        };
        if winner.new_value != patch.new_value {
            self.record_conflict(patch.clone(), &winner.rule_code);
        }
        true
    }

    /// Fails unless the field that `entry` targets exists and `current_value` is its `old_value`.
    fn verify_old_value(
        &self,
        record: &Record,
        entry: &PatchListEntry,
        current_value: &str,
    ) -> Result<()> {
        let format_location = || match entry.column_index {
            Some(index) => format!(
                "row {}, {}",
                self.row_number,
                self.layout.get_column_label(index)
            ),
            None => format!("row {}", self.row_number),
        };

        // For a whole row, an empty `old_value` means that none was given.
        if let Some(expected) = &entry.old_value
            && (entry.column_index.is_some() || !expected.is_empty())
            && expected != current_value
        {
            let message = format!(
                "{} contains {current_value:?}, but the patch expects {expected:?}",
                format_location()
            );
            let suggestion = "row_no counts records from 1, including header and empty rows.";
            return Err(RequestError::new(ErrorCode::Conflict, message).with_suggestion(suggestion));
        }
        if entry
            .column_index
            .is_some_and(|index| index >= record.fields.len())
        {
            let message = format!(
                "{} does not exist: the row has too few fields",
                format_location()
            );
            return Err(RequestError::new(ErrorCode::Conflict, message));
        }
        Ok(())
    }

    fn record_conflict(&mut self, patch: CsvPatch, winning_rule: &str) {
        self.reporter.add_warning(format!(
            "row {}, {}: two patches conflict, and {winning_rule} overrides {}",
            self.row_number, patch.field, patch.rule_code
        ));
        self.reporter.add_patch(CsvPatch {
            status: PatchStatus::Conflict,
            reason: format!("{winning_rule} takes precedence"),
            ..patch
        });
    }
}
