//! The steps around every handler: the barrier, the compaction pin, the retry check, the warnings and the response.

use belay_proto::{
    ErrorCode, RequestError,
    bisect::{ExportStateResponse, ListStatesResponse},
    commit::CommitPathsResponse,
    frame::{ResponseFrame, encode_frame},
    request::TypedRequest,
    response::{
        BlameResponse, DiffResponse, DiffStatResponse, GcResponse, LogResponse, PurgeResponse,
        ReadVersionResponse, ShowResponse, VerifyResponse, WriteResponse,
    },
    review::{AcceptHunksResponse, ReviewResponse},
    turn::{ResolveTurnResponse, TimelineResponse, TurnLogResponse},
};

use super::{Call, errors::relativize_error_paths};

/// A response that can carry the barrier's warning.
pub trait HasWarnings {
    fn get_warnings_mut(&mut self) -> &mut Vec<String>;
}

macro_rules! impl_has_warnings {
    ($($response:ty),*) => {$(
        impl HasWarnings for $response {
            fn get_warnings_mut(&mut self) -> &mut Vec<String> {
                &mut self.warnings
            }
        }
    )*};
}

impl_has_warnings!(
    AcceptHunksResponse,
    BlameResponse,
    CommitPathsResponse,
    ExportStateResponse,
    ListStatesResponse,
    DiffResponse,
    DiffStatResponse,
    GcResponse,
    LogResponse,
    PurgeResponse,
    ReadVersionResponse,
    ResolveTurnResponse,
    ReviewResponse,
    ShowResponse,
    TimelineResponse,
    TurnLogResponse,
    VerifyResponse,
    WriteResponse
);

/// Runs `handler`, and sends its response or its error to the client.
pub fn respond_to_request<R: TypedRequest>(
    call: &Call,
    request: R,
    handler: impl FnOnce(&Call, R) -> Result<R::Response, RequestError>,
) {
    let journal = &call.services.journal;
    let result = if journal.is_poisoned() {
        Err(RequestError::new(
            ErrorCode::DiskFailed,
            "the journal cannot be written",
        ))
    } else {
        handler(call, request)
    };

    let frame = result.and_then(|response| Ok(encode_frame(&ResponseFrame::Success(response))?));
    if frame.is_err() && journal.is_poisoned() && !call.caller.is_retry {
        // The write may have been committed. Without a response, the client asks the next daemon, which can tell.
        return;
    }

    let frame = frame.or_else(|error| {
        encode_frame(&ResponseFrame::<()>::Error(relativize_error_paths(
            error,
            &call.paths,
        )))
    });
    // Sending fails only if the client has disconnected, and then no one is left to report to.
    frame
        .and_then(|frame| call.response_writer.send_frame(&frame))
        .ok();
}

/// Brings the journal up to date with the caller's workspace before `handler` reads it.
///
/// If that fails, `handler` still runs, and its response warns that the journal may be stale.
pub fn with_barrier<R: TypedRequest<Response: HasWarnings>>(
    handler: impl FnOnce(&Call, R) -> Result<R::Response, RequestError>,
) -> impl FnOnce(&Call, R) -> Result<R::Response, RequestError> {
    |call, request| {
        let warning = call.flush_watcher();
        call.state.sessions.recover_interrupted_calls(
            &call.get_committer(),
            &call.services.recorder,
            &call.services.state_directory.path,
        );
        call.services.barrier.recover_repositories(&call.paths.root);
        let mut response = handler(call, request)?;
        response.get_warnings_mut().splice(..0, warning);
        Ok(response)
    }
}

/// Runs a `handler` that writes files: under a compaction pin, and at most once if the client resends the request.
pub fn with_write_protocol<R: TypedRequest<Response: From<WriteResponse>>>(
    handler: impl FnOnce(&Call, R) -> Result<R::Response, RequestError>,
) -> impl FnOnce(&Call, R) -> Result<R::Response, RequestError> {
    |call, request| {
        // The handler may select an old version before it locks any path. The pin is released before the response is
        // sent, which blocks until the client reads.
        let _pin = call.services.journal.pin();
        match call.get_committer().find_committed_result()? {
            Some(response) => Ok(response.into()),
            None => handler(call, request),
        }
    }
}
