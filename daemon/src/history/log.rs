//! Lists changes and their files.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use belay_journal::{
    Certainty, Change, Checkpoint, JournalError, PathState, PreviousPresence, Version, VersionEntry,
};
use belay_proto::{
    ChangeId,
    request::LogRequest,
    response::{ChangedFile, FileAction, LogEntry, LogResponse},
};

use super::{
    CancelCheck, History, HistoryError, git::list_git_head_changes, resolve_session_id,
    search::ContentSearch,
};

pub(super) type BoxedIterator<'a, T> = Box<dyn Iterator<Item = Result<T, JournalError>> + 'a>;

/// A change to the path whose history is listed.
pub struct PathChange {
    pub change: Change,
    /// The path's name and version in that change, if it has only ever been a file.
    file_version: Option<(PathBuf, Version)>,
}

pub(super) struct FileList {
    pub files: Vec<ChangedFile>,
    pub is_truncated: bool,
}

/// The `author` and `session` conditions of a [`LogRequest`].
pub(super) struct AuthorFilter {
    lowercase_author: Option<String>,
    session_id: Option<String>,
}

impl AuthorFilter {
    pub fn new(history: History, request: &LogRequest) -> Result<Self, HistoryError> {
        let session_prefix = request.session.as_deref();
        Ok(Self {
            lowercase_author: request.author.as_deref().map(str::to_lowercase),
            session_id: session_prefix
                .map(|prefix| resolve_session_id(history, prefix))
                .transpose()?,
        })
    }

    pub fn from_author(author: &str) -> Self {
        Self {
            lowercase_author: Some(author.to_lowercase()),
            session_id: None,
        }
    }

    pub fn matches_change(&self, change: &Change) -> bool {
        self.lowercase_author
            .as_ref()
            .is_none_or(|author| change.info.author.to_lowercase().contains(author))
            && (self.session_id.is_none() || change.info.attribution.session == self.session_id)
    }
}

/// Whether a log lists all changes of a turn, or only its newest and those with a checkpoint.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TurnGrouping {
    Ungrouped,
    Grouped,
}

/// Returns the changes that match `request`, newest first.
pub fn list_log_entries(
    history: History,
    request: &LogRequest,
    is_cancelled: CancelCheck,
) -> Result<LogResponse, HistoryError> {
    collect_log_entries(history, request, TurnGrouping::Ungrouped, is_cancelled)
}

pub(super) fn collect_log_entries(
    history: History,
    request: &LogRequest,
    grouping: TurnGrouping,
    is_cancelled: CancelCheck,
) -> Result<LogResponse, HistoryError> {
    let journal = history.journal;
    let root_path = history.resolve_query_path(request.path.as_deref())?;
    let since = history.resolve_optional_revision(request.since.as_ref())?;
    let before_id = request.before_id.unwrap_or(ChangeId::MAX);
    let author_filter = AuthorFilter::new(history, request)?;
    let checkpoints = journal.list_checkpoints(&history.paths.root)?;
    let mut search = request
        .search
        .as_deref()
        .map(|text| ContentSearch::new(history, text, &root_path, is_cancelled))
        .transpose()?;

    let mut response = LogResponse {
        changes: Vec::new(),
        git: Vec::new(),
        matches: Vec::new(),
        more: false,
        warnings: Vec::new(),
    };
    let shows_external_paths = request.path.is_none() && request.search.is_none();
    let mut oldest_id = None;
    let mut listed_turn_ids = HashSet::new();
    for result in list_path_changes(history, &root_path, before_id)? {
        let PathChange {
            change,
            file_version,
        } = result?;
        if change.id >= before_id {
            continue;
        }
        if let Some(since) = since.filter(|since| since.includes(change.last_offset, change.time)) {
            // A change with a lower number can have stayed open past `since`.
            if oldest_id.is_none() {
                oldest_id = journal.find_oldest_change_since(&root_path, &since)?;
            }
            if oldest_id.is_none_or(|oldest_id| change.id <= oldest_id) {
                break;
            }
            continue;
        }
        let is_folded = grouping == TurnGrouping::Grouped
            && change
                .info
                .turn_id
                .is_some_and(|id| listed_turn_ids.contains(&id))
            && !checkpoints
                .iter()
                .any(|checkpoint| checkpoint.change_id == change.id);
        if is_folded || !author_filter.matches_change(&change) {
            continue;
        }

        let mut versions: BoxedIterator<(PathBuf, Version)> = match file_version {
            Some(version) => Box::new([Ok(version)].into_iter()),
            None => Box::new(journal.filter_change_versions(&change, |path, state| {
                // A search needs both halves of a move.
                (!request.deleted || request.search.is_some() || *state == PathState::Absent)
                    && (path.starts_with(&root_path)
                        || shows_external_paths && history.is_external_target(&change, path))
            })),
        };
        let mut line_matches = Vec::new();
        if let Some(search) = &mut search {
            let matches = search.filter_versions(versions.collect::<Result<_, _>>()?)?;
            let listed_matches = matches.iter().filter(|(_, version)| {
                !request.deleted || version.entry.state == PathState::Absent
            });
            line_matches =
                search.list_line_matches(change.id, listed_matches, request.max_matches)?;
            versions = Box::new(matches.into_iter().map(Ok));
        }
        let file_list = list_changed_files(history, request, versions)?;
        if file_list.files.is_empty() && !file_list.is_truncated {
            continue;
        }

        response.more = response.changes.len() == request.limit;
        if response.more {
            break;
        }
        response.matches.append(&mut line_matches);
        listed_turn_ids.extend(change.info.turn_id);
        response
            .changes
            .push(build_log_entry(history, change, file_list, &checkpoints)?);
    }

    if let Some(oldest) = response.changes.last() {
        response.git = list_git_head_changes(history, oldest.time)?;
    }
    Ok(response)
}

/// Lists the changes to `root_path` and its descendants, newest first. A file is followed across renames.
///
/// `before_id` only saves work: changes with that number or a higher one may be listed too.
pub fn list_path_changes<'a>(
    history: History<'a>,
    root_path: &Path,
    before_id: ChangeId,
) -> Result<BoxedIterator<'a, PathChange>, JournalError> {
    let journal = history.journal;
    let to_path_change = |change: Result<Change, JournalError>| {
        Ok(PathChange {
            change: change?,
            file_version: None,
        })
    };
    if root_path == history.paths.root {
        return Ok(Box::new(
            history.list_changes_before(before_id)?.map(to_path_change),
        ));
    }
    for head in journal.list_subtree_heads(root_path) {
        if head?.0 != root_path {
            return Ok(Box::new(
                journal.list_subtree_changes(root_path)?.map(to_path_change),
            ));
        }
    }

    let mut listed_ids = HashSet::new();
    let mut load_change = move |(path, version): (PathBuf, Version)| {
        let Some(id) = version.change_id.filter(|id| listed_ids.insert(*id)) else {
            return Ok(None);
        };
        Ok(journal.get_change(id)?.map(|change| PathChange {
            change,
            file_version: Some((path, version)),
        }))
    };
    Ok(Box::new(journal.follow_renames(root_path).filter_map(
        move |result| result.and_then(&mut load_change).transpose(),
    )))
}

fn build_log_entry(
    history: History,
    change: Change,
    mut file_list: FileList,
    checkpoints: &[Checkpoint],
) -> Result<LogEntry, JournalError> {
    // An undo that could write nothing holds only the root directory, unchanged.
    if change.version_count == 1
        && !change.info.reverted_changes.is_empty()
        && history.journal.list_change_transitions(&change)?.is_empty()
    {
        file_list.files.clear();
    }

    let description = history.journal.load_description(&change);
    let checkpoints = checkpoints
        .iter()
        .filter(|checkpoint| checkpoint.change_id == change.id);
    Ok(LogEntry {
        change: change.id,
        time: change.time,
        kind: change.info.kind,
        author: change.info.author,
        session: change.info.attribution.session,
        turn: change.info.turn_id,
        prompt: description.prompt,
        label: description.label,
        reverts: change.info.reverted_changes,
        overlapped: change.info.attribution.is_overlapped,
        uncertain: change.info.attribution.certainty == Certainty::Uncertain,
        background: change.info.attribution.is_background,
        checkpoints: checkpoints
            .map(|checkpoint| checkpoint.name.clone())
            .collect(),
        files: file_list.files,
        more_files: file_list.is_truncated,
        versions: change.version_count,
    })
}

/// Summarizes `versions` as up to `request.max_files` files.
pub(super) fn list_changed_files(
    history: History,
    request: &LogRequest,
    versions: BoxedIterator<(PathBuf, Version)>,
) -> Result<FileList, JournalError> {
    // Both halves of a move, and its directories, must be read to be listed as one file.
    let lookahead_count = request.max_files.saturating_mul(2).saturating_add(64);
    let mut entries = Vec::new();
    for result in versions {
        let (path, version) = result?;
        if !request.deleted || version.entry.state == PathState::Absent {
            entries.push((history.paths.to_display_path(&path), version.entry));
        }
        if entries.len() == lookahead_count {
            break;
        }
    }
    entries.sort_by(|a, b| a.0.cmp(&b.0));

    // Several versions of one path are shown as their net effect.
    let files = entries
        .chunk_by(|a, b| a.0 == b.0)
        .filter_map(|path_entries| {
            let (_, first) = path_entries.first()?;
            let (path, last) = path_entries.last()?;
            if first.previous_presence == PreviousPresence::Absent
                && last.state == PathState::Absent
            {
                return None;
            }
            let moved_from = path_entries
                .iter()
                .rev()
                .find_map(|(_, entry)| entry.moved_from.as_ref());
            let moved_from = moved_from
                .filter(|_| last.state.exists())
                .map(|source| history.paths.to_display_path(source));
            let net_entry = VersionEntry {
                previous_presence: first.previous_presence,
                moved_from,
                ..last.clone()
            };
            Some(ChangedFile {
                path: path.clone(),
                action: net_entry.get_action(),
                kind: last.get_file_kind(),
                content_hash: last.state.get_hash(),
                moved_from: net_entry.moved_from,
            })
        });

    let mut files = remove_implied_directories(files.collect(), |file| {
        (&file.path, file.moved_from.as_deref(), file.action)
    });
    let is_truncated = entries.len() == lookahead_count || files.len() > request.max_files;
    files.truncate(request.max_files);
    Ok(FileList {
        files,
        is_truncated,
    })
}

/// Removes the items that others imply: the parent directories of listed files, and the source paths of moves.
///
/// `get_fields` returns an item's path, the path that it was moved from, and its action.
pub fn remove_implied_directories<T>(
    items: Vec<T>,
    get_fields: impl Fn(&T) -> (&Path, Option<&Path>, FileAction),
) -> Vec<T> {
    let mut parents = HashSet::new();
    let mut move_sources = HashSet::new();
    for (path, moved_from, _) in items.iter().map(&get_fields) {
        let mut ancestors = path.ancestors().skip(1).map(|ancestor| {
            if ancestor.is_empty() {
                Path::new(".")
            } else {
                ancestor
            }
        });
        // Stops at the first known ancestor, since the ancestors of that one are known too.
        ancestors.all(|ancestor| parents.insert(ancestor));
        move_sources.extend(moved_from);
    }

    let is_implied = |(path, _, action): (&Path, _, _)| {
        parents.contains(path) && action != FileAction::Modified
            || action == FileAction::Deleted && move_sources.contains(path)
    };
    let implied_flags: Vec<bool> = items
        .iter()
        .map(|item| is_implied(get_fields(item)))
        .collect();
    items
        .into_iter()
        .zip(implied_flags)
        .filter_map(|(item, is_implied)| (!is_implied).then_some(item))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remove_implied_directories_keeps_only_the_moved_file() {
        let items = vec![
            ("new", None, FileAction::Created),
            ("new/a", Some("a"), FileAction::Moved),
            ("a", None, FileAction::Deleted),
        ];
        let remaining = remove_implied_directories(items, |(path, source, action)| {
            (Path::new(path), source.map(Path::new), *action)
        });
        assert_eq!(remaining, [("new/a", Some("a"), FileAction::Moved)]);
    }
}
