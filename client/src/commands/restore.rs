//! `belay restore`.

use std::{path::PathBuf, process::ExitCode};

use belay_proto::request::RestoreRequest;
use clap::Args;

use crate::{
    Result,
    args::{DryRunArgs, confirmation::ConfirmationArgs, revision::RevisionArgs},
    output::Output,
};

/// Restore files or directories to an earlier state.
///
/// The paths may have been deleted. By default, a file is restored to its previous version.
#[derive(Args)]
pub struct Restore {
    /// The files or directories to restore.
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    revision: RevisionArgs,
    /// Write into this directory, using the paths relative to the workspace root.
    #[arg(long = "to", value_name = "DIR")]
    output_directory: Option<PathBuf>,
    #[command(flatten)]
    dry_run: DryRunArgs,
    #[command(flatten)]
    confirmation: ConfirmationArgs,
}

impl Restore {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let revision = self.revision.into_revision()?;
        let build_request = |require_confirmation| RestoreRequest {
            paths: self.paths.iter().map(Into::into).collect(),
            at: revision.clone(),
            output_directory: self.output_directory.as_ref().map(Into::into),
            dry_run: self.dry_run.is_enabled,
            require_confirmation,
        };

        let response = self
            .confirmation
            .send_with_confirmation(output, build_request)?;
        Ok(output.print_write_summary(&response))
    }
}
