//! `belay doctor`. The checks only read; each finding names its fix.

mod agents;
mod daemon;
mod disk;
mod report;

use std::{
    os::unix::fs::MetadataExt,
    process::{Command, ExitCode},
};

use belay_proto::StateDirectory;
use clap::Args;

use self::report::{Check, Report};
use crate::{
    Result,
    agents::AGENTS,
    daemon::process::{find_daemon_executable, parse_daemon_output},
    output::{
        Output,
        json::{ResultView, format_json_line},
        style::Styler,
        write_stdout,
    },
    user,
};

const CLIENT_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Check the installation and suggest a fix for each problem.
///
/// It changes nothing. The exit status is 1 if it finds a problem.
#[derive(Args)]
pub struct Doctor {}

impl Doctor {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let state_directory = StateDirectory::from_env()?;
        let project = user::find_project_directory()?;

        let mut report = Report::default();
        check_daemon_executable(&mut report);
        check_state_directory(&mut report, &state_directory);
        daemon::check_daemon(&mut report, &state_directory);
        for directory in [&state_directory.path, &project] {
            disk::check_disk(
                &mut report,
                directory
                    .ancestors()
                    .find(|ancestor| ancestor.exists())
                    .unwrap_or(directory),
            );
        }
        for agent in AGENTS {
            agents::check_agent(&mut report, *agent, &project)?;
        }

        let is_healthy = report.is_healthy();
        write_stdout(if output.is_json {
            format_json_line(&ResultView {
                ok: is_healthy,
                body: &report,
            })
        } else {
            report.format_text(Styler::for_stdout())
        });
        Ok(if is_healthy {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

/// Runs `belayd --check`, because only the daemon knows the configuration and journal formats.
fn check_daemon_executable(report: &mut Report) {
    let reinstall = "Install belay and belayd together.";
    let output = match Command::new(find_daemon_executable())
        .arg("--check")
        .output()
    {
        Ok(output) => output,
        Err(error) => {
            return report.add_problem(
                Check::Versions,
                format!("cannot run belayd: {error}"),
                reinstall,
            );
        }
    };

    let daemon_version = parse_daemon_output(&output.stdout);
    if !output.status.success() {
        report.add_problem(
            Check::Journal,
            parse_daemon_output(&output.stderr),
            "Fix this error; it prevents the daemon from starting.",
        );
    } else if daemon_version != CLIENT_VERSION {
        report.add_problem(
            Check::Versions,
            format!("belay is {CLIENT_VERSION}, but belayd is {daemon_version}"),
            reinstall,
        );
    } else {
        report.add_ok(
            Check::Versions,
            format!(
                "belay and belayd are {CLIENT_VERSION}, and can read the settings and the journal"
            ),
        );
    }
}

fn check_state_directory(report: &mut Report, state_directory: &StateDirectory) {
    let quoted_path = shlex::try_quote(&state_directory.path.to_string_lossy())
        .unwrap_or_default()
        .into_owned();
    match state_directory.path.metadata() {
        Ok(metadata) if metadata.uid() != rustix::process::geteuid().as_raw() => report
            .add_problem(
                Check::StateDirectory,
                format!("{quoted_path} belongs to another user"),
                "Set BELAY_HOME to a directory that you own.",
            ),
        Ok(metadata) if metadata.mode() & 0o077 != 0 => report.add_warning(
            Check::StateDirectory,
            format!("other users can access {quoted_path}"),
            format!("Run `chmod 700 {quoted_path}`."),
        ),
        _ => report.add_ok(Check::StateDirectory, quoted_path),
    }
}
