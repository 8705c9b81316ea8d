//! Reads and restores an earlier version of a file.

use belay_proto::{
    RequestError,
    request::{RestoreRequest, RevisionSpec},
};

use super::{
    arguments::{RawArguments, RestoreFileArgs, Scalar, parse_arguments},
    tools::{ToolOutput, format_revert_result, resolve_change},
};
use crate::{Result, args::revision::parse_revision, daemon::Connection};

pub fn restore_file(connection: &mut Connection, arguments: &RawArguments) -> Result<ToolOutput> {
    let RestoreFileArgs {
        path,
        at,
        before,
        dry_run,
    } = parse_arguments(arguments)?;
    let revision = resolve_revision(connection, at, before)?
        .ok_or_else(|| RequestError::invalid_request("missing field `at` or `before`"))?;
    let response = connection.send_request(RestoreRequest {
        paths: vec![path.into()],
        at: Some(revision),
        output_directory: None,
        dry_run,
        require_confirmation: false,
    })?;
    Ok(format_revert_result(response))
}

/// Converts the arguments `at` and `before`. Returns `None` if both are absent.
pub fn resolve_revision(
    connection: &mut Connection,
    at: Option<Scalar>,
    before: Option<Scalar>,
) -> Result<Option<RevisionSpec>> {
    match (at, before) {
        (None, None) => Ok(None),
        (Some(at), None) => {
            let Ok(revision) = parse_revision(&at);
            Ok(Some(revision))
        }
        (None, Some(before)) => {
            let id = resolve_change(connection, &before)?;
            Ok(Some(RevisionSpec::Before(id)))
        }
        (Some(_), Some(_)) => Err(RequestError::invalid_request(
            "at and before are mutually exclusive",
        )),
    }
}
