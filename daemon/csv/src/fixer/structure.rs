//! Checks a row's structure: its quotes, its field count, and whether it is data at all.
//!
//! These checks precede the value checks, so that no rule fixes a field in the wrong column.

use belay_proto::{
    RequestError,
    fix::{Operation, WriteMode},
};

use super::{RowFixer, RowKind};
use crate::{
    Result,
    layout::{is_datev_marker, is_numeric, normalize_name},
    records::Record,
    rules::{ColumnType, FixContext, number},
};

/// Normalized labels that identify a totals row.
const TOTALS_LABELS: [&str; 7] = [
    "totals",
    "subtotal",
    "grandtotal",
    "summe",
    "zwischensumme",
    "gesamt",
    "gesamtsumme",
];
/// Labels of a totals row that are also names of payees and products.
const AMBIGUOUS_TOTALS_LABELS: [&str; 2] = ["total", "sum"];

impl RowFixer<'_> {
    /// Reports a misplaced quote in `record`, and returns whether there is one.
    ///
    /// In canonical mode this is an error, since requoting the row would make the wrong field
    /// boundaries permanent.
    pub(super) fn report_stray_quote(&mut self, record: &Record) -> Result<bool> {
        let reason = if record.has_stray_quote {
            "a quoted field has text after its closing quote: a quote is stray or not doubled"
        } else if record.is_multiline && self.has_merged_rows(record) {
            "a quoted field spans lines that look like whole rows: its opening quote may be stray"
        } else {
            return Ok(false);
        };

        if self.request.write_mode == WriteMode::Canonical {
            return Err(RequestError::invalid_request(format!(
                "in row {}, {reason}",
                self.row_number
            ))
            .with_suggestion("Correct the quote, or omit --write-mode canonical."));
        }
        self.report_malformed_row(
            record,
            "row.quote",
            &format!("{reason}; the row is not fixed"),
        );
        Ok(true)
    }

    /// Returns whether most lines of a multiline `record` have enough delimiters to be whole rows.
    ///
    /// In an unpadded dialect, a delimiter followed by a space counts as punctuation.
    fn has_merged_rows(&self, record: &Record) -> bool {
        let dialect = self.layout.dialect;
        let column_count = self.layout.named_column_count;
        let is_whole_row = |line: &&[u8]| {
            let is_delimiter =
                |offset: &usize| dialect.is_padded || line.get(offset + 1) != Some(&b' ');
            memchr::memchr_iter(dialect.delimiter, line)
                .filter(is_delimiter)
                .count()
                + 1
                >= column_count
        };

        let lines = record
            .get_line()
            .split(|byte| b"\r\n".contains(byte))
            .filter(|line| !line.is_empty());
        let row_count = lines.clone().filter(is_whole_row).count();
        column_count > 1 && row_count > 1 && 2 * row_count > lines.count()
    }

    /// Reports `record` if it is another header, and returns whether it is.
    ///
    /// A header that differs from the first ends the table, since the later columns are unknown.
    pub(super) fn report_second_header(&mut self, record: &Record) -> bool {
        let layout = self.layout;
        let first_field = record.get_trimmed_first_field();
        let get_text = |index| record.decode_field(index).unwrap_or_default();

        let column_count = layout.column_names.len();
        let matches_header =
            |index: usize| get_text(index).trim() == layout.column_names[index].trim();
        if first_field == layout.first_column_name
            && column_count > 1
            && (1..column_count).all(matches_header)
        {
            self.report_malformed_row(
                record,
                "row.header",
                "the row repeats the header and is not fixed",
            );
            return true;
        }

        let has_column_names = || {
            let mut values = (0..record.fields.len()).map(get_text);
            let is_column_name = |value: &str| {
                self.rules
                    .columns
                    .iter()
                    .any(|column| normalize_name(&column.name) == normalize_name(value))
            };
            !values.clone().any(|value| is_numeric(&value))
                && values.any(|value| is_column_name(&value))
        };
        let is_datev_header = layout.datev_header.is_some() && is_datev_marker(first_field);
        if is_datev_header || (self.is_previous_row_empty && has_column_names()) {
            let reason = "the row is a second header, so later rows are not checked or fixed; split the file";
            self.report_malformed_row(record, "row.header", reason);
            self.is_past_table = true;
            return true;
        }
        false
    }

    /// Returns whether the field count of `record` differs from the header's, and reports that
    /// unless it is a totals row. `used_field_count` excludes trailing blank fields.
    pub(super) fn report_field_count(&mut self, record: &Record, used_field_count: usize) -> bool {
        let Some((actual, expected)) = self.find_wrong_field_count(record, used_field_count) else {
            return false;
        };
        if !self.skip_totals_row() {
            let reason = format!(
                "the field count is {actual} instead of {expected}, so values may have shifted; the row is not fixed"
            );
            self.report_malformed_row(record, "row.width", &reason);
        }
        true
    }

    /// Returns the actual and the expected field count of `record`, if they differ.
    pub(super) fn find_wrong_field_count(
        &self,
        record: &Record,
        used_field_count: usize,
    ) -> Option<(usize, usize)> {
        let layout = self.layout;
        let field_count = record.fields.len();
        let has_trailing_delimiter =
            layout.has_trailing_delimiter && used_field_count < field_count;
        let value_count = field_count - usize::from(has_trailing_delimiter);

        if value_count < layout.named_column_count {
            Some((value_count, layout.named_column_count))
        } else if used_field_count > layout.column_names.len()
            || field_count > layout.typical_field_count
        {
            Some((field_count, layout.column_names.len()))
        } else {
            None
        }
    }

    /// Distinguishes a totals row from a data row. DATEV batches have no totals rows.
    #[inline]
    pub(super) fn classify_row(&self, record: &Record) -> RowKind {
        // Most rows are ruled out by their first three letters, without decoding.
        let line = record.get_line();
        let text_start = line.iter().position(u8::is_ascii_alphanumeric).unwrap_or(0);
        let starts_like_label = line[text_start..].first_chunk::<3>().is_some_and(|prefix| {
            prefix[0].is_ascii_alphabetic()
                && TOTALS_LABELS
                    .iter()
                    .any(|label| label.as_bytes()[..3].eq_ignore_ascii_case(prefix))
        });
        if starts_like_label && self.layout.datev_header.is_none() && self.is_totals_row(record) {
            RowKind::Totals
        } else {
            RowKind::Data
        }
    }

    /// Warns if the current row is a totals row, and returns whether it is.
    pub(super) fn skip_totals_row(&mut self) -> bool {
        let is_totals_row = self.edits.kind == RowKind::Totals;
        if is_totals_row {
            self.reporter.add_warning(format!(
                "row {} looks like a totals row, so it is not checked or fixed",
                self.row_number
            ));
        }
        is_totals_row
    }

    /// Returns whether `record` consists of a totals label followed only by amounts.
    ///
    /// An ambiguous label is a name if more rows follow and all the usual fields are filled.
    fn is_totals_row(&self, record: &Record) -> bool {
        let get_text = |index| record.decode_field(index).unwrap_or_default();
        let is_blank = |index: &usize| get_text(*index).trim().is_empty();
        let mut values = (0..record.fields.len())
            .filter(|index| !is_blank(index))
            .map(get_text);
        let first_value = normalize_name(&values.next().unwrap_or_default());
        let label = first_value.trim_end_matches(':');
        let is_unambiguous = TOTALS_LABELS.contains(&label);
        if !is_unambiguous && !AMBIGUOUS_TOTALS_LABELS.contains(&label) {
            return false;
        }

        let has_date = self
            .rules
            .columns
            .iter()
            .any(|column| match &column.column_type {
                ColumnType::Date(format) => {
                    format.parse_datetime(&get_text(column.index)).is_some()
                }
                _ => false,
            });
        let has_only_amounts = values.all(|value| {
            number::is_number(value.trim_matches(|character: char| !character.is_ascii_digit()))
        });
        let mut next_line = record.batch_bytes[record.span.end..]
            .iter()
            .take_while(|byte| !b"\r\n".contains(byte));
        let ends_table = !next_line.any(u8::is_ascii_alphanumeric);
        !has_date
            && has_only_amounts
            && (is_unambiguous
                || first_value.ends_with(':')
                || ends_table
                || self.layout.filled_columns.iter().any(is_blank))
    }

    /// Returns whether several required DATEV columns other than amounts are empty or have the wrong
    /// type even after their fixes, which indicates that the booking's fields have shifted.
    pub(super) fn is_shifted_booking(&self, record: &Record) -> bool {
        self.rules
            .datev_columns
            .iter()
            .filter(|column| {
                column.is_required && !column.fixes.contains(&Operation::NormalizeDecimal)
            })
            .filter(|column| {
                let value = record.decode_field(column.index).unwrap_or_default();
                column.has_wrong_type(&value)
                    && column
                        .plan_fixes(&value, FixContext::default())
                        .last()
                        .is_none_or(|step| column.has_wrong_type(&step.new_value))
            })
            .count()
            > 1
    }

    fn report_malformed_row(&mut self, record: &Record, rule_code: &str, reason: &str) {
        self.edits.is_malformed = true;
        let line = self
            .layout
            .dialect
            .encoding
            .decode_text(record.get_line())
            .unwrap_or_default();
        self.report_violation(None, &line, rule_code, reason);
    }
}
