//! `belay run`.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::process::ExitStatusExt,
    process::{Child, Command, ExitCode, ExitStatus},
};

use belay_proto::{
    request::{BeginRunRequest, EndRunRequest},
    response::EndRunResponse,
};
use clap::Args;
use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{SignalsInfo, exfiltrator::WithOrigin},
    low_level::emulate_default_handler,
};

use crate::{
    Result,
    daemon::{Connection, RUN_ID_ENV},
    output::{
        Output, print_json,
        style::{DIM, Styler, escape_line},
    },
};

// The exit statuses that POSIX shells use.
const EXIT_NOT_EXECUTABLE: i32 = 126;
const EXIT_NOT_FOUND: i32 = 127;
const EXIT_SIGNAL_OFFSET: i32 = 128;

/// Run a command and record its writes as one change.
///
/// The exit status is that of the command.
#[derive(Args)]
pub struct Run {
    /// The command and its arguments.
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct RunView<'a> {
    #[serde(flatten)]
    response: &'a EndRunResponse,
    exit_status: i32,
}

impl Run {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let mut connection = Connection::open()?;
        let run = connection.send_request(BeginRunRequest {
            command: self.format_command_line(),
        })?;
        if let Some(root) = run.now_watching {
            eprintln!("belay: now watching {}", escape_line(&root.to_string()));
        }

        let status = self.execute_command(run.run_id)?;
        let exit_status = status
            .code()
            .unwrap_or(EXIT_SIGNAL_OFFSET + status.signal().unwrap_or(0));
        match connection.send_request(EndRunRequest { run_id: run.run_id }) {
            Ok(response) => print_run_result(&response, exit_status, output),
            Err(error) => output.print_error(&error),
        }

        // Terminate with the child's signal, so that the calling shell sees the same status.
        if let Some(signal) = status.signal() {
            emulate_default_handler(signal).ok();
        }
        Ok((exit_status as u8).into())
    }

    fn format_command_line(&self) -> String {
        let words: Vec<_> = self
            .command
            .iter()
            .map(|word| word.to_string_lossy())
            .collect();
        shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_else(|_| words.join(" "))
    }

    fn execute_command(&self, run_id: u64) -> io::Result<ExitStatus> {
        let program = &self.command[0];
        match Command::new(program)
            .args(&self.command[1..])
            .env(RUN_ID_ENV, run_id.to_string())
            .spawn()
        {
            Ok(child) => wait_and_forward_signals(child),
            Err(error) => {
                eprintln!(
                    "belay: cannot run {}: {error}",
                    escape_line(&program.to_string_lossy())
                );
                let code = if error.kind() == io::ErrorKind::NotFound {
                    EXIT_NOT_FOUND
                } else {
                    EXIT_NOT_EXECUTABLE
                };
                // A wait status has the exit code in its second byte.
                Ok(ExitStatus::from_raw(code << 8))
            }
        }
    }
}

fn print_run_result(response: &EndRunResponse, exit_status: i32, output: Output) {
    output.print_warnings(&response.warnings);
    if output.is_json {
        print_json(&RunView {
            response,
            exit_status,
        });
    } else if let Some(change) = response.change
        && io::stderr().is_terminal()
    {
        eprintln!(
            "{}",
            Styler::for_stderr().apply_style(DIM, &format!("belay: recorded as change {change}"))
        );
    }
}

/// Waits for `child`, forwarding signals from other processes. Signals from the terminal reach it directly.
fn wait_and_forward_signals(mut child: Child) -> io::Result<ExitStatus> {
    // Install the handlers after the spawn, so that the child inherits the original signal dispositions.
    let mut signals = SignalsInfo::<WithOrigin>::new([
        SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
    ])?;

    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }

        for origin in signals.wait() {
            let should_forward =
                origin.signal != SIGCHLD && (origin.process.is_some() || origin.signal == SIGHUP);
            if should_forward && let Some(signal) = Signal::from_named_raw(origin.signal) {
                kill_process(Pid::from_child(&child), signal).ok();
            }
        }
    }
}
