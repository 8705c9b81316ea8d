//! `belay protect`.

use std::path::Path;

use belay_proto::{
    ErrorCode, RequestError,
    protection::{ProtectRequest, ProtectResponse},
};

use super::{Call, errors::convert_journal_error};
use crate::{
    watcher::{BaselineLimit, WatchError},
    workspace::Exclusions,
};

pub fn handle_protect(
    call: &Call,
    request: ProtectRequest,
) -> Result<ProtectResponse, RequestError> {
    let services = call.services;
    let bulk = services.watcher.get_bulk_store();
    let mut paths = Vec::new();
    for argument in &request.paths {
        let path = call.paths.resolve_unconfined(argument)?;
        if !request.remove {
            check_protectable(call, &path).map_err(|error| error.with_path(argument.clone()))?;
        } else if !bulk.protected_paths.list_paths(&path).contains(&path) {
            return Err(RequestError::invalid_request(
                "not a protected path: `belay protect` lists them",
            )
            .with_path(argument.clone()));
        }
        paths.push(path);
    }

    if !paths.is_empty() {
        bulk.protected_paths
            .update_paths(|protected_paths| {
                if request.remove {
                    protected_paths.retain(|path| !paths.contains(path));
                } else {
                    protected_paths.extend(paths.iter().cloned());
                }
            })
            .map_err(WatchError::from)?;
    }

    let mut warnings = Vec::new();
    for path in &paths {
        services.watcher.request_rescan(path);
    }
    for path in &paths {
        services.barrier.flush(path)?;
        if !request.remove {
            bulk.store_pending_files(path, BaselineLimit::Unlimited)?;
            let untracked_paths = services
                .journal
                .list_untracked(path)
                .map_err(convert_journal_error)?;
            warnings.extend(untracked_paths.iter().map(|(path, reason)| {
                format!(
                    "{} is not stored ({reason})",
                    call.paths.to_display_path(path)
                )
            }));
        }
    }
    let protected_paths = bulk.protected_paths.list_paths(&call.paths.root);
    Ok(ProtectResponse {
        paths: protected_paths
            .iter()
            .map(|path| call.paths.to_display_path(path))
            .collect(),
        warnings,
    })
}

/// Fails unless `path` exists in a workspace, is not excluded, and fits the store.
fn check_protectable(call: &Call, path: &Path) -> Result<(), RequestError> {
    let services = call.services;
    let metadata = path
        .symlink_metadata()
        .map_err(|error| RequestError::new(ErrorCode::FileNotFound, error.to_string()))?;
    let max_store = services.config.get_current().max_store;
    let exclusions = Exclusions::new(&services.workspaces);
    let is_excluded = if metadata.is_dir() {
        exclusions.is_directory_excluded(path)
    } else {
        exclusions.is_excluded(path)
    };
    if services.workspaces.find_enclosing_workspace(path).is_none() {
        Err(RequestError::invalid_request(
            "not in a watched directory: run `belay watch` first",
        ))
    } else if is_excluded {
        Err(RequestError::invalid_request(
            "`.belayignore` excludes this path, so it is never stored",
        ))
    } else if metadata.is_file() && metadata.len() > max_store {
        Err(RequestError::new(
            ErrorCode::TooLarge,
            format!(
                "the file has {} bytes, but `max_store` is {max_store} bytes: raise that setting",
                metadata.len()
            ),
        ))
    } else {
        Ok(())
    }
}
