//! Translates the indentation of the base to that of their version.

use std::borrow::Cow;

use belay_text::lines::{get_indent, is_blank};
use itertools::Itertools;

/// The conversions of one indentation level that are tried for a whole file.
const UNIT_CONVERSIONS: [(&str, &str); 14] = [
    ("    ", "\t"),
    ("  ", "\t"),
    ("        ", "\t"),
    ("   ", "\t"),
    ("\t", "    "),
    ("\t", "  "),
    ("\t", "        "),
    ("\t", "   "),
    ("  ", "    "),
    ("    ", "  "),
    ("   ", "    "),
    ("    ", "   "),
    ("   ", "  "),
    ("  ", "   "),
];
/// The number of line pairs that decide about a conversion.
const MAX_SAMPLE_COUNT: usize = 2000;

/// A change of the indentation unit, followed by a change of the indentation's start.
#[derive(Clone, Default, PartialEq)]
pub struct Reindentation {
    units: Option<(&'static str, &'static str)>,
    removed_prefix: String,
    added_prefix: String,
}

impl Reindentation {
    /// Finds the conversion that explains most of `line_pairs`, which are a file's lines before and after.
    pub fn from_file<'a>(line_pairs: impl ExactSizeIterator<Item = (&'a str, &'a str)>) -> Self {
        let step = line_pairs.len() / MAX_SAMPLE_COUNT + 1;
        let samples: Vec<(&str, &str)> = line_pairs
            .step_by(step)
            .map(|(old, new)| (get_indent(old), get_indent(new)))
            .filter(|(old, new)| !old.is_empty() || !new.is_empty())
            .collect();
        let count_matches = |candidate: &Self| {
            samples
                .iter()
                .filter(|(old, new)| candidate.convert_units(old) == *new)
                .count()
        };
        let unchanged_count = count_matches(&Self::default());
        if unchanged_count == samples.len() {
            return Self::default();
        }

        // A block that was wrapped in another one can look like a conversion of its own few levels.
        let shifts = samples
            .iter()
            .filter_map(|(old, new)| new.strip_suffix(old).or(old.strip_suffix(new)));
        let shifted_count = shifts.counts().into_values().max().unwrap_or(0);
        let is_used =
            |(old_unit, _): &&(&str, &str)| samples.iter().any(|(old, _)| old == old_unit);
        let candidates = UNIT_CONVERSIONS
            .iter()
            .rev()
            .filter(is_used)
            .map(|units| Self {
                units: Some(*units),
                ..Self::default()
            });
        candidates
            .map(|candidate| (count_matches(&candidate), candidate))
            .filter(|(count, _)| {
                *count > unchanged_count
                    && *count >= shifted_count
                    && 5 * count >= 3 * samples.len()
            })
            .max_by_key(|(count, _)| *count)
            .map_or_default(|(_, candidate)| candidate)
    }

    /// Adds the shift that gives `old_line` the indentation of `new_line`.
    pub fn with_shift(&self, old_line: &str, new_line: &str) -> Self {
        let (old, new) = (
            self.convert_units(get_indent(old_line)),
            get_indent(new_line),
        );
        let common = old
            .chars()
            .rev()
            .zip(new.chars().rev())
            .take_while(|(left, right)| left == right);
        let common_len: usize = common.map(|(character, _)| character.len_utf8()).sum();
        Self {
            units: self.units,
            removed_prefix: old[..old.len() - common_len].into(),
            added_prefix: new[..new.len() - common_len].into(),
        }
    }

    pub fn translate_indent(&self, line: &str) -> String {
        let indent = self.convert_units(get_indent(line));
        // A line with less indentation than the removed prefix loses what it has.
        let rest = indent.strip_prefix(&self.removed_prefix).unwrap_or(
            if self.removed_prefix.starts_with(&*indent) {
                ""
            } else {
                &indent
            },
        );
        format!("{}{rest}", self.added_prefix)
    }

    pub fn translate_text(&self, text: &str) -> String {
        let translate_line = |line: &str| match is_blank(line) {
            true if self.units.is_none() => line.into(),
            true => format!(
                "{}{}",
                self.convert_units(get_indent(line)),
                &line[get_indent(line).len()..]
            ),
            false => self.translate_indent(line) + &line[get_indent(line).len()..],
        };
        text.split_inclusive('\n').map(translate_line).collect()
    }

    /// Converts the whole levels of `indent`, and keeps the alignment that follows them.
    fn convert_units<'a>(&self, indent: &'a str) -> Cow<'a, str> {
        let Some((old_unit, new_unit)) = self.units else {
            return indent.into();
        };
        let alignment = indent.trim_start_matches(old_unit);
        (new_unit.repeat((indent.len() - alignment.len()) / old_unit.len()) + alignment).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn translate_text_converts_units_and_then_shifts() {
        let pairs = [("a", "a"), ("    b", "\tb"), ("        c", "\t\tc")];
        let reindentation =
            Reindentation::from_file(pairs.into_iter()).with_shift("    d", "\t\td");
        assert_eq!(
            reindentation.translate_text("x\n\n              y\n"),
            "\tx\n\n\t\t\t\t  y\n"
        );
    }
}
