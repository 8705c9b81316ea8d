//! `belay show`.

use std::{path::PathBuf, process::ExitCode};

use belay_proto::{request::ShowRequest, response::ShowResponse};
use clap::Args;
use serde::Serialize;

use crate::{
    Result,
    args::revision::RevisionArgs,
    daemon::Connection,
    output::{Output, print_json, style::escape_lines, write_stdout},
};

/// Print the exact bytes of a file version.
///
/// By default, it prints the latest recorded version.
#[derive(Args)]
pub struct Show {
    /// The file to print. It may have been deleted.
    file: PathBuf,
    #[command(flatten)]
    revision: RevisionArgs,
}

#[derive(Serialize)]
struct ShowView<'a> {
    #[serde(flatten)]
    response: &'a ShowResponse,
    #[serde(flatten)]
    content: ContentView<'a>,
}

#[derive(Serialize)]
enum ContentView<'a> {
    #[serde(rename = "content")]
    Text(&'a str),
    #[serde(rename = "content_hex")]
    Hex(String),
}

impl<'a> ContentView<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes).map_or_else(|_| Self::Hex(const_hex::encode(bytes)), Self::Text)
    }
}

impl Show {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let request = ShowRequest {
            path: self.file.into(),
            at: self.revision.into_revision()?,
        };
        let mut connection = Connection::open()?;

        let response = if output.is_raw() {
            connection.stream_output(request, |bytes| write_stdout(bytes))?
        } else {
            let (response, bytes) = connection.send_and_collect(request)?;
            if output.is_json {
                print_json(&ShowView {
                    response: &response,
                    content: ContentView::new(&bytes),
                });
            } else {
                output.print_paged(escape_lines(&String::from_utf8_lossy(&bytes)));
            }
            response
        };
        output.print_warnings(&response.warnings);
        Ok(ExitCode::SUCCESS)
    }
}
