//! The pending hunks of one file, with their diffs.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_journal::{AcceptedPart, FileMetadata, LogOffset, PathState};
use belay_proto::{ChangeId, response::FileAction, review::PendingHunk};
use belay_text::encoding::decode_for_display;

use super::{
    authorship::Authorship,
    line_hunk::{LineHunk, Origin},
    lineage::Lineage,
    text::Text,
    tracker::{BaseContent, Mark, Pending, Tracker, get_mode},
};
use crate::history::History;

const CONTEXT_LINE_COUNT: usize = 3;
/// The lines of a hunk's diff beyond this size are omitted.
const MAX_DIFF_BYTES: usize = 4 << 20;

pub struct FileReview {
    pub path: PathBuf,
    pub head_offset: LogOffset,
    pub state: PathState,
    pub action: FileAction,
    pub pending: Pending,
    /// The hunks without lines, and then the others in file order.
    pub hunks: Vec<ReviewHunk>,
    /// Each agent's change, oldest first, with the path and the state that the file had before it.
    pub previous_states: Vec<(ChangeId, PathBuf, PathState)>,
    /// For a deleted file, its last owner and attributes.
    pub metadata: FileMetadata,
}

pub struct ReviewHunk {
    pub summary: PendingHunk,
    pub part: AcceptedPart,
    pub origin: Arc<Origin>,
}

impl FileReview {
    /// Returns `None` if nothing is pending after the replay of `lineage`.
    pub fn from_tracker(
        history: History,
        lineage: &Lineage,
        tracker: Tracker,
        metadata: FileMetadata,
    ) -> Option<Self> {
        let Tracker {
            current, pending, ..
        } = tracker;
        let head_offset = lineage
            .steps
            .last()
            .filter(|_| !pending.is_empty())?
            .version
            .offset;
        let action = match current.state {
            _ if pending.is_created() => FileAction::Created,
            PathState::Absent => FileAction::Deleted,
            _ if pending.name.is_some() => FileAction::Moved,
            _ => FileAction::Modified,
        };

        let mut hunks = Vec::new();
        if let Some(mark) = pending
            .name
            .as_ref()
            .filter(|_| action == FileAction::Moved)
        {
            let description = format!(
                "renamed from {}\n",
                history.paths.strip_root(&mark.base).display()
            );
            hunks.push(ReviewHunk::new(
                AcceptedPart::Name,
                &mark.origin,
                0..0,
                0,
                description,
            ));
        }
        if let Some((mark, mode)) = pending.mode.as_ref().zip(get_mode(current.state)) {
            hunks.push(ReviewHunk::new(
                AcceptedPart::Mode,
                &mark.origin,
                0..0,
                0,
                format!("mode changed from {:o} to {mode:o}\n", mark.base),
            ));
        }
        if let Some(mark) = pending
            .content
            .as_ref()
            .filter(|_| pending.hunks.is_empty())
        {
            hunks.push(build_content_hunk(
                mark,
                current.state,
                current.text.is_some(),
            ));
        }
        hunks.extend(build_line_hunks(
            &current.text.as_deref().map_or_default(Text::split_lines),
            &pending.hunks,
        ));

        let states = lineage.start.iter().cloned().chain(
            lineage
                .steps
                .iter()
                .map(|step| (step.path.clone(), step.version.entry.state)),
        );
        let previous_states = (lineage.steps.iter().zip(states))
            .filter_map(|(step, (path, state))| match &step.authorship {
                Authorship::Agent(change) => Some((change.id, path, state)),
                _ => None,
            })
            .collect();
        (!hunks.is_empty()).then_some(Self {
            path: current.path,
            head_offset,
            state: current.state,
            action,
            pending,
            hunks,
            previous_states,
            metadata,
        })
    }

    /// Returns the current path, or for a deleted file the path at which a rejection restores it.
    pub fn get_listed_path(&self) -> &Path {
        self.pending
            .name
            .as_ref()
            .filter(|_| self.action == FileAction::Deleted)
            .map_or(&self.path, |mark| &mark.base)
    }

    pub fn get_move_source(&self) -> Option<&Path> {
        self.pending
            .name
            .as_ref()
            .filter(|_| self.action == FileAction::Moved)
            .map(|mark| mark.base.as_path())
    }
}

impl ReviewHunk {
    fn new(
        part: AcceptedPart,
        origin: &Arc<Origin>,
        range: Range<usize>,
        removed_count: usize,
        diff: String,
    ) -> Self {
        let change = origin.get_newest_change();
        let summary = PendingHunk {
            id: origin.id.to_string(),
            start_line: range.start + 1,
            end_line: range.end.max(range.start + 1),
            added: range.len(),
            removed: removed_count,
            change: change.id,
            turn: change.turn_id,
            author: change.author.clone(),
            prompt: change.prompt.clone(),
            diff,
        };
        Self {
            summary,
            part,
            origin: origin.clone(),
        }
    }
}

/// Returns the hunk for a file that was created, deleted or replaced as a whole, and now has `state`.
fn build_content_hunk(mark: &Mark<BaseContent>, state: PathState, is_text: bool) -> ReviewHunk {
    let base_lines = mark
        .base
        .text
        .as_deref()
        .filter(|_| state == PathState::Absent)
        .map_or_default(Text::split_lines);
    let describe_state = |state: PathState, is_text: bool| match state {
        PathState::File { blob, .. } if blob.size == 0 => "empty file".to_owned(),
        PathState::File { blob, .. } if is_text => format!("text file of {} bytes", blob.size),
        PathState::File { blob, .. } => format!("binary or large file of {} bytes", blob.size),
        _ => "symlink".into(),
    };
    let (old, new) = (
        describe_state(mark.base.state, mark.base.text.is_some()),
        describe_state(state, is_text),
    );
    let diff = match (mark.base.state, state) {
        _ if !base_lines.is_empty() => format_diff([0, 0], [&[], &base_lines, &[], &[]]),
        (PathState::Absent, _) => format!("{new} created\n"),
        (_, PathState::Absent) => format!("{old} deleted\n"),
        _ if is_text && mark.base.text.is_some() => {
            format!("{old} replaced by {new} in another encoding\n")
        }
        _ => format!("{old} replaced by {new}\n"),
    };
    ReviewHunk::new(
        AcceptedPart::Content,
        &mark.origin,
        0..0,
        base_lines.len(),
        diff,
    )
}

fn build_line_hunks(lines: &[&[u8]], hunks: &[LineHunk]) -> Vec<ReviewHunk> {
    let mut result = Vec::new();
    let (mut previous_end, mut previous_base_end) = (0, 0);
    for (index, hunk) in hunks.iter().enumerate() {
        let range = hunk.range.clone();
        let next_start = hunks
            .get(index + 1)
            .map_or(lines.len(), |next| next.range.start);
        let context = range
            .start
            .saturating_sub(CONTEXT_LINE_COUNT)
            .max(previous_end)
            ..next_start.min(range.end + CONTEXT_LINE_COUNT);
        let base_start = context.start - previous_end + previous_base_end;
        let removed_lines = hunk.list_removed_lines();
        let sections = [
            &lines[context.start..range.start],
            &removed_lines,
            &lines[range.clone()],
            &lines[range.end..context.end],
        ];
        let diff = format_diff([base_start, context.start], sections);
        (previous_end, previous_base_end) = (
            range.end,
            base_start + range.start - context.start + removed_lines.len(),
        );
        let part = AcceptedPart::Lines(range.start as u64..range.end as u64);
        result.push(ReviewHunk::new(
            part,
            &hunk.origin,
            range,
            removed_lines.len(),
            diff,
        ));
    }
    result
}

/// Formats one hunk of a unified diff whose old and new lines begin at the 0-based `starts`.
///
/// `sections` are the leading context, the removed lines, the added lines and the trailing context.
fn format_diff(starts: [usize; 2], sections: [&[&[u8]]; 4]) -> String {
    let [old_range, new_range] = [0, 1].map(|side| {
        let line_count = sections[0].len() + sections[1 + side].len() + sections[3].len();
        format!(
            "{},{line_count}",
            starts[side] + usize::from(line_count > 0)
        )
    });
    let mut diff = format!("@@ -{old_range} +{new_range} @@\n").into_bytes();
    for (prefix, line) in b" -+ "
        .iter()
        .zip(sections)
        .flat_map(|(prefix, lines)| lines.iter().map(move |line| (prefix, line)))
    {
        if diff.len() + line.len() > MAX_DIFF_BYTES {
            diff.extend(b"\\ The remaining lines are omitted\n");
            break;
        }
        diff.push(*prefix);
        diff.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            diff.extend(b"\n\\ No newline at end of file\n");
        }
    }
    decode_for_display(&diff).into()
}
