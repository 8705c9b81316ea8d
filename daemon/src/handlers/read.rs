//! `read`: returns a file's text and its content hash.

use belay_proto::{RequestError, request::ReadRequest, response::ReadResponse};

use super::{Call, errors::explain_missing_file};
use crate::editing::read_file;

pub fn handle_read(call: &Call, request: ReadRequest) -> Result<ReadResponse, RequestError> {
    let path = call.paths.resolve_path(&request.path)?;
    read_file(&call.get_committer(), &path, request.lines)
        .map_err(|error| explain_missing_file(error.into(), &path).with_path(path))
}
