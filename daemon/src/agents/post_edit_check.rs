//! Runs the guards on an edit that an agent's own tool has written, and reverts the edit if it violates one.
//!
//! These tools have no `allow` field. Instead, an edit is reverted only once, so repeating it bypasses the guards.

use std::{os::unix::ffi::OsStrExt, slice};

use belay_edit::{EditInput, check_written_content};
use belay_journal::{MovePairs, Transition};
use belay_proto::{
    ChangeId,
    event::{DiffSummary, Event, EventKind, RevertStage},
    request::{Caller, UndoRequest, UndoTarget},
    response::UnrevertedPath,
};
use belay_text::diff::{LineCounts, count_changed_lines};

use super::{HookError, HookSession, stable_key::compute_stable_key};
use crate::{
    editing::{
        CommitEvents, Committer, FileViolation, GuardAction, GuardPolicy, PreviousVersionLoader,
        build_auto_revert_events,
    },
    undo::{Reverter, UndoError},
};

/// The author of an automatic revert.
pub(super) const REVERT_AUTHOR: &str = "belay";

/// The guard violations of a tool's edit, and what was done about them.
pub struct EditFeedback {
    pub violations: Vec<FileViolation>,
    pub outcome: EditOutcome,
}

pub enum EditOutcome {
    /// The edit was kept, because `safe_ai_edits` is `observe`.
    Kept,
    Reverted,
    /// The revert skipped at least this path.
    RevertIncomplete(UnrevertedPath),
    RevertFailed(Box<UndoError>),
}

/// The result of comparing the old and the new content of each file in a change.
#[derive(Default)]
struct EditAnalysis {
    /// One `EditApplied` event for each file.
    events: Vec<Event>,
    violations: Vec<FileViolation>,
    /// A hash of the paths and their new content, which identifies a repetition of the edit.
    edit_key: u64,
}

/// Checks the change with `change_id`, and records its events. Returns `None` if the agent needs no feedback.
pub(super) fn check_tool_edit(
    session: &HookSession,
    committer: &Committer,
    change_id: ChangeId,
) -> Result<Option<EditFeedback>, HookError> {
    let policy = GuardPolicy {
        mode: committer.config.safe_ai_edits,
        bypassed_guards: &[],
    };
    let EditAnalysis {
        mut events,
        mut violations,
        edit_key,
    } = analyze_edit(committer, policy, change_id)?;

    let outcome = match policy.evaluate_violations(&mut violations) {
        // The model would not learn of the revert.
        GuardAction::Reject if !session.is_hook_waiting() => {
            committer.record_events(events);
            return Ok(None);
        }
        GuardAction::Reject if session.sessions.register_rejection(session.id, edit_key) => {
            events.extend(build_revert_events(committer, &violations, &events));
            session.barrier.flush_or_warn(&committer.history.paths.root);
            revert_change(committer, change_id, events)
        }
        GuardAction::Warn => {
            events.extend(violations.iter().map(|file| Event {
                change: Some(change_id),
                ..committer.build_observed_event(file)
            }));
            committer.record_events(events);
            EditOutcome::Kept
        }
        GuardAction::Accept | GuardAction::Reject => {
            committer.record_events(events);
            return Ok(None);
        }
    };
    Ok(Some(EditFeedback {
        violations,
        outcome,
    }))
}

fn analyze_edit(
    committer: &Committer,
    policy: GuardPolicy,
    change_id: ChangeId,
) -> Result<EditAnalysis, HookError> {
    let journal = committer.history.journal;
    let change = committer.history.get_workspace_change(change_id)?;
    let transitions = journal.list_net_transitions(slice::from_ref(&change))?;
    let move_pairs = MovePairs::new(&transitions);
    let is_file_edit = |transition: &&Transition| {
        (transition.before.has_content() || transition.after.has_content())
            && transition.after.is_tracked()
    };

    let mut analysis = EditAnalysis::default();
    let mut key_parts = Vec::new();
    for transition in transitions.iter().filter(is_file_edit) {
        let path = &transition.path;
        // A moved file is compared with its content at the source path.
        let source = move_pairs.get_source(path).and_then(|source_path| {
            transitions
                .iter()
                .find(|candidate| candidate.path == source_path)
        });
        let old_state = source.unwrap_or(transition).before;

        let mut reader = journal.create_reader();
        let old_content = reader.load_content(&old_state)?;
        let new_content = reader.load_content(&transition.after)?;
        let LineCounts { added, removed } = count_changed_lines(&old_content, &new_content);
        analysis.events.push(Event {
            path: Some(path.into()),
            change: Some(change_id),
            diff_summary: Some(DiffSummary { added, removed }),
            ..committer.build_event(EventKind::EditApplied)
        });

        if policy.is_enabled() && old_state.is_tracked() {
            // The edit is already recorded, so its old content is the most recent previous version.
            let loader = PreviousVersionLoader::for_agent(committer, path);
            let input = EditInput {
                path,
                bytes: &old_content,
                versions: &|age| loader.load_previous_version(age + 1),
            };
            let violations = check_written_content(input, &new_content);
            analysis
                .violations
                .extend(violations.into_iter().map(|violation| FileViolation {
                    path: path.clone(),
                    violation,
                }));
        }
        key_parts.push(path.as_os_str().as_bytes());
        key_parts.push(transition.after.get_blob().map_or(&[], |blob| &blob.hash.0));
    }
    analysis.edit_key = compute_stable_key(key_parts);
    Ok(analysis)
}

/// Returns the events for reverting `violations`, each with the line counts of its file's entry in `file_events`.
fn build_revert_events(
    committer: &Committer,
    violations: &[FileViolation],
    file_events: &[Event],
) -> Vec<Event> {
    let build_events = |file: &FileViolation| {
        let file_event = file_events
            .iter()
            .find(|event| event.path.as_deref() == Some(&file.path));
        let template = Event {
            diff_summary: file_event.and_then(|event| event.diff_summary),
            ..committer.build_error_event(EventKind::AutoRevert, &file.to_error())
        };
        build_auto_revert_events(&template, RevertStage::Disk)
    };
    violations.iter().flat_map(build_events).collect()
}

/// Undoes the change with `change_id` as [`REVERT_AUTHOR`], and records `events` with the undo.
fn revert_change(committer: &Committer, change_id: ChangeId, events: Vec<Event>) -> EditOutcome {
    let caller = Caller {
        author: REVERT_AUTHOR.into(),
        ..committer.caller.clone()
    };
    let reverter = Reverter {
        committer: Committer {
            caller: &caller,
            ..*committer
        },
    };
    let request = UndoRequest {
        target: UndoTarget::Id(change_id),
        ..UndoRequest::default()
    };

    // The undo selects old versions before it locks any path, so compaction must wait for it.
    let _pin = committer.history.journal.pin();
    match reverter.undo_changes(
        &request,
        CommitEvents {
            request_events: events,
            per_file_event: None,
        },
    ) {
        Ok(response) => response
            .incomplete
            .into_iter()
            .next()
            .map_or(EditOutcome::Reverted, EditOutcome::RevertIncomplete),
        Err(error) => EditOutcome::RevertFailed(error.into()),
    }
}
