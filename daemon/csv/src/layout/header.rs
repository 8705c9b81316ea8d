//! Validates the header row, and builds a substitute for a file that has none.

use belay_proto::{RequestError, fix::HeaderPosition};

use super::{
    delimiter::DelimiterCandidate,
    sample::{SampleRow, find_modes, is_numeric, list_column_values},
};
use crate::Result;

/// Fails if the header of `candidate` contradicts `position`, or was detected and looks like data.
///
/// The DATEV rules check a DATEV file's column names.
pub fn validate_header(
    candidate: &DelimiterCandidate,
    position: Option<HeaderPosition>,
) -> Result<()> {
    let is_datev = candidate.datev_index.is_some();
    let table = candidate.get_table();
    let (message, suggestion): (String, String) = match (position, table) {
        (None, _) if candidate.rows.is_empty() => (
            "the file is empty: it has no header in its first 200 rows".into(),
            "Export the file again, or pass --header-row.".into(),
        ),
        (Some(HeaderPosition::Absent), _) if is_datev => (
            "the file is a DATEV file, which must have a row of column names".into(),
            "Omit --no-header.".into(),
        ),
        (Some(HeaderPosition::Row(expected)), _)
            if table
                .first()
                .is_none_or(|row| row.row_number != expected.get()) =>
        {
            (
                format!(
                    "row {expected} cannot be the header: it is empty, contains metadata, or is not within the first MiB of the file"
                ),
                "Row numbers start at 1, and count title rows and empty rows.".into(),
            )
        }
        (None, [header, data_rows @ ..])
            if !is_datev
                && candidate.known_name_count == 0
                && let Some(value) = find_data_value(header, data_rows) =>
        {
            let row_number = header.row_number;
            (
                format!(
                    "the file seems to have no header: row {row_number} has the value {value:.40?}, which looks like data"
                ),
                format!(
                    "Pass --no-header to match fields by position, or --header-row {row_number} if that row is the header."
                ),
            )
        }
        _ => return Ok(()),
    };
    Err(RequestError::invalid_request(message).with_suggestion(suggestion))
}

/// Returns a number or date in `header` that has the notation of a value below it. A year can be a column name.
fn find_data_value<'a>(header: &'a SampleRow, data_rows: &[SampleRow]) -> Option<&'a str> {
    let extract_notation = |value: &str| {
        value
            .trim()
            .trim_start_matches(['-', '+'])
            .replace(|character: char| character.is_ascii_digit(), "")
    };
    let is_year = |value: &str| {
        value
            .trim()
            .parse()
            .is_ok_and(|year: u32| (1900..2100).contains(&year))
    };
    let is_data = |(index, value): &(usize, &String)| {
        is_numeric(value)
            && !is_year(value)
            && (data_rows.is_empty()
                || list_column_values(data_rows, *index)
                    .any(|other| extract_notation(other) == extract_notation(value)))
    };
    // A name above a column of numbers shows that the row is a header.
    let is_name = |(index, value): (usize, &String)| {
        let values = list_column_values(data_rows, index);
        value.contains(char::is_alphabetic)
            && !value.contains(|character: char| character.is_ascii_digit())
            && values.clone().count() == data_rows.len()
            && values.clone().any(|other| is_numeric(other))
            && values.clone().all(|other| is_numeric(other))
    };
    let mut fields = header.fields.iter().enumerate();
    let data_count = fields.clone().filter(is_data).count();
    let name_count = fields.clone().filter(|field| is_name(*field)).count();
    fields
        .find(is_data)
        .filter(|_| data_count > name_count)
        .map(|(_, value)| value.as_str())
}

/// Returns a header with `field_names` in order and the usual field count of `rows`, and its number of used columns.
pub fn build_positional_header(
    rows: &[SampleRow],
    field_names: &[&str],
    row_number: u64,
) -> (SampleRow, usize) {
    let modes = find_modes(rows.iter().map(|row| row.fields.len()));
    let field_count = match modes.smallest {
        0 => field_names.len(),
        smallest if smallest >= field_names.len() => smallest,
        _ => modes.largest,
    };
    let used_column_count = rows
        .iter()
        .filter(|row| row.fields.len() == field_count)
        .map(SampleRow::count_used_fields)
        .fold(field_names.len().min(field_count), usize::max);

    let mut fields: Vec<String> = field_names.iter().map(|name| (*name).into()).collect();
    fields.resize(field_count, String::new());
    (
        SampleRow {
            row_number,
            fields,
            ..SampleRow::default()
        },
        used_column_count,
    )
}
