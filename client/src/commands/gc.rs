//! `belay gc`.

use std::process::ExitCode;

use belay_proto::request::GcRequest;
use clap::Args;

use crate::{
    Result,
    daemon::send_request,
    output::{
        Output,
        style::{format_bytes, format_count},
    },
};

/// Remove expired versions and reclaim their disk space.
#[derive(Args)]
pub struct Gc {}

impl Gc {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let response = send_request(GcRequest)?;

        output.print_warnings(&response.warnings);
        output.print_response(&response, || {
            format!(
                "Removed {}. The journal went from {} to {}.\n",
                format_count(response.versions_removed, "version"),
                format_bytes(response.bytes_before),
                format_bytes(response.bytes_after)
            )
        });
        Ok(ExitCode::SUCCESS)
    }
}
