//! Detects a file's dialect, header and table shape from its first records.

mod delimiter;
mod header;
mod sample;
mod units;

use belay_proto::{
    RequestError,
    fix::{HeaderPosition, InputOptions},
};
use unicode_normalization::UnicodeNormalization;

use self::delimiter::DelimiterCandidate;
pub use self::sample::{SampleRow, is_datev_marker, is_numeric};
use crate::{Result, encoding::Encoding, records::Dialect};

/// The most column names that an unknown-column error lists.
const MAX_SUGGESTED_NAMES: usize = 20;
const MAX_SUGGESTED_NAME_CHARS: usize = 40;

pub struct Layout {
    pub dialect: Dialect,
    /// Whether row 1 is a `sep=` line.
    pub has_sep_line: bool,
    /// Whether the file has a header. Otherwise `column_names` are the schema's field names, by position.
    pub has_header: bool,
    /// The row number of the header, or the number of rows above the data if there is none.
    pub header_row: u64,
    pub column_names: Vec<String>,
    /// The first column name in the file's encoding, for a fast comparison with each row.
    pub first_column_name: Vec<u8>,
    /// The length of `column_names` without trailing blank names.
    pub named_column_count: usize,
    /// Whether most rows have an empty field after the last named column.
    pub has_trailing_delimiter: bool,
    /// The indexes of the columns that are non-blank in most sampled rows.
    pub filled_columns: Vec<usize>,
    /// The row number of a row of units directly below the header.
    pub units_row: Option<u64>,
    /// The row number of an earlier row that could also be the header.
    pub alternative_header_row: Option<u64>,
    /// The largest field count of a well-formed row. It exceeds the header's if the exporter ends
    /// each row with a delimiter.
    pub typical_field_count: usize,
    /// The `EXTF` or `DTVF` metadata row of a DATEV file, which precedes the column names.
    pub datev_header: Option<SampleRow>,
}

impl Layout {
    /// Detects the layout from `prefix`, the start of the file.
    ///
    /// The schema's `field_names` and the patch list's `patch_names` identify the header.
    pub fn detect_layout(
        prefix: &[u8],
        encoding: Encoding,
        options: &InputOptions,
        field_names: &[&str],
        patch_names: &[&str],
    ) -> Result<Self> {
        let has_header = options.header != Some(HeaderPosition::Absent);
        let declared_delimiter = delimiter::parse_sep_line(prefix);
        let expected_names: Vec<String> = field_names
            .iter()
            .chain(patch_names)
            .map(|name| normalize_name(name))
            .collect();
        let candidate = delimiter::choose_delimiter(
            prefix,
            encoding,
            declared_delimiter,
            &expected_names,
            options,
        )?;
        header::validate_header(&candidate, options.header)?;
        let DelimiterCandidate {
            dialect,
            rows,
            datev_index,
            header_index,
            alternative_header_row,
            ..
        } = candidate;

        let (header, named_column_count) = if has_header {
            let header = rows.get(header_index).cloned().unwrap_or_default();
            let used_field_count = header.count_used_fields();
            (header, used_field_count)
        } else {
            header::build_positional_header(&rows, field_names, declared_delimiter.is_some().into())
        };
        let datev_header = datev_index.map(|index| rows[index].clone());
        let first_column_name = header
            .fields
            .first()
            .and_then(|name| dialect.encoding.encode_text(name.trim()));

        let data_rows = rows
            .get(header_index + usize::from(has_header)..)
            .unwrap_or_default();
        let field_count = sample::find_modes(data_rows.iter().map(|row| row.fields.len())).smallest;
        let is_mostly_filled = |index: &usize| {
            2 * sample::list_column_values(data_rows, *index).count() > data_rows.len()
        };
        let units_row = data_rows
            .split_first()
            .filter(|(first, rest)| {
                has_header && datev_header.is_none() && units::is_units_row(first, rest)
            })
            .map(|(first, _)| first.row_number);

        Ok(Self {
            dialect,
            has_header,
            has_sep_line: declared_delimiter.is_some(),
            header_row: header
                .row_number
                .max(datev_header.as_ref().map_or(0, |row| row.row_number)),
            first_column_name: first_column_name.unwrap_or_default().into(),
            named_column_count,
            has_trailing_delimiter: field_count > named_column_count
                && !is_mostly_filled(&(field_count - 1)),
            filled_columns: (0..named_column_count).filter(is_mostly_filled).collect(),
            units_row,
            alternative_header_row,
            typical_field_count: field_count.max(header.fields.len()),
            column_names: header.fields,
            datev_header,
        })
    }

    /// Returns the index of the only column called `name`.
    ///
    /// An exact match takes precedence over a match under [`normalize_name`].
    pub fn find_column(&self, name: &str) -> Result<usize> {
        let all_indexes = 0..self.column_names.len();
        let mut indexes: Vec<usize> = all_indexes
            .clone()
            .filter(|index| self.column_names[*index] == name)
            .collect();
        if indexes.is_empty() {
            let normalized_name = normalize_name(name);
            indexes.extend(
                all_indexes
                    .filter(|index| normalize_name(&self.column_names[*index]) == normalized_name),
            );
        }

        match indexes[..] {
            [index] => Ok(index),
            [first, second, ..] => Err(RequestError::invalid_request(format!(
                "columns {} and {} are both named `{name}`",
                first + 1,
                second + 1
            ))),
            [] => Err(self.build_unknown_column_error(name)),
        }
    }

    /// Returns the column's name for messages, or `column N` if it has none.
    pub fn get_column_label(&self, column_index: usize) -> String {
        match self.column_names.get(column_index).map(|name| name.trim()) {
            Some(name) if !name.is_empty() => name.into(),
            _ => format!("column {}", column_index + 1),
        }
    }

    fn build_unknown_column_error(&self, name: &str) -> RequestError {
        let error = RequestError::invalid_request(format!("the file has no column `{name}`"));
        if !self.has_header {
            return error.with_suggestion(format!(
                "With --no-header, the fields of --rules name the columns in order, and a patch can give a column number. The column count is {} with the delimiter {:?}.",
                self.column_names.len(), char::from(self.dialect.delimiter)
            ));
        }
        if self.column_names.is_empty() {
            return error;
        }
        let names: Vec<String> = self
            .column_names
            .iter()
            .take(MAX_SUGGESTED_NAMES)
            .map(|name| name.chars().take(MAX_SUGGESTED_NAME_CHARS).collect())
            .collect();
        error.with_suggestion(format!(
            "The columns in row {} are: {}. If that is wrong, pass --header-row, --no-header, --delimiter or --input-encoding.",
            self.header_row,
            names.join(", ")
        ))
    }
}

/// Converts a column name to lowercase NFD without whitespace, `_`, `-` and `/`, for comparison.
pub fn normalize_name(name: &str) -> String {
    normalize_chars(name).collect()
}

fn normalize_chars(name: &str) -> impl Iterator<Item = char> {
    name.nfd()
        .filter(|character| !character.is_whitespace() && !matches!(character, '_' | '-' | '/'))
        .flat_map(char::to_lowercase)
}
