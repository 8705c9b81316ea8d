//! Turns a column's fixes into patches, and applies those that are accepted.

use belay_proto::fix::{Operation, Risk};

use super::RowFixer;
use crate::{
    formula::is_formula,
    patch_list::get_default_risk,
    records::Record,
    rules::{Column, FixContext, number::amount},
};

impl RowFixer<'_> {
    /// Runs the column's fixes in order, and returns the value that all of them together produce.
    ///
    /// Once one patch is not accepted, it and all later ones are reported as skipped.
    pub(super) fn apply_fix_chain(
        &mut self,
        record: &Record,
        column: &Column,
        original_value: &str,
    ) -> String {
        self.fixed_columns.push(column.index);
        let currency = self.check_currency(record, column, original_value);
        let context = FixContext {
            expands_umlauts: self.layout.datev_header.is_some(),
            currency: currency.as_deref(),
        };

        let mut value = original_value.to_owned();
        let mut patches = Vec::new();
        for step in column.plan_fixes(original_value, context) {
            let rule_code = column.format_rule_code(step.kind);
            let reason = column.describe_violation(step.kind, &value);
            let patch = self.build_patch(
                Some(column.index),
                step.operation,
                &value,
                step.new_value.clone(),
                rule_code,
                reason,
            );
            if self.yield_to_explicit_patch(column.index, &patch) {
                return original_value.into();
            }
            patches.push(patch);
            value = step.new_value;
        }
        if let Some(patch) = patches
            .iter_mut()
            .find(|patch| patch.operation == Operation::NormalizeDecimal)
            && self
                .separator_check
                .retain_evidence(record, self.layout, column, &patch.old_value)
        {
            patch.risk = Risk::High;
            patch.requires_approval = true;
            patch.reason = "this notation shows that other numbers in the column are ambiguous; correct those first".into();
            self.fix_obstacles
                .push((column.index, patch.reason.clone()));
        }

        // Only the last applied value is written, so an intermediate one may look like a formula.
        let accepted_count = patches
            .iter()
            .take_while(|patch| self.is_accepted(patch))
            .count();
        let applied_count = patches[..accepted_count]
            .iter()
            .rposition(|patch| !is_formula(&patch.new_value))
            .map_or(0, |index| index + 1);
        let applied_patches = &patches[..applied_count];
        if let Some(last_patch) = applied_patches.last() {
            let is_lossy = applied_patches
                .iter()
                .any(|patch| get_default_risk(patch.operation) > Risk::Low);
            self.set_value(
                column.index,
                original_value,
                last_patch.new_value.clone(),
                is_lossy,
            );
        }
        if applied_patches.iter().any(|patch| {
            matches!(
                patch.operation,
                Operation::MapValues | Operation::SanitizeChars | Operation::Truncate
            )
        }) {
            self.edits.reassigned_columns.push(column.index);
        }

        for (index, patch) in patches.into_iter().enumerate() {
            self.record_patch(patch, index < applied_count);
        }
        value
    }

    /// Returns the currency that a currency sign in `value` must match, and records a contradiction.
    ///
    /// That is the row's currency, or else the first currency that occurs in the column.
    fn check_currency(&mut self, record: &Record, column: &Column, value: &str) -> Option<String> {
        if !column.fixes.contains(&Operation::NormalizeAmount) {
            return None;
        }
        let notation = amount::split_amount(value)?;
        let own_currency = notation.currency?;
        let (expected, scope) =
            match self
                .booking_columns
                .read_currency(record, &self.edits, column.index)
            {
                Some(currency) => (currency, "row"),
                None => (
                    self.column_currencies
                        .entry(column.index)
                        .or_insert(own_currency)
                        .to_string(),
                    "column",
                ),
            };
        if !notation.matches_currency(&expected) {
            self.fix_obstacles.push((
                column.index,
                format!(
                    "the currency `{own_currency}` contradicts the {scope}'s currency {expected}"
                ),
            ));
        }
        Some(expected)
    }
}
