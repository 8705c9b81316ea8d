//! Checks of the running daemon and of the status that it reports.

use std::fs;

use belay_proto::{
    StateDirectory,
    request::StatusRequest,
    response::{StatusResponse, WorkspaceState, WorkspaceStatus},
};

use super::{
    CLIENT_VERSION,
    report::{Check, Report},
};
use crate::{
    Result,
    daemon::{Connection, build_daemon_error, process::is_daemon_running},
    output::style::format_bytes,
};

const RESTART_FIX: &str = "Run `belay daemon stop`, then `belay daemon start`.";
const WATCH_LIMIT_FIX: &str =
    "Run `sudo sysctl fs.inotify.max_user_watches=1048576 fs.inotify.max_user_instances=1024`.";

pub fn check_daemon(report: &mut Report, state_directory: &StateDirectory) {
    // Check the pid file first, because connecting to systemd's socket would start the daemon.
    if !is_daemon_running(state_directory) {
        return report.add_warning(
            Check::Socket,
            "no daemon is running, so nothing is watched",
            "Run `belay service install` or `belay daemon start`.",
        );
    }

    let status = match fetch_status(state_directory) {
        Ok(status) => status,
        Err(error) => {
            let fix = error.suggestion.unwrap_or_else(|| RESTART_FIX.into());
            return report.add_problem(Check::Socket, error.message, fix);
        }
    };
    report.add_ok(
        Check::Socket,
        format!("the daemon responds, with pid {}", status.daemon.pid),
    );
    if status.daemon.version != CLIENT_VERSION {
        report.add_warning(
            Check::Versions,
            format!(
                "the running daemon is {}, expected {CLIENT_VERSION}",
                status.daemon.version
            ),
            RESTART_FIX,
        );
    }

    report.add_ok(
        Check::Journal,
        format!(
            "{} of at most {}",
            format_bytes(status.journal_bytes),
            format_bytes(status.max_store)
        ),
    );
    let journal_fix = format!(
        "Fix the cause. See {} for details, and run `belay verify` to check the journal.",
        state_directory.get_log_path().display()
    );
    for warning in status.warnings {
        report.add_warning(Check::Journal, warning, &journal_fix);
    }

    check_workspaces(report, &status.workspaces);
}

fn fetch_status(state_directory: &StateDirectory) -> Result<StatusResponse> {
    Connection::open_if_running(state_directory)?
        .and_then(|mut connection| connection.send_without_retry(StatusRequest))
        .unwrap_or_else(|| {
            Err(build_daemon_error(
                "the running daemon is of another version or does not respond",
            ))
        })
}

fn check_workspaces(report: &mut Report, workspaces: &[WorkspaceStatus]) {
    let watch_limit = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches")
        .map_or_else(|_| "none".into(), |text| text.trim().to_owned());
    if workspaces
        .iter()
        .any(|workspace| workspace.state == WorkspaceState::Polling)
    {
        report.add_warning(
            Check::WatchLimit,
            format!("the limit ({watch_limit}) is reached, so belay polls"),
            WATCH_LIMIT_FIX,
        );
    } else {
        report.add_ok(Check::WatchLimit, watch_limit);
    }

    for workspace in workspaces
        .iter()
        .filter(|workspace| workspace.state == WorkspaceState::Missing)
    {
        report.add_warning(
            Check::Workspace,
            format!("{} is missing", workspace.root),
            "Restore or mount the directory, or run `belay unwatch` on it.",
        );
    }
    if !workspaces.iter().any(|workspace| workspace.current) {
        report.add_warning(
            Check::Workspace,
            "the current directory is not watched",
            "Run `belay watch` in your project.",
        );
    }
}
