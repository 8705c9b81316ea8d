//! `belay purge`.

use std::{path::PathBuf, process::ExitCode};

use belay_proto::{ErrorCode, RequestError, request::PurgeRequest, response::PurgeResponse};
use clap::Args;

use crate::{
    Result,
    args::{
        DryRunArgs,
        confirmation::{ConfirmationArgs, require_confirmation},
    },
    daemon::send_request,
    output::{Output, style::format_count},
};

/// Permanently erase the history of a file or directory.
///
/// The files themselves are not changed.
#[derive(Args)]
pub struct Purge {
    /// The file or directory whose history to erase.
    path: PathBuf,
    #[command(flatten)]
    dry_run: DryRunArgs,
    #[command(flatten)]
    confirmation: ConfirmationArgs,
}

impl Purge {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let needs_confirmation = !self.dry_run.is_enabled && !self.confirmation.yes;
        if needs_confirmation {
            self.confirm_purge(output)?;
        }

        let response = send_request(PurgeRequest {
            path: self.path.into(),
            dry_run: self.dry_run.is_enabled,
        })?;
        // The confirmation has already printed the warnings.
        if !needs_confirmation {
            output.print_warnings(&response.warnings);
        }

        let verb = if response.dry_run {
            "This would erase"
        } else {
            "Erased"
        };
        output.print_response(&response, || {
            format!("{verb} {}.\n", format_purge_counts(&response))
        });
        Ok(ExitCode::SUCCESS)
    }

    /// Shows the result of a dry run and asks for confirmation. Fails if it cannot prompt.
    fn confirm_purge(&self, output: Output) -> Result<()> {
        let preview = send_request(PurgeRequest {
            path: (&self.path).into(),
            dry_run: true,
        })?;
        let counts = format_purge_counts(&preview);
        output.print_warnings(&preview.warnings);

        if !self.confirmation.can_prompt(output) {
            return Err(RequestError::new(
                ErrorCode::NeedsConfirmation,
                format!("this would erase {counts} permanently"),
            )
            .with_suggestion("Pass --yes to confirm.")
            .with_path(&self.path));
        }
        require_confirmation(&format!("Permanently erase {counts}?"))
    }
}

fn format_purge_counts(response: &PurgeResponse) -> String {
    format!(
        "{} of {}",
        format_count(response.versions_removed, "version"),
        format_count(response.paths, "path")
    )
}
