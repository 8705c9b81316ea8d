//! Converts the column tables of the DATEV categories into column rules and row rules.

use belay_proto::fix::Operation::{
    self, NormalizeAmount, NormalizeDate, NormalizeDecimal, NormalizeInteger, SanitizeChars,
    SwitchSide, Trim, Truncate, Upper,
};

use self::{ColumnSpec::*, Flag::*, ValueType::*};
use super::{
    header::DatevHeader,
    row_rules::{RowConstraint, RowRule},
};
use crate::rules::{
    Column, ColumnType, bounds::Bounds, date::DateFormat, number::NumberFormat, pattern::Pattern,
};

const TEXT_FIXES: &[Operation] = &[Trim, SanitizeChars, Truncate];
const CODE_FIXES: &[Operation] = &[Trim, Upper];
const INTEGER_FIXES: &[Operation] = &[Trim, NormalizeInteger];
const DECIMAL_FIXES: &[Operation] = &[Trim, NormalizeDecimal];
const MONEY_FIXES: &[Operation] = &[Trim, NormalizeAmount, NormalizeDecimal];
const DATE_FIXES: &[Operation] = &[Trim, NormalizeDate];

pub const BOOLEAN: ValueType = NumberChoice(&["0", "1"]);

#[derive(Clone, Copy)]
pub enum ValueType {
    /// Free text, with its maximum length in characters.
    Text(usize),
    /// An identifier or key, with its maximum length. It is only trimmed.
    Key(usize),
    /// A quoted key of digits, with their maximum count.
    Digits(usize),
    /// An ISO 4217 code.
    Currency,
    /// A country code of two letters.
    Country,
    /// A document number, with its maximum length.
    DocumentNumber(usize),
    /// A quoted key, with its allowed values.
    TextChoice(&'static [&'static str]),
    /// An unquoted key, with its allowed values.
    NumberChoice(&'static [&'static str]),
    /// An unsigned integer, with its maximum digit count.
    Integer(usize),
    /// An unsigned number, with the maximum digit counts before and after the comma.
    Decimal(usize, usize),
    /// Like `Decimal`, but points may group its thousands.
    Grouped(usize, usize),
    /// An amount with exactly two decimals, with the maximum digit count before the comma.
    Money(usize),
    /// An account number, whose maximum length depends on the header.
    Account,
    /// The account of a debtor or creditor, whose exact length depends on the header.
    PersonalAccount,
    /// `DDMMYYYY`.
    Date,
    /// `DDMM`, within the period that the header declares.
    DocumentDate,
}

/// A further rule for a column. A parameter is a 1-based column number, as in DATEV's documentation.
#[derive(Clone, Copy, PartialEq)]
pub enum Flag {
    Required,
    NonZero,
    /// Distinct values must remain distinct after a fix.
    Identifier,
    /// A negative amount is fixed by switching debit and credit.
    SwitchesSide,
    /// If this column is set, the given column must be set.
    Requires(usize),
    RequiresNext,
    RequiresPrevious,
    /// See [`RowConstraint::RequiresRate`].
    RequiresRate,
    DiffersFrom(usize),
    PostalCodeOf(usize),
}

pub enum ColumnSpec {
    /// One column: its name, type and flags.
    Single(&'static str, ValueType, &'static [Flag]),
    /// Columns that repeat for each number from the first to the last, which is appended to their names.
    Numbered(usize, usize, &'static [ColumnSpec]),
}

/// Returns the rules for the columns of `specs`, and their row rules sorted by trigger index.
pub fn build_columns(specs: &[ColumnSpec], header: &DatevHeader) -> (Vec<Column>, Vec<RowRule>) {
    let mut factory = ColumnFactory::new(header);
    factory.add_columns(specs, "");
    (factory.columns, factory.row_rules)
}

/// Accumulates the rules for each [`ColumnSpec`], compiling each pattern only once.
struct ColumnFactory<'a> {
    header: &'a DatevHeader<'a>,
    text_pattern: Pattern,
    code_pattern: Pattern,
    digits_pattern: Pattern,
    document_number_pattern: Pattern,
    columns: Vec<Column>,
    row_rules: Vec<RowRule>,
}

impl<'a> ColumnFactory<'a> {
    fn new(header: &'a DatevHeader) -> Self {
        let compile_pattern = |source| Pattern::new(source).expect("built-in patterns are valid");
        Self {
            header,
            text_pattern: compile_pattern(r"\P{Cc}+"),
            code_pattern: compile_pattern("[A-Z]+"),
            digits_pattern: compile_pattern("[0-9]+"),
            document_number_pattern: compile_pattern(r"[A-Za-z0-9_$&%*+\-/]+"),
            columns: Vec::new(),
            row_rules: Vec::new(),
        }
    }

    fn add_columns(&mut self, specs: &[ColumnSpec], name_suffix: &str) {
        for spec in specs {
            match *spec {
                Single(name, value_type, flags) => {
                    let index = self.columns.len();
                    self.add_row_rules(index, value_type, flags);
                    self.columns.push(Column {
                        name: format!("{name}{name_suffix}"),
                        index,
                        is_required: flags.contains(&Required),
                        is_identifier: flags.contains(&Identifier),
                        ..self.build_column(value_type, flags)
                    });
                }
                Numbered(first, last, repeated_specs) => {
                    for number in first..=last {
                        self.add_columns(repeated_specs, &format!(" {number}"));
                    }
                }
            }
        }
    }

    fn add_row_rules(&mut self, trigger_index: usize, value_type: ValueType, flags: &[Flag]) {
        let constraints = flags.iter().filter_map(|flag| match *flag {
            Required | NonZero | Identifier | SwitchesSide => None,
            Requires(number) => Some(RowConstraint::Requires(number - 1)),
            RequiresNext => Some(RowConstraint::Requires(trigger_index + 1)),
            RequiresPrevious => Some(RowConstraint::Requires(trigger_index - 1)),
            RequiresRate => Some(RowConstraint::RequiresRate(
                self.header.get_base_currency().into(),
            )),
            DiffersFrom(number) => Some(RowConstraint::DiffersFrom(number - 1)),
            PostalCodeOf(number) => Some(RowConstraint::PostalCodeOf(number - 1)),
        });
        let is_identifier = matches!(value_type, Key(_) | DocumentNumber(_));
        self.row_rules.extend(
            constraints
                .chain(is_identifier.then_some(RowConstraint::NoExponent))
                .map(|constraint| RowRule {
                    trigger_index,
                    constraint,
                }),
        );
    }

    fn build_column(&self, value_type: ValueType, flags: &[Flag]) -> Column {
        let build_text = |max_chars, pattern: &Pattern, fixes: &[Operation]| Column {
            max_chars: Some(max_chars),
            pattern: Some(pattern.clone()),
            fixes: fixes.into(),
            ..Column::default()
        };
        let build_code = |char_count| Column {
            min_chars: char_count,
            ..build_text(char_count, &self.code_pattern, CODE_FIXES)
        };
        let build_format = |max_integer_digits, max_fraction_digits| NumberFormat {
            decimal_separator: ',',
            allows_sign_and_exponent: false,
            max_integer_digits,
            max_fraction_digits,
            rejects_zero: flags.contains(&NonZero),
            ..NumberFormat::default()
        };
        let build_number = |format, fixes: &[Operation]| Column {
            column_type: ColumnType::Number(format),
            fixes: fixes.into(),
            ..Column::default()
        };
        let build_integer = |max_digits| build_number(build_format(max_digits, 0), INTEGER_FIXES);
        let build_date = |format| Column {
            column_type: ColumnType::Date(format),
            fixes: DATE_FIXES.into(),
            ..Column::default()
        };
        let list_values = |values: &[&str]| values.iter().copied().map(String::from).collect();
        let account_digits = self.header.get_max_account_digits();

        match value_type {
            Text(max_chars) => build_text(max_chars, &self.text_pattern, TEXT_FIXES),
            Key(max_chars) => build_text(max_chars, &self.text_pattern, &[Trim]),
            Digits(max_chars) => build_text(max_chars, &self.digits_pattern, &[Trim]),
            Currency => build_code(3),
            Country => build_code(2),
            DocumentNumber(max_chars) => {
                build_text(max_chars, &self.document_number_pattern, TEXT_FIXES)
            }
            TextChoice(values) => Column {
                allowed_values: list_values(values),
                fixes: CODE_FIXES.into(),
                ..Column::default()
            },
            NumberChoice(values) => Column {
                allowed_values: list_values(values),
                ..build_integer(2)
            },
            Integer(max_digits) => build_integer(max_digits),
            Decimal(max_digits, max_decimals) => {
                build_number(build_format(max_digits, max_decimals), DECIMAL_FIXES)
            }
            Grouped(max_digits, max_decimals) => {
                // `max_integer_digits` includes the group separators.
                let format = build_format(max_digits + (max_digits - 1) / 3, max_decimals);
                build_number(
                    NumberFormat {
                        group_separator: Some('.'),
                        ..format
                    },
                    DECIMAL_FIXES,
                )
            }
            Money(max_digits) => {
                let mut column = build_number(
                    NumberFormat {
                        min_fraction_digits: 2,
                        ..build_format(max_digits, 2)
                    },
                    MONEY_FIXES,
                );
                column
                    .fixes
                    .extend(flags.contains(&SwitchesSide).then_some(SwitchSide));
                column
            }
            Account => build_integer(account_digits),
            PersonalAccount => Column {
                min_chars: self
                    .header
                    .get_account_length()
                    .map_or(0, |length| length + 1),
                ..build_integer(account_digits)
            },
            Date => build_date(DateFormat::new("%d%m%Y", "DDMMYYYY")),
            DocumentDate => build_date(self.build_document_date_format()),
        }
    }

    /// Builds the format of Belegdatum, which takes its year from the fiscal year.
    fn build_document_date_format(&self) -> DateFormat {
        let Some(fiscal_year) = self.header.get_fiscal_year() else {
            return DateFormat::new("%d%m", "DDMM");
        };
        let year_start = *fiscal_year.start();
        let mut format = DateFormat::new(
            "%d%m",
            &format!("DDMM in the fiscal year from {year_start}"),
        );
        format.year_start = year_start;

        if let Some(period) = self.header.get_period() {
            let (start, end) = period.into_inner();
            let descriptions = [
                format!("within the batch's period, between {start}"),
                end.to_string(),
            ];
            format.bounds = Bounds::from_range(start.into(), end.into(), descriptions);
        }
        format
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{layout::SampleRow, rules::datev::category::CATEGORIES};

    #[test]
    fn build_columns_assigns_standard_positions() {
        let expected_names: [&[(usize, &str)]; 3] = [
            &[
                (20, "Land"),
                (45, "IBAN 1"),
                (101, "Sprache"),
                (158, "Land (Rechnungsadresse)"),
                (245, "Status"),
            ],
            &[(3, "Sprach-ID")],
            &[
                (11, "Belegfeld 1"),
                (17, "Geschäftspartnerbank"),
                (37, "KOST1"),
                (88, "Stück"),
                (105, "SEPA-Mandatsreferenz"),
                (116, "Datum Steuerperiode"),
            ],
        ];
        for (category, names) in CATEGORIES.iter().zip(expected_names) {
            let (columns, row_rules) =
                build_columns(category.column_specs, &DatevHeader(&SampleRow::default()));
            assert_eq!(columns.len(), category.column_counts.last().unwrap().1);
            assert!(row_rules.is_sorted_by_key(|rule| rule.trigger_index));
            for (number, name) in names {
                assert_eq!(columns[number - 1].name, *name);
            }
        }
    }
}
