//! Serves one client. Its requests run sequentially, each on the thread that read it.

use std::{io, sync::Arc, time::Duration};

use belay_platform::panics::catch_panic;
use belay_proto::{
    ErrorCode, RequestError,
    frame::{self, FrameError, ResponseFrame},
    request::{Request, RequestEnvelope, WaitForJournalRequest},
};
use interprocess::local_socket::tokio::{Stream, prelude::*};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    task::block_in_place,
    time::timeout,
};

use super::{
    Server, monitor,
    response_writer::{SHUTDOWN_GRACE_PERIOD, SocketResponseWriter},
};
use crate::{
    handlers::handle_request,
    services::{FLUSH_OPERATION, Services},
    snapshot::ScopeOwner,
};

/// The time allowed for a frame's payload after its header has arrived.
const FRAME_READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Above this size, the payload buffer grows with the bytes received and not with the length in the header.
const MAX_PREALLOCATED_BYTES: usize = 1 << 20;

/// Processes the requests on `stream`, then closes the attribution scopes that the connection left open.
pub async fn handle_connection(server: Arc<Server>, mut stream: Stream) {
    let connection_id = fastrand::u64(..);
    if let Err(error) = process_requests(&server, connection_id, &mut stream).await {
        send_final_error(&mut stream, error).await;
    }
    drop(stream);

    let services = &server.services;
    services.maintenance_signal.request_maintenance();
    for scope in services.scopes.find_scopes(
        |scope| matches!(scope.owner, ScopeOwner::Connection(id) if id == connection_id),
    ) {
        let result = block_in_place(|| services.barrier.close_scope(&scope));
        services.health.update_warning(FLUSH_OPERATION, result);
    }
}

/// Reads and dispatches requests until the client disconnects or the daemon shuts down.
///
/// An error ends the connection, and the client has not received it yet.
async fn process_requests(
    server: &Server,
    connection_id: u64,
    stream: &mut Stream,
) -> Result<(), RequestError> {
    let peer = stream.peer_creds().ok();
    let peer_user_id = peer.and_then(|peer| peer.euid());
    if peer_user_id != Some(rustix::process::geteuid().as_raw()) {
        tracing::warn!(?peer_user_id, "rejecting a connection from another user");
        return Ok(());
    }

    let services = &server.services;
    let mut shutdown = server.shutdown.subscribe();
    loop {
        let read_result = tokio::select! {
            biased;
            result = read_request(stream) => result,
            _ = shutdown.wait_for(|is_requested| *is_requested) => return Ok(()),
        };
        let mut envelope = match read_result {
            Ok(envelope) => envelope,
            Err(FrameError::Io(_)) => return Ok(()),
            Err(FrameError::Malformed(reason)) => {
                return Err(RequestError::invalid_request(reason));
            }
            Err(FrameError::VersionMismatch(version)) => {
                return Err(build_version_mismatch_error(version));
            }
        };

        envelope.caller.pid = peer.and_then(|peer| peer.pid());

        if let Request::WaitForJournal(WaitForJournalRequest { position }) = envelope.request {
            // Waiting here occupies no thread, and ends when the client disconnects.
            let mut journal_position = services.journal.subscribe_to_appends();
            let mut probe_buffer = [0];
            tokio::select! {
                _ = journal_position.wait_for(|current| *current != position) => {}
                _ = stream.read(&mut probe_buffer) => return Ok(()),
                _ = shutdown.wait_for(|is_requested| *is_requested) => return Ok(()),
            }
        }
        if should_restart(services, &envelope) {
            tracing::info!(
                "the executable was replaced; stopping so that the client starts the new one"
            );
            server.request_shutdown();
            return Ok(());
        }

        dispatch_request(
            server,
            envelope,
            &SocketResponseWriter::new(connection_id, stream, &shutdown),
        )?;
        if services.journal.is_poisoned() {
            server.request_shutdown();
        }
        if *shutdown.borrow() {
            return Ok(());
        }
    }
}

async fn read_request(stream: &mut Stream) -> Result<RequestEnvelope, FrameError> {
    let mut header = [0; frame::HEADER_LEN];
    stream.read_exact(&mut header).await?;
    let payload_length = frame::parse_header(&header)?;

    let mut payload = Vec::with_capacity(payload_length.min(MAX_PREALLOCATED_BYTES));
    let mut payload_reader = stream.take(payload_length as u64);
    timeout(FRAME_READ_TIMEOUT, payload_reader.read_to_end(&mut payload))
        .await
        .map_err(io::Error::from)??;
    frame::decode_payload(&payload)
}

/// Returns whether to leave the request to a newly installed build, which the client then starts and resends it to.
fn should_restart(services: &Services, envelope: &RequestEnvelope) -> bool {
    // Journal subscribers and `doctor` send these requests, and never start a daemon.
    let is_passive = matches!(
        envelope.request,
        Request::WaitForJournal(_) | Request::Events(_) | Request::Status(_)
    );
    monitor::is_executable_replaced()
        && !is_passive
        && !envelope.caller.is_retry
        && services
            .scopes
            .find_scopes(|scope| !scope.is_idle())
            .is_empty()
}

/// Runs the request's handler to completion, even if the client disconnects. Fails only if the handler panics.
fn dispatch_request(
    server: &Server,
    envelope: RequestEnvelope,
    writer: &SocketResponseWriter,
) -> Result<(), RequestError> {
    let run_handler = || handle_request(&server.services, &server.handler_state, envelope, writer);
    block_in_place(|| catch_panic(run_handler)).map_err(|_| {
        RequestError::new(
            ErrorCode::DaemonFailed,
            "internal error: the daemon hit a bug; `belayd.log` has its location",
        )
    })
}

/// The client cannot decode this error, but detects the mismatch from the header of its frame.
fn build_version_mismatch_error(client_version: u32) -> RequestError {
    let message = format!(
        "the client uses protocol version {client_version}, and the daemon uses {}",
        frame::PROTOCOL_VERSION
    );
    RequestError::new(ErrorCode::DaemonFailed, message).with_suggestion(
        "Run `belay daemon stop`; the next command starts the daemon of its own version.",
    )
}

/// Sends `error` before the connection closes. A failure is ignored, since there is no other way to report it.
async fn send_final_error(stream: &mut Stream, error: RequestError) {
    if let Ok(frame) = frame::encode_frame(&ResponseFrame::<()>::Error(error)) {
        timeout(SHUTDOWN_GRACE_PERIOD, stream.write_all(&frame))
            .await
            .ok();
    }
}
