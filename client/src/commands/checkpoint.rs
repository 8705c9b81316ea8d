//! `belay checkpoint`.

use std::process::ExitCode;

use belay_proto::request::CheckpointRequest;
use clap::Args;

use crate::{
    Result,
    daemon::send_request,
    output::{Output, style::escape_line},
};

/// Record the current state, optionally under a name.
///
/// The command returns when all earlier writes are durable in the journal.
///
/// It also waits until ignored and large files are stored.
#[derive(Args)]
pub struct Checkpoint {
    /// A name to use later as WHEN. Reusing a name moves it.
    name: Option<String>,
}

impl Checkpoint {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let response = send_request(CheckpointRequest { name: self.name })?;
        let change = response.change;

        output.print_warnings(&response.warnings);
        output.print_response(&response, || match &response.name {
            Some(name) => format!("Checkpoint {} is at change {change}.\n", escape_line(name)),
            None => format!("Recorded up to change {change}.\n"),
        });
        Ok(ExitCode::SUCCESS)
    }
}
