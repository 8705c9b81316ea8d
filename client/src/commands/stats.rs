//! `belay stats`.

use std::{collections::BTreeMap, process::ExitCode};

use belay_proto::event::EditStatistics;
use clap::Args;
use serde::Serialize;

use crate::{
    Result,
    args::EventFilterArgs,
    daemon::send_request,
    output::{
        Output, prometheus::format_metrics, statistics::format_statistics, style::Styler,
        write_stdout,
    },
};

/// Show rejection, auto-revert and retry rates by author and day.
#[derive(Args)]
pub struct Stats {
    #[command(flatten)]
    filter: EventFilterArgs,
    /// Print the Prometheus text format.
    #[arg(long)]
    prometheus: bool,
}

#[derive(Serialize)]
struct StatsView<'a> {
    #[serde(flatten)]
    total: &'a EditStatistics,
    by_author: &'a BTreeMap<String, EditStatistics>,
    by_day: &'a BTreeMap<String, EditStatistics>,
}

impl Stats {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let response = send_request(self.filter.into_stats_request())?;

        if self.prometheus {
            write_stdout(format_metrics(&response));
        } else {
            let view = StatsView {
                total: &response.total,
                by_author: &response.by_author,
                by_day: &response.by_day,
            };
            output.print_response(&view, || format_statistics(&response, Styler::for_stdout()));
        }
        Ok(ExitCode::SUCCESS)
    }
}
