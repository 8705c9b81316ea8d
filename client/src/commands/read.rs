//! `belay read`.

use std::{path::PathBuf, process::ExitCode};

use belay_proto::request::ReadRequest;
use clap::Args;

use crate::{
    Result,
    args::parse_line_range,
    daemon::send_request,
    output::{
        Output, print_content, print_json,
        read_header::{format_encoding, format_line_range},
        write_stdout,
    },
};

/// Print a file's content_hash and text, and record that version.
#[derive(Args)]
pub struct Read {
    /// The file to read.
    file: PathBuf,
    /// Print only these 1-based lines: 10:40, 10:, :40 or 10.
    #[arg(long, value_name = "A:B", value_parser = parse_line_range)]
    lines: Option<(usize, usize)>,
}

impl Read {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let response = send_request(ReadRequest {
            path: self.file.into(),
            lines: self.lines,
        })?;

        if output.is_json {
            print_json(&response);
        } else {
            let line_range = self
                .lines
                .map(|_| format_line_range(&response))
                .unwrap_or_default();
            write_stdout(format!(
                "content_hash: {}{line_range}{}\n",
                response.content_hash,
                format_encoding(&response)
            ));
            print_content(response.content.as_bytes());
        }
        Ok(ExitCode::SUCCESS)
    }
}
