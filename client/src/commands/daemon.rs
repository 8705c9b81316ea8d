//! `belay daemon`.

use std::process::ExitCode;

use belay_proto::{StateDirectory, request::PingRequest, response::DaemonInfo};
use clap::{Args, Subcommand};
use serde::Serialize;

use crate::{
    Result,
    daemon::{Connection, build_daemon_error, process::stop_daemon},
    output::{
        Output,
        style::{escape_line, format_relative_time},
    },
};

/// Start, stop or query the daemon.
///
/// Other commands start the daemon automatically.
#[derive(Args)]
pub struct Daemon {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Start the daemon unless it is running.
    Start,
    /// Stop the daemon and wait until it has completed pending writes and exited.
    Stop,
    /// Show whether the daemon is running. The exit status is 3 if it is not.
    Status,
}

#[derive(Serialize)]
struct StopView {
    stopped: bool,
    pid: Option<u32>,
}

impl Daemon {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let state_directory = StateDirectory::from_env()?;
        let mut connection = match self.action {
            Action::Start => Connection::open()?,
            Action::Status => Connection::open_if_running(&state_directory)?.ok_or_else(|| {
                build_daemon_error("the daemon is not running")
                    .with_suggestion("Run `belay daemon start`.")
            })?,
            Action::Stop => return run_stop(&state_directory, output),
        };

        let info = connection.send_request(PingRequest)?;
        output.print_response(&info, || format_daemon_info(&info));
        Ok(ExitCode::SUCCESS)
    }
}

fn run_stop(state_directory: &StateDirectory, output: Output) -> Result<ExitCode> {
    let pid = stop_daemon(state_directory)?;
    output.print_response(
        &StopView {
            stopped: pid.is_some(),
            pid,
        },
        || match pid {
            Some(_) => "The daemon has stopped.\n".into(),
            None => "The daemon was not running.\n".into(),
        },
    );
    Ok(ExitCode::SUCCESS)
}

pub(super) fn format_daemon_info(info: &DaemonInfo) -> String {
    format!(
        "belayd {} is running: pid {}, started {}, state directory {}\n",
        info.version,
        info.pid,
        format_relative_time(info.started),
        escape_line(&info.home.to_string())
    )
}
