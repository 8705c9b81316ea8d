//! The top-level parser, and the arguments that several commands share.

pub mod cli;
pub mod confirmation;
pub mod path_filter;
pub mod revision;

use belay_proto::request::{RevisionSpec, StatsRequest};
use clap::Args;

/// The `--dry-run` flag.
#[derive(Args, Clone, Copy)]
pub struct DryRunArgs {
    /// Show what would change without changing anything.
    #[arg(id = "dry_run", long = "dry-run")]
    pub is_enabled: bool,
}

/// The time range and workspaces that `events` and `stats` cover.
#[derive(Args, Default)]
pub struct EventFilterArgs {
    /// Include only events after WHEN.
    #[arg(long, value_name = "WHEN", value_parser = revision::parse_revision)]
    pub since: Option<RevisionSpec>,
    /// Include all workspaces, not only the current one.
    #[arg(long)]
    pub all: bool,
}

impl EventFilterArgs {
    /// Builds the request for statistics, with days in the local time zone.
    pub fn into_stats_request(self) -> StatsRequest {
        StatsRequest {
            since: self.since,
            all_workspaces: self.all,
            utc_offset: jiff::ZonedDateTime::now().offset().seconds(),
        }
    }
}

/// Parses `10:40`, `10:`, `:40` or `10` as an inclusive range of 1-based line numbers.
pub fn parse_line_range(text: &str) -> Result<(usize, usize), String> {
    let (start, end) = text.split_once([':', '-', ',']).unwrap_or((text, text));
    let parse_bound = |bound: &str, default| {
        if bound.is_empty() {
            Some(default)
        } else {
            bound.trim().parse().ok()
        }
    };

    parse_bound(start, 1)
        .zip(parse_bound(end, usize::MAX))
        .filter(|(start, end)| (1..=*end).contains(start))
        .ok_or_else(|| "expected a range of 1-based lines, such as 10:40".into())
}
