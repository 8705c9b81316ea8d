//! `belay status`.

use std::process::ExitCode;

use belay_proto::{
    request::StatusRequest,
    response::{StatusResponse, UntrackedPath, WorkspaceState, WorkspaceStatus},
};
use clap::Args;

use super::daemon::format_daemon_info;
use crate::{
    Result,
    daemon::send_request,
    output::{
        Output,
        protection::format_protection,
        style::{BOLD, DIM, SUCCESS, Styler, WARNING, escape_line, format_bytes},
    },
};

/// Show the daemon, journal size, workspaces and unprotected paths.
#[derive(Args)]
pub struct Status {}

impl Status {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let response = send_request(StatusRequest)?;

        output.print_response(&response, || format_status(&response, Styler::for_stdout()));
        output.print_warnings(&response.warnings);
        Ok(ExitCode::SUCCESS)
    }
}

fn format_status(response: &StatusResponse, styler: Styler) -> String {
    let mut text = format_daemon_info(&response.daemon);
    text += &format!(
        "Journal: {} of at most {}.\n",
        format_bytes(response.journal_bytes),
        format_bytes(response.max_store)
    );
    text.extend(
        response
            .workspaces
            .iter()
            .map(|workspace| format_workspace(workspace, styler)),
    );

    if !response
        .workspaces
        .iter()
        .any(|workspace| workspace.current)
    {
        text += "\nThe current directory is not watched. Run `belay watch` to start.\n";
    }
    text
}

fn format_workspace(workspace: &WorkspaceStatus, styler: Styler) -> String {
    let (style, state) = match workspace.state {
        WorkspaceState::Watching => (SUCCESS, "watching"),
        WorkspaceState::Scanning => (WARNING, "scanning"),
        WorkspaceState::Missing => (
            WARNING,
            "missing: its history is kept, and watching resumes when it reappears",
        ),
        WorkspaceState::Polling => (
            WARNING,
            "polling: the watch limit is reached (fs.inotify.max_user_watches)",
        ),
    };
    let mut text = format!(
        "\n{}  {}\n",
        styler.apply_style(BOLD, &workspace.root.to_string()),
        styler.apply_style(style, state)
    );

    if let Some(summary) = &workspace.protection {
        text.extend(format_protection(summary).map(|line| format!("  {line}\n")));
        if summary.unprotected_paths == summary.largest_risks.len() {
            return text;
        }
    } else if !workspace.unprotected.is_empty() {
        text += "  Not protected:\n";
    }
    for UntrackedPath { path, reason } in &workspace.unprotected {
        text += &format!(
            "    {}  {}\n",
            escape_line(&path.to_string()),
            styler.apply_style(DIM, &reason.to_string())
        );
    }
    text
}
