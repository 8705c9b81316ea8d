//! Edit statistics in the Prometheus text format.
//!
//! All metrics are gauges, because they decrease when old events expire.

use belay_proto::event::{EditStatistics, StatsResponse};

use super::style::escape_line;

struct Gauge {
    name: &'static str,
    help: &'static str,
    get_value: fn(&EditStatistics) -> f64,
}

const GAUGES: [Gauge; 9] = [
    Gauge {
        name: "edits_applied",
        help: "Applied edits.",
        get_value: |stats| stats.applied as f64,
    },
    Gauge {
        name: "edits_rejected",
        help: "Rejected edits.",
        get_value: |stats| stats.rejected as f64,
    },
    Gauge {
        name: "rejection_rate",
        help: "Fraction of edits that were rejected.",
        get_value: |stats| stats.rejection_rate,
    },
    Gauge {
        name: "auto_reverts",
        help: "Edits reverted by a guard or a check.",
        get_value: |stats| stats.auto_reverts as f64,
    },
    Gauge {
        name: "retries",
        help: "Stale edits that were retried.",
        get_value: |stats| stats.retries as f64,
    },
    Gauge {
        name: "retries_succeeded",
        help: "Stale edits that were applied on retry.",
        get_value: |stats| stats.retries_succeeded as f64,
    },
    Gauge {
        name: "guards_observed",
        help: "Edits applied despite a guard violation.",
        get_value: |stats| stats.observed as f64,
    },
    Gauge {
        name: "edits_repaired",
        help: "Calls of agents' own edit tools whose input was corrected.",
        get_value: |stats| stats.repaired as f64,
    },
    Gauge {
        name: "damage_prevented",
        help: "Edits that were reverted, or whose damage was repaired.",
        get_value: |stats| stats.damage_prevented as f64,
    },
];

/// Formats one sample for each gauge and author.
pub fn format_metrics(response: &StatsResponse) -> String {
    let authors: Vec<_> = response
        .by_author
        .iter()
        .map(|(author, stats)| (escape_label(author), stats))
        .collect();
    let mut text = String::new();

    for Gauge {
        name,
        help,
        get_value,
    } in GAUGES
    {
        text += &format_header(name, help);
        for (author, stats) in &authors {
            text += &format!("belay_{name}{{author=\"{author}\"}} {}\n", get_value(stats));
        }
    }

    text += &format_header("rejections", "Rejected edits by error code.");
    for (author, stats) in &authors {
        for (code, count) in &stats.rejections {
            text += &format!("belay_rejections{{author=\"{author}\",code=\"{code}\"}} {count}\n");
        }
    }
    text
}

fn format_header(name: &str, help: &str) -> String {
    format!("# HELP belay_{name} {help}\n# TYPE belay_{name} gauge\n")
}

fn escape_label(value: &str) -> String {
    escape_line(value).replace('\\', r"\\").replace('"', "\\\"")
}
