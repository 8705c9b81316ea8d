//! Merges the pending steps of the selected turns into the base.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    ops::Range,
    path::{Path, PathBuf},
};

use belay_journal::{BlobRef, PathState};
use belay_merge::HunkStatus;
use belay_proto::{
    ChangeId,
    commit::{
        PlanCommitsRequest, PlanCommitsResponse, PlannedCommit, PlannedContent, PlannedFile,
        PlannedTurn, StreamedFile,
    },
    response::UntrackedReason,
};

use super::{
    CommitError,
    content::{ContentStore, get_mode, replace_mode},
    error::{CommitConflict, CommitConflictCause},
    owners::ChangeOwners,
    pending::{list_base_ranges, mark_committed_parts, mark_reverted_parts},
    timeline::{Step, load_timeline},
};
use crate::{
    history::{CancelCheck, History, check_cancellation},
    workspace::file_class::is_regenerable_path,
};

const TOO_LARGE: PathState = PathState::Untracked(UntrackedReason::TooLarge);

struct FileHistory {
    path: PathBuf,
    base: PathState,
    steps: Vec<Step>,
}

struct Planner<'a> {
    request: &'a PlanCommitsRequest,
    contents: ContentStore<'a>,
    /// The base with the steps so far.
    states: HashMap<&'a Path, PathState>,
    /// The last change that was applied to each path, and the state before it.
    previous_states: HashMap<&'a Path, (Option<ChangeId>, PathState)>,
}

/// The turns of one commit, with their first changes, and its files before and after.
#[derive(Default)]
struct CommitDraft<'a> {
    turns: BTreeMap<ChangeId, Option<ChangeId>>,
    files: BTreeMap<&'a Path, [PathState; 2]>,
}

/// Plans the commits, and passes the content of their files to `send_output`.
pub fn plan_commits(
    history: History,
    request: &PlanCommitsRequest,
    is_cancelled: CancelCheck,
    send_output: impl Fn(&[u8]) -> io::Result<()>,
) -> Result<PlanCommitsResponse, CommitError> {
    let scope = &request.scope;
    let mut owners = ChangeOwners::new(history, &scope.ids);
    let mut contents = ContentStore::new(history.journal, request.has_file_modes);
    let mut files = Vec::new();
    for relative_path in &request.paths {
        check_cancellation(is_cancelled)?;
        let path = scope.work_tree.join(&**relative_path);
        let base = contents.read_base_state(&request.base_directory, relative_path)?;
        let mut timeline = load_timeline(&mut owners, &contents, &path, base, scope.base_time)?;
        if base == PathState::Absent && is_regenerable_path(&scope.work_tree, relative_path) {
            continue;
        }
        if !timeline.is_anchored {
            // A turn can stage its new file and change it again within one command, which leaves no version.
            let steps = &mut timeline.steps;
            let creation_index = steps
                .iter()
                .rposition(|step| step.before == PathState::Absent && step.move_source.is_none());
            let is_selected =
                |step: &Step| step.owner.is_some_and(|owner| owners.is_selected(owner));
            match creation_index
                .filter(|index| request.is_index && steps[*index..].iter().all(is_selected))
            {
                Some(index) => drop(steps.drain(..index)),
                None => mark_committed_parts(&mut contents, &path, steps, base)?,
            }
        }
        mark_reverted_parts(&mut contents, &path, &mut timeline.steps)?;
        files.push(FileHistory {
            path,
            base,
            steps: timeline.steps,
        });
    }

    let mut queue = Vec::new();
    for file in &files {
        for (index, step) in file.steps.iter().enumerate() {
            if let Some(owner) = step
                .owner
                .filter(|owner| owners.is_selected(*owner) && !step.is_omitted)
            {
                queue.push((request.is_each_turn.then_some(owner), owner, file, index));
            }
        }
    }
    queue.sort_by_key(|(commit_key, _, file, index)| (*commit_key, file.steps[*index].offset));

    let states = files
        .iter()
        .map(|file| (file.path.as_path(), file.base))
        .collect();
    let mut planner = Planner {
        request,
        contents,
        states,
        previous_states: HashMap::new(),
    };
    let mut drafts: BTreeMap<Option<ChangeId>, CommitDraft> = BTreeMap::new();
    let mut conflicts: BTreeMap<&Path, CommitConflict> = BTreeMap::new();
    for (commit_key, turn_id, file, index) in queue {
        check_cancellation(is_cancelled)?;
        let (path, step) = (file.path.as_path(), &file.steps[index]);
        let old_state = planner.states[path];
        match planner.merge_step(file, index)? {
            Ok(state) if state != old_state => {
                planner.states.insert(path, state);
                planner
                    .previous_states
                    .insert(path, (step.change_id, old_state));
                let draft = drafts.entry(commit_key).or_default();
                draft.turns.entry(turn_id).or_insert(step.change_id);
                draft.files.entry(path).or_insert([old_state; 2])[1] = state;
            }
            Err(cause) if !request.is_index => {
                let earlier_owners = file.steps[..index]
                    .iter()
                    .filter(|step| !step.is_omitted)
                    .filter_map(|step| step.owner);
                let other_ids: BTreeSet<ChangeId> = earlier_owners
                    .filter(|owner| {
                        !owners.is_selected(*owner) || request.is_each_turn && *owner > turn_id
                    })
                    .collect();
                conflicts.entry(path).or_insert(CommitConflict {
                    path: path.into(),
                    turn_id,
                    cause,
                    other_turn_ids: other_ids.into_iter().collect(),
                });
            }
            _ => {}
        }
    }
    if !conflicts.is_empty() {
        return Err(CommitError::Conflicts(conflicts.into_values().collect()));
    }

    let mut response = PlanCommitsResponse::default();
    for draft in drafts.into_values() {
        let mut commit = PlannedCommit {
            turns: Vec::new(),
            files: Vec::new(),
        };
        for (path, [_, state]) in draft
            .files
            .into_iter()
            .filter(|(_, [before, after])| before != after)
        {
            let content = match state.get_blob() {
                Some(blob @ BlobRef { size, .. }) => {
                    planner
                        .contents
                        .stream_blob(blob, |chunk| Ok(send_output(chunk)?))?;
                    PlannedContent::Streamed(StreamedFile {
                        mode: get_mode(state),
                        size: *size,
                    })
                }
                None if state == TOO_LARGE => PlannedContent::WorkTree,
                None => PlannedContent::Absent,
            };
            commit.files.push(PlannedFile {
                path: path.strip_prefix(&*scope.work_tree).unwrap_or(path).into(),
                content,
            });
        }
        for (id, change_id) in draft.turns {
            let description = owners
                .get_change(change_id)?
                .map_or_default(|change| history.journal.load_description(change));
            commit.turns.push(PlannedTurn {
                id,
                title: description.prompt.or(description.label),
            });
        }
        response
            .commits
            .extend((!commit.files.is_empty()).then_some(commit));
    }
    Ok(response)
}

impl Planner<'_> {
    /// Returns the state of `file` after its step at `index`.
    fn merge_step(
        &mut self,
        file: &FileHistory,
        index: usize,
    ) -> Result<Result<PathState, CommitConflictCause>, CommitError> {
        let (path, step) = (file.path.as_path(), &file.steps[index]);
        let (mut before, mut target) = (step.before, self.states[path]);
        if step.after == PathState::Absent {
            return Ok(Ok(if before == PathState::Absent {
                target
            } else {
                PathState::Absent
            }));
        }
        if let Some(source) = &step.move_source {
            let source_state = match self.previous_states.get(source.path.as_path()) {
                Some((change_id, state)) if *change_id == step.change_id => Some(*state),
                _ => self.states.get(source.path.as_path()).copied(),
            };
            match source_state.filter(PathState::has_content) {
                Some(state) => (before, target) = (source.state, state),
                None if !source.has_owner && !target.has_content() => {
                    return Ok(Err(CommitConflictCause::NotInBase));
                }
                None if before == PathState::Absent && target.has_content() => {
                    before = source.state
                }
                None => {}
            }
        }
        if !step.after.is_tracked() {
            let is_on_disk = step.after == TOO_LARGE
                && index + 1 == file.steps.len()
                && (before == target || !before.is_tracked() && index == 0);
            return Ok(match step.after {
                _ if is_on_disk => Ok(TOO_LARGE),
                TOO_LARGE => Err(CommitConflictCause::NotStored),
                _ => Ok(target),
            });
        }

        let after = self.remove_hunks(file, step, target)?;
        if before == target
            || before == PathState::Absent
            || before.get_hash() == target.get_hash()
                && get_mode(before).is_some()
                && get_mode(after).is_some()
        {
            return Ok(Ok(replace_mode(after, step.new_mode.or(get_mode(target)))));
        } else if after.get_hash() == target.get_hash() {
            return Ok(Ok(replace_mode(target, step.new_mode)));
        }

        // An old step can precede a checkout, and one after a revert can build on reverted lines. Such a conflict
        // matters only if the current file still has the step's lines.
        let can_be_obsolete = step.is_old && self.request.scope.ids.is_empty()
            || file.steps[..index]
                .iter()
                .any(|earlier| !earlier.reverted_hunks.is_empty());
        let current = file.steps.last().map_or(file.base, |last| last.after);
        let Some(merged) = self
            .contents
            .merge_states(path, [before, after, target], None)?
        else {
            return Ok(
                if can_be_obsolete && current != step.after && target.has_content() {
                    Ok(target)
                } else if !before.is_tracked() {
                    Err(CommitConflictCause::NotStored)
                } else if target == PathState::Absent {
                    Err(CommitConflictCause::NotInBase)
                } else {
                    Err(CommitConflictCause::WholeFile)
                },
            );
        };
        let mut conflicts: Vec<&Range<usize>> = merged
            .hunks
            .iter()
            .filter(|hunk| matches!(hunk.status, HunkStatus::Conflict(_)))
            .map(|hunk| &hunk.lines.ours)
            .collect();
        if can_be_obsolete && !conflicts.is_empty() {
            let reverse = self
                .contents
                .merge_states(path, [after, before, current], None)?;
            let present_hunks = reverse
                .map_or_default(|reverse| list_base_ranges(&reverse.hunks, &HunkStatus::Applied));
            conflicts.retain(|lines| {
                present_hunks
                    .iter()
                    .any(|hunk| hunk.start <= lines.end && lines.start <= hunk.end)
            });
        }
        Ok(match conflicts.first() {
            Some(lines) if !self.request.is_index => Err(CommitConflictCause::Lines(
                lines.start + 1..=lines.end.max(lines.start + 1),
            )),
            _ => Ok(replace_mode(merged.state, step.new_mode)),
        })
    }

    /// Returns the result of `step` without its committed and reverted hunks.
    fn remove_hunks(
        &mut self,
        file: &FileHistory,
        step: &Step,
        target: PathState,
    ) -> Result<PathState, CommitError> {
        // The base also lacks deleted lines if an uncommitted turn added them, so such a deletion is applied again.
        let committed_hunks = step
            .committed_hunks
            .iter()
            .filter(|hunk| !hunk.is_empty() || target == file.base);
        let mut hunks: Vec<Range<usize>> = committed_hunks
            .chain(&step.reverted_hunks)
            .cloned()
            .collect();
        if hunks.is_empty() {
            return Ok(step.after);
        }
        hunks.sort_by_key(|hunk| (hunk.start, hunk.end));
        hunks.dedup();
        let merged = self.contents.merge_states(
            &file.path,
            [step.after, step.get_original_state(), step.after],
            Some(&hunks),
        )?;
        Ok(merged.map_or(step.after, |merged| merged.state))
    }
}
