//! Separates an amount's digits from its currency and from the notation of its sign.

use super::{NumberFormat, list_interpretations};
use crate::rules::column::trim_value;

/// The recognized currencies. Each has a rate far below 1000 per euro, which the DATEV rules rely on.
pub const CURRENCY_CODES: [&str; 24] = [
    "EUR", "USD", "GBP", "CHF", "JPY", "PLN", "CZK", "AUD", "BGN", "BRL", "CAD", "CNY", "DKK",
    "HKD", "HUF", "INR", "MXN", "NOK", "NZD", "RON", "SEK", "SGD", "TRY", "ZAR",
];
/// Each currency sign with the codes that it can stand for.
const CURRENCY_SIGNS: [(&str, &[&str]); 12] = [
    ("€", &["EUR"]),
    ("Euro", &["EUR"]),
    ("US$", &["USD"]),
    ("R$", &["BRL"]),
    ("$", &["USD", "AUD", "CAD", "HKD", "MXN", "NZD", "SGD"]),
    ("£", &["GBP"]),
    ("¥", &["JPY", "CNY"]),
    ("₹", &["INR"]),
    ("Fr.", &["CHF"]),
    ("zł", &["PLN"]),
    ("Kč", &["CZK"]),
    ("kr", &["DKK", "NOK", "SEK"]),
];
const MINUS_SIGNS: [char; 3] = ['-', '−', '–'];

/// The parts of an amount such as `(1.234,50 €)`.
pub struct AmountNotation<'a> {
    pub is_negative: bool,
    /// The unsigned number with its separators.
    pub digits: &'a str,
    /// The currency's sign or code.
    pub currency: Option<&'static str>,
    /// Whether the value has more than the digits and a leading `-` or `+`.
    pub is_decorated: bool,
}

impl AmountNotation<'_> {
    /// Returns whether the amount has no currency, or one that can mean `currency`, a code or a sign.
    pub fn matches_currency(&self, currency: &str) -> bool {
        let is_sign_of = |sign: &str, code: &str| {
            CURRENCY_SIGNS.iter().any(|(known_sign, codes)| {
                *known_sign == sign
                    && codes
                        .iter()
                        .any(|known_code| known_code.eq_ignore_ascii_case(code))
            })
        };
        self.currency.is_none_or(|own| {
            own.eq_ignore_ascii_case(currency)
                || is_sign_of(own, currency)
                || is_sign_of(currency, own)
        })
    }

    /// Returns the digits, after a `-` if the amount is negative.
    pub fn format_signed(&self) -> String {
        [if self.is_negative { "-" } else { "" }, self.digits].concat()
    }
}

/// Splits `value`, or returns `None` unless it is a number with at most one sign and one currency.
pub fn split_amount(value: &str) -> Option<AmountNotation<'_>> {
    let value = trim_value(value);
    let mut digits = value;
    let mut sign = None;
    let mut currency = None;
    loop {
        let strip_negation = || {
            digits
                .strip_prefix(MINUS_SIGNS)
                .or_else(|| digits.strip_suffix(MINUS_SIGNS))
                .or_else(|| digits.strip_prefix('(')?.strip_suffix(')'))
        };
        let mut currencies = CURRENCY_CODES
            .into_iter()
            .chain(CURRENCY_SIGNS.map(|(sign, _)| sign));
        let remainder = if sign.is_none()
            && let Some(remainder) = strip_negation()
        {
            sign = Some('-');
            remainder
        } else if sign.is_none()
            && let Some(remainder) = digits
                .strip_prefix('+')
                .or_else(|| digits.strip_suffix('+'))
        {
            sign = Some('+');
            remainder
        } else if currency.is_none()
            && let Some((name, remainder)) = currencies.find_map(|name| {
                Some((
                    name,
                    digits
                        .strip_prefix(name)
                        .or_else(|| digits.strip_suffix(name))?,
                ))
            })
        {
            currency = Some(name);
            remainder
        } else {
            break;
        };
        digits = remainder.trim();
    }

    // `5,-` means five, and is rejected here since `5,` is not a number.
    let is_number = !digits.starts_with(['-', '+']) && !list_interpretations(digits).is_empty();
    is_number.then(|| AmountNotation {
        is_negative: sign == Some('-'),
        digits,
        currency,
        is_decorated: value.strip_prefix(['-', '+']).unwrap_or(value) != digits,
    })
}

/// Removes the currency and a plus sign from `value`, and writes a negative sign as a leading `-`.
///
/// Returns `None` if the currency contradicts `expected_currency`, or if the digits are ambiguous:
/// without its currency, `1.000 €` would be a valid fraction in a column with decimal points.
pub fn normalize_amount(
    value: &str,
    format: &NumberFormat,
    expected_currency: Option<&str>,
) -> Option<String> {
    let notation = split_amount(value)?;
    let has_forbidden_plus = !format.allows_sign_and_exponent && value.contains('+');
    let is_unambiguous = list_interpretations(notation.digits).len() == 1
        || has_declared_grouping(notation.digits, format);
    let matches_currency =
        expected_currency.is_none_or(|currency| notation.matches_currency(currency));
    ((notation.is_decorated || has_forbidden_plus) && is_unambiguous && matches_currency)
        .then(|| notation.format_signed())
}

/// Returns whether `digits` have the group separator of `format`, which decides how `1.000` is read.
pub fn has_declared_grouping(digits: &str, format: &NumberFormat) -> bool {
    format
        .group_separator
        .is_some_and(|separator| digits.contains(separator))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalize_amount_accepts_one_sign_and_one_matching_currency() {
        let normalize_value =
            |value| normalize_amount(value, &NumberFormat::default(), Some("EUR"));
        for value in [
            "5,00-",
            "(5,00)",
            "−5,00",
            "-5,00 €",
            "€ -5,00",
            "(EUR 5,00)",
            "5,00- €",
            "- 5,00",
        ] {
            assert_eq!(normalize_value(value).as_deref(), Some("-5,00"), "{value}");
        }
        for value in [
            "(-5)",
            "-5-",
            "5,-",
            "5,- €",
            "$5",
            "5 USD",
            "€5€",
            "5 kg",
            "5%",
            "1.000 €",
            "(5",
            "€",
        ] {
            assert_eq!(normalize_value(value), None, "{value}");
        }
    }
}
