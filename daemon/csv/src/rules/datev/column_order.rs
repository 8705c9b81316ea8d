//! Verifies that a DATEV file has its columns at the positions that the rules assume.

use belay_proto::fix::RuleViolation;

use super::category::Category;
use crate::{
    layout::{Layout, is_numeric, normalize_name},
    rules::Column,
};

/// Returns a violation if the column names are missing, too few, or out of order.
pub fn check_column_order(
    category: &Category,
    columns: &[Column],
    layout: &Layout,
) -> Option<RuleViolation> {
    let column_count = layout.column_names.len();
    let mut value = String::new();
    let problem =
        if let Some((index, standard_index)) = find_misplaced_column(category, columns, layout) {
            value = layout.get_column_label(index);
            format!(
                "column {} must be {}, but has the name of column {}",
                index + 1,
                columns[index].name,
                standard_index + 1
            )
        } else if layout
            .column_names
            .first()
            .is_none_or(|name| is_numeric(name))
        {
            "the row of column names is missing".into()
        } else if column_count < category.min_column_count {
            format!("the file has only {column_count} of DATEV's columns")
        } else {
            return None;
        };

    Some(RuleViolation {
        row_no: layout.header_row,
        field: String::new(),
        value,
        rule_code: "header.columns".into(),
        reason: format!("{problem}, so the DATEV rules do not check or fix any row"),
    })
}

/// Finds the first column that has the name of another standard column, and returns its actual and
/// its standard index. Unknown names are accepted, since exporters spell them differently.
fn find_misplaced_column(
    category: &Category,
    columns: &[Column],
    layout: &Layout,
) -> Option<(usize, usize)> {
    let standard_names: Vec<String> = columns
        .iter()
        .map(|column| normalize_ascii_name(&column.name))
        .collect();
    layout
        .column_names
        .iter()
        .zip(&standard_names)
        .enumerate()
        .find_map(|(index, (name, expected))| {
            let name = normalize_ascii_name(name);
            // The standard names of a booking batch are prefixes of the exporters' names. In
            // master data, `Konto` is also a prefix of unrelated names.
            let matches_name = |standard_name: &String| {
                name == *standard_name
                    || (category.is_booking_batch() && name.starts_with(standard_name))
            };
            let standard_index = (0..standard_names.len())
                .filter(|candidate| matches_name(&standard_names[*candidate]))
                .max_by_key(|candidate| standard_names[*candidate].len())?;

            // The country-of-origin columns repeat earlier names with the suffix "Ursprung".
            let is_expected = expected.starts_with(&name)
                || (expected.ends_with("ursprung") && name.ends_with("ursprung"));
            (standard_index != index && !is_expected).then_some((index, standard_index))
        })
}

fn normalize_ascii_name(name: &str) -> String {
    normalize_name(name)
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .collect()
}
