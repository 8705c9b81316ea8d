//! Resolves the intents that a crash or an I/O error interrupted.
//!
//! An intent is committed if all of its steps were applied, and is rolled back otherwise.

mod step_status;

use std::{collections::BTreeMap, path::Path, sync::Arc};

use belay_journal::{
    Attachments, FileMetadata, Intent, Journal, LogOffset, PathState, PendingChange, VersionEntry,
    WriteStep,
};
use belay_proto::FsPath;

use self::step_status::{StepStatus, classify_step, is_retained_directory};
use super::{
    Result, WriteError, Writer,
    backup::{find_step_content, is_excluded_step},
    durability::sync_directories,
    exclusions::redact_state,
    executor::{ExecutionFailure, execute_intent},
    staging::StepInput,
    temp_files::{CleanupPhase, remove_temp_files},
};
use crate::snapshot::{Content, LockedPaths, read_metadata};

/// Open intents, by their offset in the journal.
type OpenIntents = BTreeMap<LogOffset, Arc<Intent>>;

/// The progress of an interrupted intent, and the steps that would revert it.
struct RecoveryPlan {
    /// Whether no step is unstarted or partially applied.
    is_complete: bool,
    /// Whether cleanup has removed the backup of an excluded file, so that its new version is the only one.
    is_irreversible: bool,
    /// One step for each step of the intent, since the index is part of the temporary file name.
    rollback_steps: Vec<WriteStep>,
    rollback_contents: Vec<Content>,
}

/// Returns the open intents that include one of `paths`. If the caller has locked `paths`, none is being executed.
pub fn find_open_intents<'p>(
    journal: &Journal,
    paths: impl Iterator<Item = &'p Path> + Clone,
) -> OpenIntents {
    let includes_path = |intent: &Intent, path| {
        intent
            .steps
            .binary_search_by(|step| Path::cmp(&step.path, path))
            .is_ok()
    };
    let mut intents = journal.list_open_intents();
    intents.retain(|_, intent| paths.clone().any(|path| includes_path(intent, path)));
    intents
}

/// Tries to resolve all `intents`, newest first, and returns the first error. The caller must not hold path locks.
pub fn resolve_intents(writer: &Writer, intents: OpenIntents) -> Result<()> {
    let mut first_error = None;
    for (offset, intent) in intents.into_iter().rev() {
        let locked_paths = writer
            .recorder
            .lock_paths(intent.steps.iter().map(|step| &*step.path));
        let is_still_open = writer
            .recorder
            .journal
            .list_open_intents()
            .contains_key(&offset);
        if is_still_open && let Err(error) = resolve_intent(writer, &locked_paths, offset, &intent)
        {
            first_error.get_or_insert(error);
        }
    }
    first_error.map_or(Ok(()), |error| {
        Err(WriteError::RecoveryFailed {
            source: error.into(),
        })
    })
}

fn resolve_intent(
    writer: &Writer,
    locked_paths: &LockedPaths,
    offset: LogOffset,
    intent: &Intent,
) -> Result<()> {
    let journal = &writer.recorder.journal;
    // The rollback has its own temporary names, so that after a second crash its files are not mistaken for displaced ones.
    let rollback_nonce = !intent.temp_name_nonce;
    remove_temp_files(intent, rollback_nonce, CleanupPhase::Recovery)?;

    let plan = plan_recovery(writer, locked_paths, intent)?;
    let entries = if plan.should_commit() {
        tracing::info!(root = %intent.info.root, "committing an interrupted write that was fully applied");
        build_version_entries(journal, offset, intent)?
    } else {
        tracing::info!(root = %intent.info.root, "rolling back an interrupted write");
        let rollback_intent = Intent {
            info: intent.info.clone(),
            temp_name_nonce: rollback_nonce,
            steps: plan.rollback_steps,
        };
        let inputs: Vec<StepInput> = plan.rollback_contents.iter().map(StepInput::from).collect();
        execute_intent(writer, locked_paths, &rollback_intent, &inputs)
            .map_err(ExecutionFailure::into_error)?;
        Vec::new()
    };

    remove_temp_files(intent, intent.temp_name_nonce, CleanupPhase::Recovery)?;
    sync_directories(intent)?;
    let change = PendingChange::new(intent.info.clone());
    journal.commit_intent(locked_paths.get_pin(), offset, &change, entries, None)?;
    Ok(journal.sync()?)
}

fn plan_recovery(
    writer: &Writer,
    locked_paths: &LockedPaths,
    intent: &Intent,
) -> Result<RecoveryPlan> {
    let build_no_op_step = |step: &WriteStep| WriteStep {
        before: PathState::NOT_WATCHED,
        after: PathState::NOT_WATCHED,
        moved_from: None,
        is_in_place: false,
        ..step.clone()
    };
    let mut plan = RecoveryPlan {
        is_complete: true,
        is_irreversible: false,
        rollback_steps: intent.steps.iter().map(build_no_op_step).collect(),
        rollback_contents: intent.steps.iter().map(|_| Content::Stored).collect(),
    };

    for (index, step) in intent.steps.iter().enumerate() {
        let status = classify_step(writer, locked_paths, intent, index)?;
        plan.is_complete &= matches!(status, StepStatus::Applied | StepStatus::Superseded);
        let (current_state, rollback_state) = match status {
            StepStatus::NotStarted | StepStatus::Superseded => continue,
            StepStatus::Applied => (step.after, step.before),
            StepStatus::Partial {
                current_state,
                rollback_state,
            } => (current_state, rollback_state),
        };

        match find_step_content(intent, index, &rollback_state)? {
            Some(content) => {
                plan.rollback_steps[index] = WriteStep {
                    before: current_state,
                    after: rollback_state,
                    moved_from: None,
                    ..step.clone()
                };
                plan.rollback_contents[index] = content;
            }
            None => plan.is_irreversible = true,
        }
    }
    Ok(plan)
}

impl RecoveryPlan {
    /// Returns whether the intent is complete, and at least one of its steps is known to have been applied.
    fn should_commit(&self) -> bool {
        self.is_complete
            && (self.is_irreversible
                || self
                    .rollback_steps
                    .iter()
                    .any(|step| step.after.is_tracked()))
    }
}

/// Returns the versions that the commit of `intent` would have recorded.
fn build_version_entries(
    journal: &Journal,
    intent_offset: LogOffset,
    intent: &Intent,
) -> Result<Vec<(FsPath, VersionEntry)>> {
    let mut entries = Vec::new();
    for step in intent
        .steps
        .iter()
        .filter(|step| !is_retained_directory(step))
    {
        let head = journal.get_head(&step.path)?;
        // The watcher may have recorded later versions while the intent was open.
        if head
            .as_ref()
            .is_some_and(|head| head.offset > intent_offset)
        {
            continue;
        }

        let before = redact_state(step.before, is_excluded_step(step));
        let after = redact_state(step.after, is_excluded_step(step));
        let entry = VersionEntry {
            is_ignored: head.is_some_and(|head| head.entry.is_ignored),
            moved_from: step.moved_from.clone(),
            attachments: Attachments {
                metadata: if after.is_tracked() {
                    read_metadata(&step.path)
                } else {
                    FileMetadata::default()
                },
                ..step.audit_log.into()
            },
            ..VersionEntry::new(after, &before)
        };
        entries.push((step.path.clone(), entry));
    }
    Ok(entries)
}
