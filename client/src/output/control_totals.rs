//! The control totals of a CSV fix as text.

use belay_proto::fix::{BeforeAfter, ControlSum, ControlTotals, Side};

/// Returns the label, the value before and the value after of each total. Without a sum, an
/// unreadable amount or a deleted row, there is nothing to list beyond the summary's row count.
pub fn list_total_rows(totals: &ControlTotals) -> Vec<[String; 3]> {
    let has_unreadable_amounts = totals.unreadable_amounts != BeforeAfter::default();
    if totals.sums.is_empty() && !has_unreadable_amounts && totals.rows.before == totals.rows.after
    {
        return Vec::new();
    }

    let build_count_row = |label: &str, count: BeforeAfter<u64>| {
        [
            label.into(),
            count.before.to_string(),
            count.after.to_string(),
        ]
    };
    let mut rows = vec![build_count_row("rows", totals.rows)];
    rows.extend(
        totals
            .sums
            .iter()
            .map(|sum| [format_sum_label(sum), sum.before.clone(), sum.after.clone()]),
    );
    if has_unreadable_amounts {
        rows.push(build_count_row(
            "unreadable amounts, in no sum",
            totals.unreadable_amounts,
        ));
    }
    rows
}

fn format_sum_label(sum: &ControlSum) -> String {
    let kind = match sum.side {
        Some(Side::Debit) => "debit",
        Some(Side::Credit) => "credit",
        None => "sum",
    };
    match &sum.currency {
        Some(currency) => format!("{kind} in {currency}"),
        None => format!("{kind} of {}", sum.field),
    }
}
