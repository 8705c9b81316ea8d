//! Locates the columns that give an amount its side and its currency.

use belay_proto::fix::Operation;

use crate::{
    fixer::RowEdits,
    layout::{Layout, normalize_name},
    records::Record,
    rules::{Column, RuleSet, trim_value},
};

// Column indexes in a DATEV booking batch.
const AMOUNT_INDEX: usize = 0;
const SIDE_INDEX: usize = 1;
const CURRENCY_INDEX: usize = 2;
const BASE_AMOUNT_INDEX: usize = 4;
const BASE_CURRENCY_INDEX: usize = 5;
const DISCOUNT_INDEX: usize = 12;
const REVERSAL_INDEX: usize = 117;
// Field indexes in the first line of a DATEV file.
const HEADER_CATEGORY_INDEX: usize = 2;
const HEADER_CURRENCY_INDEX: usize = 21;

/// The spellings of debit and credit by which a schema's `enum` identifies the side column.
const SIDE_SPELLINGS: [[&str; 2]; 5] = [
    ["S", "H"],
    ["Soll", "Haben"],
    ["D", "C"],
    ["DR", "CR"],
    ["debit", "credit"],
];
const CURRENCY_COLUMN_NAMES: [&str; 4] = ["currency", "währung", "waehrung", "wkz"];

#[derive(Default)]
pub struct BookingColumns<'a> {
    pub sided_amount: Option<SidedAmount<'a>>,
    pub currency_index: Option<usize>,
    /// The currency of a DATEV booking that names none. `None` for any other file.
    pub default_currency: Option<String>,
}

/// An unsigned amount column, and the column that gives its direction.
#[derive(Clone)]
pub struct SidedAmount<'a> {
    pub amount: &'a Column,
    pub side: &'a Column,
    /// The values of `side` for debit and for credit.
    pub side_values: [&'a str; 2],
    /// Other amounts that take their direction from `side`.
    pub dependent_amounts: Vec<&'a Column>,
    /// The column of a flag that negates the booking.
    pub reversal_index: Option<usize>,
}

impl<'a> BookingColumns<'a> {
    pub fn find_columns(layout: &Layout, rules: &'a RuleSet) -> Self {
        let get_header_field =
            |index: usize| Some(layout.datev_header.as_ref()?.fields.get(index)?.trim());
        if get_header_field(HEADER_CATEGORY_INDEX) != Some("21") || rules.datev_columns.is_empty() {
            return Self {
                sided_amount: find_schema_amount(&rules.columns),
                currency_index: layout.column_names.iter().position(|name| {
                    CURRENCY_COLUMN_NAMES
                        .iter()
                        .any(|known| normalize_name(known) == normalize_name(name))
                }),
                default_currency: None,
            };
        }

        let find_column = |index| rules.columns.iter().find(|column| column.index == index);
        let header_currency =
            get_header_field(HEADER_CURRENCY_INDEX).filter(|code| !code.is_empty());
        Self {
            sided_amount: find_column(AMOUNT_INDEX).zip(find_column(SIDE_INDEX)).map(
                |(amount, side)| SidedAmount {
                    amount,
                    side,
                    side_values: SIDE_SPELLINGS[0],
                    dependent_amounts: [BASE_AMOUNT_INDEX, DISCOUNT_INDEX]
                        .into_iter()
                        .filter_map(find_column)
                        .collect(),
                    reversal_index: Some(REVERSAL_INDEX),
                },
            ),
            currency_index: Some(CURRENCY_INDEX),
            default_currency: Some(header_currency.unwrap_or("EUR").to_ascii_uppercase()),
        }
    }

    /// Returns the currency of the amount at `column_index` in `record`, if the file states one.
    pub fn read_currency(
        &self,
        record: &Record,
        edits: &RowEdits,
        column_index: usize,
    ) -> Option<String> {
        let is_base_amount = self.default_currency.is_some() && column_index == BASE_AMOUNT_INDEX;
        let index = if is_base_amount {
            BASE_CURRENCY_INDEX
        } else {
            self.currency_index?
        };
        match trim_value(&edits.get_current_value(record, index)) {
            "" => self.default_currency.clone(),
            currency => Some(currency.into()),
        }
    }
}

/// Returns the only column that lists `switch_side`, with the only column whose values are two sides.
fn find_schema_amount(columns: &[Column]) -> Option<SidedAmount<'_>> {
    let amounts: Vec<_> = columns
        .iter()
        .filter(|column| column.fixes.contains(&Operation::SwitchSide))
        .collect();
    let sides: Vec<_> = columns
        .iter()
        .filter(|column| column.allowed_values.len() == 2)
        .filter_map(|column| {
            let find_value = |spelling: &str| {
                column
                    .allowed_values
                    .iter()
                    .map(String::as_str)
                    .find(|value| value.eq_ignore_ascii_case(spelling))
            };
            SIDE_SPELLINGS.iter().find_map(|[debit, credit]| {
                Some((column, [find_value(debit)?, find_value(credit)?]))
            })
        })
        .collect();
    let (&[amount], &[(side, side_values)]) = (&amounts[..], &sides[..]) else {
        return None;
    };
    Some(SidedAmount {
        amount,
        side,
        side_values,
        dependent_amounts: Vec::new(),
        reversal_index: None,
    })
}
