//! Determines from the files on disk how far one step of an interrupted intent got.

use belay_journal::{Intent, Journal, PathState, WriteStep};
use belay_platform::IoResultExt;
use belay_proto::response::ChangeKind;

use crate::{
    snapshot::{
        LockedPaths, PathSnapshot, ReadLimits, create_external_change, read_snapshot,
        read_snapshot_with_limits,
    },
    writer::{
        Result, Writer,
        backup::{find_step_content, is_excluded_step},
        temp_files::{TempRole, get_temp_path},
    },
};

pub enum StepStatus {
    NotStarted,
    Applied,
    /// The step must be rolled back: it is partially written, or it displaced a write by another program.
    Partial {
        current_state: PathState,
        rollback_state: PathState,
    },
    /// Another program has modified the path since. That modification is retained.
    Superseded,
}

/// Returns the status of step `index`. A version that its rollback would destroy or restore is recorded first.
pub fn classify_step(
    writer: &Writer,
    locked_paths: &LockedPaths,
    intent: &Intent,
    index: usize,
) -> Result<StepStatus> {
    let step = &intent.steps[index];
    let current = read_snapshot(&step.path).with_path_context("read", &step.path)?;
    let temp_path = get_temp_path(intent, index, TempRole::Exchange);
    let temp = read_snapshot(&temp_path).with_path_context("read", &temp_path)?;
    let record_version = |snapshot: PathSnapshot| {
        if is_excluded_step(step) {
            return Ok(snapshot.state);
        }
        let change = create_external_change(ChangeKind::Save, &intent.info.root);
        writer.record_unless_excluded(locked_paths, &step.path, snapshot, &change)
    };

    if is_retained_directory(step)
        && (current.state == step.before || !is_incomplete_type_change(step, current.state))
    {
        return Ok(StepStatus::Superseded);
    }
    if current.state == step.before {
        return Ok(StepStatus::NotStarted);
    }

    if current.state == step.after {
        let has_exchange_file = !step.is_in_place && temp.state.has_content();
        return Ok(if has_exchange_file && temp.state == step.after {
            // The new file is still staged, so another program wrote the identical content.
            StepStatus::NotStarted
        } else if has_exchange_file && step.before.has_content() && temp.state != step.before {
            // The exchange displaced a write by another program.
            StepStatus::Partial {
                current_state: step.after,
                rollback_state: record_version(temp)?,
            }
        } else {
            StepStatus::Applied
        });
    }

    Ok(if is_incomplete_type_change(step, current.state) {
        StepStatus::Partial {
            current_state: current.state,
            rollback_state: step.before,
        }
    } else if step.is_in_place
        && current.state.has_content()
        && is_torn_write(&writer.recorder.journal, intent, index)?
    {
        StepStatus::Partial {
            current_state: record_version(current)?,
            rollback_state: step.before,
        }
    } else if temp.state.has_content() && temp.state != step.before {
        // The new file is still staged, so the other program modified the old one.
        StepStatus::NotStarted
    } else {
        StepStatus::Superseded
    })
}

/// Returns whether `step` was to remove a directory that is not empty, and is therefore retained.
pub fn is_retained_directory(step: &WriteStep) -> bool {
    let has_entries = || {
        step.path
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_some())
    };
    step.before.is_directory() && step.after == PathState::Absent && has_entries()
}

/// Returns whether `current_state` is an intermediate state of a step that creates or removes a directory.
///
/// A file and a directory cannot be exchanged, so the path is briefly absent. A new directory gets its mode last.
fn is_incomplete_type_change(step: &WriteStep, current_state: PathState) -> bool {
    let changes_type = step.before.is_directory() != step.after.is_directory();
    changes_type
        && matches!(
            current_state,
            PathState::Absent
                | PathState::Directory {
                    mode: 0o700 | 0o2700
                }
        )
}

/// Returns whether the file of step `index` is the result of an interrupted in-place write.
fn is_torn_write(journal: &Journal, intent: &Intent, index: usize) -> Result<bool> {
    let step = &intent.steps[index];
    let current = read_snapshot_with_limits(&step.path, ReadLimits::IN_MEMORY)
        .with_path_context("read", &step.path)?;
    let old_content = find_step_content(intent, index, &step.before)?;
    let new_content = find_step_content(intent, index, &step.after)?;
    let (Some(current_bytes), Some(old_content), Some(new_content)) =
        (current.content.as_bytes(), old_content, new_content)
    else {
        return Ok(false);
    };

    let old_bytes = old_content.load_bytes(&mut journal.create_reader(), &step.before)?;
    let new_bytes = new_content.load_bytes(&mut journal.create_reader(), &step.after)?;
    Ok(is_bytewise_mixture(current_bytes, &old_bytes, &new_bytes))
}

/// Returns whether each byte of `current` equals the byte at its offset in `old` or `new`, and none is missing.
fn is_bytewise_mixture(current: &[u8], old: &[u8], new: &[u8]) -> bool {
    let matches_either =
        |(offset, byte)| old.get(offset) == Some(byte) || new.get(offset) == Some(byte);
    current.len() >= old.len().min(new.len()) && current.iter().enumerate().all(matches_either)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_bytewise_mixture_accepts_interrupted_overwrite() {
        assert!(is_bytewise_mixture(b"NEcdef", b"abcdef", b"NEW"));
        assert!(is_bytewise_mixture(b"NEWER", b"abc", b"NEWER!"));
    }

    #[test]
    fn is_bytewise_mixture_rejects_external_edit_and_truncation() {
        assert!(!is_bytewise_mixture(b"NExdef", b"abcdef", b"NEW"));
        assert!(!is_bytewise_mixture(b"NE", b"abcdef", b"NEW"));
    }
}
