//! Truncation of text at a character boundary, and of lists.

use std::borrow::Cow;

/// Returns at most the first `max_bytes` bytes of `text`, followed by `marker` if anything was removed.
pub fn truncate_text<'a>(text: &'a str, max_bytes: usize, marker: &str) -> Cow<'a, str> {
    let prefix = &text[..text.floor_char_boundary(max_bytes)];
    if prefix.len() == text.len() || marker.is_empty() {
        prefix.into()
    } else {
        format!("{prefix}{marker}").into()
    }
}

/// Joins the first `max_count` of `items` with commas, and appends the number of the others.
pub fn format_list(items: impl ExactSizeIterator<Item = String>, max_count: usize) -> String {
    let omitted_count = items.len().saturating_sub(max_count);
    let list = items.take(max_count).collect::<Vec<_>>().join(", ");
    match omitted_count {
        0 => list,
        _ => format!("{list} and {omitted_count} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_list_counts_omitted_items() {
        let format_letters =
            |max_count| format_list(["a", "b", "c"].map(String::from).into_iter(), max_count);
        assert_eq!(format_letters(3), "a, b, c");
        assert_eq!(format_letters(2), "a, b and 1 more");
    }

    #[test]
    fn truncate_text_appends_marker_only_when_text_exceeds_limit() {
        assert_eq!(truncate_text("naïve", 6, "…"), "naïve");
        assert_eq!(truncate_text("naïve", 3, "…"), "na…");
        assert_eq!(truncate_text("naïve", 4, ""), "naï");
    }
}
