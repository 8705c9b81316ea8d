//! The `belay` command line client.
//!
//! It converts arguments to requests and responses to text or JSON. The daemon does all work on workspaces.

mod agents;
mod args;
mod commands;
mod daemon;
mod git;
mod lsp;
mod mcp;
mod output;
mod report;
mod tui;
mod uri;
mod user;

use std::{env, ffi::OsString, process::ExitCode};

use belay_proto::{ErrorCode, RequestError};
use clap::{CommandFactory, Parser};

use self::{
    args::cli::{Cli, build_cli},
    output::Output,
};

type Result<T, E = RequestError> = std::result::Result<T, E>;

/// Runs the command named by the process arguments and returns its exit status.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    if let Some((agent_name, event_name)) = parse_hook_arguments(&arguments) {
        return agents::hook::run(agent_name, event_name);
    }

    match Cli::try_parse() {
        Ok(Cli {
            command,
            json,
            no_pager,
        }) => {
            let output = Output {
                is_json: json,
                allows_pager: !no_pager,
            };
            command
                .run(output)
                .unwrap_or_else(|error| report_error(output, &error))
        }
        Err(error) if error.use_stderr() && has_json_flag(&arguments) => report_error(
            Output {
                is_json: true,
                allows_pager: false,
            },
            &convert_usage_error(&error),
        ),
        // Parse again with every subcommand built, because the help describes all of them.
        Err(error) => build_cli().try_get_matches().err().unwrap_or(error).exit(),
    }
}

/// Returns the agent name and the event name if `arguments` invoke `belay hook` without requesting help.
///
/// Hook arguments bypass clap, because agents treat the exit status of a usage error as a veto of the tool call.
fn parse_hook_arguments(arguments: &[OsString]) -> Option<(String, Option<String>)> {
    let (command, hook_arguments) = arguments.split_first()?;
    if command != "hook"
        || hook_arguments
            .iter()
            .any(|argument| argument == "--help" || argument == "-h")
    {
        return None;
    }

    let mut names = hook_arguments
        .iter()
        .map(|name| name.to_string_lossy().into_owned());
    Some((names.next().unwrap_or_default(), names.next()))
}

fn has_json_flag(arguments: &[OsString]) -> bool {
    arguments
        .iter()
        .take_while(|argument| *argument != "--")
        .any(|argument| argument == "--json")
}

/// Converts a clap error for `--json`. The first paragraph of clap's text becomes the message.
fn convert_usage_error(error: &clap::Error) -> RequestError {
    let text = error.render().to_string();
    let message = text
        .split("\n\n")
        .next()
        .unwrap_or_default()
        .trim_start_matches("error: ");
    RequestError::new(ErrorCode::Usage, message)
        .with_suggestion(Cli::command().render_usage().to_string())
}

fn report_error(output: Output, error: &RequestError) -> ExitCode {
    output.print_error(error);
    error.error_code.get_exit_status().into()
}
