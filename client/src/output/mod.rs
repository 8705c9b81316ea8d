//! Printing of responses and errors, as one JSON object or as text with control characters escaped.

pub mod change;
mod control_totals;
pub mod diff;
pub mod diff_stat;
pub mod error;
pub mod fix_report;
pub mod json;
mod pager;
pub mod progress;
pub mod prometheus;
pub mod protection;
pub mod read_header;
pub mod run_list;
pub mod statistics;
pub mod style;
mod write_summary;

use std::{
    io::{self, IsTerminal, Write},
    process,
};

use belay_proto::{ErrorCode, RequestError};
use serde::Serialize;

use self::{
    json::{ResultView, format_json_line},
    style::{Styler, WARNING, escape_lines},
};

/// The output format that the command line selects.
#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
    pub allows_pager: bool,
}

impl Output {
    /// Prints `response` with `--json`, and otherwise the result of `format_text`.
    pub fn print_response(self, response: &impl Serialize, format_text: impl FnOnce() -> String) {
        if self.is_json {
            print_json(response);
        } else {
            write_stdout(format_text());
        }
    }

    /// Prints `text`, through the user's pager if stdout is a terminal.
    pub fn print_paged(self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        let uses_pager = self.allows_pager && !text.is_empty() && io::stdout().is_terminal();
        if !uses_pager || !pager::show_in_pager(text) {
            write_stdout(text);
        }
    }

    /// Prints `warnings` on stderr. Does nothing with `--json`, where the response contains them.
    pub fn print_warnings(self, warnings: &[String]) {
        if self.is_json {
            return;
        }

        for warning in warnings {
            eprintln!(
                "{} {}",
                Styler::for_stderr().apply_style(WARNING, "warning:"),
                escape_lines(warning)
            );
        }
    }

    /// Prints `error` as JSON on stdout, or as text on stderr.
    pub fn print_error(self, error: &RequestError) {
        if self.is_json {
            write_stdout(format_json_line(&ResultView::from_error(error)));
        } else {
            io::stderr()
                .write_all(error::format_error(error, Styler::for_stderr()).as_bytes())
                .ok();
        }
    }

    /// Returns whether stdout receives exact bytes: it is a pipe or a file, and `--json` is not set.
    pub fn is_raw(self) -> bool {
        !self.is_json && !io::stdout().is_terminal()
    }
}

/// Prints `response` as one line of JSON with `"ok": true`.
pub fn print_json(response: &impl Serialize) {
    write_stdout(format_json_line(&ResultView::from_response(response)));
}

/// Writes and flushes `bytes`, and exits the process on failure. A closed pipe, as after `head`, is a success.
pub fn write_stdout(bytes: impl AsRef<[u8]>) {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(bytes.as_ref())
        .and_then(|()| stdout.flush())
    {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => process::exit(0),
        Err(error) => {
            eprintln!("belay: cannot write the output: {error}");
            process::exit(ErrorCode::DiskFailed.get_exit_status().into())
        }
    }
}

/// Prints file content: escaped on a terminal, and unchanged otherwise.
pub fn print_content(bytes: &[u8]) {
    if io::stdout().is_terminal() {
        write_stdout(escape_lines(&String::from_utf8_lossy(bytes)));
    } else {
        write_stdout(bytes);
    }
}
