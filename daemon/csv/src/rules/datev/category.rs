//! The DATEV data categories that have built-in rules.

use super::{
    bookings::BOOKING_COLUMNS,
    columns::ColumnSpec,
    master_data::{ACCOUNT_LABEL_COLUMNS, BUSINESS_PARTNER_COLUMNS},
};

pub struct Category {
    /// The value of header field 3.
    pub number: &'static str,
    /// The accepted values of header field 4.
    pub format_names: &'static [&'static str],
    /// Each format version in ascending order, with its column count.
    pub column_counts: &'static [(&'static str, usize)],
    /// The fewest columns with which the rules still apply.
    pub min_column_count: usize,
    pub column_specs: &'static [ColumnSpec],
}

const BOOKING_BATCH_NUMBER: &str = "21";

pub const CATEGORIES: [Category; 3] = [
    Category {
        number: "16",
        format_names: &["Debitoren/Kreditoren", "Debitoren-/Kreditoren"],
        column_counts: &[("4", 243), ("5", 254)],
        min_column_count: 7,
        column_specs: BUSINESS_PARTNER_COLUMNS,
    },
    Category {
        number: "20",
        format_names: &["Kontenbeschriftungen", "Sachkontenbeschriftungen"],
        column_counts: &[("2", 3), ("3", 4)],
        min_column_count: 2,
        column_specs: ACCOUNT_LABEL_COLUMNS,
    },
    Category {
        number: BOOKING_BATCH_NUMBER,
        format_names: &["Buchungsstapel"],
        column_counts: &[
            ("7", 116),
            ("8", 117),
            ("9", 120),
            ("10", 121),
            ("11", 122),
            ("12", 124),
            ("13", 125),
        ],
        min_column_count: 14,
        column_specs: BOOKING_COLUMNS,
    },
];

impl Category {
    pub fn find_by_number(number: &str) -> Option<&'static Self> {
        CATEGORIES.iter().find(|category| category.number == number)
    }

    pub fn is_booking_batch(&self) -> bool {
        self.number == BOOKING_BATCH_NUMBER
    }

    pub fn find_column_count(&self, format_version: &str) -> Option<usize> {
        self.column_counts
            .iter()
            .find(|(version, _)| *version == format_version)
            .map(|(_, count)| *count)
    }

    /// Returns the range of format versions for messages, such as `7 to 13`.
    pub fn describe_versions(&self) -> String {
        let (first, _) = self.column_counts[0];
        let (last, _) = self.column_counts[self.column_counts.len() - 1];
        format!("{first} to {last}")
    }
}
