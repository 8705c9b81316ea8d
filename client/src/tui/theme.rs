//! The styles, and the construction of spans from untrusted text.

use belay_proto::highlight::HighlightClass;
use ratatui::{
    style::{Color, Style},
    text::Span,
};

use super::document::sanitize_text;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dim();
pub const BOLD: Style = Style::new().bold();
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const SUCCESS: Style = Style::new().fg(Color::Green);
pub const WARNING: Style = Style::new().fg(Color::Yellow);
pub const ERROR: Style = Style::new().fg(Color::Red);
pub const SEARCH_MATCH: Style = Style::new().reversed();

// Changed lines set both colors, so that they are readable in light and dark terminals.
pub const ADDED_LINE: Style = Style::new().fg(Color::Indexed(254)).bg(Color::Indexed(22));
pub const REMOVED_LINE: Style = Style::new().fg(Color::Indexed(254)).bg(Color::Indexed(52));
pub const ADDED_WORD: Style = BOLD.fg(Color::Indexed(231)).bg(Color::Indexed(28));
pub const REMOVED_WORD: Style = BOLD.fg(Color::Indexed(231)).bg(Color::Indexed(124));

/// Longer text is truncated before escaping, because no terminal is that wide.
const MAX_SPAN_BYTES: usize = 2000;

/// Returns a color of the terminal's theme, or a light color for the dark background of a changed line.
pub fn get_token_style(class: HighlightClass, is_changed_line: bool) -> Style {
    let (theme_color, light_color_index) = match class {
        HighlightClass::Comment if !is_changed_line => return DIM,
        HighlightClass::Comment => (Color::Reset, 248),
        HighlightClass::String => (Color::Yellow, 222),
        HighlightClass::Keyword => (Color::Magenta, 219),
        HighlightClass::Constant => (Color::Yellow, 215),
        HighlightClass::Function => (Color::Blue, 153),
        HighlightClass::Type => (Color::Cyan, 123),
    };
    PLAIN.fg(if is_changed_line {
        Color::Indexed(light_color_index)
    } else {
        theme_color
    })
}

/// Escapes the control characters of `text`.
pub fn build_span(text: &str, style: Style) -> Span<'static> {
    Span::styled(
        sanitize_text(&text[..text.floor_char_boundary(MAX_SPAN_BYTES)]),
        style,
    )
}
