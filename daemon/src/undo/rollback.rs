//! Restores the exact bytes from before one change, provided that none of its files has changed since.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use belay_journal::{MovePairs, PathState, Transition};
use belay_proto::{
    ChangeId,
    event::EventKind,
    response::{ChangeKind, WriteResponse},
};

use super::{
    UndoError,
    attachments::RestoreSource,
    revertible::{RevertMode, ensure_fully_retained, remove_unrevertible_steps},
    select::SelectedChange,
};
use crate::{
    editing::{CommitEvents, CommitRequest, Committer},
    history::{History, HistoryError},
    snapshot::Content,
    writer::{PlannedWrite, Transaction, restore_anonymous_file},
};

const MAX_ERROR_COUNT: usize = 20;
/// [`prewrite_original`] does not search a change with more versions.
const MAX_PREWRITE_VERSION_COUNT: u64 = 1000;

/// An anonymous file beside `path` with the verified content of `state`.
pub struct PrewrittenFile {
    path: PathBuf,
    state: PathState,
    file: File,
}

/// Writes the first large file that change `id` replaced to an anonymous file.
///
/// Returns `None` on any error, since [`roll_back_change`] then repeats the step and reports it.
pub fn prewrite_original(history: History, id: ChangeId) -> Option<PrewrittenFile> {
    let change = history
        .get_workspace_change(id)
        .ok()
        .filter(|change| change.version_count <= MAX_PREWRITE_VERSION_COUNT)?;
    let steps = history.journal.list_net_transitions(&[change]).ok()?;
    let moves = MovePairs::new(&steps);
    let (step, blob) = steps.iter().find_map(|step| {
        let blob = step.before.get_blob()?;
        (blob.address.is_chunked() && moves.get_destination(&step.path).is_none())
            .then_some((step, blob))
    })?;
    Some(PrewrittenFile {
        path: step.path.clone(),
        state: step.before,
        file: restore_anonymous_file(history.journal, blob, &step.path).ok()?,
    })
}

/// Rolls back change `id`. `wait_for_original` returns the result of [`prewrite_original`].
pub fn roll_back_change(
    committer: &Committer,
    id: ChangeId,
    dry_run: bool,
    wait_for_original: impl FnOnce() -> Option<PrewrittenFile>,
) -> Result<WriteResponse, UndoError> {
    let history = committer.history;
    let change = history
        .get_change_or_turn(id)?
        .pop()
        .filter(|change| change.id == id)
        .ok_or(UndoError::RollbackOfTurn { id })?;
    ensure_fully_retained(&change)?;

    let steps = history
        .journal
        .list_net_transitions(std::slice::from_ref(&change))?;
    let mut changes = [SelectedChange {
        change,
        steps,
        is_unfiltered: true,
    }];
    let skipped = remove_unrevertible_steps(committer, &mut changes, RevertMode::Rollback)?;
    let source = RestoreSource::before_changes(&changes);
    let [SelectedChange { steps, .. }] = changes;

    let paths: Vec<&Path> = steps.iter().map(|step| step.path.as_path()).collect();
    let mut transaction = committer.begin_transaction(paths.iter().copied());
    verify_previous_content(history, &steps, dry_run)?;
    transaction.read_states(&paths)?;
    check_unmodified(history, &transaction, &steps, id)?;

    let mut original = wait_for_original();
    let moves = MovePairs::new(&steps);
    for step in &steps {
        let content = original
            .take_if(|original| original.path == step.path && original.state == step.before)
            .map_or(Content::Stored, |original| Content::File(original.file));
        let moved_from = moves.get_destination(&step.path).map(Path::to_owned);
        transaction.plan_write(
            &step.path,
            PlannedWrite {
                content,
                moved_from,
                ..step.before.into()
            },
        );
    }

    let torn_warnings = source.plan_metadata(history, &mut transaction)?;
    let info = committer.build_change_info(ChangeKind::Rollback, Some(&format!("of change {id}")));
    let events = CommitEvents {
        request_events: Vec::new(),
        per_file_event: Some(committer.build_event(EventKind::Rollback)),
    };
    let mut response = committer.commit_or_preview(
        transaction,
        CommitRequest {
            info,
            dry_run,
            events,
        },
    )?;
    response.warnings.extend(torn_warnings);
    skipped.add_to_response(history, &mut response);
    Ok(response)
}

/// Fails for each step whose previous content is corrupt.
fn verify_previous_content(
    history: History,
    steps: &[Transition],
    dry_run: bool,
) -> Result<(), UndoError> {
    let mut reader = history.journal.create_reader();
    let errors = steps.iter().filter_map(|step| {
        // The write verifies the content too, before it replaces anything, so a large blob is not read twice.
        let blob = step
            .before
            .get_blob()
            .filter(|blob| dry_run || !blob.address.is_chunked())?;
        let source = reader.verify_blob(blob).err()?;
        Some(
            HistoryError::Content {
                path: step.path.clone(),
                source,
            }
            .into(),
        )
    });
    UndoError::combine_errors(errors.take(MAX_ERROR_COUNT).collect())
}

/// Fails for each path that is no longer as change `id` left it.
fn check_unmodified(
    history: History,
    transaction: &Transaction,
    steps: &[Transition],
    id: ChangeId,
) -> Result<(), UndoError> {
    let mut errors = Vec::new();
    for step in steps {
        let state = transaction.get_pre_image(&step.path).state;
        if state == step.after || state.is_directory() && step.after.is_directory() {
            continue;
        }
        let later_change = history.find_change_summary(
            history
                .journal
                .get_head(&step.path)?
                .and_then(|head| head.change_id),
        )?;
        errors.push(UndoError::ModifiedSince {
            id,
            path: step.path.clone(),
            content_hash: state.get_hash(),
            later_change,
        });
        if errors.len() == MAX_ERROR_COUNT {
            break;
        }
    }
    UndoError::combine_errors(errors)
}
