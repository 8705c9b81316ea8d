//! `belay apply`, and the options and `--check` handling that it shares with `belay replace`.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Seek, SeekFrom},
    path::PathBuf,
    process::{Command, ExitCode, ExitStatus, Stdio},
};

use belay_proto::{
    ChangeId, ErrorCode, GuardKind, RequestError,
    frame::MAX_PAYLOAD_BYTES,
    request::{ApplyRequest, UndoRequest, UndoTarget},
};
use clap::Args;

use crate::{
    Result,
    args::DryRunArgs,
    daemon::{Connection, send_request},
    output::Output,
};

/// One byte more than the daemon accepts, so that it rejects an oversized request and never sees a truncated one.
const MAX_INPUT_BYTES: u64 = MAX_PAYLOAD_BYTES as u64 / 2 + 1;
/// The length of the end of a failed check's output that the error includes.
const MAX_CHECK_OUTPUT_BYTES: u64 = 4000;

/// Apply an edit request atomically, or explain why it fails.
///
/// The request may be JSON, a unified or git diff, a Codex patch or SEARCH/REPLACE blocks. Surrounding prose is ignored.
#[derive(Args)]
pub struct Apply {
    /// The file that contains the request [default: standard input]
    #[arg(value_name = "REQUEST_FILE")]
    request: Option<PathBuf>,
    /// The file to edit if the request names none.
    #[arg(long, value_name = "FILE")]
    path: Option<PathBuf>,
    #[command(flatten)]
    edit_args: EditArgs,
}

/// The options of `apply` and `replace`.
#[derive(Args)]
pub struct EditArgs {
    #[command(flatten)]
    dry_run: DryRunArgs,
    /// If content_hash is stale, apply the edit to that version and merge the result, once.
    #[arg(long)]
    retry: bool,
    /// Skip this guard: duplicate, split_token, placeholder, edit_markers or read_only.
    #[arg(long, value_name = "GUARD", value_delimiter = ',')]
    allow: Vec<GuardKind>,
    /// Run this shell command after the write, and roll back the change if it fails.
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
}

impl Apply {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let input = match self.request.filter(|path| path != "-") {
            Some(path) => File::open(&path).and_then(read_input).map_err(|error| {
                RequestError::new(
                    ErrorCode::Usage,
                    format!("cannot read the request: {error}"),
                )
                .with_path(path)
            })?,
            None if io::stdin().is_terminal() => {
                return Err(
                    RequestError::new(ErrorCode::Usage, "no edit request was given")
                        .with_suggestion("Pipe it to standard input, or pass REQUEST_FILE."),
                );
            }
            None => read_input(io::stdin())?,
        };
        self.edit_args.apply_edit(input, self.path, output)
    }
}

impl EditArgs {
    /// Sends the edit request `input`, runs the check, and prints the result.
    pub fn apply_edit(
        self,
        input: Vec<u8>,
        default_path: Option<PathBuf>,
        output: Output,
    ) -> Result<ExitCode> {
        let mut connection = Connection::open()?;
        // A change that may be rolled back must not be part of an enclosing `belay run`.
        if self.check.is_some() {
            connection.caller.run_id = None;
        }

        let response = connection.send_request(ApplyRequest {
            input,
            path: default_path.map(Into::into),
            dry_run: self.dry_run.is_enabled,
            retry: self.retry,
            allow: self.allow,
        })?;
        if let Some((command, change)) = self.check.zip(response.change) {
            check_or_roll_back(&command, change)?;
        }
        Ok(output.print_write_summary(&response))
    }
}

fn read_input(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut input = Vec::new();
    reader.take(MAX_INPUT_BYTES).read_to_end(&mut input)?;
    Ok(input)
}

/// Runs `command` and rolls back `change` if it fails. The client runs it, because the daemon runs no commands.
fn check_or_roll_back(command: &str, change: ChangeId) -> Result<()> {
    let (cause, output_lines) = match run_check_command(command) {
        Ok((status, _)) if status.success() => return Ok(()),
        Ok((status, output_lines)) => (status.to_string(), output_lines),
        Err(error) => (error.to_string(), Vec::new()),
    };

    let error = match send_request(UndoRequest {
        target: UndoTarget::FailedCheck(change),
        ..UndoRequest::default()
    }) {
        Ok(_) => RequestError::new(
            ErrorCode::CheckFailed,
            format!("the check failed ({cause}), so change {change} was rolled back"),
        )
        .with_suggestion("Fix what the check reports, and send the whole edit again."),
        Err(undo_error) => RequestError::new(
            ErrorCode::DiskFailed,
            format!(
                "the check failed ({cause}), and change {change} could not be rolled back: {undo_error}"
            ),
        ),
    };
    Err(error.with_details(|details| {
        details.change = Some(change);
        details.output = Some(output_lines);
    }))
}

/// Runs `command` in a shell and returns its status and its last lines of output.
fn run_check_command(command: &str) -> io::Result<(ExitStatus, Vec<String>)> {
    // Use a file, because a background process of the check would keep a pipe open.
    let mut log = tempfile::tempfile()?;
    let status = Command::new("/bin/sh")
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log.try_clone()?)
        .status()?;

    let tail_offset = log.metadata()?.len().saturating_sub(MAX_CHECK_OUTPUT_BYTES);
    let mut tail = Vec::new();
    log.seek(SeekFrom::Start(tail_offset))?;
    log.take(MAX_CHECK_OUTPUT_BYTES).read_to_end(&mut tail)?;
    Ok((
        status,
        String::from_utf8_lossy(&tail)
            .lines()
            .map(str::to_owned)
            .collect(),
    ))
}
