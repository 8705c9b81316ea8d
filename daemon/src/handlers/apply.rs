//! `apply`: applies an edit request atomically, and records its rejection if it fails.

use belay_proto::{
    RequestError,
    request::ApplyRequest,
    response::{RejectedEdit, WriteResponse},
};

use super::{Call, errors::relativize_error_paths};
use crate::editing::EditApplier;

pub fn handle_apply(call: &Call, request: ApplyRequest) -> Result<WriteResponse, RequestError> {
    let committer = call.get_committer();
    let mut applier = EditApplier::new(&committer);
    let error = match applier.apply_request(&request) {
        Ok(response) => return Ok(response),
        Err(error) => RequestError::from(error),
    };

    if !applier.is_dry_run() {
        let events = applier.into_rejection_events(&error);
        let edit = RejectedEdit {
            cwd: (&call.paths.cwd).into(),
            request,
            error: relativize_error_paths(error.clone(), &call.paths),
        };
        call.state
            .rejected_edits
            .insert_edit(edit, || committer.record_events(events));
    }
    Err(error)
}
