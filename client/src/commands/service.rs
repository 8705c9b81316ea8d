//! `belay service`.

use std::process::ExitCode;

use belay_proto::StateDirectory;
use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::{
    Result,
    args::DryRunArgs,
    daemon::service::{ServiceDefinition, ServiceFile},
    output::{Output, style::escape_lines},
};

/// Run the daemon as a systemd or launchd service.
///
/// The service starts at login and restarts after a crash.
#[derive(Args)]
pub struct Service {
    /// Whether to install or remove the service.
    action: Action,
    #[command(flatten)]
    dry_run: DryRunArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    /// Install and start the service, replacing a running daemon.
    Install,
    /// Remove the service. The history is kept, and commands start the daemon on demand.
    Uninstall,
}

#[derive(Serialize)]
struct ServiceView<'a> {
    dry_run: bool,
    files: &'a [ServiceFile],
}

impl Service {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let state_directory = StateDirectory::from_env()?;
        let definition = ServiceDefinition::new(&state_directory)?;
        let files = &definition.files;
        let dry_run = self.dry_run.is_enabled;

        let text: String = match self.action {
            Action::Install if dry_run => files
                .iter()
                .map(|file| format!("# {}\n{}\n", file.path, file.content))
                .collect(),
            Action::Uninstall if dry_run => files
                .iter()
                .map(|file| format!("This would remove {}\n", file.path))
                .collect(),
            Action::Install => {
                definition.install_service(&state_directory)?;
                "The service is installed and running.\n".into()
            }
            Action::Uninstall => {
                definition.uninstall_service()?;
                "The service is uninstalled.\n".into()
            }
        };
        output.print_response(&ServiceView { dry_run, files }, || escape_lines(&text));
        Ok(ExitCode::SUCCESS)
    }
}
