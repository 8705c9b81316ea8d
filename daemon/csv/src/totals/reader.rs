//! Reads the amount, side and currency that a row contributes to a control total.
//!
//! Any notation that a fix accepts is read, so that a change of notation changes no total.

use std::{borrow::Cow, fmt};

use belay_proto::fix::Side;

use super::fixed_point::FixedPoint;
use crate::{
    fixer::RowEdits,
    records::Record,
    rules::{
        Column, ViolationKind,
        number::{self, NumberFormat, amount},
        trim_value,
    },
};

pub type CurrencyCode = [u8; 3];

/// Reads one number column.
pub struct AmountReader<'a> {
    pub column: &'a Column,
    pub format: &'a NumberFormat,
    /// The index of the side column, and its values for debit and credit.
    pub side: Option<(usize, [&'a str; 2])>,
    /// The index of the currency column, and the currency of a row that has none.
    pub currency: Option<(usize, Option<CurrencyCode>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Contribution {
    Missing,
    Unreadable,
    /// With a side, the amount is never negative: a negative debit counts as a credit.
    Amount(SumKey, FixedPoint),
}

/// Identifies one of a column's sums.
#[derive(Clone, Copy, PartialEq)]
pub struct SumKey {
    pub currency: Option<CurrencyCode>,
    pub side: Option<Side>,
}

/// A record, optionally with the new values of `RowEdits::reassigned_columns`.
#[derive(Clone, Copy)]
pub struct RowView<'a>(pub &'a Record<'a>, pub Option<&'a RowEdits>);

impl<'a> RowView<'a> {
    fn get_reassigned_value(self, index: usize) -> Option<&'a str> {
        self.1
            .filter(|edits| edits.reassigned_columns.contains(&index))?
            .get_new_value(index)
    }

    #[inline]
    fn get_bytes(self, index: usize) -> Cow<'a, [u8]> {
        self.get_reassigned_value(index).map_or_else(
            || self.0.unquote_field(index),
            |value| value.as_bytes().into(),
        )
    }

    fn decode_text(self, index: usize) -> Option<Cow<'a, str>> {
        self.get_reassigned_value(index)
            .map(Into::into)
            .or_else(|| self.0.decode_field(index))
    }
}

impl AmountReader<'_> {
    #[inline]
    pub fn read_contribution(&self, row: RowView) -> Contribution {
        let bytes = row.get_bytes(self.column.index);
        if bytes.is_empty() {
            return Contribution::Missing;
        }
        let plain_amount = FixedPoint::parse_plain(&bytes, self.format).filter(|_| {
            self.column
                .missing_values
                .iter()
                .all(|missing| missing.as_bytes() != &*bytes)
        });
        match plain_amount {
            Some(amount) => self
                .assign_amount(row, amount)
                .unwrap_or(Contribution::Unreadable),
            None => self
                .read_other_notation(row)
                .unwrap_or(Contribution::Unreadable),
        }
    }

    /// Reads a value that is not a plain number. Returns `None` if it is unreadable.
    #[cold]
    fn read_other_notation(&self, row: RowView) -> Option<Contribution> {
        let text = row.decode_text(self.column.index)?;
        let value = trim_value(self.column.blank_if_missing(&text));
        if self.column.blank_if_missing(value).is_empty() {
            return Some(Contribution::Missing);
        }

        let is_in_format = |value| self.format.find_violation(value) != Some(ViolationKind::Type);
        let decimal = if is_in_format(value) {
            self.format.parse_decimal(value)
        } else {
            let notation = amount::split_amount(value)?;
            let currency = self.read_currency(row)?;
            if currency
                .is_some_and(|code| !notation.matches_currency(&String::from_utf8_lossy(&code)))
            {
                return None;
            }
            let signed = notation.format_signed();
            number::parse_unambiguous(&signed).or_else(|| {
                (amount::has_declared_grouping(&signed, self.format) && is_in_format(&signed))
                    .then(|| self.format.parse_decimal(&signed))?
            })
        };
        let (units, scale) = decimal?.convert_to_units()?;
        self.assign_amount(row, FixedPoint::new(units, scale)?)
    }

    /// Adds the side and currency of `row` to `amount`. Returns `None` if one is unreadable.
    #[inline]
    fn assign_amount(&self, row: RowView, mut amount: FixedPoint) -> Option<Contribution> {
        let mut key = SumKey {
            currency: self.read_currency(row)?,
            side: None,
        };
        if let Some((index, side_values)) = self.side {
            let find_side = |bytes: &[u8]| {
                side_values
                    .iter()
                    .position(|side| side.as_bytes().eq_ignore_ascii_case(bytes))
            };
            let side_index = find_side(&row.get_bytes(index))
                .or_else(|| find_side(trim_value(&row.decode_text(index)?).as_bytes()))?;
            key.side = Some(if (side_index == 0) != amount.is_negative() {
                Side::Debit
            } else {
                Side::Credit
            });
            if amount.is_negative() {
                amount = amount.negate_value();
            }
        }
        Some(Contribution::Amount(key, amount))
    }

    /// Returns the currency of `row`: `Some(None)` if the file has none, and `None` if it is unreadable.
    #[inline]
    fn read_currency(&self, row: RowView) -> Option<Option<CurrencyCode>> {
        let Some((index, default_currency)) = self.currency else {
            return Some(None);
        };
        let parse_code = |bytes: &[u8]| {
            if bytes.is_empty() {
                default_currency
            } else {
                parse_currency_code(bytes)
            }
        };
        parse_code(&row.get_bytes(index))
            .or_else(|| parse_code(trim_value(&row.decode_text(index)?).as_bytes()))
            .map(Some)
    }
}

/// Parses three letters in any case.
#[inline]
pub fn parse_currency_code(bytes: &[u8]) -> Option<CurrencyCode> {
    let code = CurrencyCode::try_from(bytes).ok()?;
    code.iter()
        .all(u8::is_ascii_alphabetic)
        .then(|| code.map(|letter| letter.to_ascii_uppercase()))
}

impl fmt::Display for Contribution {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (key, amount) = match self {
            Self::Missing => return write!(formatter, "no amount"),
            Self::Unreadable => return write!(formatter, "an unreadable amount"),
            Self::Amount(key, amount) => (key, amount),
        };
        write!(formatter, "{amount}")?;
        if let Some(code) = key.currency {
            write!(formatter, " {}", String::from_utf8_lossy(&code))?;
        }
        match key.side {
            Some(Side::Debit) => write!(formatter, " debit"),
            Some(Side::Credit) => write!(formatter, " credit"),
            None => Ok(()),
        }
    }
}
