//! `belay events`.

use std::process::ExitCode;

use belay_proto::{event::Event, request::EventsRequest};
use clap::Args;

use crate::{
    Result,
    args::EventFilterArgs,
    daemon::{JournalSubscription, send_request},
    output::{
        Output,
        change::format_author,
        json::format_json_line,
        style::{
            ACCENT, DIM, ERROR, SUCCESS, Styler, escape_line, format_relative_time, pad_to_width,
        },
        write_stdout,
    },
};

/// List the outcomes of edits, oldest first.
///
/// With --json, each event is one object on its own line.
#[derive(Args)]
pub struct Events {
    /// List only the newest COUNT events [default: 50, or 10000 with --json]
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
    /// List only refused and reverted edits.
    #[arg(long)]
    failed: bool,
    /// Keep running and print new events as they occur.
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    filter: EventFilterArgs,
}

impl Events {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let limit = self
            .limit
            .unwrap_or(if output.is_json { 10_000 } else { 50 });
        let mut query = EventsRequest {
            limit,
            failed: self.failed,
            since: self.filter.since,
            after: 0,
            all_workspaces: self.filter.all,
        };

        // Subscribe before the query, so that no event in between is missed.
        let subscription = self
            .follow
            .then(|| JournalSubscription::open(".".as_ref()))
            .transpose()?;
        let events = send_request(query.clone())?.events;
        print_events(&events, output);

        if let Some(mut subscription) = subscription {
            query.after = events
                .last()
                .map_or(0, |event| event.id)
                .max(subscription.get_position());
            loop {
                print_events(&subscription.wait_for_events(&mut query)?, output);
            }
        }
        if events.is_empty() && !output.is_json {
            write_stdout("No events.\n");
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_events(events: &[Event], output: Output) {
    let styler = Styler::for_stdout();
    let lines = events.iter().map(|event| {
        if output.is_json {
            format_json_line(event)
        } else {
            format_event(event, styler)
        }
    });
    write_stdout(lines.collect::<String>());
}

fn format_event(event: &Event, styler: Styler) -> String {
    let kind_style = if event.error_code.is_some() {
        ERROR
    } else {
        SUCCESS
    };
    let mut columns = vec![
        styler.apply_style(DIM, &format!("{:>8}", format_relative_time(event.time))),
        styler.apply_style(ACCENT, &pad_to_width(&format_author(&event.author), 8)),
        styler.apply_style(kind_style, &format!("{:<18}", event.event.to_string())),
    ];

    if let Some(path) = &event.path {
        let line_suffix = event
            .line
            .map(|line| format!(":{line}"))
            .unwrap_or_default();
        columns.push(escape_line(&format!("{path}{line_suffix}")).into());
    }
    if let Some(summary) = event.diff_summary {
        columns.push(styler.apply_style(DIM, &format!("+{} -{}", summary.added, summary.removed)));
    }
    columns.extend(event.error_code.map(|code| code.to_string()));
    columns.extend(
        event
            .change
            .map(|change| styler.apply_style(DIM, &format!("change {change}"))),
    );
    columns.join("  ") + "\n"
}
