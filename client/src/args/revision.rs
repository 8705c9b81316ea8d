//! Parsing of WHEN arguments. The client parses times, because they are in the caller's time zone.

use std::convert::Infallible;

use belay_proto::{
    ChangeId,
    request::RevisionSpec,
    turn::{ChangeSpec, ResolveTurnRequest},
};
use clap::Args;
use jiff::{
    Span, Timestamp, ZonedDateTime,
    civil::{Date, Time, Weekday},
    fmt::strtime,
};

use crate::daemon::send_request;

/// Formats with slashes are excluded, because `01/02/2027` is a different day in different countries.
const DATE_FORMATS: [&str; 2] = ["%Y-%m-%d", "%d.%m.%Y"];
const TIME_FORMATS: [&str; 6] = [
    "%H:%M",
    "%H:%M:%S%.f",
    "%I%p",
    "%I %p",
    "%I:%M%p",
    "%I:%M %p",
];

/// The `--at` and `--before` options.
#[derive(Args)]
pub struct RevisionArgs {
    /// Use the state just after this change, at this checkpoint or at this time.
    #[arg(long, value_name = "WHEN", value_parser = parse_revision)]
    at: Option<RevisionSpec>,
    /// Use the state just before change N.
    #[arg(long, value_name = "N", conflicts_with = "at")]
    before: Option<ChangeSpec>,
}

impl RevisionArgs {
    pub fn into_revision(self) -> crate::Result<Option<RevisionSpec>> {
        let before_id = self.before.map(resolve_change).transpose()?;
        Ok(self.at.or(before_id.map(RevisionSpec::Before)))
    }
}

/// Returns the number of the change or turn that `spec` names. Only `@N` takes a request.
pub fn resolve_change(spec: ChangeSpec) -> crate::Result<ChangeId> {
    match spec {
        ChangeSpec::Id(id) => Ok(id),
        ChangeSpec::RecentTurn(ordinal) => {
            Ok(send_request(ResolveTurnRequest { ordinal })?.turn_id)
        }
    }
}

/// Parses a change number, a checkpoint name or a time. It never fails, because any text may name a checkpoint.
pub fn parse_revision(text: &str) -> Result<RevisionSpec, Infallible> {
    Ok(match text.trim().trim_start_matches('#').parse() {
        Ok(change) => RevisionSpec::After(change),
        Err(_) => RevisionSpec::Named {
            name: text.into(),
            time: parse_time(text, &ZonedDateTime::now()).map(Into::into),
        },
    })
}

/// Parses an absolute time, or one relative to `now`.
fn parse_time(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let text = text.trim().to_lowercase();
    if let Ok(timestamp) = text.parse() {
        return Some(timestamp);
    }
    if let Some(span) = parse_span(&text) {
        return Some(now.checked_sub(span.abs()).ok()?.timestamp());
    }

    let (date, time) = match parse_time_of_day(&text) {
        // A time of day that is later than `now` refers to yesterday.
        Some(time) if time > now.time() => (now.date().yesterday().ok()?, time),
        Some(time) => (now.date(), time),
        None => parse_date_and_time(&text, now.date())?,
    };
    Some(
        date.to_datetime(time)
            .to_zoned_datetime(now.time_zone().clone())
            .ok()?
            .timestamp(),
    )
}

/// Parses a duration such as `20m`, `an hour ago` or `last week`.
fn parse_span(text: &str) -> Option<Span> {
    let text = text.trim_end_matches("ago").trim_end();
    if text == "now" {
        return Some(Span::new());
    }

    match ["an ", "a ", "last "]
        .iter()
        .find_map(|prefix| text.strip_prefix(prefix))
    {
        Some(unit) => format!("1 {unit}").parse().ok(),
        None => text.parse().ok(),
    }
}

/// Parses a date with an optional time of day, which defaults to midnight.
fn parse_date_and_time(text: &str, today: Date) -> Option<(Date, Time)> {
    let text = text.trim_start_matches("last ");
    let (date, time) = text
        .split_once(' ')
        .or_else(|| {
            text.split_once('t')
                .filter(|_| text.starts_with(char::is_numeric))
        })
        .unwrap_or((text, "00:00"));
    parse_date(date, today).zip(parse_time_of_day(time.trim().trim_start_matches("at ")))
}

/// Parses a calendar date, `today`, `yesterday`, or a weekday, which refers to its last occurrence before `today`.
fn parse_date(text: &str, today: Date) -> Option<Date> {
    let matches_weekday = |weekday: &Weekday| {
        text.len() >= 3 && format!("{weekday:?}").to_lowercase().starts_with(text)
    };
    if let Some(weekday) = Weekday::Monday
        .cycle_forward()
        .take(7)
        .find(matches_weekday)
    {
        return today.nth_weekday(-1, weekday).ok();
    }

    match text {
        "today" => Some(today),
        "yesterday" => today.yesterday().ok(),
        _ => DATE_FORMATS
            .iter()
            .find_map(|format| Date::strptime(format, text).ok())
            .filter(|date| date.year() >= 1970),
    }
}

fn parse_time_of_day(text: &str) -> Option<Time> {
    TIME_FORMATS
        .iter()
        .find_map(|format| strtime::parse(format, text).ok()?.to_time().ok())
}

#[cfg(test)]
mod tests {
    fn parse_to_utc(text: &str) -> Option<String> {
        let now = "2027-01-04T12:00:00+01:00[+01:00]".parse().unwrap();
        super::parse_time(text, &now).map(|time| time.to_string())
    }

    #[test]
    fn parse_time_accepts_relative_and_absolute_times() {
        for (text, expected) in [
            ("20m", "2027-01-04T10:40:00Z"),
            ("20m ago", "2027-01-04T10:40:00Z"),
            ("2 Hours ago", "2027-01-04T09:00:00Z"),
            ("an hour ago", "2027-01-04T10:00:00Z"),
            ("1d 2h", "2027-01-03T09:00:00Z"),
            ("last week", "2026-12-28T11:00:00Z"),
            ("last Friday", "2026-12-31T23:00:00Z"),
            ("now", "2027-01-04T11:00:00Z"),
            ("yesterday 17:00", "2027-01-03T16:00:00Z"),
            ("yesterday at 5pm", "2027-01-03T16:00:00Z"),
            ("friday 9:30", "2027-01-01T08:30:00Z"),
            ("9:00", "2027-01-04T08:00:00Z"),
            ("17:00", "2027-01-03T16:00:00Z"),
            ("2027-01-04T09:00", "2027-01-04T08:00:00Z"),
            ("2027-01-04 09:00:05", "2027-01-04T08:00:05Z"),
            ("3.1.2027", "2027-01-02T23:00:00Z"),
            ("2027-01-04T09:00:00.5Z", "2027-01-04T09:00:00.5Z"),
        ] {
            assert_eq!(parse_to_utc(text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn parse_time_rejects_names_and_ambiguous_dates() {
        for text in ["before-refactor", "01/02/2027", ""] {
            assert_eq!(parse_to_utc(text), None, "{text}");
        }
    }
}
