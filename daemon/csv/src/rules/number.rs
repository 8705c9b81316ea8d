//! Validates numbers and converts them between notations.
//!
//! A conversion never rounds, and never changes a value with two interpretations, such as `1.000`.

pub mod amount;

use super::{ViolationKind, bounds::Bounds, decimal::Decimal};

/// Characters that can group thousands but are never a decimal separator.
const GROUP_SEPARATORS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
const AMBIGUOUS_REASON: &str =
    "the number is ambiguous: the separator may mark thousands or decimals";
const SIGN_REASON: &str = "the number must not have a sign";

/// The notation and range that a number column requires.
#[derive(Clone)]
pub struct NumberFormat {
    pub decimal_separator: char,
    pub group_separator: Option<char>,
    /// True for Table Schema numbers, which also allow `.5`, `5.`, `NaN` and `INF`. False for DATEV.
    pub allows_sign_and_exponent: bool,
    /// Whether text such as a currency symbol may surround the number.
    pub allows_affixes: bool,
    pub max_integer_digits: usize,
    pub min_fraction_digits: usize,
    pub max_fraction_digits: usize,
    pub rejects_zero: bool,
    pub bounds: Bounds<Decimal>,
}

/// Why a value cannot be converted to a [`NumberFormat`].
pub enum NormalizeError {
    Ambiguous,
    WouldRound,
    NotANumber,
}

/// One interpretation of a number's separators.
struct ParsedNumber<'a> {
    /// `""`, `"+"` or `"-"`.
    sign: &'a str,
    /// The integer digits without group separators.
    integer: String,
    fraction: &'a str,
}

impl Default for NumberFormat {
    fn default() -> Self {
        Self {
            decimal_separator: '.',
            group_separator: None,
            allows_sign_and_exponent: true,
            allows_affixes: false,
            max_integer_digits: usize::MAX,
            min_fraction_digits: 0,
            max_fraction_digits: usize::MAX,
            rejects_zero: false,
            bounds: Bounds::default(),
        }
    }
}

impl NumberFormat {
    /// Returns `Type` if `value` is not in this notation, and `Range` if it is out of range.
    pub fn find_violation(&self, value: &str) -> Option<ViolationKind> {
        let Some((integer, fraction)) = self.split_digits(self.strip_affixes(value).1) else {
            return self.check_special_value(value);
        };
        let is_forbidden_zero = self.rejects_zero
            && integer
                .bytes()
                .chain(fraction.bytes())
                .all(|digit| digit == b'0');
        let is_out_of_bounds = !self.bounds.is_empty()
            && self
                .parse_decimal(value)
                .is_some_and(|number| !self.bounds.contains_value(&number));
        (is_forbidden_zero || integer.len() > self.max_integer_digits || is_out_of_bounds)
            .then_some(ViolationKind::Range)
    }

    /// Returns the integer part and the fraction of `text`, or `None` if it is not in this notation.
    #[inline]
    fn split_digits<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let count_leading_digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
        let allows_fraction = self.max_fraction_digits > 0;

        let unsigned = text
            .strip_prefix(['-', '+'])
            .filter(|_| self.allows_sign_and_exponent)
            .unwrap_or(text);
        let integer_length = match self.group_separator {
            Some(separator) => unsigned
                .find(|character: char| !character.is_ascii_digit() && character != separator)
                .unwrap_or(unsigned.len()),
            None => count_leading_digits(unsigned),
        };
        let (integer, after_integer) = unsigned.split_at(integer_length);
        let after_separator = after_integer
            .strip_prefix([self.decimal_separator])
            .filter(|_| allows_fraction);
        let (fraction, suffix) = after_separator.map_or(("", after_integer), |text| {
            text.split_at(count_leading_digits(text))
        });

        let has_digits = if self.allows_sign_and_exponent {
            !integer.is_empty() || !fraction.is_empty()
        } else {
            !integer.is_empty() && after_separator != Some("")
        };
        let has_valid_suffix = suffix.is_empty()
            || (self.allows_sign_and_exponent
                && allows_fraction
                && suffix
                    .strip_prefix(['e', 'E'])
                    .is_some_and(|exponent| exponent.parse::<i32>().is_ok()));
        let has_valid_groups = self.group_separator.is_none_or(|separator| {
            !integer.contains(separator)
                || remove_grouping(integer, |character| character == separator).is_some()
        });
        let has_valid_fraction =
            (self.min_fraction_digits..=self.max_fraction_digits).contains(&fraction.len());
        (has_digits && has_valid_suffix && has_valid_groups && has_valid_fraction)
            .then_some((integer, fraction))
    }

    /// Validates a value that is not a finite number. Table Schema allows `NaN`, `INF` and `-INF`.
    #[cold]
    fn check_special_value(&self, value: &str) -> Option<ViolationKind> {
        if !self.allows_sign_and_exponent || self.max_fraction_digits == 0 {
            return Some(ViolationKind::Type);
        }
        let is_in_bounds = match value.to_ascii_lowercase().as_str() {
            "nan" => self.bounds.is_empty(),
            "inf" | "+inf" => self.bounds.contains_value(&Decimal::new_infinity(1)),
            "-inf" => self.bounds.contains_value(&Decimal::new_infinity(-1)),
            _ => return Some(ViolationKind::Type),
        };
        (!is_in_bounds).then_some(ViolationKind::Range)
    }

    /// Parses `value`, written in this notation, into an exact number.
    pub fn parse_decimal(&self, value: &str) -> Option<Decimal> {
        let (sign, digits) = self.strip_affixes(value);
        let ungrouped = digits
            .chars()
            .filter(|character| Some(*character) != self.group_separator);
        let text: String = sign
            .chars()
            .chain(ungrouped)
            .map(|character| {
                if character == self.decimal_separator {
                    '.'
                } else {
                    character
                }
            })
            .collect();
        Decimal::parse(&text)
    }

    /// Removes any allowed text around the number.
    ///
    /// Returns `"-"` if the removed prefix has a minus sign (otherwise `""`), and the remainder.
    #[inline]
    pub fn strip_affixes<'a>(&self, value: &'a str) -> (&'static str, &'a str) {
        if !self.allows_affixes {
            return ("", value);
        }

        let prefix = &value[..value
            .find(|character: char| character.is_ascii_digit())
            .unwrap_or(0)];
        let sign = if prefix.contains(['-', '−']) {
            "-"
        } else {
            ""
        };
        // The point is part of the number in `.5`, but not in `Fr.5`.
        let prefix = prefix
            .strip_suffix(['.', ',', self.decimal_separator])
            .filter(|text| !text.ends_with(char::is_alphabetic))
            .unwrap_or(prefix);
        let digits =
            value[prefix.len()..].trim_end_matches(|character: char| !character.is_ascii_digit());
        (sign, digits)
    }

    /// Converts `value` from any unambiguous notation to this one.
    pub fn normalize_number(&self, value: &str) -> Result<String, NormalizeError> {
        let interpretations = list_interpretations(value);
        let ParsedNumber {
            sign,
            integer,
            fraction,
        } = match &interpretations[..] {
            [] => return Err(NormalizeError::NotANumber),
            [number] => number,
            _ => return Err(NormalizeError::Ambiguous),
        };

        let (kept_digits, excess_digits) =
            fraction.split_at(fraction.len().min(self.max_fraction_digits));
        if excess_digits.bytes().any(|digit| digit != b'0') {
            return Err(NormalizeError::WouldRound);
        }

        let fraction = format!("{kept_digits:0<width$}", width = self.min_fraction_digits);
        let mut normalized = format!("{sign}{integer}");
        if !fraction.is_empty() {
            normalized.push(self.decimal_separator);
            normalized.push_str(&fraction);
        }
        match self.find_violation(&normalized) {
            Some(ViolationKind::Type) => Err(NormalizeError::NotANumber),
            _ => Ok(normalized),
        }
    }

    /// Returns the user-facing reason for a `Type` or `Range` violation.
    pub fn describe_violation(&self, kind: ViolationKind, value: &str) -> String {
        if kind == ViolationKind::Range {
            return if self.rejects_zero && !value.bytes().any(|byte| matches!(byte, b'1'..=b'9')) {
                "the number must not be zero".into()
            } else if self.allows_sign_and_exponent {
                self.bounds.to_string()
            } else {
                format!(
                    "the number may have at most {} digits before the comma",
                    self.max_integer_digits
                )
            };
        }

        let separator = self.decimal_separator;
        let notation = amount::split_amount(value);
        if let Some(notation) = &notation
            && notation.is_decorated
        {
            return match notation.currency {
                _ if list_interpretations(notation.digits).len() > 1 => AMBIGUOUS_REASON.into(),
                Some(currency) => format!("the number must not have the currency `{currency}`"),
                None if self.allows_sign_and_exponent => {
                    "the sign must be a `-` directly before the number".into()
                }
                None => SIGN_REASON.into(),
            };
        }
        match self.normalize_number(value) {
            Err(NormalizeError::Ambiguous) => AMBIGUOUS_REASON.into(),
            _ if !self.allows_sign_and_exponent && value.trim().starts_with(['-', '+']) => {
                SIGN_REASON.into()
            }
            _ if self.max_fraction_digits == 0 => {
                "the value must be an integer with digits only".into()
            }
            Err(NormalizeError::WouldRound) => format!(
                "the number has more than {} decimals, and is never rounded",
                self.max_fraction_digits
            ),
            Err(NormalizeError::NotANumber) => "the value is not a number".into(),
            Ok(_) if self.min_fraction_digits == 0 => {
                format!("the decimal separator must be `{separator}`, with no other separators")
            }
            Ok(_) => format!(
                "the number must have `{separator}` and {} decimals, with no other separators",
                self.min_fraction_digits
            ),
        }
    }
}

impl ParsedNumber<'_> {
    fn has_same_value(&self, other: &ParsedNumber) -> bool {
        (self.sign == "-") == (other.sign == "-")
            && self.integer.trim_start_matches('0') == other.integer.trim_start_matches('0')
            && self.fraction.trim_end_matches('0') == other.fraction.trim_end_matches('0')
    }
}

/// Returns whether `old_value` is unambiguous and equals an interpretation of `new_value`.
pub fn is_same_number(old_value: &str, new_value: &str) -> bool {
    let [old_number] = &list_interpretations(old_value)[..] else {
        return false;
    };
    list_interpretations(new_value)
        .iter()
        .any(|number| number.has_same_value(old_number))
}

/// Returns the number of fraction digits in each interpretation of `value`.
pub fn list_fraction_lengths(value: &str) -> Vec<usize> {
    list_interpretations(value)
        .iter()
        .map(|number| number.fraction.len())
        .collect()
}

/// Parses `value` if it has exactly one interpretation.
pub fn parse_unambiguous(value: &str) -> Option<Decimal> {
    let [
        ParsedNumber {
            sign,
            integer,
            fraction,
        },
    ] = &list_interpretations(value)[..]
    else {
        return None;
    };
    Decimal::parse(&format!("{sign}{integer}.{fraction}"))
}

/// Removes symbols, spaces and a common currency code from around an amount.
pub fn strip_currency(value: &str) -> &str {
    let is_symbol = |character: char| {
        (!character.is_ascii_graphic() && !character.is_alphabetic())
            || "$%'=\"".contains(character)
    };
    let value = value.trim_matches(is_symbol);
    let without_code = amount::CURRENCY_CODES.iter().find_map(|code| {
        value
            .strip_prefix(code)
            .or_else(|| value.strip_suffix(code))
    });
    without_code.unwrap_or(value).trim_matches(is_symbol)
}

/// Returns whether `value` is a number in any supported notation without an exponent.
pub fn is_number(value: &str) -> bool {
    !list_interpretations(value).is_empty()
}

/// Returns whether `value` can be a number with a minus sign or a fraction.
pub fn has_sign_or_fraction(value: &str) -> bool {
    list_interpretations(value)
        .iter()
        .any(|number| number.sign == "-" || !number.fraction.is_empty())
}

/// Returns whether `value` is in scientific notation, such as `4E+12`, `1.23457e+11` or `1,5E3`.
pub fn is_scientific(value: &str) -> bool {
    value
        .trim()
        .split_once(['e', 'E'])
        .is_some_and(|(mantissa, exponent)| {
            exponent.parse::<i32>().is_ok() && !mantissa.ends_with(' ') && is_number(mantissa)
        })
}

pub fn is_separator(character: char) -> bool {
    matches!(character, '.' | ',') || GROUP_SEPARATORS.contains(&character)
}

/// Returns each valid interpretation of `value`: as a decimal fraction first, then as an integer.
/// `1.000` has both.
fn list_interpretations(value: &str) -> Vec<ParsedNumber<'_>> {
    let value = value.trim();
    let (sign, unsigned) = value.split_at(usize::from(value.starts_with(['-', '+'])));

    let as_fraction = unsigned.rfind(['.', ',']).and_then(|offset| {
        let decimal_separator = char::from(unsigned.as_bytes()[offset]);
        let integer = match &unsigned[..offset] {
            "" => "0".into(),
            grouped => remove_grouping(grouped, |character| {
                character != decimal_separator && is_separator(character)
            })?,
        };
        let fraction = &unsigned[offset + 1..];
        let is_valid = !fraction.is_empty() && fraction.bytes().all(|byte| byte.is_ascii_digit());
        is_valid.then_some(ParsedNumber {
            sign,
            integer,
            fraction,
        })
    });
    let as_integer = remove_grouping(unsigned, is_separator).map(|integer| ParsedNumber {
        sign,
        integer,
        fraction: "",
    });
    as_fraction.into_iter().chain(as_integer).collect()
}

/// Returns the digits of `text` if it has only digits, or groups of three with a single separator.
fn remove_grouping(text: &str, is_group_separator: impl Fn(char) -> bool) -> Option<String> {
    let Some(separator) = text.chars().find(|character| !character.is_ascii_digit()) else {
        return (!text.is_empty()).then(|| text.to_owned());
    };

    let groups: Vec<&str> = text.split(separator).collect();
    let has_valid_groups = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    let digits = groups.concat();
    let is_valid = is_group_separator(separator)
        && has_valid_groups
        && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_valid.then_some(digits)
}
