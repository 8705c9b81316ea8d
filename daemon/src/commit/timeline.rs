//! Loads the steps that lead from a file's base to its current state.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use belay_journal::{LogOffset, PathState, Revision, Version};
use belay_proto::{ChangeId, Timestamp};

use super::{
    CommitError,
    content::{ContentStore, get_mode},
    owners::ChangeOwners,
};

/// How many versions of a file from before the base's time are searched for uncommitted turns.
pub const MAX_OLD_VERSION_COUNT: usize = 1000;

/// Consecutive versions of one file with one owner.
pub struct Step {
    pub before: PathState,
    pub after: PathState,
    pub owner: Option<ChangeId>,
    /// The first change and the position of its version.
    pub change_id: Option<ChangeId>,
    pub offset: LogOffset,
    /// Whether the step precedes the base's time, so that the base can contain it.
    pub is_old: bool,
    pub move_source: Option<MoveSource>,
    /// If the step moves the previous content to another path, that path's current state.
    pub moved_state: Option<PathState>,
    /// Whether the step starts with an undo or a redo.
    pub is_revert: bool,
    /// The mode that the step sets, unless that is committed or reverted.
    pub new_mode: Option<u32>,
    /// The hunks that are committed, as ranges of lines in `after`.
    pub committed_hunks: Vec<Range<usize>>,
    /// The hunks that are reverted, as ranges of lines in `after`.
    pub reverted_hunks: Vec<Range<usize>>,
    /// Whether the whole step is committed or reverted.
    pub is_omitted: bool,
}

/// A moved file just before the change that moved it.
pub struct MoveSource {
    pub path: PathBuf,
    pub state: PathState,
    pub has_owner: bool,
}

pub struct Timeline {
    /// Oldest first.
    pub steps: Vec<Step>,
    /// Whether the first step starts at the base.
    pub is_anchored: bool,
}

/// Loads the steps of `path` since it last equaled `base`, without those that were reverted to an earlier state.
pub fn load_timeline(
    owners: &mut ChangeOwners,
    contents: &ContentStore,
    path: &Path,
    base: PathState,
    base_time: Timestamp,
) -> Result<Timeline, CommitError> {
    let (versions, states) = load_versions(owners, contents, path, base_time)?;
    // A file that equaled the base at its time may have left that state and returned since.
    let base_index = versions.partition_point(|version| version.time >= base_time);
    let is_anchor =
        |index: usize| states[index] == base && (index >= base_index || states[base_index] != base);

    let mut steps: Vec<Step> = Vec::new();
    let mut index = 0;
    while index < versions.len() && !is_anchor(index) {
        let version = &versions[index];
        let owner = owners.get_owner(version.change_id)?;
        // If the user moves a file back to its previous name, that reverts the move.
        let is_previous_name = |name: &PathBuf| {
            versions[index..]
                .iter()
                .any(|earlier| earlier.entry.moved_from.as_deref() == Some(name))
        };
        let destination = owners
            .find_move_destination(version.change_id, path)?
            .filter(|name| owner.is_some() || !is_previous_name(name));
        if owner.is_none()
            && destination.is_none()
            && let Some(earlier_index) =
                (index + 1..states.len()).find(|earlier| states[*earlier] == states[index])
        {
            index = earlier_index;
            continue;
        }

        let mut step = Step {
            before: states[index + 1],
            after: states[index],
            owner,
            change_id: version.change_id,
            offset: version.offset,
            is_old: index >= base_index,
            move_source: load_move_source(owners, contents, version)?,
            moved_state: destination
                .map(|path| owners.history.journal.get_state_at(&path, &Revision::now()))
                .transpose()?
                .map(|state| contents.normalize_state(state)),
            is_revert: owners
                .get_change(version.change_id)?
                .is_some_and(|change| !change.info.reverted_changes.is_empty()),
            new_mode: None,
            committed_hunks: Vec::new(),
            reverted_hunks: Vec::new(),
            is_omitted: false,
        };
        if let Some(later) = steps.pop_if(|later| step.can_absorb(later)) {
            step.after = later.after;
        }
        let old_state = step.get_original_state();
        step.new_mode = get_mode(step.after).filter(|mode| get_mode(old_state) != Some(*mode));
        steps.push(step);
        index += 1;
    }
    steps.reverse();
    Ok(Timeline {
        steps,
        is_anchored: is_anchor(index),
    })
}

/// Returns the versions of `path`, newest first, and their states, followed by the state before the oldest.
fn load_versions(
    owners: &ChangeOwners,
    contents: &ContentStore,
    path: &Path,
    base_time: Timestamp,
) -> Result<(Vec<Version>, Vec<PathState>), CommitError> {
    let journal = owners.history.journal;
    let mut versions: Vec<Version> = Vec::new();
    let mut old_count = 0;
    for version in journal.list_versions(path) {
        let mut version = version?;
        // A large file's content is stored after the change that wrote it.
        let is_stored_result = |later: &mut Version| {
            later.change_id.is_none()
                && later.entry.state.has_content()
                && !version.entry.state.is_tracked()
                && version
                    .entry
                    .stat
                    .zip(later.entry.stat)
                    .is_some_and(|(stat, later_stat)| !stat.has_other_content(&later_stat))
        };
        if let Some(later) = versions.pop_if(is_stored_result) {
            version.entry.state = later.entry.state;
        }
        old_count += usize::from(version.time < base_time);
        versions.push(version);
        if old_count == MAX_OLD_VERSION_COUNT {
            break;
        }
    }
    let initial_state = versions.last().map_or(Ok(PathState::Absent), |oldest| {
        journal.get_state_before(path, oldest)
    })?;
    let states = versions
        .iter()
        .map(|version| version.entry.state)
        .chain([initial_state]);
    let states = states
        .map(|state| contents.normalize_state(state))
        .collect();
    Ok((versions, states))
}

fn load_move_source(
    owners: &mut ChangeOwners,
    contents: &ContentStore,
    version: &Version,
) -> Result<Option<MoveSource>, CommitError> {
    let journal = owners.history.journal;
    let (Some(path), Some(change)) = (
        &version.entry.moved_from,
        owners.get_change(version.change_id)?,
    ) else {
        return Ok(None);
    };
    let source = journal.find_version_at(path, &Revision::before_change(change))?;
    let Some(source) = source.filter(|source| source.entry.state.has_content()) else {
        return Ok(None);
    };
    Ok(Some(MoveSource {
        path: path.0.clone(),
        state: contents.normalize_state(source.entry.state),
        has_owner: owners.get_owner(source.change_id)?.is_some(),
    }))
}

impl Step {
    /// Returns the file's state before the step, under its old name if the step moved it.
    pub fn get_original_state(&self) -> PathState {
        self.move_source
            .as_ref()
            .map_or(self.before, |source| source.state)
    }

    fn can_absorb(&self, later: &Self) -> bool {
        (self.owner, self.is_old, self.after) == (later.owner, later.is_old, later.before)
            && later.move_source.is_none()
            && later.moved_state.is_none()
            && self.moved_state.is_none()
    }
}
