//! Finds the lines of an agent's edit that another agent session wrote shortly before.

use std::{
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::Duration,
};

use belay_journal::{Certainty, Change, Journal, JournalError, Version};
use belay_proto::{ChangeId, Timestamp};
use belay_text::{
    diff::{Hunk, compute_hunks},
    encoding::{decode_for_display, is_text},
};

use super::HookError;
use crate::{editing::Committer, history::find_line_origins};

/// A write from before the current turn is reported for this long.
const RECENT_WRITE_AGE: Duration = Duration::from_mins(10);
/// The maximum total size of the earlier versions that are compared, since the agent waits for the result.
const MAX_COMPARED_BYTES: u64 = 8 << 20;
const MAX_VERSION_COUNT: usize = 64;

/// The part of an edit that touched the lines of one other session.
pub struct ConcurrentEdit {
    pub path: PathBuf,
    /// 1-based line numbers in the edited file.
    pub line_ranges: Vec<RangeInclusive<usize>>,
    pub other_agent: OtherAgent,
}

#[derive(Clone, PartialEq)]
pub struct OtherAgent {
    pub name: String,
    pub session_id: Option<String>,
}

/// Examines the files of the edit tool's change with `change_id`. Reads no content unless another session wrote one.
pub(super) fn find_concurrent_edits(
    committer: &Committer,
    paths: &[PathBuf],
    change_id: ChangeId,
) -> Result<Vec<ConcurrentEdit>, HookError> {
    let change = committer.history.get_workspace_change(change_id)?;
    let mut edits = Vec::new();
    for path in paths {
        edits.extend(examine_file(committer, path, &change)?);
    }
    Ok(edits)
}

fn examine_file(
    committer: &Committer,
    path: &Path,
    change: &Change,
) -> Result<Vec<ConcurrentEdit>, HookError> {
    let journal = committer.history.journal;
    // The head has another change if a guard has reverted the edit.
    let Some(edited) = journal
        .get_head(path)?
        .filter(|head| head.change_id == Some(change.id))
    else {
        return Ok(Vec::new());
    };
    let (versions, authors): (Vec<_>, Vec<_>) = list_recent_versions(journal, path, change)?
        .into_iter()
        .rev()
        .unzip();
    let Some(previous) = versions
        .last()
        .filter(|_| authors.iter().any(Option::is_some))
    else {
        return Ok(Vec::new());
    };
    let is_small = |version: &Version| {
        let blob = version.entry.state.get_blob();
        blob.is_some_and(|blob| blob.size <= MAX_COMPARED_BYTES)
    };
    if !is_small(previous) || !is_small(&edited) {
        return Ok(Vec::new());
    }

    let mut reader = journal.create_reader();
    let old_content = reader.load_content(&previous.entry.state)?;
    let new_content = reader.load_content(&edited.entry.state)?;
    if !is_text(&old_content) || !is_text(&new_content) {
        return Ok(Vec::new());
    }
    let texts = [&old_content, &new_content].map(|content| decode_for_display(content));
    let [old_lines, new_lines] = texts
        .each_ref()
        .map(|text| text.lines().collect::<Vec<_>>());
    let origins = find_line_origins(journal, &versions, committer.is_cancelled)?;

    let mut edits: Vec<ConcurrentEdit> = Vec::new();
    for Hunk { old, new } in compute_hunks(&old_lines, &new_lines) {
        let touched_range = match old.is_empty() {
            true => old.start.saturating_sub(1)..(old.end + 1).min(old_lines.len()),
            false => old,
        };
        let first_line = (new.start + 1).min(new_lines.len().max(1));
        let line_range = first_line..=new.end.max(first_line);
        for other_agent in origins[touched_range]
            .iter()
            .filter_map(|origin| authors[*origin].as_ref())
        {
            match edits
                .iter_mut()
                .find(|edit| edit.other_agent == *other_agent)
            {
                Some(edit) if edit.line_ranges.last() == Some(&line_range) => {}
                Some(edit) => edit.line_ranges.push(line_range.clone()),
                None => edits.push(ConcurrentEdit {
                    path: path.into(),
                    line_ranges: vec![line_range.clone()],
                    other_agent: other_agent.clone(),
                }),
            }
        }
    }
    Ok(edits)
}

/// Lists the recent versions of `path` before `change`, newest first, each with the other session that wrote it.
///
/// The list ends with one older version, if there is one, whose lines are attributed to no session.
fn list_recent_versions(
    journal: &Journal,
    path: &Path,
    change: &Change,
) -> Result<Vec<(Version, Option<OtherAgent>)>, JournalError> {
    let now = Timestamp::now();
    let mut versions = Vec::new();
    let mut byte_count = 0;
    for version in journal.list_versions(path) {
        let version = version?;
        if versions.is_empty() && version.change_id == Some(change.id) {
            continue;
        }
        // Turns and changes are numbered in one sequence.
        let is_recent = change
            .info
            .turn_id
            .is_some_and(|turn_id| version.change_id > Some(turn_id))
            || now.duration_since(version.time) <= RECENT_WRITE_AGE;
        byte_count += version.entry.state.get_blob().map_or(0, |blob| blob.size);
        // A moved file's lines are older than its first version at `path`.
        if !is_recent
            || version.entry.moved_from.is_some()
            || byte_count > MAX_COMPARED_BYTES
            || versions.len() == MAX_VERSION_COUNT
        {
            versions.push((version, None));
            break;
        }

        let writer = journal
            .get_version_change(&version)?
            .map(|writer| writer.info);
        let other_agent = writer
            .filter(|info| {
                info.turn_id.is_some()
                    && info.attribution.certainty != Certainty::Uncertain
                    && (info.author != change.info.author
                        || info.attribution.session != change.info.attribution.session)
            })
            .map(|info| OtherAgent {
                name: info.author,
                session_id: info.attribution.session,
            });
        versions.push((version, other_agent));
    }
    Ok(versions)
}
