//! Commands that start a front end with a module of its own: `ui`, `hook`, `mcp` and `lsp`.

use std::{path::PathBuf, process::ExitCode};

use clap::Args;

use crate::{Result, agents, lsp, mcp, output::Output, tui};

/// Open the dashboard of turns, diffs and failed edits.
#[derive(Args)]
pub struct Ui {
    /// Start with the versions of this file.
    file: Option<PathBuf>,
}

impl Ui {
    pub fn run(self, _output: Output) -> Result<ExitCode> {
        tui::run(self.file)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Process an agent's hook payload from standard input.
///
/// `belay setup` configures agents to run this command. Its exit status is always 0.
#[derive(Args)]
pub struct Hook {
    #[arg(help = format!("The agent: {}", agents::format_agent_names()))]
    agent: String,
    /// The name of the event, if the payload has none.
    event: Option<String>,
}

impl Hook {
    pub fn run(self, _output: Output) -> Result<ExitCode> {
        Ok(agents::hook::run(self.agent, self.event))
    }
}

/// Serve belay's tools to an agent over MCP on stdio.
#[derive(Args)]
pub struct Mcp {
    /// The directories that the tools may access [default: the client's roots, or the current directory]
    #[arg(value_name = "DIR")]
    roots: Vec<PathBuf>,
}

impl Mcp {
    pub fn run(self, _output: Output) -> Result<ExitCode> {
        mcp::run(&self.roots)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Report refused and reverted edits over LSP on stdio.
#[derive(Args)]
pub struct Lsp {
    /// Ignored; some editors always pass it.
    #[arg(long, hide = true)]
    stdio: bool,
}

impl Lsp {
    pub fn run(self, _output: Output) -> Result<ExitCode> {
        lsp::run()?;
        Ok(ExitCode::SUCCESS)
    }
}
