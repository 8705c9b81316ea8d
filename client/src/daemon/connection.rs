//! A blocking connection to the daemon.
//!
//! It uses no async runtime, because process start-up dominates the latency of a small edit.

use std::{
    cmp::Ordering,
    env,
    io::{self, BufReader, Write},
    path::{Path, PathBuf},
    sync::LazyLock,
    thread,
    time::Duration,
};

use belay_proto::{
    ChangeId, FsPath, RequestError, StateDirectory,
    frame::{self, FrameError, PROTOCOL_VERSION, ResponseFrame},
    request::{Caller, DiffRange, DiffRequest, PingRequest, RequestEnvelope, TypedRequest},
    response::DaemonInfo,
};
use interprocess::local_socket::{GenericFilePath, Stream, prelude::*};
use rustix::{fs::Mode, process::umask};
use serde::de::DeserializeOwned;

use super::{build_daemon_error, process};
use crate::{Result, user};

/// The environment variable through which `belay run` passes its run id to child processes.
pub const RUN_ID_ENV: &str = "BELAY_RUN";
/// The delay before reconnecting, because a process that is being killed can still accept connections.
const RETRY_DELAY: Duration = Duration::from_millis(50);

/// The process's umask. It can be read only by replacing it, which two threads must not do at the same time.
static UMASK: LazyLock<Mode> = LazyLock::new(|| {
    let mask = umask(Mode::empty());
    umask(mask);
    mask
});

/// The daemon's response or error, unless the transport failed.
type TransportResult<T> = Result<Result<T>, FrameError>;

pub struct Connection {
    stream: BufReader<Stream>,
    /// The caller information that is sent with each request.
    pub caller: Caller,
}

/// A notification that precedes the response to a request.
pub enum StreamEvent {
    Progress {
        done_bytes: u64,
        total_bytes: u64,
    },
    Output(Vec<u8>),
    /// The request is being retried, so its output restarts from the beginning.
    Restart,
}

/// A unified diff for display, with warnings about what it omits.
pub struct ChangeDiff {
    pub text: String,
    pub warnings: Vec<String>,
}

impl Connection {
    /// Connects to the daemon, starting it if it is not running.
    pub fn open() -> Result<Self> {
        let state_directory = StateDirectory::from_env()?;
        let stream = match connect_socket(&state_directory)? {
            Some(stream) => stream,
            None => process::start_daemon(&state_directory)?,
        };
        Self::from_stream(stream)
    }

    /// Connects like [`Self::open`], with `directory` as the caller's working directory.
    pub fn open_in(directory: &Path) -> Result<Self> {
        let mut connection = Self::open()?;
        connection.caller.cwd = connection.caller.cwd.join(directory).into();
        Ok(connection)
    }

    /// Connects to the daemon, or returns `None` if none is listening.
    pub fn open_if_running(state_directory: &StateDirectory) -> Result<Option<Self>> {
        connect_socket(state_directory)?
            .map(Self::from_stream)
            .transpose()
    }

    fn from_stream(stream: Stream) -> Result<Self> {
        Ok(Self {
            stream: BufReader::new(stream),
            caller: build_caller()?,
        })
    }

    /// Sends `request` and returns its response, discarding progress and output.
    pub fn send_request<R: TypedRequest>(&mut self, request: R) -> Result<R::Response> {
        self.send_streaming(request, |_| {})
    }

    /// Sends `request` and returns its response with all of its output.
    pub fn send_and_collect<R: TypedRequest>(
        &mut self,
        request: R,
    ) -> Result<(R::Response, Vec<u8>)> {
        let mut output = Vec::new();
        let response = self.send_streaming(request, |event| match event {
            StreamEvent::Output(bytes) => output.extend(bytes),
            StreamEvent::Restart => output.clear(),
            StreamEvent::Progress { .. } => {}
        })?;
        Ok((response, output))
    }

    /// Sends `request` and passes its output to `write` as it arrives.
    ///
    /// Fails if the daemon exits after part of the output was written.
    pub fn stream_output<R: TypedRequest>(
        &mut self,
        request: R,
        mut write: impl FnMut(&[u8]),
    ) -> Result<R::Response> {
        let mut has_written = false;
        let mut is_interrupted = false;
        let result = self.send_streaming(request, |event| match event {
            StreamEvent::Output(bytes) if !is_interrupted => {
                has_written = true;
                write(&bytes);
            }
            StreamEvent::Restart => is_interrupted = has_written,
            _ => {}
        });

        if is_interrupted {
            return Err(build_daemon_error(
                "the daemon died during the request, so the output is incomplete",
            ));
        }
        result
    }

    /// Fetches the diff of `change`, restricted to `path` and truncated at `max_bytes`.
    pub fn fetch_diff(
        &mut self,
        change: ChangeId,
        path: Option<FsPath>,
        max_bytes: usize,
    ) -> Result<ChangeDiff> {
        let request = DiffRequest {
            path,
            range: DiffRange::Change(Some(change)),
            limit: Some(max_bytes),
            binary: false,
        };
        let (response, diff) = self.send_and_collect(request)?;
        Ok(ChangeDiff {
            text: String::from_utf8_lossy(&diff).into(),
            warnings: response.warnings,
        })
    }

    /// Sends `request` and passes progress and output to `on_event`.
    ///
    /// If the daemon dies, the request is retried once. The new daemon uses the request id to detect that it was
    /// already applied.
    pub fn send_streaming<R: TypedRequest>(
        &mut self,
        request: R,
        mut on_event: impl FnMut(StreamEvent),
    ) -> Result<R::Response> {
        let mut envelope = self.build_envelope(request);
        envelope.caller.request_id = fastrand::u64(..);
        match self.send_with_upgrade(&frame::encode_frame(&envelope)?, &mut on_event)? {
            Err(FrameError::Io(_)) => {}
            result => return result.map_err(build_connection_error)?,
        }

        envelope.caller.is_retry = true;
        on_event(StreamEvent::Restart);
        thread::sleep(RETRY_DELAY);

        let connection = Self::open().map_err(|error| RequestError {
            message: format!("the daemon died during the request, and {}", error.message),
            ..error
        })?;
        self.stream = connection.stream;
        self.send_with_upgrade(&frame::encode_frame(&envelope)?, &mut on_event)?
            .map_err(build_connection_error)?
    }

    /// Sends `request` without starting or replacing a daemon. Returns `None` if the connection is lost.
    pub fn send_without_retry<R: TypedRequest>(
        &mut self,
        request: R,
    ) -> Option<Result<R::Response>> {
        let request_frame = frame::encode_frame(&self.build_envelope(request)).ok()?;
        match self.send_frame(&request_frame, &mut |_| {}) {
            Err(error @ FrameError::VersionMismatch(version)) if version > PROTOCOL_VERSION => {
                Some(Err(build_connection_error(error)))
            }
            result => result.ok(),
        }
    }

    /// Sends `request_frame`. If the daemon has an older protocol, replaces it and sends the frame again.
    ///
    /// The older daemon has not run the request. A newer daemon is never replaced, so two client versions cannot keep
    /// stopping each other's daemon.
    fn send_with_upgrade<T: DeserializeOwned>(
        &mut self,
        request_frame: &[u8],
        on_event: &mut impl FnMut(StreamEvent),
    ) -> Result<TransportResult<T>> {
        let result = self.send_frame(request_frame, on_event);
        if !is_older_protocol(&result) {
            return Ok(result);
        }

        let state_directory = StateDirectory::from_env()?;
        let is_outdated = || {
            let Some(mut probe) = Self::open_if_running(&state_directory)? else {
                return Ok(false);
            };
            let ping_frame = frame::encode_frame(&self.build_envelope(PingRequest))?;
            Ok(is_older_protocol(
                &probe.send_frame::<DaemonInfo>(&ping_frame, &mut |_| {}),
            ))
        };
        self.stream = BufReader::new(process::replace_daemon(&state_directory, is_outdated)?);
        Ok(self.send_frame(request_frame, on_event))
    }

    /// Writes `request_frame` and reads frames until the response arrives.
    fn send_frame<T: DeserializeOwned>(
        &mut self,
        request_frame: &[u8],
        on_event: &mut impl FnMut(StreamEvent),
    ) -> TransportResult<T> {
        // Ignore write errors: a daemon that rejects the frame closes the socket early, and its response has the reason.
        self.stream.get_mut().write_all(request_frame).ok();

        loop {
            match frame::read_frame(&mut self.stream)? {
                ResponseFrame::Progress { done, total } => on_event(StreamEvent::Progress {
                    done_bytes: done,
                    total_bytes: total,
                }),
                ResponseFrame::Output(bytes) => on_event(StreamEvent::Output(bytes)),
                ResponseFrame::Success(response) => return Ok(Ok(response)),
                ResponseFrame::Error(error) => return Ok(Err(error)),
            }
        }
    }

    fn build_envelope(&self, request: impl TypedRequest) -> RequestEnvelope {
        RequestEnvelope {
            caller: self.caller.clone(),
            request: request.into(),
        }
    }
}

/// Connects to the socket in `state_directory`. Returns `None` if no daemon is listening.
pub(super) fn connect_socket(state_directory: &StateDirectory) -> Result<Option<Stream>> {
    let cause = match state_directory
        .with_socket_path(|path| Stream::connect(path.to_fs_name::<GenericFilePath>()?))
    {
        Ok(stream) => return Ok(Some(stream)),
        Err(cause) => cause,
    };

    let error = build_daemon_error(format!(
        "cannot connect to {}: {cause}",
        state_directory.get_socket_path().display()
    ));
    match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => Ok(None),
        io::ErrorKind::PermissionDenied => Err(error.with_suggestion(
            "In an agent's sandbox, allow access to that socket or use belay's MCP tools.",
        )),
        _ => Err(error),
    }
}

fn build_caller() -> Result<Caller> {
    // Fall back to `PWD`, because the user may be restoring the deleted working directory.
    let cwd =
        env::current_dir().or_else(|error| env::var_os("PWD").map(PathBuf::from).ok_or(error))?;
    let run_id = env::var(RUN_ID_ENV).ok().and_then(|id| id.parse().ok());

    #[allow(
        clippy::useless_conversion,
        reason = "the mode type differs between platforms"
    )]
    Ok(Caller {
        cwd: cwd.into(),
        author: user::get_author_name(),
        umask: UMASK.bits().into(),
        run_id,
        ..Caller::default()
    })
}

fn is_older_protocol<T>(result: &TransportResult<T>) -> bool {
    matches!(result, Err(FrameError::VersionMismatch(version)) if *version < PROTOCOL_VERSION)
}

fn build_connection_error(error: FrameError) -> RequestError {
    match error {
        FrameError::VersionMismatch(version) => {
            let suggestion = match version.cmp(&PROTOCOL_VERSION) {
                Ordering::Greater => {
                    "Restart this program to run the newer belay. To downgrade, run `belay daemon stop`."
                }
                _ => {
                    "Install belay and belayd together. If belayd is a service, rerun `belay service install`."
                }
            };
            let message = format!(
                "the running daemon is of another version: it uses protocol {version}, expected {PROTOCOL_VERSION}"
            );
            build_daemon_error(message).with_suggestion(suggestion)
        }
        FrameError::Malformed(cause) => {
            build_daemon_error(format!("cannot decode the daemon's response: {cause}"))
                .with_suggestion(
                    "Run `belay daemon stop`; the next command starts the matching daemon.",
                )
        }
        FrameError::Io(_) => build_daemon_error("the daemon stopped before it responded")
            .with_suggestion("Run `belay log` to see whether the request was applied."),
    }
}
