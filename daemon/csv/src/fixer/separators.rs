//! Detects valid numbers whose separator conflicts with the rest of their column.
//!
//! In `1,234` or `12.500`, the separator can mark decimals or group thousands. Such a value is
//! reported if the column's unambiguous values use that separator differently from its rule.
//! Fixing all of those values would hide the conflict from the next run, so one of them is retained.

use std::collections::BTreeMap;

use belay_proto::fix::{Operation, RuleViolation};

use super::ambiguous_values::{AmbiguousValue, AmbiguousValueSpool};
use crate::{
    Result,
    layout::Layout,
    records::{Record, RecordBatch},
    report::Reporter,
    rules::{Column, ColumnType, number},
};

const SEPARATORS: [u8; 2] = *b".,";

pub struct SeparatorAmbiguityCheck {
    /// The usage of each of `SEPARATORS`, by column index. `None` for a column in which no valid
    /// value can be ambiguous.
    usage_by_column: Vec<Option<Box<[SeparatorUsage; 2]>>>,
    ambiguous_values: AmbiguousValueSpool,
}

/// How one column uses one separator.
#[derive(Default)]
struct SeparatorUsage {
    marks_decimals: bool,
    groups_digits: bool,
    /// Whether a valid value is ambiguous.
    has_ambiguous_value: bool,
    /// Whether a valid but ambiguous value follows in the batch that was searched for one.
    has_later_ambiguous_value: Option<bool>,
    /// Whether an invalid value that contradicts the ambiguous values stays unfixed.
    has_retained_evidence: bool,
}

impl SeparatorAmbiguityCheck {
    pub fn new(columns: &[Column]) -> Self {
        let column_count = columns
            .iter()
            .map(|column| column.index + 1)
            .max()
            .unwrap_or(0);
        let mut usage_by_column = Vec::new();
        usage_by_column.resize_with(column_count, || None);
        for column in columns {
            if let ColumnType::Number(format) = &column.column_type
                && (format.max_fraction_digits >= 3 || format.group_separator.is_some())
            {
                usage_by_column[column.index] = Some(Box::default());
            }
        }
        Self {
            usage_by_column,
            ambiguous_values: AmbiguousValueSpool::default(),
        }
    }

    /// Records how `value` uses separators. `is_valid` is whether it satisfies the column's rules.
    #[inline]
    pub fn record_value(&mut self, row_number: u64, column: &Column, value: &str, is_valid: bool) {
        let ColumnType::Number(format) = &column.column_type else {
            return;
        };
        let Some(Some(usages)) = self.usage_by_column.get_mut(column.index) else {
            return;
        };

        // Once the decimal separator is confirmed, a valid value matters only if it is ambiguous.
        let (_, digits) = format.strip_affixes(value);
        let ends_with_group = matches!(digits.as_bytes(), [.., b'.' | b',', _, _, _]);
        let is_confirmed = usages[usize::from(format.decimal_separator == ',')].marks_decimals;
        if (!is_valid || ends_with_group || !is_confirmed)
            && let Some(separator_index) = record_usage(usages, digits)
            && is_valid
        {
            usages[separator_index].has_ambiguous_value = true;
            self.ambiguous_values.push_value(AmbiguousValue {
                row_number,
                column_index: column.index,
                separator_index,
                value,
            });
        }
    }

    /// Returns whether the invalid `value` in `record` must stay unfixed, as the first value that
    /// contradicts an ambiguous one in an earlier row or in the rest of the batch.
    pub fn retain_evidence(
        &mut self,
        record: &Record,
        layout: &Layout,
        column: &Column,
        value: &str,
    ) -> bool {
        let (ColumnType::Number(format), Some(Some(usages))) = (
            &column.column_type,
            self.usage_by_column.get_mut(column.index),
        ) else {
            return false;
        };
        let mut evidence = Default::default();
        record_usage(&mut evidence, value);

        let mut is_retained = false;
        for (index, usage) in usages.iter_mut().enumerate() {
            if !usage.has_retained_evidence
                && describe_contradiction(&evidence, index, format.decimal_separator).is_some()
                && (usage.has_ambiguous_value
                    || *usage.has_later_ambiguous_value.get_or_insert_with(|| {
                        has_later_ambiguous_value(record, layout, column, SEPARATORS[index])
                    }))
            {
                usage.has_retained_evidence = true;
                is_retained = true;
            }
        }
        is_retained
    }

    /// Reports each ambiguous value that the other values in its column contradict.
    ///
    /// `flush_audit_log` is called after each violation, since their number is unbounded.
    pub fn report_ambiguous_values(
        self,
        columns: &[Column],
        layout: &Layout,
        reporter: &mut Reporter,
        mut flush_audit_log: impl FnMut(&mut Reporter) -> Result<()>,
    ) -> Result<()> {
        let mut contradictions = BTreeMap::new();
        for column in columns {
            let ColumnType::Number(format) = &column.column_type else {
                continue;
            };
            let Some(usages) = &self.usage_by_column[column.index] else {
                continue;
            };

            for (index, usage) in usages.iter().enumerate() {
                if usage.has_ambiguous_value
                    && let Some(evidence) =
                        describe_contradiction(usages, index, format.decimal_separator)
                {
                    let column_label = layout.get_column_label(column.index);
                    if !usage.has_retained_evidence
                        && column.fixes.contains(&Operation::NormalizeDecimal)
                    {
                        reporter.add_warning(format!("correct the ambiguous numbers in {column_label} now: once the other values are fixed, a later run cannot detect them"));
                    }
                    contradictions.insert((column.index, index), (column_label, evidence));
                }
            }
        }
        if contradictions.is_empty() {
            return Ok(());
        }

        self.ambiguous_values.for_each_value(|entry| {
            let Some((column_label, evidence)) =
                contradictions.get(&(entry.column_index, entry.separator_index))
            else {
                return Ok(());
            };
            reporter.add_violation(|| RuleViolation {
                row_no: entry.row_number,
                field: column_label.clone(),
                value: entry.value.into(),
                rule_code: "number.ambiguous".into(),
                reason: format!("the number is ambiguous: {evidence}"),
            });
            flush_audit_log(reporter)
        })
    }
}

/// Describes how `usages` contradict the rule's reading of the separator at `index` in `SEPARATORS`.
fn describe_contradiction(
    usages: &[SeparatorUsage; 2],
    index: usize,
    decimal_separator: char,
) -> Option<String> {
    let separator = char::from(SEPARATORS[index]);
    match separator == decimal_separator {
        true if usages[index].groups_digits => Some(format!(
            "`{separator}` groups thousands elsewhere in the column"
        )),
        true if usages[1 - index].marks_decimals => {
            Some("other numbers in the column use a different decimal separator".into())
        }
        false if usages[index].marks_decimals => Some(format!(
            "`{separator}` marks decimals elsewhere in the column"
        )),
        _ => None,
    }
}

/// Returns whether a row after `record` in its batch has a valid value in which `separator` is ambiguous.
fn has_later_ambiguous_value(
    record: &Record,
    layout: &Layout,
    column: &Column,
    separator: u8,
) -> bool {
    let mut batch = RecordBatch::new(
        &record.batch_bytes[record.span.end..],
        layout.dialect,
        true,
        0,
    );
    // The batch may end inside a record, which is not an error here.
    while let Ok(Some(later_record)) = batch.read_record() {
        let value = later_record.decode_field(column.index).unwrap_or_default();
        if value.bytes().nth_back(3) == Some(separator)
            && column.find_violation(&value).is_none()
            && number::list_fraction_lengths(&value).len() > 1
        {
            return true;
        }
    }
    false
}

/// Classifies the last separator in `digits`. Returns its index in `SEPARATORS` if it is ambiguous.
fn record_usage(usages: &mut [SeparatorUsage; 2], digits: &str) -> Option<usize> {
    let last_separator = digits.bytes().rfind(|byte| SEPARATORS.contains(byte))?;
    let index = usize::from(last_separator == b',');

    // An invalid value with a currency symbol is still evidence of how separators are used.
    match number::list_fraction_lengths(number::strip_currency(digits))[..] {
        [0] => usages[index].groups_digits = true,
        [_] => {
            usages[index].marks_decimals = true;
            usages[1 - index].groups_digits |= digits.as_bytes().contains(&SEPARATORS[1 - index]);
        }
        [_, _] => return Some(index),
        _ => {}
    }
    None
}
