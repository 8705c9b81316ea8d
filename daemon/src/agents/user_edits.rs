//! Merges a whole-file write from a stale copy with what the user saved since the agent last saw the file.

use std::{collections::HashMap, path::Path};

use belay_journal::{BlobRef, Journal, JournalError, PathState};
use belay_merge::{MergeOptions, merge_hunks};
use belay_proto::{ChangeId, response::ChangeKind};
use belay_text::lines::split_byte_lines;

use super::seen_files::{MAX_CHECKED_BYTES, SeenVersion};

/// The number of a file's most recent versions that are searched for the one that the agent saw.
const MAX_SEARCHED_VERSIONS: usize = 256;

pub(super) enum UserEditMerge {
    /// At each of the 1-based `conflict_lines` of the user's version, `bytes` keep the user's text.
    Merged {
        bytes: Vec<u8>,
        conflict_lines: Vec<usize>,
    },
    /// The versions have no lines to merge, or have incompatible encodings.
    Failed,
}

/// Consecutive saves by the user.
struct UserEdit {
    before: BlobRef,
    after: BlobRef,
}

/// Merges `new` with the user's unseen edits in `old`, which it replaced in the change with `change_id`.
///
/// Returns `None` if `new` loses none of them.
pub(super) fn merge_user_edits(
    journal: &Journal,
    path: &Path,
    change_id: ChangeId,
    seen: SeenVersion,
    [old, new]: [&[u8]; 2],
) -> Result<Option<UserEditMerge>, JournalError> {
    let edits = list_user_edits(journal, path, change_id, seen)?;
    if edits.is_empty() {
        return Ok(None);
    }

    // The base is the file as the agent knows it: with its own later changes, and without the user's.
    let options = MergeOptions::default();
    let mut reader = journal.create_reader();
    let mut base = old.to_vec();
    for edit in edits {
        let before = reader.load_blob(&edit.before)?;
        let after = reader.load_blob(&edit.after)?;
        base = if after == base {
            before
        } else {
            match merge_hunks(path, [&after, &before, &base], &options) {
                Ok(report) => report.content.bytes,
                Err(_) => return Ok(Some(UserEditMerge::Failed)),
            }
        };
    }
    if base == old || contains_change(&base, old, new) {
        return Ok(None);
    }

    let Ok(report) = merge_hunks(path, [&base, new, old], &options) else {
        return Ok(Some(UserEditMerge::Failed));
    };
    let conflict_lines = report
        .list_conflicts()
        .map(|(lines, _)| lines.theirs.start + 1)
        .collect();
    let bytes = report.content.bytes;
    Ok((bytes != new).then_some(UserEditMerge::Merged {
        bytes,
        conflict_lines,
    }))
}

/// Lists the user's edits between `seen` and the change with `change_id`, newest first, or none if `seen` is not found.
fn list_user_edits(
    journal: &Journal,
    path: &Path,
    change_id: ChangeId,
    seen: SeenVersion,
) -> Result<Vec<UserEdit>, JournalError> {
    let mut edits: Vec<UserEdit> = Vec::new();
    let mut newer_save: Option<BlobRef> = None;
    let mut has_passed_change = false;
    for version in journal.list_versions(path).take(MAX_SEARCHED_VERSIONS) {
        let version = version?;
        let is_in_change = version.change_id == Some(change_id);
        has_passed_change |= is_in_change;
        let PathState::File { blob, .. } = version.entry.state else {
            continue;
        };
        if is_in_change || !has_passed_change {
            continue;
        }
        if blob.size > MAX_CHECKED_BYTES {
            break;
        }

        match (newer_save, edits.last_mut()) {
            (Some(after), Some(edit)) if edit.before == after => edit.before = blob,
            (Some(after), _) => edits.push(UserEdit {
                before: blob,
                after,
            }),
            (None, _) => {}
        }
        if blob.hash == seen.hash {
            return Ok(edits);
        }
        let is_save = journal.get_version_change(&version)?.is_some_and(|change| {
            change.info.turn_id.is_none()
                && matches!(
                    change.info.kind,
                    ChangeKind::Save | ChangeKind::Late | ChangeKind::Found
                )
        });
        newer_save = (is_save || Some(blob.hash) == seen.merged_hash).then_some(blob);
    }
    Ok(Vec::new())
}

/// Returns whether `candidate` has the lines that the change from `before` to `after` adds, and lacks those that it
/// removes. The agent has then seen the change in another way, such as through a shell command.
fn contains_change(before: &[u8], after: &[u8], candidate: &[u8]) -> bool {
    let mut line_counts: HashMap<&[u8], [usize; 3]> = HashMap::new();
    for (index, version) in [before, after, candidate].into_iter().enumerate() {
        for line in split_byte_lines(version) {
            line_counts.entry(line.trim_ascii_end()).or_default()[index] += 1;
        }
    }
    let mut changed_counts = line_counts
        .into_values()
        .filter(|[before, after, _]| before != after)
        .peekable();
    changed_counts.peek().is_some()
        && changed_counts.all(|[before, after, candidate]| match after > before {
            true => candidate >= after,
            false => candidate <= after,
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contains_change_requires_added_and_removed_lines() {
        let check = |candidate: &str| contains_change(b"a\nb\n", b"a\nc\n", candidate.as_bytes());
        assert!(check("A\nc\nd\n"));
        assert!(!check("a\nb\nc\n"));
        assert!(!check("a\n"));
        assert!(!contains_change(b"a\nb\n", b"b\na\n", b"a\nb\n"));
    }
}
