//! Reverts pending hunks as one undo.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_journal::{AcceptedPart, ChangeInfo, JournalError, PathState, PreviousPresence};
use belay_proto::{
    ChangeId, FsPath,
    response::{ChangeKind, WriteResponse},
    review::{HunkSelector, RejectHunksRequest},
};

use super::{
    ReviewError, Reviewer,
    line_hunk::{HunkId, LineHunk},
    replay::load_version,
    selection::SelectedFile,
    tracker::{BaseContent, build_reverted_content},
};
use crate::{
    editing::{CommitEvents, CommitRequest},
    history::History,
    snapshot::Content,
    undo::NO_REVERTED_PATH,
    writer::{PlannedWrite, WritePlan},
};

/// The path and the content of a file after the rejection.
struct RevertedFile<'a> {
    selected: &'a SelectedFile,
    path: &'a Path,
    content: BaseContent,
}

impl Reviewer<'_> {
    /// Reverts the selected hunks atomically, and records `events` with the change. The caller holds a compaction pin.
    pub fn reject_hunks(
        &self,
        request: &RejectHunksRequest,
        events: CommitEvents,
    ) -> Result<WriteResponse, ReviewError> {
        let committer = &self.committer;
        let history = committer.history;
        if request.selectors.is_empty() {
            return Err(ReviewError::NoSelector);
        }
        let (selection, warnings) = self.select_pending_hunks(&request.selectors)?;
        if selection.is_empty() {
            return Err(ReviewError::NothingPending);
        }
        check_shared_hunks(&selection, &request.selectors)?;

        let changes: Vec<_> = selection
            .iter()
            .flat_map(SelectedFile::list_hunks)
            .flat_map(|hunk| &hunk.origin.changes)
            .collect();
        let change_ids: BTreeSet<ChangeId> = changes.iter().map(|change| change.id).collect();
        let files = selection
            .iter()
            .map(|selected| revert_file(history, selected))
            .collect::<Result<Vec<_>, _>>()?;
        let plan = self.plan_writes(&files, &change_ids)?;

        let label = match selection.iter().flat_map(SelectedFile::list_hunks).count() {
            1 => "1 hunk".into(),
            hunk_count => format!("{hunk_count} hunks"),
        };
        let info = ChangeInfo {
            reverted_changes: change_ids.iter().rev().copied().collect(),
            reverted_paths: list_reverted_paths(history, &files, &change_ids),
            ..committer.build_change_info(ChangeKind::Undo, Some(&format!("of {label}")))
        };
        let mut response = committer.commit_or_preview(
            plan.into_transaction(),
            CommitRequest {
                info,
                dry_run: request.dry_run,
                events,
            },
        )?;
        response.targets = Vec::from_iter(
            changes
                .iter()
                .map(|change| change.get_turn_or_id())
                .collect::<BTreeSet<_>>(),
        );
        response.notes.insert(
            0,
            format!(
                "{} {label}",
                if request.dry_run {
                    "would reject"
                } else {
                    "rejected"
                }
            ),
        );
        response.warnings.extend(warnings);
        Ok(response)
    }

    /// Locks the paths of `files`, and plans their writes. Fails if one is not as it was when its hunks were computed.
    fn plan_writes(
        &self,
        files: &[RevertedFile],
        change_ids: &BTreeSet<ChangeId>,
    ) -> Result<WritePlan<'_>, ReviewError> {
        let directories = list_emptied_directories(self.committer.history, files, change_ids)?;
        let names = files
            .iter()
            .flat_map(|file| [&*file.selected.file.path, file.path])
            .chain(directories.iter().map(PathBuf::as_path));
        let paths = Vec::from_iter(names.collect::<BTreeSet<_>>());
        let mut transaction = self.committer.begin_transaction(paths.iter().copied());
        transaction.read_states(&paths)?;

        let mut plan = WritePlan::new(transaction);
        for directory in &directories {
            if plan.get_state(directory).is_directory() {
                plan.insert(directory, PathState::Absent.into());
            }
        }
        for review in files
            .iter()
            .map(|file| &file.selected.file)
            .filter(|review| review.state.has_content())
        {
            if plan.get_state(&review.path) != review.state {
                return Err(ReviewError::FileModified {
                    path: review.path.clone(),
                });
            }
            plan.insert(&review.path, PathState::Absent.into());
        }
        for RevertedFile {
            selected,
            path,
            content,
        } in files.iter().filter(|file| file.content.state.has_content())
        {
            let review = &selected.file;
            if plan.get_state(path) != PathState::Absent {
                return Err(ReviewError::PathOccupied { path: path.into() });
            }
            let write = PlannedWrite {
                content: content.text.clone().map_or(Content::Stored, |text| {
                    Content::Memory(Arc::unwrap_or_clone(text).into_content())
                }),
                moved_from: review.state.has_content().then(|| review.path.clone()),
                ..content.state.into()
            };
            plan.insert(path, write);
            if !review.metadata.is_empty() {
                plan.planned_metadata
                    .insert(path.into(), review.metadata.clone());
            }
        }
        Ok(plan)
    }
}

/// Fails if a turn is the only selector of a hunk that also contains another turn's edits, which would be lost.
fn check_shared_hunks(
    selection: &[SelectedFile],
    selectors: &[HunkSelector],
) -> Result<(), ReviewError> {
    let target_ids: Option<Vec<ChangeId>> = (selectors.iter())
        .map(|selector| match selector {
            HunkSelector::Turn(id) => Some(*id),
            _ => None,
        })
        .collect();
    let Some(target_ids) = target_ids else {
        return Ok(());
    };
    for selected in selection {
        for hunk in selected.list_hunks() {
            if !hunk.origin.changes.iter().all(|change| {
                target_ids.contains(&change.id) || target_ids.contains(&change.get_turn_or_id())
            }) {
                return Err(ReviewError::SharedHunk {
                    path: selected.file.path.clone(),
                    id: hunk.summary.id.clone(),
                    target_id: hunk.origin.get_newest_change().get_turn_or_id(),
                });
            }
        }
    }
    Ok(())
}

fn revert_file<'a>(
    history: History,
    selected: &'a SelectedFile,
) -> Result<RevertedFile<'a>, ReviewError> {
    let review = &selected.file;
    let pending = &review.pending;
    let has_part = |part: AcceptedPart| selected.list_hunks().any(|hunk| hunk.part == part);
    let ids: HashSet<HunkId> = selected.list_hunks().map(|hunk| hunk.origin.id).collect();
    let hunks: Vec<LineHunk> = pending
        .hunks
        .iter()
        .filter(|hunk| ids.contains(&hunk.origin.id))
        .cloned()
        .collect();

    let mut content = match &pending.content {
        Some(mark)
            if has_part(AcceptedPart::Content)
                || pending.is_created() && selected.is_whole_file() =>
        {
            mark.base.clone()
        }
        _ if hunks.is_empty() => BaseContent {
            state: review.state,
            text: None,
        },
        _ => {
            let version = load_version(
                &mut history.journal.create_reader(),
                &review.path,
                review.state,
            )?;
            if version.text.is_none() {
                return Err(ReviewError::FileModified {
                    path: review.path.clone(),
                });
            }
            build_reverted_content(&version, &hunks)
        }
    };
    if let (
        PathState::File { mode, .. },
        PathState::File {
            mode: current_mode, ..
        },
    ) = (&mut content.state, review.state)
    {
        *mode = pending
            .mode
            .as_ref()
            .filter(|_| has_part(AcceptedPart::Mode))
            .map_or(current_mode, |mark| mark.base);
    }
    let path = review
        .get_move_source()
        .filter(|_| has_part(AcceptedPart::Name))
        .unwrap_or(review.get_listed_path());
    Ok(RevertedFile {
        selected,
        path,
        content,
    })
}

/// Returns the directories that one of `change_ids` created, and that are empty once `files` are reverted.
fn list_emptied_directories(
    history: History,
    files: &[RevertedFile],
    change_ids: &BTreeSet<ChangeId>,
) -> Result<Vec<PathBuf>, JournalError> {
    let remaining_paths: HashSet<&Path> = files
        .iter()
        .filter(|file| file.content.state.has_content())
        .flat_map(|file| file.path.ancestors().skip(1))
        .collect();
    let mut removed_counts: BTreeMap<&Path, usize> = BTreeMap::new();
    for file in files {
        let review = &file.selected.file;
        if review.state.has_content()
            && (!file.content.state.has_content() || file.path != review.path)
        {
            removed_counts.extend(review.path.parent().map(|parent| {
                (
                    parent,
                    removed_counts.get(parent).map_or(1, |count| count + 1),
                )
            }));
        }
    }

    let mut directories = Vec::new();
    // A directory sorts before its descendants.
    while let Some((directory, removed_count)) = removed_counts.pop_last() {
        let is_created = history.journal.get_head(directory)?.is_some_and(|head| {
            head.entry.previous_presence == PreviousPresence::Absent
                && head.change_id.is_some_and(|id| change_ids.contains(&id))
        });
        if is_created
            && !remaining_paths.contains(directory)
            && directory
                .read_dir()
                .is_ok_and(|entries| entries.count() == removed_count)
        {
            directories.push(directory.into());
            if let Some(parent) = directory.parent() {
                *removed_counts.entry(parent).or_default() += 1;
            }
        }
    }
    Ok(directories)
}

/// Returns the paths, relative to the root, in which nothing of `change_ids` remains, so that a later undo skips them.
fn list_reverted_paths(
    history: History,
    files: &[RevertedFile],
    change_ids: &BTreeSet<ChangeId>,
) -> Vec<FsPath> {
    let is_fully_reverted = |file: &&RevertedFile| {
        let mut previous_states = file.selected.file.previous_states.iter();
        previous_states
            .find(|(id, ..)| change_ids.contains(id))
            .is_some_and(|(_, path, state)| path == file.path && *state == file.content.state)
    };
    let paths = files
        .iter()
        .filter(is_fully_reverted)
        .map(|file| history.paths.strip_root(file.path).into());
    let paths: Vec<FsPath> = paths.collect();
    if paths.is_empty() {
        vec![NO_REVERTED_PATH.into()]
    } else {
        paths
    }
}
