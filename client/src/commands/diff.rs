//! `belay diff`.

use std::{
    borrow::Cow,
    io::{self, IsTerminal},
    num::NonZeroUsize,
    path::PathBuf,
    process::ExitCode,
};

use belay_proto::{
    event::DiffSummary,
    request::{DiffRange, DiffRequest, DiffStatRequest, RevisionSpec},
    response::{DiffResponse, DiffStatResponse},
    turn::ChangeSpec,
};
use clap::Args;
use serde::Serialize;

use crate::{
    Result,
    agents::hook::chat::{is_chat_process, open_diff_connection},
    args::revision::{parse_revision, resolve_change},
    daemon::Connection,
    output::{
        Output,
        diff::format_diff,
        diff_stat::{format_diff_stat, sum_line_counts},
        print_json,
        style::Styler,
        write_stdout,
    },
};

/// Print a change or a range of history as a diff.
///
/// `git apply` accepts the output.
#[derive(Args)]
pub struct Diff {
    /// A change or turn number, @N for the Nth latest turn, or a path [default: the newest change]
    #[arg(value_name = "N|PATH")]
    change_or_path: Option<PathBuf>,
    /// After N: include only this path.
    #[arg(conflicts_with = "from")]
    path: Option<PathBuf>,
    /// The start of the range.
    #[arg(long, value_name = "WHEN", value_parser = parse_revision)]
    from: Option<RevisionSpec>,
    /// The end of the range [default: now]
    #[arg(long, value_name = "WHEN", value_parser = parse_revision, requires = "from")]
    to: Option<RevisionSpec>,
    /// Print the latest turn, @1.
    #[arg(long, conflicts_with_all = ["from", "path"])]
    turn: bool,
    /// Include only changes whose author contains NAME, by default from the whole history.
    #[arg(long, value_name = "NAME")]
    author: Option<String>,
    /// Print only each file's counts of added and removed lines.
    #[arg(long)]
    stat: bool,
    /// Omit the content of binary files, as on a terminal.
    #[arg(long)]
    no_binary: bool,
}

#[derive(Serialize)]
struct DiffView<'a> {
    #[serde(flatten)]
    response: &'a DiffResponse,
    diff: Cow<'a, str>,
}

#[derive(Serialize)]
struct DiffStatView<'a> {
    files: usize,
    #[serde(flatten)]
    totals: DiffSummary,
    #[serde(flatten)]
    response: &'a DiffStatResponse,
}

impl Diff {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let is_stat = self.stat;
        let request = self.into_request(output)?;
        let mut connection = open_diff_connection(&request)?;
        if is_stat {
            print_diff_stat(&mut connection, request, output)?;
            return Ok(ExitCode::SUCCESS);
        }

        let response = if output.is_raw() {
            connection.stream_output(request, |bytes| write_stdout(bytes))?
        } else {
            let (response, diff) = connection.send_and_collect(request)?;
            if output.is_json {
                print_json(&DiffView {
                    response: &response,
                    diff: String::from_utf8_lossy(&diff),
                });
            } else {
                output.print_paged(format_diff(&diff));
            }
            response
        };
        output.print_warnings(&response.warnings);
        Ok(ExitCode::SUCCESS)
    }

    fn into_request(self, output: Output) -> Result<DiffRequest> {
        let change = self.change_or_path.as_ref().and_then(|argument| {
            match argument.to_str()?.parse().ok()? {
                ChangeSpec::RecentTurn(_) if argument.exists() => None,
                spec => Some(spec),
            }
        });
        let select_change = |spec| resolve_change(spec).map(|id| Some(DiffRange::Change(Some(id))));
        let (path, range) = match self.from {
            Some(from) => (
                self.change_or_path,
                Some(DiffRange::Between { from, to: self.to }),
            ),
            None if let Some(spec) = change => (self.path, select_change(spec)?),
            None if self.turn => (
                self.change_or_path,
                select_change(ChangeSpec::RecentTurn(NonZeroUsize::MIN))?,
            ),
            None => (self.change_or_path, None),
        };
        let range = match self.author {
            Some(author) => DiffRange::ByAuthor {
                author,
                range: range.map(Box::new),
            },
            None => range.unwrap_or(DiffRange::Change(None)),
        };

        let binary = !self.no_binary
            && !is_chat_process()
            && (output.is_json || !io::stdout().is_terminal());
        Ok(DiffRequest {
            path: path.map(Into::into),
            range,
            limit: None,
            binary,
        })
    }
}

fn print_diff_stat(
    connection: &mut Connection,
    DiffRequest { path, range, .. }: DiffRequest,
    output: Output,
) -> Result<()> {
    let response = connection.send_request(DiffStatRequest { path, range })?;
    if output.is_json {
        print_json(&DiffStatView {
            files: response.stat.len(),
            totals: sum_line_counts(&response.stat),
            response: &response,
        });
    } else {
        output.print_paged(format_diff_stat(&response.stat, Styler::for_stdout()));
    }
    output.print_warnings(&response.warnings);
    Ok(())
}
