//! Terminal colors, escaping of control characters, and formatting of counts and times.

use std::{
    borrow::Cow,
    env,
    io::{self, IsTerminal},
};

use anstyle::{AnsiColor, Style};
use belay_proto::Timestamp;
use bytesize::ByteSize;
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const SUCCESS: Style = AnsiColor::Green.on_default();
pub const ERROR: Style = AnsiColor::Red.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();

/// Applies styles if the output stream supports color.
#[derive(Clone, Copy)]
pub struct Styler {
    has_color: bool,
}

impl Styler {
    pub const PLAIN: Self = Self { has_color: false };

    pub fn for_stdout() -> Self {
        Self::for_stream(&io::stdout())
    }

    pub fn for_stderr() -> Self {
        Self::for_stream(&io::stderr())
    }

    fn for_stream(stream: &impl IsTerminal) -> Self {
        let is_disabled = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            has_color: stream.is_terminal() && !is_disabled,
        }
    }

    /// Escapes `text` as one line and applies `style`.
    pub fn apply_style(self, style: Style, text: &str) -> String {
        if self.has_color {
            format!("{style}{}{style:#}", escape_line(text))
        } else {
            escape_line(text).into()
        }
    }
}

/// Escapes bidirectional overrides and all control characters except tab.
pub fn escape_line(text: &str) -> Cow<'_, str> {
    let needs_escape = |character: char| {
        (character.is_control() && character != '\t')
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(needs_escape) {
        return text.into();
    }

    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

/// Escapes like [`escape_line`], but keeps line breaks.
pub fn escape_lines(text: &str) -> String {
    let ending = if text.ends_with('\n') { "\n" } else { "" };
    text.lines().map(escape_line).join("\n") + ending
}

/// Appends spaces to `text` until it fills `width` terminal columns.
pub fn pad_to_width(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// Formats a size in binary units, such as `1.5 MiB`.
pub fn format_bytes(byte_count: u64) -> String {
    ByteSize(byte_count).display().iec().to_string()
}

/// Formats `count` with `noun`, which must have a regular plural.
pub fn format_count(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// Formats the age of `time`, or its local date if it is at least two weeks old.
pub fn format_relative_time(time: Timestamp) -> String {
    const MINUTE: u64 = 60;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    const TWO_WEEKS: u64 = 14 * DAY;

    match Timestamp::now().duration_since(time).as_secs() {
        ..5 => "just now".into(),
        seconds @ 5..MINUTE => format!("{seconds}s ago"),
        seconds @ MINUTE..HOUR => format!("{}m ago", seconds / MINUTE),
        seconds @ HOUR..DAY => format!("{}h ago", seconds / HOUR),
        seconds @ DAY..TWO_WEEKS => format!("{}d ago", seconds / DAY),
        _ => time
            .to_jiff()
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .date()
            .to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pad_to_width_counts_terminal_columns() {
        assert_eq!(pad_to_width("東京", 6), "東京  ");
        assert_eq!(pad_to_width("e\u{301}", 2), "e\u{301} ");
    }

    #[test]
    fn format_bytes_uses_binary_units() {
        assert_eq!(
            [0, 1023, 1536, 5 << 30].map(format_bytes),
            ["0 B", "1023 B", "1.5 KiB", "5.0 GiB"]
        );
    }
}
