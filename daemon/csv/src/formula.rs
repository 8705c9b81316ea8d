//! Detects values that a spreadsheet would evaluate as formulas.

use crate::rules::number;

/// Returns whether a spreadsheet could evaluate `value`.
///
/// A plain signed number and a lone sign are not formulas. Leading whitespace is ignored, since
/// importers may trim it.
pub fn is_formula(value: &str) -> bool {
    let trimmed = value.trim_start_matches(|character: char| {
        character.is_whitespace() || character.is_control() || character == '\u{feff}'
    });
    let is_number = |unsigned: &str| {
        unsigned
            .chars()
            .all(|character| character.is_ascii_digit() || number::is_separator(character))
            || number::is_scientific(trimmed)
    };
    value.starts_with(['\t', '\r'])
        || trimmed.starts_with(['=', '@', '＝', '＠', '＋', '－'])
        || trimmed
            .strip_prefix(['+', '-'])
            .is_some_and(|unsigned| !is_number(unsigned))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_formula_distinguishes_formulas_from_signed_numbers() {
        for value in ["=1", " =1", "\n@a", "\tx", "+1+1", "-A1", "＝1", "-1e5+A1"] {
            assert!(is_formula(value), "{value:?}");
        }
        for value in ["-5", "+1.234,50", "-1 234,5", "-1.5e-3", "-", "a=1", ""] {
            assert!(!is_formula(value), "{value:?}");
        }
    }
}
