//! Applies one operation to one value.

use belay_proto::fix::Operation;
use unicode_normalization::UnicodeNormalization;

use super::{
    Column, ColumnType, ViolationKind, convert_to_uppercase, has_lost_precision,
    transliteration::transliterate_text,
};
use crate::rules::{
    number::{self, amount},
    pattern::Pattern,
};

/// What an operation needs to know about the file and the row.
#[derive(Clone, Copy, Default)]
pub struct FixContext<'a> {
    /// Whether `ü` is transliterated to `ue` instead of `u`.
    pub expands_umlauts: bool,
    /// The currency code that a currency sign in the value must match.
    pub currency: Option<&'a str>,
}

impl Column {
    /// Runs `fixes` in order, each on the result of the previous one, and returns the steps that change `value`.
    pub fn plan_fixes(&self, value: &str, context: FixContext) -> Vec<FixStep> {
        let mut steps: Vec<FixStep> = Vec::new();
        for &operation in &self.fixes {
            let current_value = steps.last().map_or(value, |step| &step.new_value);
            if let Some((new_value, kind)) = self.apply_fix(operation, current_value, context) {
                steps.push(FixStep {
                    operation,
                    kind,
                    new_value,
                });
            }
        }
        steps
    }

    /// Applies `operation` to `value`, and returns the new value and the violation that it addresses.
    ///
    /// Returns `None` if `value` is valid, or if the operation is unsafe or does not help.
    /// `switch_side` changes several cells, so the fixer applies it.
    fn apply_fix(
        &self,
        operation: Operation,
        value: &str,
        context: FixContext,
    ) -> Option<(String, ViolationKind)> {
        let kind = self.find_violation(value)?;
        if self.is_unsafe_fix(operation, value) {
            return None;
        }

        let new_value = match (operation, &self.column_type) {
            (Operation::NormalizeDecimal, ColumnType::Number(format))
                if kind == ViolationKind::Type =>
            {
                format.normalize_number(value).ok()?
            }
            (Operation::NormalizeInteger, ColumnType::Number(format))
                if kind == ViolationKind::Type && format.max_fraction_digits == 0 =>
            {
                format.normalize_number(value).ok()?
            }
            (Operation::NormalizeAmount, ColumnType::Number(format))
                if kind == ViolationKind::Type =>
            {
                amount::normalize_amount(value, format, context.currency)?
            }
            (Operation::NormalizeDate, ColumnType::Date(format)) if kind == ViolationKind::Type => {
                format.normalize_date(value).ok()?
            }
            (Operation::Trim, _) => trim_value(value).into(),
            (Operation::MapValues, _) => self.value_map.get(value)?.clone(),
            (Operation::Upper, ColumnType::Text)
                if matches!(kind, ViolationKind::Pattern | ViolationKind::Enum) =>
            {
                self.fix_letter_case(value)?
            }
            (Operation::SanitizeChars, ColumnType::Text) => self.sanitize_chars(value, context),
            (Operation::Truncate, ColumnType::Text) if self.allowed_values.is_empty() => {
                value.chars().take(self.max_chars?).collect()
            }
            _ => return None,
        };
        let may_be_missing = matches!(operation, Operation::Trim | Operation::MapValues)
            && !self.is_required
            && !(self.rejects_empty && new_value.is_empty());
        if new_value == value || (!may_be_missing && self.blank_if_missing(&new_value).is_empty()) {
            return None;
        }

        let fixed_kind = if operation == Operation::Truncate {
            ViolationKind::MaxLength
        } else {
            kind
        };
        Some((new_value, fixed_kind))
    }

    /// Returns whether `operation` could change what `value` means, or hide lost digits.
    fn is_unsafe_fix(&self, operation: Operation, value: &str) -> bool {
        match operation {
            // With characters removed, a key identifies another record and a number has another value.
            Operation::SanitizeChars | Operation::Truncate
                if self.is_key || number::is_scientific(value) =>
            {
                true
            }
            Operation::SanitizeChars => self.would_sanitizing_change_number(value),
            Operation::Truncate => number::is_number(number::strip_currency(value)),
            Operation::MapValues => false,
            _ => has_lost_precision(value),
        }
    }

    /// Returns whether `value` is a number or amount whose minus sign, decimal separator or exponent
    /// the pattern forbids.
    fn would_sanitizing_change_number(&self, value: &str) -> bool {
        let Some(pattern) = &self.pattern else {
            return false;
        };
        let amount = number::strip_currency(value);
        (number::has_sign_or_fraction(amount) || number::is_scientific(amount))
            && amount
                .chars()
                .any(|character| "-.,eE".contains(character) && !pattern.allows_char(character))
    }

    /// Returns `value` in uppercase if that makes it, or at least one of its characters, valid.
    fn fix_letter_case(&self, value: &str) -> Option<String> {
        let uppercase = convert_to_uppercase(value);
        let improves_match = |pattern: &Pattern| {
            value
                .chars()
                .zip(uppercase.chars())
                .any(|(old, new)| !pattern.allows_char(old) && pattern.allows_char(new))
                || pattern.is_match(&uppercase)
        };
        let is_improvement = self.allowed_values.contains(&uppercase)
            || self.pattern.as_ref().is_some_and(improves_match);
        is_improvement.then_some(uppercase)
    }

    /// Transliterates or else removes the characters that the pattern forbids, or control characters
    /// if there is no pattern.
    ///
    /// A forbidden line break or tab separates words, so it becomes a space.
    fn sanitize_chars(&self, value: &str, context: FixContext) -> String {
        let is_allowed = |character: char| {
            self.pattern
                .as_ref()
                .map_or(!character.is_control(), |pattern| {
                    pattern.allows_char(character)
                })
        };
        let text = if is_allowed('\r') {
            value.into()
        } else {
            value.replace("\r\n", "\n")
        };
        // A combining mark belongs to the letter before it.
        let text = if text.chars().all(is_allowed) {
            text
        } else {
            text.nfc().collect()
        };
        transliterate_text(&text, context.expands_umlauts, is_allowed)
            .chars()
            .map(|character| {
                let separates_words = character.is_control() && character.is_whitespace();
                if separates_words && !is_allowed(character) {
                    ' '
                } else {
                    character
                }
            })
            .filter(|character| is_allowed(*character))
            .collect()
    }
}

/// The result of one operation, and the violation that it addresses.
pub struct FixStep {
    pub operation: Operation,
    pub kind: ViolationKind,
    pub new_value: String,
}

/// Removes surrounding whitespace, including the zero-width space and the BOM.
pub fn trim_value(value: &str) -> &str {
    value.trim_matches(|character: char| {
        character.is_whitespace() || matches!(character, '\u{200b}' | '\u{feff}')
    })
}
