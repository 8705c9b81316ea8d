//! Computes the control totals of the input and the output, and verifies that patches explain each difference.
//!
//! A rewritten row is parsed again from its output bytes, so the "after" side does not depend on what the fixer or the
//! writer intended. Each row is verified by itself, so two errors cannot cancel each other.

mod fixed_point;
mod reader;

use std::collections::BTreeSet;

use belay_proto::{
    ErrorCode, RequestError,
    fix::{BeforeAfter, ControlSum, ControlTotals, Side},
};

use self::{
    fixed_point::FixedPoint,
    reader::{AmountReader, Contribution, RowView, SumKey, parse_currency_code},
};
use crate::{
    Result,
    booking::BookingColumns,
    fixer::{RowEdits, RowKind},
    layout::Layout,
    records::{Dialect, Record, RecordBatch},
    rules::{Column, ColumnType, RuleSet},
};

/// The most sums per column: two sides of 200 currencies. An amount in a further currency counts as unreadable.
const MAX_SUM_COUNT: usize = 400;

pub struct TotalsChecker<'a> {
    layout: &'a Layout,
    columns: Vec<ColumnTotals<'a>>,
    rows: BeforeAfter<u64>,
}

struct ColumnTotals<'a> {
    reader: AmountReader<'a>,
    /// The rows that are copied. They are added to `before` and `after` at the end.
    copied: Sums,
    before: Sums,
    after: Sums,
}

#[derive(Default)]
struct Sums {
    by_key: Vec<(SumKey, FixedPoint)>,
    unreadable_count: u64,
}

impl<'a> TotalsChecker<'a> {
    /// Selects the amount of a DATEV booking, or each number column of a schema that is not a key or a year.
    pub fn new(layout: &'a Layout, rules: &'a RuleSet) -> Self {
        let booking = BookingColumns::find_columns(layout, rules);
        let currency = booking.currency_index.zip(
            booking
                .default_currency
                .map(|code| parse_currency_code(code.as_bytes())),
        );
        let build_totals = |column: &'a Column| {
            let ColumnType::Number(format) = &column.column_type else {
                return None;
            };
            let side = booking
                .sided_amount
                .as_ref()
                .filter(|sided| sided.amount.index == column.index)
                .map(|sided| (sided.side.index, sided.side_values));
            let is_summed = side.is_some()
                || (layout.datev_header.is_none() && !column.is_key && column.min_chars == 0);
            is_summed.then(|| ColumnTotals {
                reader: AmountReader {
                    column,
                    format,
                    side,
                    currency,
                },
                copied: Sums::default(),
                before: Sums::default(),
                after: Sums::default(),
            })
        };
        Self {
            layout,
            columns: rules.columns.iter().filter_map(build_totals).collect(),
            rows: BeforeAfter::default(),
        }
    }

    /// Adds `record` to the totals, and fails if `edits` do not explain its output.
    ///
    /// `output` has the bytes that replace the record and their dialect, or is `None` if it is copied.
    #[inline]
    pub fn add_row(
        &mut self,
        record: &Record,
        edits: &RowEdits,
        output: Option<(&[u8], Dialect)>,
    ) -> Result<()> {
        if edits.kind == RowKind::Other {
            return Ok(());
        }
        self.rows.before += 1;
        if let Some((bytes, dialect)) = output {
            return self.add_rewritten_row(
                record,
                edits,
                RecordBatch::new(bytes, dialect, true, record.row_number - 1),
            );
        }

        self.rows.after += 1;
        for column in &mut self.columns {
            let contribution = column.read_row(RowView(record, None), edits);
            column.copied.add_contribution(contribution);
        }
        Ok(())
    }

    pub fn finish_totals(self) -> ControlTotals {
        let mut totals = ControlTotals {
            rows: self.rows,
            ..ControlTotals::default()
        };
        for mut column in self.columns {
            column.before.add_sums(&column.copied);
            column.after.add_sums(&column.copied);
            totals.unreadable_amounts.before += column.before.unreadable_count;
            totals.unreadable_amounts.after += column.after.unreadable_count;
            totals.sums.extend(
                column.list_sums(&self.layout.get_column_label(column.reader.column.index)),
            );
        }
        totals
    }

    #[inline(never)]
    fn add_rewritten_row(
        &mut self,
        record: &Record,
        edits: &RowEdits,
        mut output: RecordBatch,
    ) -> Result<()> {
        let build_error = |problem: String| {
            let message = format!(
                "a control total would change in a way that no patch explains, so nothing was written: row {} {problem}",
                record.row_number
            );
            RequestError::new(ErrorCode::CheckFailed, message)
        };

        let written = output.read_record()?;
        if written.is_none() != edits.is_deleted {
            return Err(build_error(format!(
                "would be {}",
                if edits.is_deleted { "kept" } else { "lost" }
            )));
        }
        self.rows.after += u64::from(written.is_some());

        for column in &mut self.columns {
            column
                .before
                .add_contribution(column.read_row(RowView(record, None), edits));
            let Some(written) = &written else {
                continue;
            };
            let expected = column.read_row(RowView(record, Some(edits)), edits);
            let actual = column.read_row(RowView(written, None), edits);
            if actual != expected {
                let label = self.layout.get_column_label(column.reader.column.index);
                return Err(build_error(format!(
                    "would have {actual} in {label} instead of {expected}"
                )));
            }
            column.after.add_contribution(actual);
        }
        match output.read_record()? {
            Some(_) => Err(build_error("would become several rows".into())),
            None => Ok(()),
        }
    }
}

impl ColumnTotals<'_> {
    #[inline]
    fn read_row(&self, row: RowView, edits: &RowEdits) -> Contribution {
        match edits.kind {
            RowKind::Totals => Contribution::Missing,
            _ if edits.is_malformed => Contribution::Unreadable,
            _ => self.reader.read_contribution(row),
        }
    }

    /// Returns the sums by currency, debit first. A column with sides lists both for each currency.
    fn list_sums(&self, label: &str) -> Vec<ControlSum> {
        let entries = || self.before.by_key.iter().chain(&self.after.by_key);
        let min_scale = entries()
            .map(|(_, sum)| sum.get_scale())
            .fold(self.reader.format.min_fraction_digits as u32, u32::max);
        let currencies: BTreeSet<_> = entries().map(|(key, _)| key.currency).collect();
        let sides = match self.reader.side {
            Some(_) => &[Some(Side::Debit), Some(Side::Credit)][..],
            None => &[None],
        };

        let keys = currencies
            .into_iter()
            .flat_map(|currency| sides.iter().map(move |&side| SumKey { currency, side }));
        keys.map(|key| ControlSum {
            field: label.into(),
            currency: key
                .currency
                .map(|code| String::from_utf8_lossy(&code).into()),
            side: key.side,
            before: self.before.get_sum(key).format_with_scale(min_scale),
            after: self.after.get_sum(key).format_with_scale(min_scale),
        })
        .collect()
    }
}

impl Sums {
    /// Adds `contribution` to its sum. An amount that would overflow the sum counts as unreadable.
    #[inline]
    fn add_contribution(&mut self, contribution: Contribution) {
        let is_counted = match contribution {
            Contribution::Missing => true,
            Contribution::Unreadable => false,
            Contribution::Amount(key, amount) => self.add_amount(key, amount).is_some(),
        };
        self.unreadable_count += u64::from(!is_counted);
    }

    #[inline(always)]
    fn add_amount(&mut self, key: SumKey, amount: FixedPoint) -> Option<()> {
        if let Some((_, sum)) = self
            .by_key
            .iter_mut()
            .find(|(existing, _)| *existing == key)
        {
            *sum = sum.add_checked(amount)?;
            return Some(());
        }
        (self.by_key.len() < MAX_SUM_COUNT).then(|| self.by_key.push((key, amount)))
    }

    fn add_sums(&mut self, other: &Self) {
        self.unreadable_count += other.unreadable_count;
        for &(key, sum) in &other.by_key {
            self.add_contribution(Contribution::Amount(key, sum));
        }
    }

    fn get_sum(&self, key: SumKey) -> FixedPoint {
        self.by_key
            .iter()
            .find(|(existing, _)| *existing == key)
            .map(|(_, sum)| *sum)
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{encoding::Encoding, rules::number::NumberFormat};

    /// Verifies `output` as the replacement of the row `a,12.50`, for which no patch reassigns a value.
    fn verify_output(output: &str) -> Result<()> {
        let input = b"name,price\na,12.50\n";
        let layout =
            Layout::detect_layout(input, Encoding::Ascii, &Default::default(), &[], &[]).unwrap();
        let price = Column {
            index: 1,
            column_type: ColumnType::Number(NumberFormat::default()),
            ..Column::default()
        };
        let rules = RuleSet {
            columns: vec![price],
            ..RuleSet::default()
        };
        let mut batch = RecordBatch::new(input, layout.dialect, true, 0);
        batch.read_record().unwrap();
        let record = batch.read_record().unwrap().unwrap();
        let edits = RowEdits {
            kind: RowKind::Data,
            ..RowEdits::default()
        };
        TotalsChecker::new(&layout, &rules).add_row(
            &record,
            &edits,
            Some((output.as_bytes(), layout.dialect)),
        )
    }

    #[test]
    fn add_row_fails_when_no_patch_explains_output() {
        assert!(verify_output("b,\"12.5\"\n").is_ok());
        for (output, expected) in [
            (
                "a,1250\n",
                "row 2 would have 1250 in price instead of 12.50",
            ),
            ("a,12,50\n", "would have 12 in price"),
            ("a,\n", "no amount"),
            ("a,x\n", "unreadable"),
            ("", "lost"),
            ("a,12.50\nb\n", "several rows"),
        ] {
            let message = verify_output(output).unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
    }
}
