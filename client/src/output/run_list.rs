//! The list of fixes that `belay audit` prints without an argument.

use belay_proto::fix::RunEntry;

use super::{fix_report::format_table, style::Styler};

pub fn format_run_list(runs: &[RunEntry], styler: Styler) -> String {
    if runs.is_empty() {
        return "No fix is recorded.\n".into();
    }
    let rows = runs.iter().map(|run| {
        [
            run.run_id.clone(),
            run.change.to_string(),
            format!("{:.0}", run.timestamp),
            run.author.clone(),
            run.path.to_string(),
            run.rolled_back_by
                .map_or_default(|change| format!("by change {change}")),
        ]
    });
    format_table(
        "Fixes",
        ["run", "change", "time", "author", "file", "reverted"],
        rows,
        runs.len() as u64,
        styler,
    )
}
