//! Runs an undo or a redo, from selection to commit.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use belay_journal::{ChangeInfo, JournalError, PendingChange, VersionEntry};
use belay_proto::{
    ChangeId, FsPath, Timestamp,
    request::{UndoRequest, UndoTarget},
    response::{ChangeKind, UnrevertedPath, WriteResponse},
    write::{ConflictMode, GitMode, UncertainPolicy},
};

use super::{
    UndoError,
    attachments::RestoreSource,
    command_line::format_command,
    git_state::GitReverter,
    incidental::is_log_append,
    plan::{PartSelection, PlanOptions, ReformatPolicy, UndoPlan, plan_undo},
    revertible::{RevertMode, ensure_fully_retained, remove_unrevertible_steps},
    select::{SelectedChange, TargetName, UndoSelection, UndoSelector},
    skipped::{SkipReason, SkippedPaths},
    turn_notes::format_turn_notes,
    uncertain::UncertainFiles,
};
use crate::{
    editing::{CommitEvents, CommitRequest, Committer},
    history::{History, find_git_head_change, resolve_session_id},
    repository::{RefMarker, RepositoryStore, record_marker},
};

/// Stands for an empty list of reverted paths, which would mean all paths. No recorded path has a `..` component.
pub const NO_REVERTED_PATH: &str = "..";

pub struct Reverter<'a> {
    pub committer: Committer<'a>,
}

/// What to do if git's branch or commit has changed since the state to restore.
#[derive(Clone, Copy)]
pub enum GitHeadPolicy {
    Warn,
    /// Fail, so that the client can ask the user.
    RequireConfirmation,
}

impl Reverter<'_> {
    /// Reverts the target of `request` as one change, and records `events` with it.
    pub fn undo_changes(
        &self,
        request: &UndoRequest,
        events: CommitEvents,
    ) -> Result<WriteResponse, UndoError> {
        self.undo_with_git_state(request, events, None)
    }

    /// Like [`Reverter::undo_changes`], and also reverts the state in `repositories` that `request.git_mode` selects.
    pub fn undo_with_git_state(
        &self,
        request: &UndoRequest,
        events: CommitEvents,
        repositories: Option<&RepositoryStore>,
    ) -> Result<WriteResponse, UndoError> {
        let committer = &self.committer;
        let history = committer.history;
        let part_selection = PartSelection::from_request(history, request)?;
        let path_filter = part_selection.path_filter.clone();
        let selector = UndoSelector {
            history,
            path_filter: &path_filter,
            mcp_client_id: committer.caller.mcp_client_id,
            session_id: request
                .session
                .as_deref()
                .map(|prefix| resolve_session_id(history, prefix))
                .transpose()?,
        };
        let selection = selector.select_changes(&request.target)?;
        let target_ids = selection.list_member_ids();
        if request.conflict_mode == ConflictMode::Cascade {
            return self.undo_with_cascade(request, &target_ids, events, repositories);
        }
        let git_reverter = repositories
            .map(|store| {
                GitReverter::load_target(history, store, request, &selection, &path_filter)
            })
            .transpose()?;
        let turn_notes = format_turn_notes(history, request, &selection)?;
        let UndoSelection {
            mut changes,
            name,
            passed_over,
            ..
        } = selection;
        let selected_paths: Vec<PathBuf> = changes
            .iter()
            .flat_map(|selected| &selected.steps)
            .map(|step| step.path.clone())
            .collect();
        if path_filter.is_empty() {
            changes
                .iter()
                .try_for_each(|selected| ensure_fully_retained(&selected.change))?;
        }

        let has_git_changes = git_reverter
            .as_ref()
            .is_some_and(GitReverter::has_state_changes);
        let moves_git_state = has_git_changes && request.git_mode == GitMode::RevertAll;
        // `--git` can follow an undo that reverted only the files.
        let handle_already_undone = || match &git_reverter {
            Some(git_reverter) if moves_git_state => {
                let mut response = WriteResponse {
                    dry_run: request.dry_run,
                    notes: vec![format!("the files of {name} were already reverted")],
                    ..WriteResponse::default()
                };
                git_reverter.revert_state(&mut SkippedPaths::default(), &mut response);
                Ok(response)
            }
            _ => Err(UndoError::AlreadyUndone { target: name }),
        };

        let has_id = matches!(
            request.target,
            UndoTarget::Id(_) | UndoTarget::Ids(_) | UndoTarget::Rewind(_)
        );
        let is_failed_check = matches!(request.target, UndoTarget::FailedCheck(_));
        let named_paths = if has_id && has_only_logs(history, &changes)? {
            &selected_paths
        } else {
            &path_filter
        };
        let mut skipped =
            remove_unrevertible_steps(committer, &mut changes, RevertMode::Undo { named_paths })?;
        if is_failed_check {
            skipped.require_none()?;
        }
        let uncertain_files =
            apply_uncertain_policy(history, request, name, &mut changes, &mut skipped)?;

        let reformat_policy = if is_failed_check {
            ReformatPolicy::Overwrite
        } else {
            ReformatPolicy::Conflict
        };
        let options = PlanOptions {
            reformat_policy,
            conflict_mode: request.conflict_mode,
            selection: &part_selection,
            target_name: name.to_string(),
        };
        let UndoPlan {
            mut transaction,
            notes,
            incomplete,
            pending_paths,
        } = match plan_undo(committer, &changes, &options, &mut skipped) {
            Err(_) if selector.are_all_reverted(&changes)? => {
                return handle_already_undone();
            }
            Err(UndoError::Conflicts { conflicts, .. }) => {
                let command = format_command(request, name);
                return Err(UndoError::Conflicts { conflicts, command });
            }
            result => result?,
        };
        let has_writes = transaction.list_writes().next().is_some();
        let has_no_effect = !has_writes && skipped.is_empty() && incomplete.is_empty();
        if has_no_effect && !pending_paths.is_empty() {
            return Err(UndoError::NothingSelected { target: name });
        }
        if has_id
            && (has_no_effect || !incomplete.is_empty() && selector.are_all_reverted(&changes)?)
        {
            return handle_already_undone();
        }
        let git_policy = if request.require_confirmation && !request.dry_run {
            GitHeadPolicy::RequireConfirmation
        } else {
            GitHeadPolicy::Warn
        };
        let git_warning = match changes.last() {
            Some(oldest) if has_writes && !moves_git_state => {
                check_git_head(history, oldest.change.time, git_policy)?
            }
            _ => None,
        };

        let kind = if request.target.is_redo() {
            ChangeKind::Redo
        } else {
            ChangeKind::Undo
        };
        let reverted_paths = list_reverted_paths(
            history,
            &changes,
            &path_filter,
            &selected_paths,
            &skipped,
            &pending_paths,
        );
        let marks_any_path = reverted_paths
            .as_ref()
            .is_none_or(|paths| !paths.is_empty());
        let info = ChangeInfo {
            reverted_changes: changes.iter().map(|selected| selected.change.id).collect(),
            reverted_paths: match reverted_paths {
                Some(paths) if paths.is_empty() => vec![NO_REVERTED_PATH.into()],
                paths => paths.unwrap_or_default(),
            },
            ..committer.build_change_info(kind, Some(&format!("of {name}")))
        };
        if has_no_effect && !is_failed_check {
            // Later edits have reverted the target. Without a record, the same command would select it again.
            drop(transaction);
            if !request.dry_run && marks_any_path && !moves_git_state {
                self.record_empty_undo(info)?;
            }
            return handle_already_undone();
        }
        let torn_warnings =
            RestoreSource::before_changes(&changes).plan_metadata(history, &mut transaction)?;
        let mut response = committer.commit_or_preview(
            transaction,
            CommitRequest {
                info: info.clone(),
                dry_run: request.dry_run,
                events,
            },
        )?;
        response.targets = target_ids;
        response.warnings.extend(torn_warnings);
        let is_all_skipped = !has_writes && !has_no_effect;
        response.incomplete.extend(incomplete);
        let note_count = response.notes.len();
        if let Some(git_reverter) = &git_reverter {
            git_reverter.revert_state(&mut skipped, &mut response);
        }
        let reverts_git_state = request.git_mode != GitMode::Unchanged
            && (response.git_plan.is_some() || response.notes.len() > note_count);
        if is_all_skipped && marks_any_path && !request.dry_run {
            response.change = match repositories {
                // The marker lets a redo select this undo.
                Some(store) if reverts_git_state => {
                    let change = PendingChange::new(info);
                    record_marker(store.get_recorder(), &change, RefMarker::Moved)?;
                    change.get_id()
                }
                _ => self.record_empty_undo(info)?,
            };
        }
        if let Some((git_reverter, change_id)) = git_reverter.as_ref().zip(response.change)
            && let Err(error) = git_reverter.record_undo(change_id)
        {
            response
                .warnings
                .push(format!("a redo will not change git's state: {error}"));
        }
        if request.git_mode == GitMode::RevertAll
            && git_warning.is_some()
            && changes
                .iter()
                .any(|selected| selected.change.info.kind == ChangeKind::Save)
        {
            response.incomplete.push(UnrevertedPath {
                path: ".git/HEAD".into(),
                reason: "git's state is captured only around an agent's commands and `belay run`"
                    .into(),
            });
        }

        let has_declined_paths = skipped
            .iter()
            .any(|(_, reason)| reason == SkipReason::Declined);
        let summary = match kind {
            _ if is_all_skipped && has_declined_paths => "reverted nothing of",
            _ if is_all_skipped && !reverts_git_state => "could revert nothing of",
            _ if request.dry_run && !pending_paths.is_empty() => "would revert a part of",
            ChangeKind::Redo if request.dry_run => "would redo",
            _ if request.dry_run => "would undo",
            _ if has_declined_paths
                || !pending_paths.is_empty()
                || skipped.is_incomplete()
                || !response.incomplete.is_empty() =>
            {
                "reverted a part of"
            }
            ChangeKind::Redo => "redid",
            _ => "undid",
        };
        response.notes.splice(
            ..0,
            [format!("{summary} {name}")]
                .into_iter()
                .chain(turn_notes)
                .chain(notes)
                .chain(passed_over.format_notes()),
        );
        response.warnings.splice(..0, git_warning);
        uncertain_files.add_to_response(history, &skipped, &mut response);
        skipped.add_to_response(history, &mut response);
        Ok(response)
    }

    /// Records an undo that could write nothing, so that the next bare undo goes further back.
    ///
    /// A change needs a version, so it repeats the root directory's. Returns None if the root is not watched.
    fn record_empty_undo(&self, info: ChangeInfo) -> Result<Option<ChangeId>, JournalError> {
        let History { journal, paths, .. } = self.committer.history;
        let root = paths.root.as_path();
        let root_lock = self.committer.begin_transaction([root]);
        let Some(head) = journal
            .get_head(root)?
            .filter(|head| head.entry.state.is_directory())
        else {
            return Ok(None);
        };

        let change = PendingChange::new(info);
        let entry = VersionEntry {
            attachments: head.entry.attachments,
            ..VersionEntry::new(head.entry.state, &head.entry.state)
        };
        journal.record_versions(
            root_lock.get_pin(),
            Some(&change),
            vec![(root.into(), entry)],
        )?;
        journal.sync()?;
        Ok(change.get_id())
    }
}

/// Returns a warning, or fails under `policy`, if git's `HEAD` has changed since `time`.
pub fn check_git_head(
    history: History,
    time: Timestamp,
    policy: GitHeadPolicy,
) -> Result<Option<String>, UndoError> {
    match (
        find_git_head_change(history, time)?.map(UndoError::GitHeadChanged),
        policy,
    ) {
        (Some(error), GitHeadPolicy::RequireConfirmation) => Err(error),
        (error, _) => Ok(error.map(|error| error.to_string())),
    }
}

/// Applies `request.uncertain_policy` to `changes`, and returns the files to warn about.
fn apply_uncertain_policy(
    history: History,
    request: &UndoRequest,
    name: TargetName,
    changes: &mut [SelectedChange],
    skipped: &mut SkippedPaths,
) -> Result<UncertainFiles, UndoError> {
    let is_named_change = matches!(
        request.target,
        UndoTarget::Id(_) | UndoTarget::FailedCheck(_)
    ) && !matches!(name, TargetName::Turn(_));
    // The answer to a question names its target by number.
    if is_named_change && request.uncertain_policy != UncertainPolicy::Keep {
        return Ok(UncertainFiles::default());
    }

    let mut files = UncertainFiles::find_files(history, changes)?;
    match request.uncertain_policy {
        UncertainPolicy::Warn => {}
        UncertainPolicy::Ask => {
            if let Some(paths) = files.format_contested(history) {
                return Err(UndoError::UncertainAuthor {
                    target: name,
                    paths,
                });
            }
        }
        UncertainPolicy::Revert => files.confirm_contested(),
        UncertainPolicy::Keep => files.skip_contested(changes, skipped),
    }
    Ok(files)
}

fn has_only_logs(history: History, changes: &[SelectedChange]) -> Result<bool, JournalError> {
    for selected in changes {
        for step in &selected.steps {
            if !is_log_append(history, &selected.change, step)? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Returns the paths, relative to the root, that the undo marks as reverted, or None if it marks its targets as a whole.
///
/// A file that another process has open, or in which a part of the target stays in effect, is not marked, so that the same command can revert it later.
fn list_reverted_paths(
    history: History,
    changes: &[SelectedChange],
    path_filter: &[PathBuf],
    selected_paths: &[PathBuf],
    skipped: &SkippedPaths,
    partly_reverted_paths: &BTreeSet<PathBuf>,
) -> Option<Vec<FsPath>> {
    let pending_paths: BTreeSet<&Path> = skipped
        .iter()
        .filter(|(_, reason)| {
            matches!(
                reason,
                SkipReason::OpenForWriting | SkipReason::Declined | SkipReason::Hidden
            )
        })
        .map(|(path, _)| path)
        .chain(partly_reverted_paths.iter().map(PathBuf::as_path))
        .collect();
    if pending_paths.is_empty() && changes.iter().all(|selected| selected.is_unfiltered) {
        return None;
    }

    let contains_pending_path = |path: &&PathBuf| {
        pending_paths
            .range::<&Path, _>(path.as_path()..)
            .next()
            .is_some_and(|pending_path| pending_path.starts_with(path))
    };
    let requested_paths = if path_filter.is_empty() {
        std::slice::from_ref(&history.paths.allowed_root)
    } else {
        path_filter
    };
    let directories: Vec<&PathBuf> = requested_paths
        .iter()
        .filter(|path| !contains_pending_path(path))
        .collect();
    let is_listed = |path: &&PathBuf| {
        directories
            .iter()
            .any(|directory| path.starts_with(directory))
    };
    let files = selected_paths
        .iter()
        .filter(|path| !is_listed(path) && !contains_pending_path(path));
    Some(
        directories
            .iter()
            .copied()
            .chain(files)
            .map(|path| history.paths.strip_root(path).into())
            .collect(),
    )
}
