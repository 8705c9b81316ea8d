//! `belay rollback`.

use std::process::ExitCode;

use belay_proto::{fix::RunSpec, request::RollbackRequest};
use clap::Args;

use crate::{Result, args::DryRunArgs, daemon::send_request, output::Output};

/// Restore the exact bytes from before a change.
///
/// It fails if one of the change's files has been modified since.
#[derive(Args)]
pub struct Rollback {
    /// The change number, or the run ID of a fix.
    #[arg(value_name = "N|RUN_ID")]
    target: RunSpec,
    #[command(flatten)]
    dry_run: DryRunArgs,
}

impl Rollback {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let response = send_request(RollbackRequest {
            target: self.target,
            dry_run: self.dry_run.is_enabled,
        })?;
        Ok(output.print_write_summary(&response))
    }
}
