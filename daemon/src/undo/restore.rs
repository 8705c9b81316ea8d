//! Makes files and directories what they were at a revision, in place or in an output directory.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use belay_journal::{JournalError, PathState};
use belay_proto::{
    Timestamp,
    request::RestoreRequest,
    response::{ChangeKind, WriteResponse},
};

use super::{
    UndoError,
    attachments::RestoreSource,
    restore_bulk::retain_bulk_files,
    restore_plan::{RestoreDestination, RestorePlanner, TargetStates},
    reverter::{GitHeadPolicy, check_git_head},
    skipped::{SkipReason, SkippedPaths, is_in_use},
};
use crate::{
    editing::{CommitEvents, CommitRequest, Committer},
    history::{History, HistoryError},
    workspace::{Exclusions, file_class},
    writer::{PlannedWrite, Transaction},
};

pub fn restore_paths(
    committer: &Committer,
    request: &RestoreRequest,
) -> Result<WriteResponse, UndoError> {
    let history = committer.history;
    let revision = history.resolve_optional_revision(request.at.as_ref())?;
    let output_directory = request
        .output_directory
        .as_ref()
        .map(|path| history.paths.resolve_unconfined(path))
        .transpose()
        .map_err(HistoryError::from)?;
    let destination = if output_directory.is_some() {
        RestoreDestination::OutputDirectory
    } else {
        RestoreDestination::InPlace
    };
    let is_in_place = destination == RestoreDestination::InPlace;
    let root_paths = request
        .paths
        .iter()
        .map(|path| history.resolve_history_path(path, revision.as_ref()))
        .collect::<Result<Vec<_>, _>>()?;

    let mut planner = RestorePlanner {
        committer,
        destination,
        target_states: TargetStates::new(),
    };
    let mut oldest_time = revision.map_or_else(Timestamp::now, |revision| revision.time);
    for path in &root_paths {
        match &revision {
            Some(revision) => planner.plan_tree(path, revision)?,
            None => oldest_time = oldest_time.min(planner.plan_previous_version(path)?),
        }
    }

    let retained_count = if is_in_place {
        retain_bulk_files(history.journal, &mut planner.target_states, &root_paths)?
    } else {
        0
    };

    let mut git_warning = None;
    if is_in_place && !planner.target_states.is_empty() {
        if let Some(revision) = &revision {
            planner.reject_partial_rename(&root_paths, revision)?;
        }
        let policy = if request.require_confirmation && !request.dry_run {
            GitHeadPolicy::RequireConfirmation
        } else {
            GitHeadPolicy::Warn
        };
        git_warning = check_git_head(history, oldest_time, policy)?;
    }

    let mut target_states = planner.target_states;
    let skipped = extract_skipped_paths(history, &mut target_states, oldest_time, destination)?;
    if let Some(directory) = &output_directory {
        target_states.retain(|path, state| state.exists() && *path != history.paths.root);
        target_states = target_states
            .into_iter()
            .map(|(path, state)| (directory.join(history.paths.strip_root(&path)), state))
            .collect();
    }

    let mut transaction = plan_writes(committer, target_states, destination)?;
    let source = RestoreSource {
        revision,
        last_offset: None,
        output_directory: output_directory.as_deref(),
    };
    let torn_warnings = source.plan_metadata(history, &mut transaction)?;
    let info = committer.build_change_info(ChangeKind::Restore, None);
    let mut response = committer.commit_or_preview(
        transaction,
        CommitRequest {
            info,
            dry_run: request.dry_run,
            events: CommitEvents::default(),
        },
    )?;
    // The diff would show the copies in full, including those of ignored files.
    response.diff.take_if(|_| !is_in_place);
    response.warnings.splice(..0, git_warning);
    response.warnings.extend(torn_warnings);
    if retained_count > 0 {
        response.notes.push(format!(
            "newer ignored or large files left in place: {retained_count}; name one to remove it"
        ));
    }
    skipped.add_to_response(history, &mut response);
    Ok(response)
}

fn plan_writes<'a>(
    committer: &Committer<'a>,
    target_states: TargetStates,
    destination: RestoreDestination,
) -> Result<Transaction<'a>, UndoError> {
    let paths: Vec<&Path> = target_states.keys().map(PathBuf::as_path).collect();
    let mut transaction = committer.begin_transaction(paths.iter().copied());
    transaction.read_states(&paths)?;

    let mut moves = match destination {
        RestoreDestination::InPlace => {
            find_reversed_moves(committer.history, &transaction, &target_states)?
        }
        RestoreDestination::OutputDirectory => HashMap::new(),
    };
    for (path, state) in target_states {
        let current = transaction.get_pre_image(&path).state;
        let would_overwrite = current.exists()
            && current != state
            && !(current.is_directory() && state.is_directory());
        if destination == RestoreDestination::OutputDirectory && would_overwrite {
            return Err(UndoError::OutputExists { path });
        }
        transaction.plan_write(
            &path,
            PlannedWrite {
                moved_from: moves.remove(&path),
                ..state.into()
            },
        );
    }
    Ok(transaction)
}

/// Removes the paths whose earlier content is not stored, and the files that are excluded or in use.
fn extract_skipped_paths(
    history: History,
    target_states: &mut TargetStates,
    time: Timestamp,
    destination: RestoreDestination,
) -> Result<SkippedPaths, JournalError> {
    let is_in_place = destination == RestoreDestination::InPlace;
    let exclusions = Exclusions::new(history.workspaces);
    let mut skipped = SkippedPaths::default();
    for (path, state) in target_states.iter() {
        if let PathState::Untracked(reason) = *state {
            let is_unchanged = is_in_place && is_unchanged_since(history, path, time)?;
            let fallback = if is_unchanged {
                SkipReason::NewlyTracked
            } else {
                SkipReason::NotStored(reason)
            };
            skipped.insert(
                path,
                SkipReason::classify_unstored(history, path, *state, fallback),
            );
        } else if is_in_place && exclusions.is_excluded(path) {
            skipped.insert(path, SkipReason::Excluded);
        } else if is_in_place && is_in_use(path) {
            let is_log = file_class::has_log_name(history.paths.strip_root(path));
            skipped.insert(
                path,
                if is_log {
                    SkipReason::Log
                } else {
                    SkipReason::OpenForWriting
                },
            );
        }
    }
    target_states.retain(|path, _| skipped.get(path).is_none());
    Ok(skipped)
}

/// Returns whether the file's metadata shows that it was not written after `time`, although it was not stored then.
fn is_unchanged_since(
    history: History,
    path: &Path,
    time: Timestamp,
) -> Result<bool, JournalError> {
    let Some(head) = history
        .journal
        .get_head(path)?
        .filter(|head| head.entry.state.has_content())
    else {
        return Ok(false);
    };
    let previous_stat = history
        .journal
        .get_predecessor(path, head.offset)?
        .and_then(|version| version.entry.stat);
    Ok(head.entry.stat.is_some_and(|stat| {
        stat.ctime < time && previous_stat.is_none_or(|previous| !previous.has_other_content(&stat))
    }))
}

/// Maps each file that the restore recreates to the later name of that file, if the restore deletes that name.
fn find_reversed_moves(
    history: History,
    transaction: &Transaction,
    target_states: &TargetStates,
) -> Result<HashMap<PathBuf, PathBuf>, JournalError> {
    let get_current_state = |path: &Path| transaction.get_pre_image(path).state;
    let is_recreated = |path: &Path| {
        target_states.get(path).is_some_and(PathState::has_content)
            && get_current_state(path) == PathState::Absent
    };
    let mut moves = HashMap::new();
    if !target_states.keys().any(|path| is_recreated(path)) {
        return Ok(moves);
    }

    let deletions = target_states.iter().filter(|(path, state)| {
        **state == PathState::Absent && get_current_state(path).has_content()
    });
    for (path, _) in deletions {
        for result in history.journal.follow_renames(path) {
            let (former_path, _) = result?;
            if is_recreated(&former_path) {
                moves.entry(former_path).or_insert_with(|| path.clone());
                break;
            }
        }
    }
    Ok(moves)
}
