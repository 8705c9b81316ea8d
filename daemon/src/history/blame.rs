//! Attributes each line of a file to the change that first wrote it.

use std::collections::{HashMap, hash_map::Entry};

use belay_journal::{Certainty, Change, PreviousPresence};
use belay_proto::{
    request::BlameRequest,
    response::{BlameLine, BlameResponse, ChangeKind, Contributor},
};
use belay_text::encoding::{decode_for_display, is_text};

use super::{CancelCheck, History, HistoryError, find_line_origins};
use crate::workspace::git::find_work_tree;

pub fn blame_file(
    history: History,
    request: &BlameRequest,
    is_cancelled: CancelCheck,
) -> Result<BlameResponse, HistoryError> {
    let journal = history.journal;
    let revision = history.resolve_optional_revision(request.at.as_ref())?;
    let path = history.resolve_history_path(&request.path, revision.as_ref())?;
    let requested_version = history.get_existing_version(&path, revision.as_ref())?;
    let requested_offset = requested_version.offset;

    let bytes = requested_version
        .entry
        .state
        .get_blob()
        .map(|blob| journal.load_blob(blob))
        .transpose()?;
    let Some(bytes) = bytes.filter(|bytes| is_text(bytes)) else {
        return Err(HistoryError::NotText { path });
    };

    let mut versions = vec![requested_version];
    for result in journal.follow_renames(&path) {
        let (_, version) = result?;
        if version.offset < requested_offset && version.entry.state.get_blob().is_some() {
            versions.push(version);
        }
    }
    versions.reverse();
    let origins = find_line_origins(journal, &versions, is_cancelled)?;

    let mut changes_by_origin = HashMap::new();
    let mut lines = Vec::new();
    for (text, origin) in decode_for_display(&bytes).lines().zip(origins) {
        let version = &versions[origin];
        let (change, prompt) = match changes_by_origin.entry(origin) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let change = journal.get_version_change(version)?;
                let prompt = change
                    .as_ref()
                    .and_then(|change| journal.load_description(change).prompt);
                entry.insert((change, prompt))
            }
        };
        let or_earlier = origin == 0 && version.entry.previous_presence != PreviousPresence::Absent;
        // The change of the oldest retained version may not have written the line.
        let writing_change = change.as_ref().filter(|_| !or_earlier);
        lines.push(BlameLine {
            line: lines.len() + 1,
            change: change.as_ref().map_or(0, |change| change.id),
            author: change
                .as_ref()
                .map_or_default(|change| change.info.author.clone()),
            time: version.time,
            or_earlier,
            turn: writing_change.and_then(|change| change.info.turn_id),
            prompt: writing_change.and_then(|_| prompt.clone()),
            session: writing_change.and_then(|change| change.info.attribution.session.clone()),
            contributor: writing_change.map_or(Contributor::Unknown, classify_contributor),
            text: text.into(),
        });
    }
    let repository_root = path
        .parent()
        .and_then(find_work_tree)
        .unwrap_or(&history.paths.root);
    Ok(BlameResponse {
        repository_path: path.strip_prefix(repository_root).unwrap_or(&path).into(),
        path: history.paths.to_display_path(&path),
        lines,
        warnings: Vec::new(),
    })
}

fn classify_contributor(change: &Change) -> Contributor {
    let info = &change.info;
    match info.kind {
        _ if info.attribution.certainty == Certainty::Uncertain => Contributor::Unknown,
        _ if info.turn_id.is_some() || info.mcp_client_id.is_some() => Contributor::Ai,
        ChangeKind::Tool => Contributor::Ai,
        ChangeKind::Save | ChangeKind::Late => Contributor::Human,
        _ => Contributor::Unknown,
    }
}
