//! DATEV's rules that relate several fields of one row.

use std::borrow::Cow;

use crate::{layout::Layout, rules::number};

/// A rule that applies to the rows in which the column at `trigger_index` is not empty.
pub struct RowRule {
    pub trigger_index: usize,
    pub constraint: RowConstraint,
}

pub enum RowConstraint {
    /// The column at this index must not be empty.
    Requires(usize),
    /// A currency other than this base currency needs an exchange rate or a base amount, which are
    /// the next two columns.
    RequiresRate(String),
    /// The account must differ from the one at this index.
    DiffersFrom(usize),
    /// The postal code must have five digits if the country at this index is Germany.
    PostalCodeOf(usize),
    /// The identifier must not be in a spreadsheet's scientific notation.
    NoExponent,
}

impl RowRule {
    pub fn get_rule_code(&self) -> &'static str {
        match self.constraint {
            RowConstraint::Requires(_) => "pair",
            RowConstraint::RequiresRate(_) => "currency.rate",
            RowConstraint::DiffersFrom(_) => "account.distinct",
            RowConstraint::PostalCodeOf(_) => "address.postalCode",
            RowConstraint::NoExponent => "identifier.exponent",
        }
    }

    /// Returns the index of the offending column and the reason, if the row violates this rule.
    ///
    /// `get_value` returns the unquoted bytes of a column. Only ASCII bytes are interpreted.
    #[inline]
    pub fn find_violation<'a>(
        &self,
        get_value: impl Fn(usize) -> Cow<'a, [u8]>,
        layout: &Layout,
    ) -> Option<(usize, String)> {
        let index = self.trigger_index;
        let value = get_value(index);
        if value.is_empty() {
            return None;
        }

        let get_label = |index| layout.get_column_label(index);
        match self.constraint {
            RowConstraint::Requires(required_index) => get_value(required_index).is_empty().then(|| {
                (required_index, format!("a value is required because {} is set", get_label(index)))
            }),
            RowConstraint::RequiresRate(ref base_currency) => {
                let is_foreign = *value != *base_currency.as_bytes() && value.len() == 3 && value.iter().all(u8::is_ascii_uppercase);
                if is_foreign && has_lost_decimal_comma(&get_value(index + 1), &value) {
                    return Some((index + 1, format!(
                        "the rate is too high for {}: a spreadsheet may have read its comma as a thousands separator",
                        value.escape_ascii()
                    )));
                }
                (is_foreign && get_value(index + 1).is_empty() && get_value(index + 2).is_empty()).then(|| {
                    let reason = format!(
                        "the currency {} is not the base currency {base_currency}, so an exchange rate or {} is required",
                        value.escape_ascii(), get_label(index + 2)
                    );
                    (index + 1, reason)
                })
            }
            RowConstraint::DiffersFrom(other_index) => {
                (trim_leading_zeros(&value) == trim_leading_zeros(&get_value(other_index)))
                    .then(|| (index, format!("the account must differ from {}", get_label(other_index))))
            }
            RowConstraint::PostalCodeOf(country_index) => {
                let is_valid = value.len() == 5 && value.iter().all(u8::is_ascii_digit);
                (!is_valid && *get_value(country_index) == *b"DE").then(|| {
                    (index, "a postal code in DE must have 5 digits: a spreadsheet may have dropped a leading zero".into())
                })
            }
            RowConstraint::NoExponent => {
                (value.contains(&b'+') && str::from_utf8(&value).is_ok_and(|text| text.contains("E+") && number::is_scientific(text))).then(|| {
                    (index, "the value is in scientific notation: a spreadsheet may have dropped its last digits".into())
                })
            }
        }
    }
}

/// Returns whether `rate` is an integer of at least 1000 for a `currency` whose rates are far lower.
fn has_lost_decimal_comma(rate: &[u8], currency: &[u8]) -> bool {
    trim_leading_zeros(rate).len() > 3
        && rate.iter().all(u8::is_ascii_digit)
        && number::amount::CURRENCY_CODES
            .iter()
            .any(|code| code.as_bytes() == currency)
}

fn trim_leading_zeros(digits: &[u8]) -> &[u8] {
    &digits[digits.iter().take_while(|digit| **digit == b'0').count()..]
}
