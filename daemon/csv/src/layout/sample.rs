//! Parses the first records of a file as a sample, and finds the header among them.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::{normalize_chars, normalize_name};
use crate::{
    encoding::Encoding,
    records::{Dialect, Record, RecordBatch},
};

const SAMPLE_ROW_COUNT: u64 = 200;

/// A sampled record with decoded fields.
#[derive(Clone, Default)]
pub struct SampleRow {
    pub row_number: u64,
    pub fields: Vec<String>,
    pub has_stray_quote: bool,
}

impl SampleRow {
    pub fn count_filled_fields(&self) -> usize {
        self.fields
            .iter()
            .filter(|field| !field.trim().is_empty())
            .count()
    }

    /// Returns the field count, excluding trailing blank fields.
    pub fn count_used_fields(&self) -> usize {
        self.fields
            .iter()
            .rposition(|field| !field.trim().is_empty())
            .map_or(0, |index| index + 1)
    }

    pub fn has_numeric_field(&self) -> bool {
        self.fields.iter().any(|field| is_numeric(field))
    }

    /// Counts the normalized `expected_names` that occur among the row's fields.
    pub fn count_known_names(&self, expected_names: &[String]) -> usize {
        // Most fields are data. Comparing first characters avoids normalizing them in full.
        let initials: HashSet<Option<char>> = expected_names
            .iter()
            .map(|name| name.chars().next())
            .collect();
        let field_names: HashSet<String> = self
            .fields
            .iter()
            .filter(|field| initials.contains(&normalize_chars(field).next()))
            .map(|field| normalize_name(field))
            .collect();
        expected_names
            .iter()
            .filter(|name| field_names.contains(*name))
            .count()
    }

    pub fn is_datev_header(&self) -> bool {
        let [marker, version, _, _, _, ..] = &self.fields[..] else {
            return false;
        };
        is_datev_marker(marker.as_bytes()) && version.trim().parse::<u32>().is_ok()
    }
}

/// Returns whether `field` is `EXTF` or `DTVF`, which start a DATEV file.
pub fn is_datev_marker(field: &[u8]) -> bool {
    [b"EXTF", b"DTVF"]
        .iter()
        .any(|marker| field.trim_ascii().eq_ignore_ascii_case(*marker))
}

/// Returns whether `text` has digits and no letters, like a number, a date or an amount.
pub fn is_numeric(text: &str) -> bool {
    text.contains(|character: char| character.is_ascii_digit())
        && !text.contains(char::is_alphabetic)
}

/// Returns the non-blank values of one column.
pub fn list_column_values(
    rows: &[SampleRow],
    column_index: usize,
) -> impl Iterator<Item = &String> + Clone {
    rows.iter()
        .filter_map(move |row| row.fields.get(column_index))
        .filter(|value| !value.trim().is_empty())
}

/// Returns the non-blank records of the sample that starts at `first_row`.
pub fn read_rows(prefix: &[u8], dialect: Dialect, first_row: u64) -> Vec<SampleRow> {
    let mut rows = Vec::new();
    for_each_sample_record(prefix, dialect, first_row, |record| {
        let decode_lossily = |index| match record.decode_field(index) {
            Some(text) => text.into_owned(),
            None => String::from_utf8_lossy(&record.unquote_field(index)).into_owned(),
        };
        rows.push(SampleRow {
            row_number: record.row_number,
            fields: (0..record.fields.len()).map(decode_lossily).collect(),
            has_stray_quote: record.has_stray_quote,
        });
    });
    rows.retain(|row| row.count_filled_fields() > 0);
    rows
}

/// Returns whether most sampled records with several fields have a space after every delimiter.
pub fn detect_padding(prefix: &[u8], delimiter: u8, encoding: Encoding, first_row: u64) -> bool {
    let mut record_count = 0;
    let mut padded_count = 0;
    for_each_sample_record(
        prefix,
        Dialect {
            delimiter,
            is_padded: true,
            encoding,
        },
        first_row,
        |record| {
            if record.count_used_fields() > 1 {
                record_count += 1;
                padded_count += usize::from(record.is_padded());
            }
        },
    );
    2 * padded_count > record_count
}

/// Visits `SAMPLE_ROW_COUNT` records, starting at `first_row`.
///
/// A parse error only ends the sample: `dialect` may be wrong, and `prefix` may end inside a quote.
fn for_each_sample_record(
    prefix: &[u8],
    dialect: Dialect,
    first_row: u64,
    mut visit_record: impl FnMut(&Record),
) {
    let is_last = true;
    let mut batch = RecordBatch::new(prefix, dialect, is_last, 0);
    while let Ok(Some(record)) = batch.read_record()
        && record.row_number < first_row.saturating_add(SAMPLE_ROW_COUNT)
    {
        if record.row_number >= first_row {
            visit_record(&record);
        }
    }
}

/// Returns the header's index in `rows`, and the row number of an earlier possible header.
pub fn find_header(rows: &[SampleRow], expected_names: &[String]) -> (usize, Option<u64>) {
    let name_counts: Vec<usize> = rows
        .iter()
        .map(|row| row.count_known_names(expected_names))
        .collect();
    let max_name_count = name_counts.iter().copied().max().unwrap_or(0);
    if max_name_count == 0 {
        return (find_header_by_shape(rows), None);
    }

    let mut candidates = (0..rows.len()).filter(|index| name_counts[*index] == max_name_count);
    let mut header_index = candidates.next().unwrap_or(0);
    let mut alternative_row = None;
    for later_index in candidates {
        if is_preamble(rows, header_index, later_index) {
            if alternative_row.is_none() && starts_table(rows, header_index) {
                alternative_row = Some(rows[header_index].row_number);
            }
            header_index = later_index;
        }
    }
    (header_index, alternative_row)
}

/// Returns whether `rows[index]` is a preamble line, such as `Konto;1200`, above the real header at
/// `header_index`.
fn is_preamble(rows: &[SampleRow], index: usize, header_index: usize) -> bool {
    let row = &rows[index];
    let header = &rows[header_index];
    let data_rows = &rows[header_index + 1..];
    let has_number = row.has_numeric_field();

    let data_field_count = find_modes(data_rows.iter().map(|row| row.fields.len())).largest;
    let header_fits_data =
        data_field_count >= header.count_used_fields() || (data_rows.is_empty() && has_number);
    if !header_fits_data {
        return false;
    }

    let follows_empty_row = header.row_number > rows[header_index - 1].row_number + 1;
    let has_distinct_names = !header.has_numeric_field() && header.fields != row.fields;
    if header.count_filled_fields() > row.count_filled_fields() {
        has_distinct_names || follows_empty_row || has_number
    } else {
        has_distinct_names && (has_number || (follows_empty_row && !starts_table(rows, index)))
    }
}

/// Returns whether `rows[index]` has more names than a key-value line, and a row with the same
/// field count directly below it.
fn starts_table(rows: &[SampleRow], index: usize) -> bool {
    let row = &rows[index];
    let is_data_row = |next: &SampleRow| {
        next.row_number == row.row_number + 1 && next.fields.len() == row.fields.len()
    };
    row.count_filled_fields() > 2
        && !row.has_numeric_field()
        && rows.get(index + 1).is_some_and(is_data_row)
}

/// Returns the index of the first mostly filled row of full width if it has no numeric field, and
/// otherwise that of the first mostly filled row.
fn find_header_by_shape(rows: &[SampleRow]) -> usize {
    let field_count = find_modes(rows.iter().map(|row| row.fields.len())).largest;
    let used_field_count = find_modes(rows.iter().map(SampleRow::count_used_fields)).largest;
    let is_mostly_filled = |row: &SampleRow| 2 * row.count_filled_fields() > field_count;
    rows.iter()
        .position(|row| is_mostly_filled(row) && row.count_used_fields() >= used_field_count)
        .filter(|index| !rows[*index].has_numeric_field())
        .or_else(|| rows.iter().position(is_mostly_filled))
        .unwrap_or(0)
}

/// The extremes among the most frequent values of a sequence. Both are 0 if it is empty.
pub struct Modes {
    pub smallest: usize,
    pub largest: usize,
}

pub fn find_modes(values: impl Iterator<Item = usize>) -> Modes {
    let mut counts = BTreeMap::<usize, usize>::new();
    for value in values {
        *counts.entry(value).or_default() += 1;
    }

    let max_count = counts.values().max().copied();
    counts.retain(|_, count| Some(*count) == max_count);
    Modes {
        smallest: counts.keys().min().copied().unwrap_or(0),
        largest: counts.keys().max().copied().unwrap_or(0),
    }
}
