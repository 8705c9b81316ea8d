//! Detects the delimiter by parsing a sample with each candidate and ranking the results.

use std::{cmp::Reverse, iter};

use belay_proto::{
    RequestError,
    fix::{HeaderPosition, InputOptions},
};

use super::sample::{self, SampleRow};
use crate::{Result, encoding::Encoding, records::Dialect};

/// The comma must be first: `choose_delimiter` treats it specially.
const DELIMITERS: [u8; 4] = *b",;\t|";

/// The sample as parsed with one delimiter.
pub struct DelimiterCandidate {
    pub dialect: Dialect,
    pub rows: Vec<SampleRow>,
    /// The index in `rows` of the DATEV metadata row.
    pub datev_index: Option<usize>,
    /// The index in `rows` of the header.
    pub header_index: usize,
    /// The row number of an earlier row that could also be the header.
    pub alternative_header_row: Option<u64>,
    /// The number of expected names that the header contains.
    pub known_name_count: usize,
}

impl DelimiterCandidate {
    fn new(
        prefix: &[u8],
        delimiter: u8,
        encoding: Encoding,
        has_sep_line: bool,
        expected_names: &[String],
        options: &InputOptions,
    ) -> Self {
        let first_row = match options.header {
            Some(HeaderPosition::Row(row_number)) => row_number.get(),
            _ => 1,
        };
        let dialect = Dialect {
            delimiter,
            is_padded: sample::detect_padding(prefix, delimiter, encoding, first_row),
            encoding,
        };
        let mut rows = sample::read_rows(prefix, dialect, first_row);
        if first_row > 1 {
            let is_metadata_row =
                |row: &SampleRow| row.row_number < first_row && row.is_datev_header();
            rows.splice(
                ..0,
                sample::read_rows(prefix, dialect, 1)
                    .into_iter()
                    .find(is_metadata_row),
            );
        }
        rows.retain(|row| row.row_number > 1 || !has_sep_line);
        let datev_index = rows.iter().position(SampleRow::is_datev_header);

        // DATEV prescribes Windows-1252, which overrides a detected legacy encoding.
        let is_guessed =
            options.encoding.is_none() && matches!(encoding, Encoding::Ascii | Encoding::Legacy(_));
        if datev_index.is_some() && is_guessed && encoding != Encoding::WINDOWS_1252 {
            return Self::new(
                prefix,
                delimiter,
                Encoding::WINDOWS_1252,
                has_sep_line,
                expected_names,
                options,
            );
        }

        let (header_index, alternative_header_row) = match datev_index {
            Some(index) => (index + 1, None),
            None if options.header.is_some() => (0, None),
            None => sample::find_header(&rows, expected_names),
        };
        let known_name_count = rows
            .get(header_index)
            .map_or(0, |header| header.count_known_names(expected_names));
        Self {
            dialect,
            rows,
            datev_index,
            header_index,
            alternative_header_row,
            known_name_count,
        }
    }

    /// Returns the header and the rows below it.
    pub fn get_table(&self) -> &[SampleRow] {
        self.rows.get(self.header_index..).unwrap_or_default()
    }

    fn count_columns(&self) -> usize {
        self.get_table()
            .first()
            .map_or(0, |header| header.fields.len())
    }

    /// Counts the well-quoted table rows that have the header's field count.
    fn count_consistent_rows(&self) -> usize {
        self.get_table()
            .iter()
            .filter(|row| !row.has_stray_quote && row.fields.len() == self.count_columns())
            .count()
    }

    /// Counts the well-quoted rows that have more than one field.
    fn count_split_rows(&self) -> usize {
        self.rows
            .iter()
            .filter(|row| !row.has_stray_quote && row.fields.len() > 1)
            .count()
    }

    fn splits_most_rows(&self) -> bool {
        self.count_columns() > 1 && 2 * self.count_split_rows() > self.rows.len()
    }

    /// Returns whether the header has several fields, and most rows have the same number.
    fn is_consistent(&self) -> bool {
        self.count_columns() > 1 && 2 * self.count_consistent_rows() > self.get_table().len()
    }

    /// Returns a sort key for recognized content, which outranks the shape of the rows.
    fn get_content_score(&self) -> (bool, usize) {
        (self.datev_index.is_some(), self.known_name_count)
    }

    /// Returns whether the delimiter occurs in amounts such as `850,00`, and otherwise only before
    /// a space.
    fn splits_amounts(&self) -> bool {
        let is_amount = |[left, right]: &[String; 2]| {
            left.ends_with(|character: char| character.is_ascii_digit())
                && right.bytes().take_while(u8::is_ascii_digit).count() == 2
        };
        let mut adjacent_fields = self.rows.iter().flat_map(|row| row.fields.array_windows());
        adjacent_fields.clone().any(is_amount)
            && adjacent_fields.all(|pair| is_amount(pair) || pair[1].starts_with(' '))
    }

    fn format_description(&self) -> String {
        let column_count = self.count_columns();
        match self.dialect.delimiter {
            b'\t' => format!("tab ({column_count} columns)"),
            other => format!("`{}` ({column_count} columns)", char::from(other)),
        }
    }
}

/// Returns the best candidate, or an error if another delimiter is equally plausible.
///
/// `declared_delimiter` comes from a `sep=` line, and `options` overrides it. `expected_names` must be normalized.
pub fn choose_delimiter(
    prefix: &[u8],
    encoding: Encoding,
    declared_delimiter: Option<u8>,
    expected_names: &[String],
    options: &InputOptions,
) -> Result<DelimiterCandidate> {
    let has_sep_line = declared_delimiter.is_some();
    let build_candidate = |delimiter| {
        DelimiterCandidate::new(
            prefix,
            delimiter,
            encoding,
            has_sep_line,
            expected_names,
            options,
        )
    };
    if let Some(delimiter) = options
        .delimiter
        .map(|delimiter| delimiter.0)
        .or(declared_delimiter)
    {
        return Ok(build_candidate(delimiter));
    }

    // Discard the comma if it is a decimal separator and another delimiter fits.
    let mut candidates = Vec::from(DELIMITERS.map(build_candidate));
    let comma = &candidates[0];
    let is_single_column = comma.rows.first().is_some_and(|row| row.fields.len() == 1);
    let can_replace_comma = |other: &DelimiterCandidate| {
        other.get_content_score() >= comma.get_content_score()
            && (is_single_column || other.splits_most_rows())
    };
    if comma.splits_amounts() && candidates[1..].iter().any(can_replace_comma) {
        candidates.remove(0);
    }

    candidates.sort_by_cached_key(|candidate| {
        Reverse((
            candidate.get_content_score(),
            candidate.is_consistent(),
            candidate.splits_most_rows(),
            candidate.count_consistent_rows(),
            candidate.count_columns(),
        ))
    });
    let best = candidates.remove(0);
    candidates.retain(|other| {
        other.get_content_score() == best.get_content_score()
            && (other.is_consistent() || other.count_columns() > best.count_columns())
            && best.count_columns() > 1
            && other.count_split_rows() >= best.count_split_rows().max(1)
    });
    if candidates.is_empty() {
        return Ok(best);
    }

    let descriptions: Vec<String> = iter::once(&best)
        .chain(&candidates)
        .map(DelimiterCandidate::format_description)
        .collect();
    let message = format!(
        "the delimiter is ambiguous: it may be {}",
        descriptions.join(" or ")
    );
    Err(RequestError::invalid_request(message)
        .with_suggestion("Pass --delimiter, or --rules that name the columns."))
}

/// Returns the delimiter that a leading, optionally quoted `sep=` line declares.
pub fn parse_sep_line(prefix: &[u8]) -> Option<u8> {
    let (keyword, remaining) = prefix
        .strip_prefix(b"\"")
        .unwrap_or(prefix)
        .split_at_checked(4)?;
    let (&delimiter, remaining) = remaining.split_first()?;
    let is_valid_delimiter =
        (delimiter.is_ascii_punctuation() || delimiter == b'\t') && delimiter != b'"';
    let ends_field = remaining
        .first()
        .is_none_or(|next| b"\r\n\"".contains(next) || DELIMITERS.contains(next));
    (keyword.eq_ignore_ascii_case(b"sep=") && is_valid_delimiter && ends_field).then_some(delimiter)
}
