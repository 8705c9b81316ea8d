//! Formatting of values inside error messages and notes.

use std::borrow::Cow;

use belay_text::truncate_text;

const MAX_QUOTED_BYTES: usize = 160;

/// Shortens file or request text that a message quotes.
pub fn truncate_for_message(text: &str) -> Cow<'_, str> {
    truncate_text(text, MAX_QUOTED_BYTES, "…")
}

/// Formats `items` as `3, 14 and 88`.
pub fn format_list(items: &[impl ToString]) -> String {
    let items: Vec<String> = items.iter().map(ToString::to_string).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}
