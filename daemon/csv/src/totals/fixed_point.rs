//! Exact decimal arithmetic for sums.

use std::fmt;

use crate::rules::number::NumberFormat;

/// The most decimals of a summand, which leaves 18 digits for the integer part of a sum.
const MAX_SCALE: u32 = 20;
/// The most digits that always fit in an `i64`.
const MAX_PLAIN_DIGITS: usize = 18;

/// The number `units / 10^scale`.
#[derive(Clone, Copy, Debug, Default)]
pub struct FixedPoint {
    units: i128,
    scale: u32,
}

impl FixedPoint {
    pub fn new(units: i128, scale: u32) -> Option<Self> {
        (scale <= MAX_SCALE).then_some(Self { units, scale })
    }

    /// Parses digits with an optional `-` and an optional fraction that `format` allows.
    #[inline]
    pub fn parse_plain(bytes: &[u8], format: &NumberFormat) -> Option<Self> {
        let digits = bytes.strip_prefix(b"-").unwrap_or(bytes);
        if !(1..=MAX_PLAIN_DIGITS).contains(&digits.len()) || !digits[0].is_ascii_digit() {
            return None;
        }
        let mut units = 0_i64;
        let mut scale = 0;
        for (index, &byte) in digits.iter().enumerate() {
            if byte.is_ascii_digit() {
                units = units * 10 + i64::from(byte - b'0');
            } else if scale == 0
                && char::from(byte) == format.decimal_separator
                && index + 1 < digits.len()
            {
                scale = digits.len() - index - 1;
            } else {
                return None;
            }
        }
        let units = if digits.len() < bytes.len() {
            -units
        } else {
            units
        };
        (scale <= format.max_fraction_digits).then_some(Self {
            units: units.into(),
            scale: scale as u32,
        })
    }

    pub fn is_negative(self) -> bool {
        self.units < 0
    }

    pub fn negate_value(self) -> Self {
        Self {
            units: self.units.saturating_neg(),
            ..self
        }
    }

    /// Returns the sum, or `None` if it overflows.
    #[inline]
    pub fn add_checked(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let units = self
            .rescale_units(scale)?
            .checked_add(other.rescale_units(scale)?)?;
        Some(Self { units, scale })
    }

    /// Formats the number with a decimal point and at least `min_scale` decimals.
    pub fn format_with_scale(self, min_scale: u32) -> String {
        let scale = self.scale.max(min_scale);
        self.rescale_units(scale)
            .map_or(self, |units| Self { units, scale })
            .to_string()
    }

    pub fn get_scale(self) -> u32 {
        self.scale
    }

    /// Returns the units at `scale`, which must be at least this number's.
    #[inline]
    fn rescale_units(self, scale: u32) -> Option<i128> {
        if scale == self.scale {
            Some(self.units)
        } else {
            self.units
                .checked_mul(10_i128.checked_pow(scale - self.scale)?)
        }
    }
}

impl PartialEq for FixedPoint {
    fn eq(&self, other: &Self) -> bool {
        let scale = self.scale.max(other.scale);
        self.rescale_units(scale) == other.rescale_units(scale)
    }
}

impl fmt::Display for FixedPoint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let scale = self.scale as usize;
        let digits = format!("{:0width$}", self.units.unsigned_abs(), width = scale + 1);
        let (integer, fraction) = digits.split_at(digits.len() - scale);
        let sign = if self.is_negative() { "-" } else { "" };
        let point = if scale > 0 { "." } else { "" };
        write!(formatter, "{sign}{integer}{point}{fraction}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn add_checked_is_exact_or_fails() {
        let parse_number = |text: &str| {
            FixedPoint::parse_plain(text.as_bytes(), &NumberFormat::default()).unwrap()
        };
        let format_sum = |left, right| {
            parse_number(left)
                .add_checked(parse_number(right))
                .unwrap()
                .to_string()
        };
        assert_eq!(format_sum("0.1", "0.20"), "0.30");
        assert_eq!(format_sum("9007199254740992", "1"), "9007199254740993");
        assert_eq!(format_sum("-0.005", "0"), "-0.005");
        assert_eq!(
            FixedPoint::new(i128::MAX, 0)
                .unwrap()
                .add_checked(parse_number("0.1")),
            None
        );
    }
}
