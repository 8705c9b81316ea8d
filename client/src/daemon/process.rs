//! Starting and stopping the daemon process.

use std::{
    env,
    fs::{self, File, TryLockError},
    io::{self, Read, Seek},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use belay_proto::{RequestError, StateDirectory};
use interprocess::local_socket::Stream;
use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process},
};

use super::{build_daemon_error, connection::connect_socket};
use crate::Result;

/// The timeout for a start, which may rebuild a large index, and for a stop, which completes pending writes.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Starts the daemon and connects to it. Of several concurrent clients, only one spawns it.
pub fn start_daemon(state_directory: &StateDirectory) -> Result<Stream> {
    replace_daemon(state_directory, || Ok(false))
}

/// Stops the running daemon if `is_outdated` returns true, then connects, starting a daemon if necessary.
///
/// `is_outdated` runs under the start lock, so only one client replaces the daemon, and an older client cannot start
/// one in between.
pub fn replace_daemon(
    state_directory: &StateDirectory,
    is_outdated: impl FnOnce() -> Result<bool>,
) -> Result<Stream> {
    let _start_lock = state_directory
        .create_directory()
        .and_then(|()| acquire_start_lock(state_directory))
        .map_err(|error| build_start_error(state_directory, error))?;

    if is_outdated()? {
        stop_daemon(state_directory)?;
    }
    connect_or_spawn(state_directory)
}

/// Blocks other clients from starting a daemon until the returned file is dropped.
pub fn acquire_start_lock(state_directory: &StateDirectory) -> io::Result<File> {
    let directory = File::open(&state_directory.path)?;
    directory.lock()?;
    Ok(directory)
}

/// Stops the daemon and returns its pid, or `None` if none was running.
///
/// It uses the pid file's lock and not the socket, so it works with any protocol version.
pub fn stop_daemon(state_directory: &StateDirectory) -> Result<Option<u32>> {
    let start_time = Instant::now();
    let mut signaled_pid = None;

    while is_daemon_running(state_directory) {
        let current_pid = fs::read_to_string(state_directory.get_pid_path())?
            .trim()
            .parse::<u32>()
            .ok();
        match (signaled_pid, current_pid) {
            (None, Some(pid)) => signaled_pid = terminate_process(pid)?.then_some(pid),
            // Another client has already started a new daemon.
            (Some(old_pid), Some(new_pid)) if old_pid != new_pid => break,
            _ => {}
        }

        if start_time.elapsed() > DAEMON_TIMEOUT {
            return Err(build_timeout_error(state_directory, "stop"));
        }
        thread::sleep(POLL_INTERVAL);
    }
    Ok(signaled_pid)
}

/// Returns whether a daemon holds the lock on the pid file.
pub fn is_daemon_running(state_directory: &StateDirectory) -> bool {
    File::open(state_directory.get_pid_path())
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Returns the `belayd` next to this executable, which has the same version, or else a name to look up in `PATH`.
pub fn find_daemon_executable() -> PathBuf {
    let sibling = env::current_exe()
        .and_then(fs::canonicalize)
        .map(|client| client.with_file_name("belayd"));
    sibling
        .ok()
        .filter(|path| path.exists())
        .unwrap_or_else(|| "belayd".into())
}

/// Decodes the daemon's stdout or stderr and strips the program name prefix.
pub fn parse_daemon_output(output: &[u8]) -> String {
    String::from_utf8_lossy(output)
        .trim()
        .trim_start_matches("belayd: ")
        .into()
}

/// Polls the socket, and spawns a daemon if none is running. The caller holds the start lock.
///
/// With socket activation, the first connection succeeds and systemd starts the daemon.
fn connect_or_spawn(state_directory: &StateDirectory) -> Result<Stream> {
    let convert_error = |error| build_start_error(state_directory, error);
    let mut start_log = File::options()
        .create(true)
        .read(true)
        .append(true)
        .open(state_directory.path.join("start.log"))
        .map_err(convert_error)?;
    let start_time = Instant::now();
    let mut child: Option<Child> = None;

    while start_time.elapsed() < DAEMON_TIMEOUT {
        if let Some(stream) = connect_socket(state_directory)? {
            // Reap the daemon, so that a long-lived client leaves no zombie process.
            if let Some(mut child) = child {
                thread::spawn(move || child.wait());
            }
            return Ok(stream);
        }

        let exit_status = match &mut child {
            Some(child) => child.try_wait()?,
            None => None,
        };
        // A daemon that holds the pid lock is about to listen or to exit.
        if !is_daemon_running(state_directory) {
            match exit_status {
                Some(status) if status.success() => child = None,
                Some(status) => return Err(read_start_failure(&mut start_log, status)?),
                None if child.is_none() => {
                    child = Some(spawn_daemon(state_directory, &start_log).map_err(convert_error)?)
                }
                None => {}
            }
        }
        thread::sleep(POLL_INTERVAL);
    }
    Err(build_timeout_error(state_directory, "accept a connection"))
}

/// Spawns the daemon in a new session. It inherits no descriptors, because agents wait for their pipes to close.
#[allow(unsafe_code)]
fn spawn_daemon(state_directory: &StateDirectory, start_log: &File) -> io::Result<Child> {
    start_log.set_len(0)?;

    let mut command = Command::new(find_daemon_executable());
    command
        .env_remove("NOTIFY_SOCKET")
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(start_log.try_clone()?);
    if state_directory.is_overridden {
        command.env("BELAY_HOME", &state_directory.path);
    }

    let detach = || {
        close_fds::set_fds_cloexec(3, &[]);
        rustix::process::setsid()?;
        Ok(())
    };
    // SAFETY: both calls in `detach` are async-signal-safe, and neither allocates.
    unsafe { command.pre_exec(detach) }
        .spawn()
        .map_err(|error| io::Error::new(error.kind(), format!("belayd: {error}")))
}

/// Sends SIGTERM to `pid` and returns whether the process exists.
fn terminate_process(pid: u32) -> Result<bool> {
    let process = Pid::from_raw(pid as i32)
        .ok_or_else(|| build_daemon_error(format!("belayd.pid contains the invalid pid {pid}")))?;
    match kill_process(process, Signal::TERM) {
        Ok(()) => Ok(true),
        Err(Errno::SRCH) => Ok(false),
        Err(errno) => Err(io::Error::from(errno).into()),
    }
}

/// Builds the error for a failed start from the daemon's stderr, or from `status` if that is empty.
fn read_start_failure(start_log: &mut File, status: ExitStatus) -> io::Result<RequestError> {
    let mut stderr = Vec::new();
    start_log.rewind()?;
    start_log.read_to_end(&mut stderr)?;

    let message = parse_daemon_output(&stderr);
    let cause = if message.is_empty() {
        status.to_string()
    } else {
        message
    };
    Ok(build_daemon_error(format!(
        "the daemon did not start: {cause}"
    )))
}

fn build_start_error(state_directory: &StateDirectory, error: io::Error) -> RequestError {
    build_daemon_error(format!(
        "cannot start the daemon in {}: {error}",
        state_directory.path.display()
    ))
}

fn build_timeout_error(state_directory: &StateDirectory, action: &str) -> RequestError {
    build_daemon_error(format!(
        "the daemon did not {action} within {} s; see {}",
        DAEMON_TIMEOUT.as_secs(),
        state_directory.get_log_path().display()
    ))
}
