//! Replays the versions of one file, and maintains what is pending in it. It does no I/O.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    mem,
    path::PathBuf,
    sync::Arc,
};

use belay_journal::{AcceptedPart, BlobRef, PathState};
use belay_text::diff::compute_anchored_hunks;

use super::{
    authorship::{AgentChange, Authorship},
    commit_timeline::CommittedFile,
    committed_lines::remove_committed_lines,
    line_edits::LineEdit,
    line_hunk::{HunkId, LineHunk, Origin, revert_hunks},
    removed_hunks::RemovedHunks,
    text::{Text, join_lines, strip_terminator, strip_terminators},
};

const EXECUTABLE_BIT: u32 = 0o100;

/// One version of the file.
#[derive(Clone)]
pub struct FileVersion {
    pub path: PathBuf,
    /// Never a directory.
    pub state: PathState,
    /// `None` unless the state is a text file.
    pub text: Option<Arc<Text>>,
}

/// A pending change without lines, with the value that its rejection restores.
#[derive(Clone)]
pub struct Mark<T> {
    pub base: T,
    pub origin: Arc<Origin>,
}

/// A state to restore.
#[derive(Clone)]
pub struct BaseContent {
    pub state: PathState,
    /// Present for a text file, whose content need not be in the journal.
    pub text: Option<Arc<Text>>,
}

/// What is pending in one version.
#[derive(Clone, Default)]
pub struct Pending {
    /// Sorted, and without overlap.
    pub hunks: Vec<LineHunk>,
    /// The file was created, deleted or replaced as a whole. Only a created text file also has `hunks`.
    pub content: Option<Mark<BaseContent>>,
    pub name: Option<Mark<PathBuf>>,
    pub mode: Option<Mark<u32>>,
}

pub struct Tracker {
    pub current: FileVersion,
    pub pending: Pending,
    /// What was pending when the file last had a path, content and mode.
    snapshots: HashMap<SnapshotKey, Pending>,
    removed_hunks: RemovedHunks,
    accepted_ids: HashSet<HunkId>,
    /// The hunks that a revert removed. Only another revert restores them.
    reverted_ids: HashSet<HunkId>,
    /// The hashes of the lines that edits have removed.
    former_lines: HashSet<u64>,
    hasher: RandomState,
}

type SnapshotKey = (PathBuf, Option<[u8; 32]>, Option<u32>);

impl FileVersion {
    fn split_lines(&self) -> Vec<&[u8]> {
        self.text.as_deref().map_or_default(Text::split_lines)
    }

    fn get_snapshot_key(&self) -> SnapshotKey {
        (
            self.path.clone(),
            self.state.get_hash().map(|hash| hash.0),
            get_mode(self.state),
        )
    }

    /// Returns whether both are texts that can be compared line by line.
    fn has_same_format(&self, other: Option<&Arc<Text>>) -> bool {
        self.text
            .as_ref()
            .zip(other)
            .is_some_and(|(left, right)| left.bom == right.bom)
    }
}

impl Pending {
    pub fn list_origins(&self) -> impl Iterator<Item = &Arc<Origin>> {
        (self.hunks.iter().map(|hunk| &hunk.origin))
            .chain(self.content.as_ref().map(|mark| &mark.origin))
            .chain(self.name.as_ref().map(|mark| &mark.origin))
            .chain(self.mode.as_ref().map(|mark| &mark.origin))
    }

    pub fn is_empty(&self) -> bool {
        self.list_origins().next().is_none()
    }

    pub fn is_created(&self) -> bool {
        self.content
            .as_ref()
            .is_some_and(|mark| mark.base.state == PathState::Absent)
    }

    fn retain_ids(&mut self, predicate: impl Fn(HunkId) -> bool) {
        self.hunks.retain(|hunk| predicate(hunk.origin.id));
        self.content.take_if(|mark| !predicate(mark.origin.id));
        self.name.take_if(|mark| !predicate(mark.origin.id));
        self.mode.take_if(|mark| !predicate(mark.origin.id));
    }
}

impl Tracker {
    /// Starts with nothing pending in `version`.
    pub fn new(version: FileVersion) -> Self {
        Self {
            current: version,
            pending: Pending::default(),
            snapshots: HashMap::new(),
            removed_hunks: RemovedHunks::default(),
            accepted_ids: HashSet::new(),
            reverted_ids: HashSet::new(),
            former_lines: HashSet::new(),
            hasher: RandomState::new(),
        }
    }

    /// Replaces the current version with `version`. The IDs of the hunks that it modifies derive from `version_key`.
    pub fn advance_to(
        &mut self,
        version: FileVersion,
        version_key: HunkId,
        authorship: &Authorship,
    ) {
        if !self.current.state.is_tracked() || !version.state.is_tracked() {
            self.replace_version(version, Pending::default());
            return;
        }
        match authorship {
            Authorship::Agent(change) if !change.includes_checkout => {
                self.apply_agent_version(version, version_key, change)
            }
            Authorship::Agent(change)
                if !self.snapshots.contains_key(&version.get_snapshot_key()) =>
            {
                if let Some(intermediate) = self.build_checkout_result(&version, version_key) {
                    self.apply_other_version(intermediate, version_key, &Authorship::Checkout);
                }
                self.apply_agent_version(version, version_key, change);
            }
            _ => self.apply_other_version(version, version_key, authorship),
        }
    }

    /// Removes the `parts` of the current version from what is pending.
    pub fn accept_parts(&mut self, parts: &[AcceptedPart]) {
        let mut remaining = self.pending.clone();
        let mut accepted_ranges = Vec::new();
        for part in parts {
            match part {
                AcceptedPart::All => remaining = Pending::default(),
                AcceptedPart::Lines(range) => {
                    accepted_ranges.push((range.start as usize, range.end as usize))
                }
                AcceptedPart::Content => remaining.content = None,
                AcceptedPart::Name => remaining.name = None,
                AcceptedPart::Mode => remaining.mode = None,
            }
        }
        // After the expiry of older versions, a hunk can be smaller than the accepted range.
        accepted_ranges.sort_unstable();
        remaining.hunks.retain(|LineHunk { range, .. }| {
            let candidates = &accepted_ranges
                [..accepted_ranges.partition_point(|(start, _)| *start <= range.start)];
            let is_accepted = |&(start, end): &(usize, usize)| {
                (start..end) == *range
                    || if range.is_empty() {
                        start < range.start && range.end < end
                    } else {
                        range.end <= end
                    }
            };
            !candidates.iter().rev().take(2).any(is_accepted)
        });
        self.accept_all_except(remaining);
    }

    /// Removes what `committed` contains from what is pending. `None` means that the commit lacks the current path.
    pub fn accept_commit(&mut self, committed: Option<&CommittedFile>) {
        let mut remaining = self.pending.clone();
        match (committed, self.current.state) {
            (None, PathState::Absent) => remaining = Pending::default(),
            (None, _) | (_, PathState::Absent) => return,
            (Some(committed), state) => {
                remaining.name = None;
                remaining.mode.take_if(|mark| {
                    let is_executable = |mode: u32| mode & EXECUTABLE_BIT != 0;
                    get_mode(state).map(is_executable) == Some(committed.is_executable)
                        && is_executable(mark.base) != committed.is_executable
                });
                let is_same_text = |text: &Text| {
                    self.current.text.is_some()
                        && strip_terminators(&text.split_lines())
                            == strip_terminators(&self.current.split_lines())
                };
                if state.get_hash() == Some(committed.hash) {
                    remaining.content = None;
                    remaining.hunks.clear();
                } else if let Some(text) = &committed.text {
                    remaining.content.take_if(|_| {
                        self.pending.is_created() && self.current.text.is_some()
                            || is_same_text(text) && self.current.has_same_format(Some(text))
                    });
                    remaining.hunks = remove_committed_lines(
                        &self.current.split_lines(),
                        &remaining.hunks,
                        &text.split_lines(),
                    );
                }
            }
        }
        self.accept_all_except(remaining);
    }

    fn accept_all_except(&mut self, remaining: Pending) {
        let remaining_ids: HashSet<HunkId> =
            remaining.list_origins().map(|origin| origin.id).collect();
        for origin in self
            .pending
            .list_origins()
            .filter(|origin| !remaining_ids.contains(&origin.id))
        {
            self.accepted_ids
                .extend(origin.ancestor_ids.iter().chain([&origin.id]));
        }
        self.pending = remaining;
        self.normalize_pending();
    }

    fn apply_agent_version(
        &mut self,
        version: FileVersion,
        version_key: HunkId,
        change: &Arc<AgentChange>,
    ) {
        let mut pending = self.pending.clone();
        let build_origin = |kind: &str, parents: Vec<&Arc<Origin>>| {
            Origin::new(
                HunkId::from_parts(version_key, [kind.as_bytes()]),
                parents,
                Some(change),
            )
        };
        let replaced_state = pending.content.as_ref().map(|mark| mark.base.state);
        let base_mode = (pending.mode.as_ref().map(|mark| mark.base))
            .or(get_mode(self.current.state))
            .or(replaced_state.and_then(get_mode));

        if self.current.has_same_format(version.text.as_ref())
            && (replaced_state.is_none() || pending.is_created())
        {
            let [old_lines, new_lines] = [&self.current, &version].map(FileVersion::split_lines);
            let edit = LineEdit::new(version_key, &old_lines, &new_lines);
            pending.hunks = edit.apply_agent_edit(&pending.hunks, change);
            self.former_lines
                .extend(list_removed_lines(&edit).map(|line| self.hasher.hash_one(line)));
        } else if !has_same_content(self.current.state, version.state) {
            let parents = (self.pending.hunks.iter().map(|hunk| &hunk.origin))
                .chain(self.pending.content.as_ref().map(|mark| &mark.origin));
            let origin = build_origin("content", parents.collect());
            let mut base = pending
                .content
                .take()
                .map_or_else(|| self.build_base_content(), |mark| mark.base);
            if let (PathState::File { mode, .. }, Some(base_mode)) = (&mut base.state, base_mode) {
                *mode = base_mode;
            }
            pending.hunks.clear();
            let is_comparable = version.has_same_format(base.text.as_ref());
            if is_comparable || base.state == PathState::Absent && version.text.is_some() {
                let (base_lines, new_lines) = (
                    base.text.as_deref().map_or_default(Text::split_lines),
                    version.split_lines(),
                );
                pending.hunks = LineEdit::new(version_key, &base_lines, &new_lines)
                    .apply_agent_edit(&[], change);
                for hunk in &mut pending.hunks {
                    hunk.origin = Origin::new(hunk.origin.id, [&origin], None);
                }
            }
            pending.content = (!is_comparable && !has_same_content(base.state, version.state))
                .then_some(Mark { base, origin });
        }

        let new_mode = get_mode(version.state);
        if new_mode != get_mode(self.current.state) {
            let origin = build_origin(
                "mode",
                pending.mode.iter().map(|mark| &mark.origin).collect(),
            );
            pending.mode = base_mode
                .filter(|mode| new_mode.is_some_and(|new_mode| new_mode != *mode))
                .map(|base| Mark { base, origin });
        }
        if version.path != self.current.path {
            let origin = build_origin(
                "name",
                pending.name.iter().map(|mark| &mark.origin).collect(),
            );
            let base = pending
                .name
                .take()
                .map_or_else(|| self.current.path.clone(), |mark| mark.base);
            pending.name = (base != version.path).then_some(Mark { base, origin });
        }
        if pending.is_created() {
            (pending.name, pending.mode) = (None, None);
        }
        self.replace_version(version, pending);
    }

    /// Applies a version that adds no pending hunk, but can restore a former one.
    fn apply_other_version(
        &mut self,
        version: FileVersion,
        version_key: HunkId,
        authorship: &Authorship,
    ) {
        let is_revert = matches!(authorship, Authorship::Revert);
        let is_user_deletion =
            matches!(authorship, Authorship::User) && version.state == PathState::Absent;
        let can_restore = |id| {
            !self.accepted_ids.contains(&id) && (is_revert || !self.reverted_ids.contains(&id))
        };
        let key = version.get_snapshot_key();
        let mut pending = self.pending.clone();
        if key == self.current.get_snapshot_key() {
            return;
        } else if let Some(snapshot) = self.snapshots.get(&key).filter(|snapshot| {
            !is_user_deletion && (!snapshot.is_empty() || is_revert || version.text.is_none())
        }) {
            pending = snapshot.clone();
            pending.retain_ids(can_restore);
        } else {
            let is_same_content = has_same_content(self.current.state, version.state);
            pending.name.take_if(|_| {
                version.path != self.current.path || version.state == PathState::Absent
            });
            pending
                .mode
                .take_if(|_| get_mode(version.state) != get_mode(self.current.state));
            let is_text_edit = self.current.text.is_some() && version.text.is_some();
            if !is_same_content
                && !(is_text_edit && pending.is_created() && !pending.hunks.is_empty())
            {
                pending.content = None;
            }
            if is_text_edit {
                let [old_lines, new_lines] =
                    [&self.current, &version].map(FileVersion::split_lines);
                let regions = compute_anchored_hunks(
                    &strip_terminators(&old_lines),
                    &strip_terminators(&new_lines),
                );
                let edit = LineEdit {
                    version_key,
                    old_lines: &old_lines,
                    new_lines: &new_lines,
                    regions,
                };
                let restored = self.removed_hunks.find_restored_hunks(
                    &edit,
                    &pending.hunks,
                    is_revert,
                    can_restore,
                );
                pending.hunks = merge_hunks(edit.apply_user_edit(&pending.hunks), restored);
                pending
                    .content
                    .take_if(|_| !is_same_content && pending.hunks.is_empty());
                self.former_lines
                    .extend(list_removed_lines(&edit).map(|line| self.hasher.hash_one(line)));
            } else {
                pending.hunks.clear();
            }
        }

        if is_revert {
            self.reverted_ids
                .extend(self.pending.list_origins().map(|origin| origin.id));
            for origin in pending.list_origins() {
                self.reverted_ids.remove(&origin.id);
            }
        }
        self.replace_version(version, pending);
    }

    fn replace_version(&mut self, version: FileVersion, pending: Pending) {
        let old_version = mem::replace(&mut self.current, version);
        let old_pending = mem::replace(&mut self.pending, pending);
        self.normalize_pending();
        if !old_pending.hunks.is_empty() {
            self.removed_hunks.insert_missing(
                &old_version.split_lines(),
                &old_pending.hunks,
                &self.pending.hunks,
            );
        }
        if old_version.state.is_tracked() {
            self.snapshots
                .insert(old_version.get_snapshot_key(), old_pending);
        }
    }

    /// Merges deletions at one position, which an acceptance could not tell apart. Also ends the pending creation of
    /// a text file if one of its lines is not pending, since a rejection must keep that line.
    fn normalize_pending(&mut self) {
        self.pending.hunks.dedup_by(|later, earlier| {
            let is_same_position = earlier.range == later.range;
            if is_same_position {
                let parents = [earlier.clone(), later.clone()];
                let removed_lines: Vec<&[u8]> = parents
                    .iter()
                    .flat_map(LineHunk::list_removed_lines)
                    .collect();
                *earlier = LineHunk::new(
                    earlier.origin.id,
                    later.range.clone(),
                    &removed_lines,
                    &parents,
                    None,
                );
            }
            is_same_position
        });
        let pending_count: usize = self.pending.hunks.iter().map(|hunk| hunk.range.len()).sum();
        if self.pending.is_created() && pending_count < self.current.split_lines().len() {
            self.pending.content = None;
        }
    }

    /// Returns the current content with all pending hunks reverted.
    fn build_base_content(&self) -> BaseContent {
        build_reverted_content(&self.current, &self.pending.hunks)
    }

    /// Returns the current text with only those regions of `version` whose lines the file has had before.
    fn build_checkout_result(
        &self,
        version: &FileVersion,
        version_key: HunkId,
    ) -> Option<FileVersion> {
        let text = self
            .current
            .text
            .as_ref()
            .filter(|_| version.has_same_format(self.current.text.as_ref()))?;
        let [old_lines, new_lines] = [&self.current, version].map(FileVersion::split_lines);
        let mut lines = old_lines.clone();
        for region in LineEdit::new(version_key, &old_lines, &new_lines)
            .regions
            .into_iter()
            .rev()
        {
            let added_lines = &new_lines[region.new];
            if !added_lines.is_empty()
                && added_lines.iter().all(|line| {
                    self.former_lines
                        .contains(&self.hasher.hash_one(strip_terminator(line)))
                })
            {
                lines.splice(region.old, added_lines.iter().copied());
            }
        }
        let BaseContent { state, text } = build_text_content(self.current.state, text, &lines);
        Some(FileVersion {
            path: self.current.path.clone(),
            state,
            text,
        })
    }
}

/// Returns the content of `version` with the sorted `hunks` reverted.
pub fn build_reverted_content(version: &FileVersion, hunks: &[LineHunk]) -> BaseContent {
    match &version.text {
        Some(text) if !hunks.is_empty() => {
            let lines = text.split_lines();
            build_text_content(
                version.state,
                text,
                &revert_hunks(&lines, 0..lines.len(), hunks),
            )
        }
        text => BaseContent {
            state: version.state,
            text: text.clone(),
        },
    }
}

/// Returns a file with `lines`, the mode of `state` and the encoding of `template`.
fn build_text_content(mut state: PathState, template: &Text, lines: &[&[u8]]) -> BaseContent {
    let text = Text {
        bom: template.bom,
        bytes: join_lines(lines),
    };
    if let Some(blob) = state.get_blob_mut() {
        *blob = BlobRef::from_bytes(&text.clone().into_content());
    }
    BaseContent {
        state,
        text: Some(text.into()),
    }
}

pub fn get_mode(state: PathState) -> Option<u32> {
    match state {
        PathState::File { mode, .. } => Some(mode),
        _ => None,
    }
}

fn has_same_content(left: PathState, right: PathState) -> bool {
    left.get_file_kind() == right.get_file_kind() && left.get_hash() == right.get_hash()
}

fn list_removed_lines<'a>(edit: &'a LineEdit) -> impl Iterator<Item = &'a [u8]> {
    edit.regions
        .iter()
        .flat_map(|region| &edit.old_lines[region.old.clone()])
        .map(|line| strip_terminator(line))
}

/// Returns the sorted `restored` hunks, and the sorted `hunks` that none of them contains or overlaps.
fn merge_hunks(mut hunks: Vec<LineHunk>, restored: Vec<LineHunk>) -> Vec<LineHunk> {
    hunks.retain(|hunk| {
        let candidates =
            &restored[restored.partition_point(|other| other.range.end < hunk.range.start)..];
        let is_replacement = |other: &LineHunk| {
            other.range.start < hunk.range.end && hunk.range.start < other.range.end
                || hunk.range.is_empty()
                    && other.range.start <= hunk.range.start
                    && (hunk.origin.ancestor_ids.contains(&other.origin.id)
                        || other.origin.ancestor_ids.contains(&hunk.origin.id))
        };
        !candidates.iter().take(2).any(is_replacement)
    });
    hunks.extend(restored);
    hunks.sort_by_key(|hunk| (hunk.range.start, hunk.range.end));
    hunks
}
