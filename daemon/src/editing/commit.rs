//! The final step of every request that writes files: preview or commit the transaction, then apply retention.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    slice,
    sync::Arc,
};

use belay_journal::{
    Change, ChangeDescription, ChangeInfo, JournalError, PathState, PendingChange,
};
use belay_proto::{
    event::{Event, EventKind},
    request::Caller,
    response::{ChangeKind, UnrevertedPath, WriteResponse},
};

use super::{
    events::MAX_EVENTS_PER_REQUEST,
    summary::{list_edit_warnings, render_preview, summarize_transaction, summarize_transitions},
};
use crate::{
    config::{Config, GuardMode},
    health::{HealthWarnings, MaintenanceSignal},
    history::{CancelCheck, History, HistoryError},
    snapshot::{AttributionScope, AttributionScopes},
    writer::{Transaction, WriteError, Writer},
};

/// The maximum number of warnings of one kind in a response.
const MAX_LISTED_PATHS: usize = 10;
/// Retention runs immediately on this many paths of a change. The others wait for the periodic run.
const MAX_INLINE_EXPIRY_PATHS: usize = 100;
/// The number of recent changes that are searched for the change of a resent request.
const RETRY_LOOKBACK_COUNT: usize = 1000;
const MAX_LABEL_BYTES: usize = 200;

/// Writes files on behalf of one caller, and attributes the resulting changes and events to it.
#[derive(Clone, Copy)]
pub struct Committer<'a> {
    pub history: History<'a>,
    pub writer: &'a Writer,
    pub scopes: &'a AttributionScopes,
    pub config: Config,
    pub health: &'a HealthWarnings,
    pub maintenance_signal: &'a MaintenanceSignal,
    pub caller: &'a Caller,
    pub is_cancelled: CancelCheck<'a>,
}

pub struct CommitRequest {
    pub info: ChangeInfo,
    /// Returns a diff, and writes no file and no event.
    pub dry_run: bool,
    pub events: CommitEvents,
}

/// The events that are recorded atomically with a change.
#[derive(Default)]
pub struct CommitEvents {
    pub request_events: Vec<Event>,
    /// Recorded once for each written file, with that file's path and line counts.
    pub per_file_event: Option<Event>,
}

#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    Journal(#[from] JournalError),
}

impl<'a> Committer<'a> {
    /// Locks `paths` for a transaction in the caller's workspace.
    pub fn begin_transaction<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p Path>,
    ) -> Transaction<'a> {
        self.writer
            .begin_transaction(&self.history.paths.root, paths)
    }

    /// Returns the metadata for a change of `kind` that the caller makes.
    pub fn build_change_info(&self, kind: ChangeKind, label: Option<&str>) -> ChangeInfo {
        ChangeInfo {
            description: ChangeDescription {
                label: label.map(truncate_label),
                prompt: None,
            },
            request_id: Some(self.caller.request_id),
            mcp_client_id: self.caller.mcp_client_id,
            ..ChangeInfo::new(kind, &self.caller.author, &self.history.paths.root)
        }
    }

    /// Writes the planned files and their missing parent directories atomically, or renders their diff for a dry run.
    pub fn commit_or_preview(
        &self,
        mut transaction: Transaction,
        request: CommitRequest,
    ) -> Result<WriteResponse, CommitError> {
        let paths = self.history.paths;
        transaction.plan_parent_directories(0o777 & !self.caller.umask)?;

        let format_warning = |path| {
            format!(
                "{} is excluded by `.belayignore`, so this write cannot be undone",
                paths.to_display_path(path)
            )
        };
        let mut response = WriteResponse {
            dry_run: request.dry_run,
            files: summarize_transaction(paths, &transaction),
            warnings: transaction
                .list_excluded_paths()
                .take(MAX_LISTED_PATHS)
                .map(format_warning)
                .collect(),
            ..WriteResponse::default()
        };
        if request.info.kind == ChangeKind::Apply && self.config.safe_ai_edits != GuardMode::Off {
            response
                .warnings
                .extend(list_edit_warnings(paths, &transaction));
        }

        if request.dry_run {
            render_preview(self.history, &transaction, request.info.kind, &mut response)?;
        } else {
            self.commit_transaction(&mut transaction, request, &mut response)?;
            response
                .warnings
                .extend(self.expire_old_versions(&transaction));
        }
        Ok(response)
    }

    /// Returns the response to a resent request that the previous daemon committed, so that it does not run twice.
    pub fn find_committed_result(&self) -> Result<Option<WriteResponse>, CommitError> {
        if !self.caller.is_retry {
            return Ok(None);
        }

        let History { journal, paths, .. } = self.history;
        for change in journal
            .list_overlapping_changes(&paths.root, u64::MAX)?
            .take(RETRY_LOOKBACK_COUNT)
        {
            let change = change?;
            if change.info.request_id == Some(self.caller.request_id) {
                let transitions = journal.list_net_transitions(slice::from_ref(&change))?;
                // The paths that a revert left unchanged are not stored with its change.
                let is_revert = !matches!(change.info.kind, ChangeKind::Apply | ChangeKind::Fix);
                let unverified_path = is_revert.then(|| UnrevertedPath {
                    path: ".".into(),
                    reason: "the daemon terminated before it listed the paths that remain; repeat the command with the number of its target to list them".into(),
                });
                return Ok(Some(WriteResponse {
                    change: Some(change.id),
                    incomplete: unverified_path.into_iter().collect(),
                    files: summarize_transitions(paths, &transitions),
                    notes: vec![
                        "the daemon terminated during the request, after committing it".into(),
                    ],
                    ..WriteResponse::default()
                }));
            }
        }
        Ok(None)
    }

    /// Returns whether the caller is the MCP server that made `change`, and could therefore read what it replaced.
    pub fn is_own_mcp_change(&self, change: &Change) -> bool {
        self.caller.mcp_client_id.is_some()
            && change.info.mcp_client_id == self.caller.mcp_client_id
    }

    /// Returns the scope of the `belay run` that started the caller, if that scope is in the caller's workspace.
    pub fn find_enclosing_run(&self) -> Option<AttributionScope> {
        self.scopes
            .get_scope(self.caller.run_id?)
            .filter(|run| run.get_root() == self.history.paths.root)
    }

    /// Commits `transaction`, and updates `response` with the change ID and with what was actually written.
    fn commit_transaction(
        &self,
        transaction: &mut Transaction,
        request: CommitRequest,
        response: &mut WriteResponse,
    ) -> Result<(), CommitError> {
        let CommitEvents {
            request_events: mut events,
            per_file_event,
        } = request.events;
        if let Some(template) = per_file_event {
            events.extend(
                response
                    .files
                    .iter()
                    .take(MAX_EVENTS_PER_REQUEST)
                    .map(|file| self.build_file_event(&template, file)),
            );
        }

        let planned_count = transaction.list_writes().count();
        let deleted_directories: BTreeSet<PathBuf> = transaction
            .list_writes()
            .filter(|(_, pre_image, write)| {
                pre_image.state.is_directory() && write.state == PathState::Absent
            })
            .map(|(path, ..)| path.into())
            .collect();

        response.change = transaction.commit_writes(
            &self.choose_change(request.info),
            self.build_request_events(events),
        )?;

        // A write of nothing but metadata has failed if a part of that is missing.
        for (path, pre_image, write) in transaction.list_writes() {
            if pre_image.state == write.state
                && let Ok(index) = transaction
                    .missing_metadata
                    .binary_search_by(|(other_path, _)| other_path.as_path().cmp(path))
            {
                response.incomplete.push(UnrevertedPath {
                    path: self.history.paths.to_display_path(path),
                    reason: format!(
                        "cannot restore its {}",
                        transaction.missing_metadata[index].1
                    ),
                });
            }
        }
        for (path, missing) in transaction.missing_metadata.iter().take(MAX_LISTED_PATHS) {
            response.warnings.push(format!(
                "{} is restored without its {missing}: permission is denied, or the file system has no support",
                self.history.paths.to_display_path(path)
            ));
        }
        if let unlisted_count @ 1.. = transaction
            .missing_metadata
            .len()
            .saturating_sub(MAX_LISTED_PATHS)
        {
            response.warnings.push(format!(
                "{unlisted_count} more paths are restored without their owner or attributes"
            ));
        }

        // The commit drops the deletion of a directory that is not empty.
        if transaction.list_writes().count() != planned_count {
            response.files = summarize_transaction(self.history.paths, transaction);
            response
                .warnings
                .extend(self.list_retained_directory_warnings(&deleted_directories));
        }
        Ok(())
    }

    /// Returns the change that receives the write.
    ///
    /// An `apply` under `belay run` joins the change of that run. Otherwise, an `apply` or a `fix` during a tool call
    /// takes the author and the turn of that call.
    fn choose_change(&self, mut info: ChangeInfo) -> Arc<PendingChange> {
        if info.kind == ChangeKind::Apply
            && let Some(run) = self.find_enclosing_run()
        {
            return run.change;
        }
        if matches!(info.kind, ChangeKind::Apply | ChangeKind::Fix)
            && let Some(tool_call) = self
                .scopes
                .find_calling_tool_call(&info.root, self.caller.pid)
        {
            let tool_info = &tool_call.change.info;
            info.author.clone_from(&tool_info.author);
            info.turn_id = tool_info.turn_id;
            info.attribution
                .session
                .clone_from(&tool_info.attribution.session);
            info.description
                .prompt
                .clone_from(&tool_info.description.prompt);
        }
        PendingChange::new(info).into()
    }

    /// Returns a warning for each outermost member of `deleted_directories` that still exists.
    fn list_retained_directory_warnings(
        &self,
        deleted_directories: &BTreeSet<PathBuf>,
    ) -> Vec<String> {
        let is_outermost = |directory: &Path| {
            directory
                .parent()
                .is_none_or(|parent| !deleted_directories.contains(parent))
        };
        deleted_directories
            .iter()
            .filter(|directory| directory.exists() && is_outermost(directory))
            .take(MAX_LISTED_PATHS)
            .map(|directory| {
                format!(
                    "{} was not removed: it contains files that are not part of this change",
                    self.history.paths.to_display_path(directory)
                )
            })
            .collect()
    }

    /// Applies retention to the written paths. A failure is recorded as an event, and returned as a warning.
    fn expire_old_versions(&self, transaction: &Transaction) -> Option<String> {
        let written_paths = transaction
            .list_writes()
            .take(MAX_INLINE_EXPIRY_PATHS)
            .map(|(path, ..)| path);
        let result = self
            .history
            .journal
            .expire_paths(written_paths, self.config.get_retention_policy());

        let warning = self.health.update_warning("retention", result)?;
        self.record_events(vec![self.build_event(EventKind::RetentionFailed)]);
        Some(warning)
    }
}

/// Truncates a change's label or prompt to [`MAX_LABEL_BYTES`].
pub fn truncate_label(text: &str) -> String {
    belay_text::truncate_text(text, MAX_LABEL_BYTES, "").into_owned()
}

/// Returns whether [`truncate_label`] can have shortened `label`.
pub fn is_label_truncated(label: &str) -> bool {
    label.len() + char::MAX_LEN_UTF8 > MAX_LABEL_BYTES
}
