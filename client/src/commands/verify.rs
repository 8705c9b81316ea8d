//! `belay verify`.

use std::process::ExitCode;

use belay_proto::request::VerifyRequest;
use clap::Args;

use crate::{
    Result,
    daemon::send_request,
    output::{
        Output,
        style::{format_bytes, format_count},
    },
};

/// Check the whole journal and list corrupt versions.
#[derive(Args)]
pub struct Verify {}

impl Verify {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let response = send_request(VerifyRequest)?;

        output.print_warnings(&response.warnings);
        output.print_response(&response, || {
            format!(
                "The journal is intact: {} in {}.\n",
                format_count(response.versions, "version"),
                format_bytes(response.bytes)
            )
        });
        Ok(ExitCode::SUCCESS)
    }
}
