//! Exact decimal numbers for comparisons. An `f64` cannot distinguish 17-digit identifiers.

use std::cmp::Ordering;

/// The number `sign * 0.digits * 10^exponent`.
///
/// `digits` has no leading or trailing zeros, so equal numbers have equal representations.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Decimal {
    /// -1, 0 or 1.
    sign: i8,
    exponent: i64,
    digits: String,
}

impl Decimal {
    /// Returns negative infinity for a `sign` of -1, and positive infinity for 1.
    pub fn new_infinity(sign: i8) -> Self {
        Self {
            sign,
            exponent: i64::MAX,
            digits: "1".into(),
        }
    }

    /// Parses a number with an optional sign, decimal point and exponent, such as `-1.5e3`.
    pub fn parse(text: &str) -> Option<Self> {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let exponent: i32 = exponent.parse().ok()?;
        let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all_digits = [integer, fraction].concat();
        if all_digits.is_empty() || !all_digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }

        let digits = all_digits.trim_matches('0');
        if digits.is_empty() {
            return Some(Self::default());
        }
        let point_shift = all_digits.trim_start_matches('0').len() as i64 - fraction.len() as i64;
        Some(Self {
            sign,
            exponent: i64::from(exponent) + point_shift,
            digits: digits.into(),
        })
    }

    /// Returns `(units, scale)` such that the number is `units / 10^scale`, if both are in range.
    pub fn convert_to_units(&self) -> Option<(i128, u32)> {
        if self.sign == 0 {
            return Some((0, 0));
        }
        let units = self.digits.parse::<i128>().ok()? * i128::from(self.sign);
        let scale = (self.digits.len() as i64).checked_sub(self.exponent)?;
        let shift = u32::try_from(scale.unsigned_abs()).ok()?;
        if scale >= 0 {
            Some((units, shift))
        } else {
            Some((units.checked_mul(10_i128.checked_pow(shift)?)?, 0))
        }
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let by_magnitude = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        let within_sign = if self.sign < 0 {
            by_magnitude.reverse()
        } else {
            by_magnitude
        };
        Some(self.sign.cmp(&other.sign).then(within_sign))
    }
}
