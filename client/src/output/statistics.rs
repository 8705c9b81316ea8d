//! Edit statistics as a table, for `belay stats` and the dashboard.

use belay_proto::event::{EditStatistics, StatsResponse};
use itertools::Itertools;

use super::style::{BOLD, Styler, escape_line, pad_to_width};

/// Formats the total, then one row for each author and each day.
pub fn format_statistics(response: &StatsResponse, styler: Styler) -> String {
    let StatsResponse {
        total,
        by_author,
        by_day,
    } = response;
    let heading = format!(
        "{:<16}{:>9}{:>10}{:>8}{:>14}{:>16}",
        "", "applied", "rejected", "rate", "auto-reverts", "retries applied"
    );
    let mut text = styler.apply_style(BOLD, &heading) + "\n" + &format_row("all", total);

    for group in [by_author, by_day]
        .into_iter()
        .filter(|group| !group.is_empty())
    {
        text += "\n";
        text.extend(group.iter().map(|(name, stats)| format_row(name, stats)));
    }

    if total.repaired + total.damage_prevented > 0 {
        text += &format!(
            "\nEdits repaired: {}\nDamage prevented: {}\n",
            total.repaired, total.damage_prevented
        );
    }
    if !total.rejections.is_empty() {
        let reasons = total
            .rejections
            .iter()
            .map(|(code, count)| format!("{code} {count}"))
            .join(", ");
        text += &format!("\nRejected for: {reasons}\n");
    }
    if total.observed > 0 {
        text += &format!("Applied despite a guard violation: {}\n", total.observed);
    }
    text
}

fn format_row(name: &str, stats: &EditStatistics) -> String {
    let EditStatistics {
        applied,
        rejected,
        auto_reverts,
        ..
    } = stats;
    let name = pad_to_width(&escape_line(name), 16);
    let rejection_percent = 100.0 * stats.rejection_rate;
    let retries = format!("{} of {}", stats.retries_succeeded, stats.retries);
    format!(
        "{name}{applied:>9}{rejected:>10}{rejection_percent:>7.1}%{auto_reverts:>14}{retries:>16}\n"
    )
}
