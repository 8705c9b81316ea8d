//! Implements `switch_side`, which makes a negative amount positive and swaps debit and credit.

use belay_proto::fix::Operation;

use super::RowFixer;
use crate::{
    booking::SidedAmount,
    records::Record,
    rules::{Column, ColumnType, number::amount},
};

/// A cell that takes part in a switch, with its value after the column's other fixes.
type Cell<'a> = (&'a Column, String);

impl RowFixer<'_> {
    /// Proposes a switch if the row's amount is negative. Either all of its cells change, or none.
    #[inline]
    pub(super) fn switch_side_if_negative(&mut self, record: &Record) {
        if let Some(columns) = &self.booking_columns.sided_amount
            && !record
                .get_raw_field(columns.amount.index)
                .iter()
                .all(|byte| byte.is_ascii_digit() || b"\",.".contains(byte))
        {
            self.switch_side(record, &columns.clone());
        }
    }

    /// Warns if a column lists `switch_side`, but its side column is unknown.
    pub(super) fn warn_if_side_is_unknown(&mut self) {
        if self.booking_columns.sided_amount.is_none()
            && self
                .rules
                .columns
                .iter()
                .any(|column| column.fixes.contains(&Operation::SwitchSide))
        {
            self.reporter.add_warning("switch_side is not applied: exactly one field must list it, and exactly one field must have an enum of two sides, such as S and H, or debit and credit".into());
        }
    }

    #[cold]
    fn switch_side(&mut self, record: &Record, columns: &SidedAmount) {
        let get_text = |column: &Column| record.decode_field(column.index).unwrap_or_default();
        let amount_text = get_text(columns.amount);
        let involved_columns = [columns.amount, columns.side].into_iter().chain(
            columns
                .dependent_amounts
                .iter()
                .copied()
                .filter(|column| !get_text(column).trim().is_empty()),
        );
        if !columns.amount.fixes.contains(&Operation::SwitchSide)
            || !amount::split_amount(&amount_text).is_some_and(|notation| notation.is_negative)
            || columns.amount.find_violation(&amount_text).is_none()
            || involved_columns
                .clone()
                .any(|column| self.is_explicitly_patched(column.index))
            || self.skip_totals_row()
            || self.is_shifted_booking(record)
        {
            return;
        }

        let cells: Vec<Cell> = involved_columns
            .map(|column| {
                (
                    column,
                    self.apply_fix_chain(record, column, &get_text(column)),
                )
            })
            .collect();
        let new_values = match self.plan_switch(record, columns, &cells) {
            Ok(new_values) => new_values,
            Err(obstacle) => {
                return self.fix_obstacles.extend(obstacle.map(|reason| {
                    (
                        columns.amount.index,
                        format!("the amount is negative, and its side is not switched: {reason}"),
                    )
                }));
            }
        };

        let rule_code = format!("{}.sign", columns.amount.name);
        let reason = "a negative amount is a positive amount on the other side";
        let patches: Vec<_> = cells
            .iter()
            .zip(new_values)
            .map(|((column, value), new_value)| {
                self.build_patch(
                    Some(column.index),
                    Operation::SwitchSide,
                    value,
                    new_value,
                    rule_code.clone(),
                    reason.into(),
                )
            })
            .collect();
        let are_earlier_fixes_applied = cells
            .iter()
            .all(|(column, value)| self.edits.get_current_value(record, column.index) == *value);
        let is_applied =
            are_earlier_fixes_applied && patches.iter().all(|patch| self.is_accepted(patch));
        for ((column, _), patch) in cells.iter().zip(patches) {
            if is_applied {
                self.set_value(
                    column.index,
                    &get_text(column),
                    patch.new_value.clone(),
                    false,
                );
            }
            self.record_patch(patch, is_applied);
        }
        // After `map_values`, the control totals cannot read the old cells, so they take both new ones.
        let indexes = [columns.amount.index, columns.side.index];
        if indexes
            .iter()
            .any(|index| self.edits.reassigned_columns.contains(index))
        {
            self.edits.reassigned_columns.extend(indexes);
        }
    }

    /// Returns the new value of each of `cells`: the amount, the side, then the dependent amounts.
    ///
    /// The error is the reason against a switch, or `None` if the amount's own violation explains it.
    fn plan_switch(
        &self,
        record: &Record,
        columns: &SidedAmount,
        cells: &[Cell],
    ) -> Result<Vec<String>, Option<String>> {
        let get_label = |index| self.layout.get_column_label(index);
        let mut new_values = vec![remove_minus(&cells[0]).ok_or(None)?];

        let [debit, credit] = columns.side_values;
        new_values.push(match cells[1].1.as_str() {
            side if side == debit => credit.into(),
            side if side == credit => debit.into(),
            _ => {
                return Err(Some(format!(
                    "{} is neither {debit} nor {credit}",
                    get_label(columns.side.index)
                )));
            }
        });
        if let Some(index) = columns.reversal_index
            && !matches!(self.edits.get_current_value(record, index).trim(), "" | "0")
        {
            return Err(Some(format!(
                "{} is set, so the minus may repeat the reversal or cancel it",
                get_label(index)
            )));
        }
        for cell in &cells[2..] {
            new_values.push(remove_minus(cell).ok_or_else(|| {
                format!("{} is not a negative amount too", get_label(cell.0.index))
            })?);
        }
        Ok(new_values)
    }
}

/// Returns the magnitude of a negative number in its column's notation, if that is a valid value.
fn remove_minus((column, value): &Cell) -> Option<String> {
    let ColumnType::Number(format) = &column.column_type else {
        return None;
    };
    let digits = value
        .strip_prefix('-')
        .filter(|digits| !digits.starts_with(['-', '+']))
        .filter(|digits| digits.contains(|character| matches!(character, '1'..='9')))?;
    [
        Some(digits.to_owned()),
        format.normalize_number(digits).ok(),
    ]
    .into_iter()
    .flatten()
    .find(|magnitude| column.find_violation(magnitude).is_none())
}
