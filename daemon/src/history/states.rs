//! Lists a workspace's states and exports them, for `belay bisect`.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::PathBuf,
};

use belay_journal::{PathState, Revision};
use belay_proto::{
    bisect::{
        ChangeState, ExportStateRequest, ExportStateResponse, ExportedEntry, ListStatesRequest,
        ListStatesResponse, StatePosition,
    },
    commit::StreamedFile,
    response::ChangeKind,
};

use super::{CancelCheck, History, HistoryError, VisibilityFilter, check_cancellation};
use crate::workspace::file_class::is_regenerable_path;

/// How many changes are listed if the request names no start.
const MAX_DEFAULT_CHANGE_COUNT: usize = 100_000;

/// Returns the changes in the range of `request`, in the order in which they ended.
pub fn list_states(
    history: History,
    request: &ListStatesRequest,
) -> Result<ListStatesResponse, HistoryError> {
    let current = history.journal.get_current_revision();
    let mut start = history.resolve_optional_revision(request.from.as_ref())?;
    let end = history
        .resolve_optional_revision(request.to.as_ref())?
        .unwrap_or(current);
    let mut changes = Vec::new();
    let mut prompts = BTreeMap::new();
    let mut oldest_revision = None;
    for change in history.list_changes()? {
        let change = change?;
        let is_included = |revision: Revision| revision.includes(change.last_offset, change.time);
        if start.is_some_and(is_included) {
            break;
        } else if start.is_none()
            && (change.info.kind == ChangeKind::Watch && *change.info.root == history.paths.root
                || changes.len() == MAX_DEFAULT_CHANGE_COUNT)
        {
            start = Some(Revision::after_change(&change));
            break;
        }
        oldest_revision = Some(Revision::before_change(&change));
        if is_included(end) {
            if let Some(turn_id) = change.info.turn_id {
                prompts
                    .entry(turn_id)
                    .or_insert_with(|| history.journal.load_description(&change).prompt);
            }
            let position = convert_to_position(Revision::after_change(&change));
            changes.push(ChangeState {
                change: change.id,
                turn: change.info.turn_id,
                author: change.info.author,
                position,
            });
        }
    }
    changes.sort_by_key(|state| state.position.offset);
    Ok(ListStatesResponse {
        root: history.paths.root.clone().into(),
        start: convert_to_position(start.or(oldest_revision).ok_or(HistoryError::NoChanges)?),
        current: convert_to_position(current),
        changes,
        prompts,
        warnings: Vec::new(),
    })
}

/// Lists the entries that `request` asks for, and passes the content of the files to `send_output`.
pub fn export_state(
    history: History,
    request: &ExportStateRequest,
    is_cancelled: CancelCheck,
    send_output: impl Fn(&[u8]) -> io::Result<()>,
) -> Result<ExportStateResponse, HistoryError> {
    let (journal, root) = (history.journal, &history.paths.root);
    let [from, to] = [request.from, request.to].map(|StatePosition { offset, time }| Revision {
        offset,
        time,
        before_change: None,
    });
    let mut paths: BTreeSet<PathBuf> = request
        .extra_paths
        .iter()
        .map(|path| root.join(&**path))
        .collect();
    for end in [to]
        .into_iter()
        .chain(request.includes_later_changes.then(Revision::now))
    {
        paths.extend(
            journal
                .diff_revisions(root, &from, &end)?
                .into_iter()
                .map(|transition| transition.path),
        );
    }

    let mut visibility = VisibilityFilter::new(history);
    let mut reader = journal.create_reader();
    let mut response = ExportStateResponse::default();
    for path in paths {
        check_cancellation(is_cancelled)?;
        let relative_path = history.paths.strip_root(&path);
        if path == *root
            || visibility.is_path_hidden(&path)
            || is_regenerable_path(root, relative_path)
        {
            continue;
        }
        let state = journal.get_state_at(&path, &to)?;
        if let Some(blob) = state.get_blob() {
            reader.stream_blob(blob, |chunk| send_output(chunk).map_err(HistoryError::from))?;
        }
        let entry = match state {
            PathState::Absent => ExportedEntry::Absent,
            PathState::Directory { .. } => ExportedEntry::Directory,
            PathState::File { mode, blob } => ExportedEntry::File(StreamedFile {
                mode: Some(mode),
                size: blob.size,
            }),
            PathState::Symlink { blob } => ExportedEntry::File(StreamedFile {
                mode: None,
                size: blob.size,
            }),
            PathState::Untracked(_) => ExportedEntry::NotStored,
        };
        response.entries.push((relative_path.into(), entry));
    }
    Ok(response)
}

fn convert_to_position(revision: Revision) -> StatePosition {
    StatePosition {
        offset: revision.offset,
        time: revision.time,
    }
}
