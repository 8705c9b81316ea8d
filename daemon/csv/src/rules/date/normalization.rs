//! Converts a date from another notation to its column's format.
//!
//! A value with two interpretations, such as `1/2/2025`, is never converted, even if only one of
//! them is within the column's bounds.

use jiff::{
    civil::{Date, DateTime, Time},
    fmt::strtime::BrokenDownTime,
};

use super::DateFormat;
use crate::rules::column::trim_value;

/// The English and German names of each month. A name may be abbreviated to three or more letters.
const MONTH_NAMES: [&[&str]; 12] = [
    &["january", "januar", "jänner"],
    &["february", "februar"],
    &["march", "märz", "mrz"],
    &["april"],
    &["may", "mai"],
    &["june", "juni"],
    &["july", "juli"],
    &["august"],
    &["september"],
    &["october", "oktober"],
    &["november"],
    &["december", "dezember"],
];
/// A two-digit year below this is in the 21st century. Any other is not converted.
const TWO_DIGIT_YEAR_LIMIT: i16 = 50;

/// Why a value cannot be converted to a [`DateFormat`].
pub enum DateError {
    NotADate,
    Ambiguous(Date, Date),
    /// The format would drop the year or the time, or requires a time.
    NotRepresentable(Date),
    OutOfBounds,
}

impl DateFormat {
    /// Converts `value` to this format if it has one interpretation, which the format represents exactly.
    pub fn normalize_date(&self, value: &str) -> Result<String, DateError> {
        let (text, time) = split_time(trim_value(value));
        let date = match self.list_interpretations(text)[..] {
            [] => return Err(DateError::NotADate),
            [date] => date,
            [first, second, ..] => return Err(DateError::Ambiguous(first, second)),
        };
        let datetime = date.to_datetime(time.unwrap_or_default());
        if !self.bounds.contains_value(&datetime) {
            return Err(DateError::OutOfBounds);
        }

        let components = time.map_or_else(
            || BrokenDownTime::from(date),
            |_| BrokenDownTime::from(datetime),
        );
        components
            .to_string(&self.formats[0])
            .ok()
            .filter(|new_value| self.parse_datetime(new_value) == Some(datetime))
            .ok_or(DateError::NotRepresentable(date))
    }

    /// Returns the user-facing reason why `value` is not in this format.
    pub fn describe_type_violation(&self, value: &str) -> String {
        let description = &self.description;
        match self.normalize_date(value) {
            Err(DateError::Ambiguous(first, second)) => {
                format!("the date is ambiguous: it may be {first} or {second}")
            }
            Err(DateError::OutOfBounds) => self.bounds.to_string(),
            Err(DateError::NotRepresentable(date)) => {
                format!("the value, on {date}, has no exact equivalent in the format {description}")
            }
            Ok(_) | Err(DateError::NotADate) => {
                format!("the value is not a date in the format {description}")
            }
        }
    }

    /// Returns the distinct dates that `text` can mean.
    fn list_interpretations(&self, text: &str) -> Vec<Date> {
        let format = self.formats[0].as_str();
        let tokens: Vec<&str> = text
            .split(['.', '/', '-', ',', ' '])
            .filter(|token| !token.is_empty())
            .collect();
        let is_name = |token: &str| token.starts_with(char::is_alphabetic);
        let is_day_first = text.contains('.') && !format.starts_with("%m.");
        let build_date = |year, month, day| self.build_date(year, month, day);

        let candidates = match tokens[..] {
            _ if !text.starts_with(char::is_alphanumeric) => Vec::new(),
            [digits] => self.list_compact_interpretations(digits),
            // A number column adds a zero fraction.
            [digits, "0" | "00"] if digits.len() > 2 => self.list_compact_interpretations(digits),
            [month, day] if is_name(month) && format == "%d%m" && text.contains(' ') => {
                vec![build_date(None, month, day)]
            }
            // `15.1` may be `15.10` without its trailing zero.
            [day, month]
                if is_name(month)
                    || (is_day_first && (month.len() == 2 || text.ends_with('.'))) =>
            {
                vec![build_date(None, month, day)]
            }
            [year, month, day] if year.len() == 4 && !is_name(year) => {
                vec![build_date(Some(year), month, day)]
            }
            [month, day, year] if is_name(month) => vec![build_date(Some(year), month, day)],
            [day, month, year] if is_name(month) || is_day_first => {
                vec![build_date(Some(year), month, day)]
            }
            [first, second, third] => vec![
                build_date(Some(third), second, first),
                build_date(Some(third), first, second),
                build_date(Some(first), second, third)
                    .filter(|date| self.bounds.contains_value(&DateTime::from(*date))),
            ],
            _ => Vec::new(),
        };
        let mut dates: Vec<Date> = candidates.into_iter().flatten().collect();
        dates.sort_unstable();
        dates.dedup();
        dates
    }

    /// Interprets a date without separators, from which a spreadsheet may have removed a leading zero.
    fn list_compact_interpretations(&self, digits: &str) -> Vec<Option<Date>> {
        let is_day_first = self.formats[0].starts_with("%d%m");
        let padded = format!("{}{digits}", "0".repeat(digits.len() % 2));
        match padded.len() {
            _ if !digits.is_ascii() => Vec::new(),
            4 if is_day_first => vec![self.build_date(None, &padded[2..], &padded[..2])],
            6 if self.formats[0] == "%d%m%y" => {
                vec![self.build_date(Some(&padded[4..]), &padded[2..4], &padded[..2])]
            }
            8 => {
                let (first, second, year) = (&padded[..2], &padded[2..4], Some(&padded[4..]));
                vec![
                    self.build_date(year, second, first),
                    self.build_date(year, first, second)
                        .filter(|_| !is_day_first),
                    self.build_date(Some(&padded[..4]), &padded[4..6], &padded[6..]),
                ]
            }
            _ => Vec::new(),
        }
    }

    /// Builds a date from its tokens. `year` may be absent only if this format has no year.
    fn build_date(&self, year: Option<&str>, month: &str, day: &str) -> Option<Date> {
        let parse_number = |token: &str| {
            token
                .parse::<i8>()
                .ok()
                .filter(|_| token.len() <= 2 && !token.starts_with('+'))
        };
        let month = parse_number(month).or_else(|| parse_month_name(month))?;
        let day = parse_number(day)?;
        let year = match year {
            None if ["%Y", "%y", "%F", "%D"]
                .iter()
                .any(|directive| self.formats[0].contains(directive)) =>
            {
                return None;
            }
            None => self.infer_year(month, day),
            Some(year) if year.len() == 2 => {
                2000 + parse_number(year)
                    .map(i16::from)
                    .filter(|year| *year < TWO_DIGIT_YEAR_LIMIT)?
            }
            Some(year) => year
                .parse()
                .ok()
                .filter(|year| (1800..2200).contains(year))?,
        };
        Date::new(year, month, day).ok()
    }
}

fn parse_month_name(token: &str) -> Option<i8> {
    let token = token.to_lowercase();
    let is_match = |names: &&[&str]| {
        token.chars().count() >= 3 && names.iter().any(|name| name.starts_with(&token))
    };
    MONTH_NAMES
        .iter()
        .position(is_match)
        .map(|index| index as i8 + 1)
}

/// Splits a trailing time without an offset, such as `10:30` or `00:00:00`, from `value`.
fn split_time(value: &str) -> (&str, Option<Time>) {
    let parse_time = |text| {
        ["%H:%M:%S%.f", "%H:%M"]
            .iter()
            .find_map(|format| Time::strptime(format, text).ok())
    };
    value
        .rsplit_once([' ', 'T'])
        .and_then(|(date, time)| Some((date, Some(parse_time(time)?))))
        .unwrap_or((value, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalize_date_converts_unambiguous_notations() {
        let format = DateFormat::new_iso("%Y-%m-%d");
        for value in [
            "15.01.2025",
            "15.1.25",
            "1/15/2025",
            "15/1/2025",
            "1/15/25",
            "2025/1/15",
            "20250115",
            "15012025",
            "15. Januar 2025",
            "15-Jan-25",
            "Jan 15, 2025",
            "2025-01-15 00:00:00",
        ] {
            assert_eq!(
                format.normalize_date(value).ok().as_deref(),
                Some("2025-01-15"),
                "{value}"
            );
        }
        for value in [
            "1/2/2025",
            "01-02-2025",
            "15/01/25",
            "01022025",
            "15.1.75",
            "15.01.",
            "30.02.2025",
            "45672",
            "15.01.2025 10:30",
            "-15.1.25",
            "ää",
        ] {
            assert!(format.normalize_date(value).is_err(), "{value}");
        }
    }

    #[test]
    fn normalize_date_checks_year_when_format_has_none() {
        let format = DateFormat {
            year_start: jiff::civil::date(2024, 7, 1),
            ..DateFormat::new("%d%m", "DDMM")
        };
        for value in [
            "501", "501.0", "5.1.", "05.01", "5.1.2025", "5012025", "05. Jan",
        ] {
            assert_eq!(
                format.normalize_date(value).ok().as_deref(),
                Some("0501"),
                "{value}"
            );
        }
        for value in ["5.1.2024", "5.1", "51", "513"] {
            assert!(format.normalize_date(value).is_err(), "{value}");
        }
    }
}
