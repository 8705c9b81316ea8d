//! Parses and removes the line number prefixes that file-reading tools add, and that models copy
//! into edits.

use belay_text::lines::strip_terminator;

/// A line with a line number prefix.
pub struct Gutter<'a> {
    pub number: usize,
    pub separator: char,
    pub content: &'a str,
}

/// Parses the prefixes `12<TAB>`, `12→`, `12: `, `12 | ` and `12|`, with optional padding.
pub fn parse_gutter(line: &str) -> Option<Gutter<'_>> {
    let line = line.trim_start_matches(' ');
    let (digits, rest) = line.split_at(line.find(|character: char| !character.is_ascii_digit())?);
    let trimmed = rest.trim_start_matches(' ');
    let separator = trimmed
        .chars()
        .next()
        .filter(|character| matches!(character, '\t' | '→' | ':' | '|' | '│'))?;

    let after = &trimmed[separator.len_utf8()..];
    let has_space = separator == ':' || trimmed.len() < rest.len() || digits.starts_with('0');
    let rest = if has_space {
        after.strip_prefix(' ').unwrap_or(after)
    } else {
        after
    };
    Some(Gutter {
        number: digits.parse().ok()?,
        separator,
        content: rest,
    })
}

/// Returns `text` without its prefixes, and its first line number, if every line has a prefix and
/// the numbers increase.
pub fn strip_gutters(text: &str) -> Option<(String, usize)> {
    let mut stripped = String::new();
    let mut first_number = None;
    let mut last_number = 0;
    for line in text.split_inclusive('\n') {
        match parse_gutter(line) {
            Some(gutter) if gutter.number > last_number => {
                stripped += gutter.content;
                last_number = gutter.number;
                first_number.get_or_insert(last_number);
            }
            _ if line.trim().is_empty() || line.trim().parse() == Ok(last_number + 1) => {
                stripped += &line[strip_terminator(line).len()..];
            }
            _ => return None,
        }
    }
    Some((stripped, first_number?))
}

/// Removes from the replacement `text` the prefixes that resemble those of `target`. Its new lines
/// may have any number, or none.
pub fn strip_matching_gutters(text: &str, target: &str) -> String {
    let target_gutter = target.lines().find_map(parse_gutter);
    let resembles_target = |gutter: &Gutter| {
        let max_distance = text.lines().count() + target.lines().count();
        target_gutter.as_ref().is_some_and(|reference| {
            reference.separator == gutter.separator
                && reference.number.abs_diff(gutter.number) <= max_distance
        })
    };

    let target_lines: Vec<&str> = target
        .lines()
        .filter_map(parse_gutter)
        .map(|gutter| gutter.content)
        .collect();
    let strip_line = |line| {
        parse_gutter(line)
            .filter(|gutter| {
                resembles_target(gutter)
                    && !target_lines.contains(&line.trim_end_matches(['\r', '\n']))
            })
            .map_or(line, |gutter| gutter.content)
    };

    let is_numbered = text
        .lines()
        .find(|line| !line.trim().is_empty())
        .and_then(parse_gutter)
        .is_some_and(|gutter| resembles_target(&gutter));
    // If the file's lines start with numbers, such as map keys, a prefix is confirmed only by a
    // second number or by a target line after it.
    let confirms_gutter = |content: &str| {
        parse_gutter(content).is_some()
            || !content.trim().is_empty() && target_lines.contains(&content)
    };

    let is_unambiguous = !target_lines
        .iter()
        .any(|line| parse_gutter(line).is_some_and(|gutter| resembles_target(&gutter)))
        || text
            .lines()
            .filter_map(parse_gutter)
            .any(|gutter| confirms_gutter(gutter.content));
    if is_numbered && is_unambiguous {
        text.split_inclusive('\n').map(strip_line).collect()
    } else {
        text.into()
    }
}
