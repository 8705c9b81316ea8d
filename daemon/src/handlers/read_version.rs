//! Returns the text of a file's earlier version to an MCP server.

use belay_proto::{RequestError, request::ReadVersionRequest, response::ReadVersionResponse};

use super::Call;
use crate::editing::read_version;

pub fn handle_read_version(
    call: &Call,
    request: ReadVersionRequest,
) -> Result<ReadVersionResponse, RequestError> {
    let version = read_version(
        call.get_history(),
        &request.path,
        &request.at,
        request.lines,
    )
    .map_err(|error| RequestError::from(error).with_path(&*request.path))?;
    Ok(ReadVersionResponse {
        version,
        warnings: Vec::new(),
    })
}
