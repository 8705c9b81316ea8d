//! Reads and validates the DATEV header, the metadata in the first line of a DATEV file.

use std::ops::RangeInclusive;

use belay_proto::fix::{Operation, RuleViolation};
use jiff::civil::{Date, DateTime};

use super::category::Category;
use crate::{
    layout::{Layout, SampleRow},
    rules::number,
};

/// A header field's 1-based position and its name in DATEV's documentation.
#[derive(Clone, Copy, PartialEq)]
pub struct HeaderField(usize, &'static str);

pub const MARKER: HeaderField = HeaderField(1, "Kennzeichen");
const HEADER_VERSION: HeaderField = HeaderField(2, "Versionsnummer");
pub const CATEGORY: HeaderField = HeaderField(3, "Formatkategorie");
pub const FORMAT_NAME: HeaderField = HeaderField(4, "Formatname");
pub const FORMAT_VERSION: HeaderField = HeaderField(5, "Formatversion");
const CREATION_TIME: HeaderField = HeaderField(6, "Erzeugt am");
const CONSULTANT_NUMBER: HeaderField = HeaderField(11, "Berater");
const CLIENT_NUMBER: HeaderField = HeaderField(12, "Mandant");
const FISCAL_YEAR_START: HeaderField = HeaderField(13, "WJ-Beginn");
const ACCOUNT_LENGTH: HeaderField = HeaderField(14, "Sachkontenlänge");
const PERIOD_START: HeaderField = HeaderField(15, "Datum vom");
const PERIOD_END: HeaderField = HeaderField(16, "Datum bis");
const DESCRIPTION: HeaderField = HeaderField(17, "Bezeichnung");
const BOOKING_TYPE: HeaderField = HeaderField(19, "Buchungstyp");
const ACCOUNTING_PURPOSE: HeaderField = HeaderField(20, "Rechnungslegungszweck");
const LOCK_FLAG: HeaderField = HeaderField(21, "Festschreibung");
const CURRENCY: HeaderField = HeaderField(22, "WKZ");
const CHART_OF_ACCOUNTS: HeaderField = HeaderField(27, "Sachkontenrahmen");

pub const HEADER_FIELD_COUNT: usize = 31;
/// The 1-based positions of the text fields, which must be quoted.
pub const HEADER_TEXT_FIELDS: [usize; 12] = [1, 4, 8, 9, 10, 17, 18, 22, 24, 27, 30, 31];
const TIMESTAMP_DIGIT_COUNT: usize = 17;
/// The digits of a timestamp up to its minutes.
const MIN_RESTORED_DIGIT_COUNT: usize = 12;

/// An invalid header field.
pub struct HeaderViolation {
    pub violation: RuleViolation,
    /// The field's 0-based index, and the operation and value that would make it valid.
    pub fix: Option<(usize, Operation, String)>,
}

pub struct DatevHeader<'a>(pub &'a SampleRow);

impl DatevHeader<'_> {
    /// Returns the trimmed value of a field. A missing field is empty.
    pub fn get_field(&self, HeaderField(position, _): HeaderField) -> &str {
        self.0
            .fields
            .get(position - 1)
            .map_or("", |value| value.trim())
    }

    /// Returns the most digits of an account number. Personal accounts have one digit more than the
    /// general ledger accounts whose length the header declares.
    pub fn get_max_account_digits(&self) -> usize {
        self.get_account_length().unwrap_or(8) + 1
    }

    /// Returns the declared length of general ledger accounts, or `None` if it is invalid.
    pub fn get_account_length(&self) -> Option<usize> {
        self.get_field(ACCOUNT_LENGTH)
            .parse()
            .ok()
            .filter(|length| (4..=8).contains(length))
    }

    /// Returns the currency of the bookings that name none. An empty or invalid field means `EUR`.
    pub fn get_base_currency(&self) -> &str {
        Some(self.get_field(CURRENCY))
            .filter(|value| is_currency_code(value))
            .unwrap_or("EUR")
    }

    pub fn get_fiscal_year(&self) -> Option<RangeInclusive<Date>> {
        let start = self.parse_date(FISCAL_YEAR_START)?;
        let next_start = Date::new(start.year() + 1, start.month(), start.day()).ok()?;
        Some(start..=next_start.yesterday().ok()?)
    }

    /// Returns the booking period, or `None` unless it is valid and within the fiscal year.
    pub fn get_period(&self) -> Option<RangeInclusive<Date>> {
        let fiscal_year = self.get_fiscal_year()?;
        let start = self.parse_date(PERIOD_START)?;
        let end = self.parse_date(PERIOD_END)?;
        (start <= end && fiscal_year.contains(&start) && fiscal_year.contains(&end))
            .then_some(start..=end)
    }

    /// Validates the header fields of a file of `category`.
    pub fn list_violations(&self, category: &Category) -> Vec<HeaderViolation> {
        let mut violations = Vec::new();
        let mut check_field =
            |field: HeaderField, expected: &str, is_valid: &dyn Fn(&str) -> bool| {
                let HeaderField(position, name) = field;
                let value = self.get_field(field);
                if !is_valid(value) {
                    let violation = RuleViolation {
                        row_no: self.0.row_number,
                        field: name.into(),
                        value: value.into(),
                        rule_code: "header.field".into(),
                        reason: format!("field {position} of the DATEV header must be {expected}"),
                    };
                    let fix = find_fix(field, value)
                        .map(|(operation, new_value)| (position - 1, operation, new_value));
                    violations.push(HeaderViolation { violation, fix });
                }
            };
        let is_date = |value: &str| parse_compact_date(value).is_some();
        let has_valid_dates = [FISCAL_YEAR_START, PERIOD_START, PERIOD_END]
            .into_iter()
            .all(|field| self.parse_date(field).is_some());

        check_field(MARKER, "EXTF or DTVF", &|value| {
            matches!(value, "EXTF" | "DTVF")
        });
        check_field(HEADER_VERSION, "700 or 510", &|value| {
            matches!(value, "510" | "700")
        });
        check_field(FORMAT_NAME, category.format_names[0], &|value| {
            category.format_names.contains(&value)
        });
        check_field(FORMAT_VERSION, &category.describe_versions(), &|value| {
            category.find_column_count(value).is_some()
        });
        check_field(
            CREATION_TIME,
            "a timestamp as YYYYMMDDhhmmssfff",
            &|value| value.is_empty() || is_timestamp(value),
        );
        check_field(CONSULTANT_NUMBER, "1001 to 9999999", &|value| {
            is_in_range(value, 1001..=9_999_999)
        });
        check_field(CLIENT_NUMBER, "1 to 99999", &|value| {
            is_in_range(value, 1..=99_999)
        });
        check_field(FISCAL_YEAR_START, "a date as YYYYMMDD", &is_date);
        check_field(ACCOUNT_LENGTH, "4 to 8", &|value| is_in_range(value, 4..=8));
        // Master data has no period.
        for field in [PERIOD_START, PERIOD_END] {
            check_field(field, "a date as YYYYMMDD", &|value| {
                is_date(value) || (value.is_empty() && !category.is_booking_batch())
            });
        }
        check_field(
            PERIOD_END,
            "the end of a period that starts at field 15 and lies within the fiscal year of field 13",
            &|_| !category.is_booking_batch() || !has_valid_dates || self.get_period().is_some(),
        );
        check_field(DESCRIPTION, "at most 30 characters long", &|value| {
            value.chars().count() <= 30
        });
        check_field(BOOKING_TYPE, "1 or 2", &|value| {
            matches!(value, "" | "1" | "2")
        });
        check_field(ACCOUNTING_PURPOSE, "at most 2 digits", &|value| {
            has_only_digits(value) && value.len() <= 2
        });
        check_field(LOCK_FLAG, "0 or 1", &|value| {
            matches!(value, "" | "0" | "1")
        });
        check_field(
            CURRENCY,
            "a currency code of 3 uppercase letters",
            &|value| value.is_empty() || is_currency_code(value),
        );
        check_field(CHART_OF_ACCOUNTS, "2 or 4 digits, such as 03", &|value| {
            has_only_digits(value) && matches!(value.len(), 0 | 2 | 4)
        });
        violations
    }

    /// Checks for values after the header's last field, and the column count for the declared format version.
    pub fn list_warnings(&self, category: &Category, layout: &Layout) -> Vec<String> {
        let mut warnings = Vec::new();
        // Missing and extra empty fields are a defect of the file format: see `file_format`.
        let used_field_count = self.0.count_used_fields();
        if used_field_count > HEADER_FIELD_COUNT {
            warnings.push(format!(
                "the DATEV header must have {HEADER_FIELD_COUNT} fields, but has {used_field_count}"
            ));
        }

        let version = self.get_field(FORMAT_VERSION);
        if let Some(expected) = category.find_column_count(version)
            && expected != layout.named_column_count
        {
            warnings.push(format!(
                "format version {version} has {expected} columns, but the file has {}",
                layout.named_column_count
            ));
        }
        warnings
    }

    fn parse_date(&self, field: HeaderField) -> Option<Date> {
        parse_compact_date(self.get_field(field))
    }
}

/// Returns the fix for an invalid `value` of `field` that a spreadsheet has reformatted.
fn find_fix(field: HeaderField, value: &str) -> Option<(Operation, String)> {
    match field {
        // The field is optional, so it is cleared if its digits are lost.
        CREATION_TIME if number::is_scientific(value) => Some(match expand_timestamp(value) {
            Some(timestamp) => (Operation::NormalizeInteger, timestamp),
            None => (Operation::SetField, String::new()),
        }),
        CHART_OF_ACCOUNTS if value.len() == 1 && has_only_digits(value) && value != "0" => {
            Some((Operation::NormalizeInteger, format!("0{value}")))
        }
        _ => None,
    }
}

/// Converts `value` from scientific notation, if that has kept the timestamp's date, hour and minute.
fn expand_timestamp(value: &str) -> Option<String> {
    let (mantissa, exponent) = value.split_once(['E', 'e'])?;
    let (integer, fraction) = mantissa.split_once([',', '.'])?;
    let digits = format!("{integer}{fraction}");
    let timestamp = format!("{digits:0<TIMESTAMP_DIGIT_COUNT$}");
    let has_timestamp_length =
        TIMESTAMP_DIGIT_COUNT.checked_sub(integer.len()) == Some(exponent.parse().ok()?);
    (has_timestamp_length && digits.len() >= MIN_RESTORED_DIGIT_COUNT && is_timestamp(&timestamp))
        .then_some(timestamp)
}

fn is_currency_code(value: &str) -> bool {
    value.len() == 3 && value.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// Parses a date written as `YYYYMMDD`.
fn parse_compact_date(value: &str) -> Option<Date> {
    Date::strptime("%Y%m%d", value)
        .ok()
        .filter(|_| value.len() == 8)
}

fn is_timestamp(value: &str) -> bool {
    has_only_digits(value)
        && value.len() == TIMESTAMP_DIGIT_COUNT
        && DateTime::strptime("%Y%m%d%H%M%S", &value[..14]).is_ok()
}

fn is_in_range(value: &str, range: RangeInclusive<u32>) -> bool {
    has_only_digits(value) && value.parse().is_ok_and(|number| range.contains(&number))
}

fn has_only_digits(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_digit())
}
