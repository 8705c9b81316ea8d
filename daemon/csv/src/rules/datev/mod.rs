//! Built-in rules for DATEV files: booking batches, debtors and creditors, and account labels.
//!
//! Exporters spell the column names differently, so columns are identified by position.

mod bookings;
mod category;
mod column_order;
mod columns;
pub mod file_format;
mod header;
mod master_data;
mod row_rules;

use self::{
    category::{CATEGORIES, Category},
    header::DatevHeader,
};
pub use self::{header::HeaderViolation, row_rules::RowRule};
use super::RuleSet;
use crate::layout::{Layout, SampleRow};

const MAX_BOOKINGS_PER_FILE: u64 = 99_999;

/// Builds the rules for the DATEV file whose metadata is in `header_row`.
///
/// No column is checked if the category has no rules, or if its columns are out of order.
pub fn build_rules(header_row: &SampleRow, layout: &Layout) -> RuleSet {
    let header = DatevHeader(header_row);
    let mut rules = RuleSet {
        name: format!(
            "DATEV {} {}",
            header.get_field(header::FORMAT_NAME),
            header.get_field(header::FORMAT_VERSION)
        ),
        ..RuleSet::default()
    };

    if header_row.row_number > 1 {
        rules.warnings.push(format!(
            "DATEV requires {} in the first line; delete the lines above row {}",
            header.get_field(header::MARKER),
            header_row.row_number
        ));
    }
    let category_number = header.get_field(header::CATEGORY);
    let Some(category) = Category::find_by_number(category_number) else {
        let known_categories = CATEGORIES
            .map(|category| format!("{} ({})", category.number, category.format_names[0]));
        rules.warnings.push(format!(
            "DATEV category {category_number} has no built-in rules; they exist for {}",
            known_categories.join(", ")
        ));
        return rules;
    };

    rules.header_violations = header.list_violations(category);
    rules
        .warnings
        .extend(header.list_warnings(category, layout));

    let (columns, mut row_rules) = columns::build_columns(category.column_specs, &header);
    if let Some(violation) = column_order::check_column_order(category, &columns, layout) {
        rules.header_violations.push(HeaderViolation {
            violation,
            fix: None,
        });
        return rules;
    }

    let column_count = layout.column_names.len();
    row_rules.retain(|rule| rule.trigger_index < column_count);
    rules.columns = columns.iter().take(column_count).cloned().collect();
    rules.datev_columns = columns;
    rules.row_rules = row_rules;
    rules.max_row_count = category.is_booking_batch().then_some(MAX_BOOKINGS_PER_FILE);
    rules
}
