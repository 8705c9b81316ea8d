//! Parses and validates dates and times.

mod normalization;

use jiff::{
    civil::{self, Date, DateTime},
    fmt::strtime::{self, BrokenDownTime},
    tz::Offset,
};

use super::{ViolationKind, bounds::Bounds};

/// Python `strptime` directives that `jiff` does not parse, with their meaning in the C locale.
const DIRECTIVE_EXPANSIONS: [(&str, &str); 3] = [
    ("%c", "%a %b %e %H:%M:%S %Y"),
    ("%x", "%m/%d/%y"),
    ("%X", "%H:%M:%S"),
];
/// Python's `%z` also accepts `+01:00` and `Z`, and its `%Z` accepts `UTC` and `GMT`.
const TIME_ZONE_ALTERNATIVES: [(&str, &str); 4] =
    [("%z", "%:z"), ("%z", "%:::z"), ("%Z", "UTC"), ("%Z", "GMT")];

#[derive(Clone)]
pub struct DateFormat {
    /// `strptime` formats, of which a value must match one.
    formats: Vec<String>,
    /// The digit count of each run of adjacent numeric directives, such as `%d%m`, in which a
    /// missing digit would shift the others.
    digit_run_lengths: Vec<usize>,
    /// The format as shown in messages.
    pub description: String,
    pub bounds: Bounds<DateTime>,
    /// A value without a year falls in the twelve months from this date. The default starts a leap
    /// year, so that February 29 is valid.
    pub year_start: Date,
}

impl DateFormat {
    /// Builds a format from Python `strptime` syntax, which Table Schema uses.
    pub fn new(format: &str, description: &str) -> Self {
        let mut format = format.to_owned();
        for (directive, expansion) in DIRECTIVE_EXPANSIONS {
            format = format.replace(directive, expansion);
        }

        let mut formats = vec![format.clone()];
        for (directive, alternative) in TIME_ZONE_ALTERNATIVES {
            if format.contains(directive) {
                formats.push(format.replace(directive, alternative));
            }
        }
        Self {
            formats,
            digit_run_lengths: measure_digit_runs(&format),
            description: description.into(),
            bounds: Bounds::default(),
            year_start: civil::date(2000, 1, 1),
        }
    }

    /// Builds a Table Schema default format, in which a time may have a fraction and an offset.
    pub fn new_iso(format: &str) -> Self {
        if !format.ends_with("%S") {
            return Self::new(format, format);
        }
        let mut date_format = Self::new(&format!("{format}%.f%z"), format);
        date_format.formats.insert(0, format!("{format}%.f"));
        date_format
    }

    pub fn find_violation(&self, value: &str) -> Option<ViolationKind> {
        let Some(datetime) = self.parse_datetime(value) else {
            return Some(ViolationKind::Type);
        };
        (!self.bounds.contains_value(&datetime)).then_some(ViolationKind::Range)
    }

    /// Parses `value`. A time with an offset is converted to UTC.
    pub fn parse_datetime(&self, value: &str) -> Option<DateTime> {
        if let Some(date) = self.parse_common_format(value) {
            return Some(date.into());
        }

        let (parsed, _) = self.match_format(value)?;
        let month = parsed.month().unwrap_or(1);
        let day = parsed.day().unwrap_or(1);
        let year = parsed.year().unwrap_or(self.infer_year(month, day));
        let date = parsed
            .to_date()
            .or_else(|_| Date::new(year, month, day))
            .ok()?;

        // `jiff` accepts numbers with too few digits.
        let mut digit_runs = value.as_bytes().split(|byte| !byte.is_ascii_digit());
        let has_all_digits = self
            .digit_run_lengths
            .iter()
            .all(|length| digit_runs.any(|run| run.len() >= *length));
        let has_four_digit_year = year >= 1000 || value.contains(&format!("{year:04}"));
        if !has_all_digits || !has_four_digit_year {
            return None;
        }

        let local = date.to_datetime(parsed.to_time().unwrap_or_default());
        Some(parsed.offset().map_or(local, |offset| {
            local.saturating_sub(offset.duration_since(Offset::UTC))
        }))
    }

    /// Parses a valid date in one of the commonest formats, several times faster than `strtime`.
    #[inline]
    fn parse_common_format(&self, value: &str) -> Option<Date> {
        let parse_pair = |tens: u8, ones: u8| {
            (tens.is_ascii_digit() && ones.is_ascii_digit())
                .then(|| ((tens - b'0') * 10 + (ones - b'0')) as i8)
        };
        match (self.formats[0].as_str(), value.as_bytes()) {
            ("%d%m", &[d1, d2, m1, m2]) => {
                let (month, day) = (parse_pair(m1, m2)?, parse_pair(d1, d2)?);
                Date::new(self.infer_year(month, day), month, day).ok()
            }
            ("%d%m%Y", &[d1, d2, m1, m2, y1, y2, y3, y4])
            | ("%d.%m.%Y", &[d1, d2, b'.', m1, m2, b'.', y1, y2, y3, y4])
            | ("%Y-%m-%d", &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]) => {
                let year = i16::from(parse_pair(y1, y2)?) * 100 + i16::from(parse_pair(y3, y4)?);
                Date::new(year, parse_pair(m1, m2)?, parse_pair(d1, d2)?).ok()
            }
            _ => None,
        }
    }

    /// Returns the year in which a day falls within the twelve months from `year_start`.
    fn infer_year(&self, month: i8, day: i8) -> i16 {
        let is_next_year = (month, day) < (self.year_start.month(), self.year_start.day());
        self.year_start.year() + i16::from(is_next_year)
    }

    /// Reformats `value` so that equal dates have equal text.
    ///
    /// Unlike a `DateTime`, the text keeps every component of the format, such as a week number.
    pub fn canonicalize_date(&self, value: &str) -> Option<String> {
        let (parsed, format) = self.match_format(value)?;
        match parsed.offset() {
            Some(_) => Some(format!("{}Z", self.parse_datetime(value)?)),
            None => parsed.to_string(format).ok(),
        }
    }

    /// Returns the components of `value` and the first format that matches it.
    fn match_format(&self, value: &str) -> Option<(BrokenDownTime, &str)> {
        let parse_text = |text: &str| {
            self.formats
                .iter()
                .find_map(|format| Some((strtime::parse(format, text).ok()?, format.as_str())))
        };
        match parse_text(value) {
            None if value.contains('Z') => parse_text(&value.replace('Z', "+00:00")),
            result => result,
        }
    }
}

/// Returns the total digit count of each run of two or more adjacent numeric directives.
fn measure_digit_runs(format: &str) -> Vec<usize> {
    let mut runs = vec![Vec::new()];
    let mut characters = format.chars();
    while let Some(character) = characters.next() {
        let directive = if character == '%' {
            characters.next()
        } else {
            None
        };
        let digit_count = match directive {
            Some('Y') => 4,
            Some('j') => 3,
            Some('y' | 'm' | 'd' | 'H' | 'I' | 'M' | 'S') => 2,
            _ => 0,
        };
        match runs.last_mut() {
            Some(run) if digit_count > 0 => run.push(digit_count),
            _ => runs.push(Vec::new()),
        }
    }
    runs.iter()
        .filter(|run| run.len() > 1)
        .map(|run| run.iter().sum())
        .collect()
}
