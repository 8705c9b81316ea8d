//! Runs the command under test, and handles interruptions.

use std::{
    io::{self, ErrorKind},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use belay_proto::{ErrorCode, RequestError};
use rustix::process::{Pid, Signal, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::search::Verdict;
use crate::Result;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long an interrupted command has to exit before it is killed.
const TERMINATION_TIMEOUT: Duration = Duration::from_secs(2);

/// Defers the signals that end the process, so that the scratch directory is removed first.
pub struct Interruption(Arc<AtomicUsize>);

impl Interruption {
    pub fn register_handlers() -> io::Result<Self> {
        let received = Arc::default();
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
            signal_hook::flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
        }
        Ok(Self(received))
    }

    pub fn get_signal(&self) -> Option<i32> {
        Some(self.0.load(Ordering::Relaxed) as i32).filter(|signal| *signal != 0)
    }

    pub fn check_signal(&self) -> Result<()> {
        self.get_signal().map_or(Ok(()), |signal| {
            Err(RequestError::new(
                ErrorCode::CheckFailed,
                format!("interrupted by signal {signal}"),
            ))
        })
    }
}

/// Runs `command` in its own process group, with all output on stderr. An error names `state_name`.
pub fn run_test_command(
    command: &mut Command,
    state_name: &str,
    interruption: &Interruption,
) -> Result<Verdict> {
    let program = command.get_program().to_string_lossy().into_owned();
    let build_error = |reason: String| {
        RequestError::new(
            ErrorCode::CheckFailed,
            format!("`{program}` {reason} {state_name}, so the bisection was aborted"),
        )
    };
    let mut child = command
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .process_group(0)
        .spawn()
        .map_err(|error| {
            build_error(if error.kind() == ErrorKind::NotFound {
                "was not found".into()
            } else {
                format!("could not be run ({error})")
            })
        })?;

    let status = loop {
        if let Err(error) = interruption.check_signal() {
            // Signaling fails only if the processes have exited.
            let group = Pid::from_child(&child);
            kill_process_group(group, Signal::TERM).ok();
            let deadline = Instant::now() + TERMINATION_TIMEOUT;
            while child.try_wait()?.is_none() && Instant::now() < deadline {
                thread::sleep(POLL_INTERVAL);
            }
            kill_process_group(group, Signal::KILL).ok();
            child.wait()?;
            return Err(error);
        } else if let Some(status) = child.try_wait()? {
            break status;
        }
        thread::sleep(POLL_INTERVAL);
    };
    let reason = match status.code() {
        Some(0) => return Ok(Verdict::Pass),
        Some(125) => return Ok(Verdict::Skip),
        Some(126) => "exited with status 126 (not executable)".into(),
        Some(127) => "exited with status 127 (command not found)".into(),
        // A shell reports its child's signal in this way.
        Some(code @ 129..=159) => format!("exited with status {code} (signal {})", code - 128),
        Some(_) => return Ok(Verdict::Fail),
        None => format!("was terminated by signal {}", status.signal().unwrap_or(0)),
    };
    Err(build_error(reason).with_suggestion("In a wrapper script, exit with 125 to skip such a state, or with 1 to count it as failing."))
}
