//! `belay watch` and `belay unwatch`.

use std::{path::PathBuf, process::ExitCode};

use belay_proto::{
    request::{UnwatchRequest, WatchRequest},
    response::WatchResponse,
};
use clap::Args;

use crate::{
    Result,
    daemon::{Connection, StreamEvent, send_request},
    output::{
        Output,
        progress::ProgressBar,
        protection::format_protection,
        style::{escape_line, format_bytes, format_count},
    },
};

/// Start recording every version of a directory's files.
#[derive(Args)]
pub struct Watch {
    /// The directory to watch.
    #[arg(value_name = "DIR", default_value = ".")]
    directory: PathBuf,
    /// Allow watching your home directory or one of its ancestors.
    #[arg(long)]
    force: bool,
}

impl Watch {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let request = WatchRequest {
            directory: self.directory.into(),
            force: self.force,
        };
        let mut progress_bar = ProgressBar::new();
        let response = Connection::open()?.send_streaming(request, |event| {
            if let StreamEvent::Progress {
                done_bytes,
                total_bytes,
            } = event
            {
                progress_bar.set_progress(done_bytes, total_bytes);
            }
        })?;
        drop(progress_bar);

        output.print_response(&response, || format_watch_summary(&response));
        Ok(ExitCode::SUCCESS)
    }
}

fn format_watch_summary(response: &WatchResponse) -> String {
    let mut text = format!(
        "Watching {}: {}, {}.\n",
        escape_line(&response.root.to_string()),
        format_count(response.files, "file"),
        format_bytes(response.bytes)
    );
    if response.protection.pending_files > 0 || response.protection.unprotected_paths > 0 {
        text.extend(format_protection(&response.protection).map(|line| line + "\n"));
    }
    text
}

/// Stop watching a directory, keeping its history.
#[derive(Args)]
pub struct Unwatch {
    /// The workspace root [default: the current workspace]
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
}

impl Unwatch {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let response = send_request(UnwatchRequest {
            directory: self.directory.map(Into::into),
        })?;

        output.print_response(&response, || {
            format!(
                "No longer watching {}. Its history is kept.\n",
                escape_line(&response.root.to_string())
            )
        });
        Ok(ExitCode::SUCCESS)
    }
}
