//! Validates a single value according to its column's rules.

mod fixes;
mod transliteration;

use std::collections::BTreeMap;

use belay_proto::fix::Operation;

pub use self::fixes::{FixContext, trim_value};
use super::{
    date::DateFormat,
    decimal::Decimal,
    number::{self, NumberFormat},
    pattern::Pattern,
};

const LOST_PRECISION_REASON: &str =
    "the value is in scientific notation: a spreadsheet may have dropped its last digits";
/// The most allowed values that a violation's reason lists.
const MAX_LISTED_VALUES: usize = 12;

/// The rules for one column.
#[derive(Clone, Default)]
pub struct Column {
    pub name: String,
    /// The 0-based position in the file.
    pub index: usize,
    pub column_type: ColumnType,
    pub is_required: bool,
    /// Whether the empty string is a type violation instead of a missing value.
    pub rejects_empty: bool,
    /// Whether the column is unique or part of a key, so that no fix may remove characters.
    pub is_key: bool,
    /// Values that are treated like the empty string.
    pub missing_values: Vec<String>,
    pub is_unique: bool,
    /// Whether the values identify documents, so that distinct values must remain distinct.
    pub is_identifier: bool,
    pub min_chars: usize,
    pub max_chars: Option<usize>,
    pub pattern: Option<Pattern>,
    /// If empty, any value is allowed.
    pub allowed_values: Vec<String>,
    /// The operations to try on an invalid value, in order.
    pub fixes: Vec<Operation>,
    /// The replacements of `map_values`. Each key is a violation.
    pub value_map: BTreeMap<String, String>,
}

#[derive(Clone, Default)]
pub enum ColumnType {
    #[default]
    Text,
    Number(NumberFormat),
    Date(DateFormat),
}

/// A value independent of its formatting, for equality comparisons.
#[derive(Hash, PartialEq)]
pub enum CanonicalValue<'a> {
    Text(&'a str),
    Number(Decimal),
    Date(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum ViolationKind {
    Required,
    Type,
    Range,
    Pattern,
    Enum,
    MaxLength,
    MinLength,
    ValueMap,
}

impl Column {
    /// Returns the first constraint that `value` violates.
    pub fn find_violation(&self, value: &str) -> Option<ViolationKind> {
        if value.is_empty() {
            return self.is_required.then_some(ViolationKind::Required);
        }

        if !self.value_map.is_empty()
            && self
                .value_map
                .get(value)
                .is_some_and(|new_value| new_value != value)
        {
            return Some(ViolationKind::ValueMap);
        }

        let type_violation = match &self.column_type {
            ColumnType::Text => None,
            ColumnType::Number(format) => format.find_violation(value),
            ColumnType::Date(format) => format.find_violation(value),
        };
        if type_violation.is_some() {
            type_violation
        } else if self
            .pattern
            .as_ref()
            .is_some_and(|pattern| !pattern.is_match(value))
        {
            Some(ViolationKind::Pattern)
        } else if !self.allowed_values.is_empty() && !self.is_allowed_value(value) {
            Some(ViolationKind::Enum)
        } else if self
            .max_chars
            .is_some_and(|limit| value.len() > limit && value.chars().count() > limit)
        {
            Some(ViolationKind::MaxLength)
        } else if self.min_chars > 1 && value.chars().count() < self.min_chars {
            Some(ViolationKind::MinLength)
        } else {
            None
        }
    }

    pub fn has_wrong_type(&self, value: &str) -> bool {
        matches!(
            self.find_violation(value),
            Some(ViolationKind::Required | ViolationKind::Type)
        )
    }

    /// Returns the empty string if `value` is one of `missing_values`, and otherwise `value`.
    #[inline]
    pub fn blank_if_missing<'a>(&self, value: &'a str) -> &'a str {
        if self.missing_values.iter().any(|missing| missing == value) {
            ""
        } else {
            value
        }
    }

    /// Parses `value` as the column's type, falling back to text.
    pub fn canonicalize_value<'a>(&self, value: &'a str) -> CanonicalValue<'a> {
        let typed_value = match &self.column_type {
            ColumnType::Text => None,
            ColumnType::Number(format) => format.parse_decimal(value).map(CanonicalValue::Number),
            ColumnType::Date(format) => format.canonicalize_date(value).map(CanonicalValue::Date),
        };
        typed_value.unwrap_or(CanonicalValue::Text(value))
    }

    /// Returns the rule code for reports and the audit log, such as `sku.maxLength`.
    pub fn format_rule_code(&self, kind: ViolationKind) -> String {
        let constraint = match kind {
            ViolationKind::Required => "required",
            ViolationKind::Type => "type",
            ViolationKind::Range => "range",
            ViolationKind::Pattern => "pattern",
            ViolationKind::Enum => "enum",
            ViolationKind::MaxLength => "maxLength",
            ViolationKind::MinLength => "minLength",
            ViolationKind::ValueMap => "valueMap",
        };
        format!("{}.{constraint}", self.name)
    }

    /// Returns the user-facing reason why `value` violates the constraint `kind`.
    pub fn describe_violation(&self, kind: ViolationKind, value: &str) -> String {
        match (kind, &self.column_type) {
            (ViolationKind::Required, _) => "the value must not be empty".into(),
            (ViolationKind::Type, ColumnType::Number(_))
                if has_lost_precision(value) && value.contains('+') =>
            {
                LOST_PRECISION_REASON.into()
            }
            (ViolationKind::Type | ViolationKind::Range, ColumnType::Number(format)) => {
                format.describe_violation(kind, value)
            }
            (ViolationKind::Type, ColumnType::Date(format)) => {
                format.describe_type_violation(value)
            }
            (ViolationKind::ValueMap, _) => "valueMap has a replacement for the value".into(),
            (ViolationKind::Range, ColumnType::Date(format)) => format.bounds.to_string(),
            _ if has_lost_precision(value) => LOST_PRECISION_REASON.into(),
            (ViolationKind::Enum, _) => {
                let listed_count = self.allowed_values.len().min(MAX_LISTED_VALUES);
                format!(
                    "the value must be one of {}",
                    self.allowed_values[..listed_count].join(", ")
                )
            }
            (ViolationKind::MaxLength, _) => format!(
                "the value has {} characters, and the maximum is {}",
                value.chars().count(),
                self.max_chars.unwrap_or(0)
            ),
            (ViolationKind::MinLength, _) => {
                format!("the value must have at least {} characters", self.min_chars)
            }
            _ => self
                .pattern
                .as_ref()
                .map(|pattern| pattern.describe_mismatch(value))
                .unwrap_or_default(),
        }
    }

    fn is_allowed_value(&self, value: &str) -> bool {
        if self.allowed_values.iter().any(|allowed| allowed == value) {
            return true;
        }
        let canonical = self.canonicalize_value(value);
        self.allowed_values.iter().any(|allowed| match &canonical {
            CanonicalValue::Text(_) => false,
            // A schema may write an allowed number in JSON syntax or in the column's format.
            CanonicalValue::Number(number)
                if let Some(allowed_number) = Decimal::parse(allowed) =>
            {
                *number == allowed_number
            }
            _ => canonical == self.canonicalize_value(allowed),
        })
    }
}

/// Converts `value` to uppercase, except for letters such as `ß` that would become several.
pub fn convert_to_uppercase(value: &str) -> String {
    value
        .chars()
        .map(|character| {
            let mut uppercase = character.to_uppercase();
            if uppercase.len() == 1 {
                uppercase.next().unwrap_or(character)
            } else {
                character
            }
        })
        .collect()
}

/// Returns whether `value` looks like `1,23457E+11`, a number that a spreadsheet has rounded. No fix
/// can restore its digits.
fn has_lost_precision(value: &str) -> bool {
    number::is_scientific(value) && value.contains(['+', '-', '.', ','])
}
