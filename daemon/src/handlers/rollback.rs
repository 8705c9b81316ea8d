//! `belay rollback`.

use std::thread;

use belay_proto::{RequestError, request::RollbackRequest, response::WriteResponse};

use super::{
    Call,
    sequence::{with_barrier, with_write_protocol},
};
use crate::undo::{prewrite_original, roll_back_change};

/// Applies its own wrappers, so that a large original is written while the barrier reads the current file.
pub fn handle_rollback(
    call: &Call,
    request: RollbackRequest,
) -> Result<WriteResponse, RequestError> {
    let history = call.get_history();
    let id = history.resolve_run(request.target)?;
    let dry_run = request.dry_run;
    thread::scope(|scope| {
        let prewrite_thread =
            (!dry_run).then(|| scope.spawn(move || prewrite_original(history, id)));
        let wait_for_original = || prewrite_thread?.join().ok()?;
        let handler = |call: &Call, _: RollbackRequest| {
            Ok(roll_back_change(
                &call.get_committer(),
                id,
                dry_run,
                wait_for_original,
            )?)
        };
        with_barrier(with_write_protocol(handler))(call, request)
    })
}
