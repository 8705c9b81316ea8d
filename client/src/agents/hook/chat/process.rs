//! Runs a chat command in a child process, which can outlive the hook.

use std::{
    env,
    fs::File,
    io::{self, Read},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use belay_proto::request::DiffRequest;
use tempfile::NamedTempFile;

use crate::{
    Result,
    daemon::{Connection, RUN_ID_ENV},
    output::style::escape_lines,
};

/// The environment variable that marks the child process.
const CHAT_ENV: &str = "BELAY_CHAT";
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// Agents truncate longer hook output.
const MAX_OUTPUT_BYTES: u64 = 8000;

/// Returns whether this process runs a chat command, whose output the agent receives.
pub fn is_chat_process() -> bool {
    env::var_os(CHAT_ENV).is_some()
}

/// Connects to the daemon for `request`. In a chat command, a named path has the restrictions of an MCP request.
pub fn open_diff_connection(request: &DiffRequest) -> Result<Connection> {
    open_content_connection(request.path.is_some())
}

/// Like [`open_diff_connection`], for any request that returns content. `has_path` is whether it names a path.
pub fn open_content_connection(has_path: bool) -> Result<Connection> {
    let mut connection = Connection::open()?;
    if is_chat_process() && has_path {
        connection.caller.mcp_client_id = Some(fastrand::u64(..));
    }
    Ok(connection)
}

/// Runs belay with `arguments`, and returns a status line and the output. It returns by `deadline`.
pub fn run_command(arguments: &[String], working_directory: &Path, deadline: Instant) -> String {
    let result = capture_result(arguments, working_directory, deadline)
        .unwrap_or_else(|error| format!("failed: {error}"));
    escape_lines(&format!("belay {} {}", arguments[0], result.trim_end()))
}

fn capture_result(
    arguments: &[String],
    working_directory: &Path,
    deadline: Instant,
) -> io::Result<String> {
    // Unlike a pipe, a file stays writable after the hook has exited.
    let output_file = NamedTempFile::with_prefix("belay-output-")?;
    let mut child = Command::new(env::current_exe()?)
        .args(arguments)
        .current_dir(working_directory)
        .env(CHAT_ENV, "1")
        .env_remove(RUN_ID_ENV)
        .stdin(Stdio::null())
        .stdout(output_file.as_file().try_clone()?)
        .stderr(output_file.as_file().try_clone()?)
        // An agent can signal the hook's process group, which must not interrupt an undo.
        .process_group(0)
        .spawn()?;

    loop {
        if let Some(status) = child.try_wait()? {
            let output = read_output(output_file.reopen()?)?;
            return Ok(format!("{}\n{output}", describe_exit_code(status.code())));
        }
        if Instant::now() >= deadline {
            let (_, path) = output_file.keep()?;
            return Ok(format!(
                "is still running, so its result is unknown. Before you continue, read its output in {}",
                path.display()
            ));
        }
        thread::sleep(POLL_INTERVAL);
    }
}

fn describe_exit_code(code: Option<i32>) -> &'static str {
    match code {
        Some(0) => "finished:",
        Some(1) => "was refused, and changed nothing:",
        Some(4) => "is incomplete:",
        _ => "failed:",
    }
}

fn read_output(file: File) -> io::Result<String> {
    let is_truncated = file.metadata()?.len() > MAX_OUTPUT_BYTES;
    let mut bytes = Vec::new();
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    let mut text = String::from_utf8_lossy_owned(bytes);
    if is_truncated {
        text += &format!("\n[The output is truncated after {MAX_OUTPUT_BYTES} bytes.]");
    }
    Ok(text)
}
