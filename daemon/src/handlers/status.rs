//! `belay status`.

use belay_proto::{
    RequestError,
    request::StatusRequest,
    response::{StatusResponse, UntrackedPath, UntrackedReason, WorkspaceState, WorkspaceStatus},
};

use super::{Call, errors::convert_journal_error};

pub fn handle_status(call: &Call, _request: StatusRequest) -> Result<StatusResponse, RequestError> {
    let services = call.services;
    let journal = &services.journal;
    journal.check_packs().map_err(convert_journal_error)?;
    services.watcher.follow_renamed_workspaces(None);

    let mut workspaces = Vec::new();
    let mut warnings = Vec::new();
    for workspace in services.workspaces.list_workspaces() {
        let root = &workspace.root;
        let is_current = *root == call.paths.root;
        // The initial scan of another project is no reason to wait.
        if is_current || workspace.get_state() != WorkspaceState::Scanning {
            // The workspace stores a failure, which is reported below.
            services.barrier.flush(root).ok();
        }
        warnings.extend(
            workspace
                .get_error()
                .map(|error| format!("{} is not being journaled: {error}", root.display())),
        );

        let bulk = services.watcher.get_bulk_store();
        let mut unprotected = bulk
            .list_unprotected_paths(root)
            .map_err(convert_journal_error)?;
        for UntrackedPath { reason, .. } in &mut unprotected {
            // The documented reason for every git-ignored directory is `gitignore`.
            if *reason == UntrackedReason::Regenerable {
                *reason = UntrackedReason::Gitignore;
            }
        }
        workspaces.push(WorkspaceStatus {
            root: root.into(),
            state: workspace.get_state(),
            current: is_current,
            unprotected,
            protection: is_current
                .then(|| bulk.summarize_protection(root))
                .transpose()
                .map_err(convert_journal_error)?,
        });
    }

    let losses = journal.get_losses();
    warnings.extend(
        losses
            .errors
            .iter()
            .map(|message| format!("the journal is corrupt: {message}")),
    );
    warnings.extend(losses.torn_tail_warning);
    warnings.extend(services.maintenance.get_size_limit_warning());
    warnings.extend(
        services
            .maintenance
            .get_audit_log_warning()
            .map_err(convert_journal_error)?,
    );
    warnings.extend(services.health.list_warnings());

    Ok(StatusResponse {
        daemon: services.get_daemon_info(),
        journal_bytes: journal.get_disk_usage(),
        max_store: services.config.get_current().max_store,
        workspaces,
        warnings,
    })
}
