//! `belay completions` and `belay man`, which generate their output from the argument definitions.

use std::{path::PathBuf, process::ExitCode};

use clap::Args;
use clap_complete::Shell;
use serde::Serialize;

use crate::{Result, args::cli::build_cli, output::Output};

/// Print the completion script for a shell.
#[derive(Args)]
pub struct Completions {
    /// The shell to generate the script for.
    shell: Shell,
}

#[derive(Serialize)]
struct CompletionsView<'a> {
    script: &'a str,
}

impl Completions {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut build_cli(), "belay", &mut script);

        let script = String::from_utf8_lossy(&script);
        output.print_response(&CompletionsView { script: &script }, || script.to_string());
        Ok(ExitCode::SUCCESS)
    }
}

/// Write the manual pages into a directory.
#[derive(Args)]
#[command(hide = true)]
pub struct Man {
    /// The output directory.
    #[arg(value_name = "DIR")]
    output_directory: PathBuf,
}

impl Man {
    pub fn run(self, _output: Output) -> Result<ExitCode> {
        clap_mangen::generate_to(build_cli(), self.output_directory)?;
        Ok(ExitCode::SUCCESS)
    }
}
