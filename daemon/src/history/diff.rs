//! Computes the diff of a change, a turn, or a range of revisions.

use std::{collections::HashMap, io, path::Path};

use belay_edit::patch::BinaryFormat;
use belay_journal::{BlobRef, Change, JournalError, PathState, Revision, Transition};
use belay_merge::{MergeOutcome, merge_versions};
use belay_proto::{
    ChangeId, ContentHash,
    event::DiffSummary,
    request::{DiffRange, DiffRequest, DiffStatRequest},
    response::{ChangeKind, DiffResponse, DiffStatResponse},
};

use super::{
    CancelCheck, DiffWriter, History, HistoryError, check_cancellation,
    diff_writer::{IgnoredFiles, MAX_DIFF_INPUT_BYTES},
    log::{AuthorFilter, list_path_changes},
};

const OUTPUT_FLUSH_BYTES: usize = 64 << 10;
/// The total size of the versions above which a summary has no line counts.
const MAX_SUMMARIZED_BYTES: u64 = 8 << 20;

/// How to show two edits of a file that depend on another change between them.
#[derive(Clone, Copy, PartialEq)]
enum OverlapPolicy {
    /// One patch that includes the other change, with a warning.
    Combine,
    /// One patch for each edit.
    Split,
}

/// The transitions to show, in path order.
#[derive(Default)]
struct DiffInput {
    transitions: Vec<Transition>,
    /// Merged content, which never existed on disk and so is not in the journal.
    merged_blobs: HashMap<ContentHash, Vec<u8>>,
    warnings: Vec<String>,
}

/// Passes the diff that `request` asks for to `send_output`, in chunks.
pub fn write_diff(
    history: History,
    request: &DiffRequest,
    is_cancelled: CancelCheck,
    send_output: impl Fn(&[u8]) -> io::Result<()>,
) -> Result<DiffResponse, HistoryError> {
    let root_path = history.resolve_query_path(request.path.as_deref())?;
    let input = load_range_input(history, &root_path, &request.range, is_cancelled)?;
    let mut writer = input.create_writer(history);
    writer.binary_format = if request.binary {
        BinaryFormat::Literal
    } else {
        BinaryFormat::Summary
    };

    let mut output = Vec::new();
    let mut remaining_bytes = request.limit.unwrap_or(usize::MAX);
    for transition in &input.transitions {
        check_cancellation(is_cancelled)?;
        writer.write_transition(
            transition,
            select_ignored_files(transition, &root_path),
            &mut output,
        )?;
        if output.len() > remaining_bytes {
            output.truncate(remaining_bytes);
            writer
                .warnings
                .push("the diff is truncated; `belay diff` prints all of it".into());
            break;
        } else if output.len() >= OUTPUT_FLUSH_BYTES {
            remaining_bytes -= output.len();
            send_output(&std::mem::take(&mut output))?;
        }
    }
    send_output(&output)?;
    Ok(DiffResponse {
        files: writer.file_count,
        warnings: [input.warnings.clone(), writer.warnings].concat(),
    })
}

/// Returns the line counts of each file in the diff that `request` asks for.
pub fn count_diff_lines(
    history: History,
    request: &DiffStatRequest,
    is_cancelled: CancelCheck,
) -> Result<DiffStatResponse, HistoryError> {
    let root_path = history.resolve_query_path(request.path.as_deref())?;
    load_range_input(history, &root_path, &request.range, is_cancelled)?.count_lines(
        history,
        &root_path,
        is_cancelled,
    )
}

/// Returns the total line counts of `changes` below `root_path`, or `None` if their content is too large or damaged.
pub(super) fn summarize_changes(
    history: History,
    root_path: &Path,
    changes: &[Change],
    is_cancelled: CancelCheck,
) -> Result<Option<DiffSummary>, HistoryError> {
    let result = load_changes_input(
        history,
        root_path,
        changes,
        OverlapPolicy::Split,
        is_cancelled,
    )
    .and_then(|input| {
        let source_files = input
            .transitions
            .iter()
            .filter(|transition| !transition.is_ignored);
        let states = source_files.flat_map(|transition| [&transition.before, &transition.after]);
        let total_bytes: u64 = states
            .filter_map(PathState::get_blob)
            .map(|blob| blob.size)
            .sum();
        (total_bytes <= MAX_SUMMARIZED_BYTES)
            .then(|| input.count_lines(history, root_path, is_cancelled))
            .transpose()
    });
    match result {
        // `log` must work on a damaged journal, to find the intact versions.
        Err(HistoryError::Content { source, .. } | HistoryError::Journal(source))
            if source.is_corruption() =>
        {
            Ok(None)
        }
        result => Ok(result?.map(|response| DiffSummary {
            added: response.stat.iter().map(|file| file.added).sum(),
            removed: response.stat.iter().map(|file| file.removed).sum(),
        })),
    }
}

fn select_ignored_files(transition: &Transition, root_path: &Path) -> IgnoredFiles {
    if transition.path == root_path {
        IgnoredFiles::Show
    } else {
        IgnoredFiles::Hide
    }
}

fn load_range_input(
    history: History,
    root_path: &Path,
    range: &DiffRange,
    is_cancelled: CancelCheck,
) -> Result<DiffInput, HistoryError> {
    match range {
        DiffRange::Change(_) => {
            let changes = list_range_changes(history, root_path, Some(range))?;
            load_changes_input(
                history,
                root_path,
                &changes,
                OverlapPolicy::Combine,
                is_cancelled,
            )
        }
        DiffRange::Between { from, to } => {
            let from = history.resolve_revision(from)?;
            let to = history
                .resolve_optional_revision(to.as_ref())?
                .unwrap_or_else(Revision::now);
            Ok(DiffInput {
                transitions: history.journal.diff_revisions(root_path, &from, &to)?,
                ..DiffInput::default()
            })
        }
        DiffRange::ByAuthor { .. } => {
            let changes = list_range_changes(history, root_path, Some(range))?;
            load_changes_input(
                history,
                root_path,
                &changes,
                OverlapPolicy::Split,
                is_cancelled,
            )
        }
    }
}

/// Returns the changes in `range`, newest first. Without a `range`, returns all changes below `root_path`.
fn list_range_changes(
    history: History,
    root_path: &Path,
    range: Option<&DiffRange>,
) -> Result<Vec<Change>, HistoryError> {
    let list_changes = || list_path_changes(history, root_path, ChangeId::MAX);
    match range {
        None => Ok(list_changes()?
            .map(|result| result.map(|entry| entry.change))
            .collect::<Result<_, _>>()?),
        Some(DiffRange::Change(Some(id))) => history.get_change_or_turn(*id),
        Some(DiffRange::Change(None)) => Ok(vec![
            list_changes()?
                .next()
                .ok_or(HistoryError::NoChanges)??
                .change,
        ]),
        Some(DiffRange::Between { from, to }) => {
            let from = history.resolve_revision(from)?;
            let to = history
                .resolve_optional_revision(to.as_ref())?
                .unwrap_or_else(Revision::now);
            let Some(oldest_id) = history.journal.find_oldest_change_since(root_path, &from)?
            else {
                return Ok(Vec::new());
            };
            let mut changes = Vec::new();
            for result in list_changes()? {
                let change = result?.change;
                if change.id < oldest_id {
                    break;
                } else if to.includes(change.last_offset, change.time)
                    && !from.includes(change.last_offset, change.time)
                {
                    changes.push(change);
                }
            }
            Ok(changes)
        }
        Some(DiffRange::ByAuthor { author, range }) => {
            let filter = AuthorFilter::from_author(author);
            let mut changes = list_range_changes(history, root_path, range.as_deref())?;
            changes.retain(|change| filter.matches_change(change) && !is_first_observation(change));
            Ok(changes)
        }
    }
}

/// Returns whether `change` records files that already existed.
fn is_first_observation(change: &Change) -> bool {
    matches!(change.info.kind, ChangeKind::Watch | ChangeKind::Found)
}

/// Loads what `changes`, which are newest first, did below `root_path`.
fn load_changes_input(
    history: History,
    root_path: &Path,
    changes: &[Change],
    overlap_policy: OverlapPolicy,
    is_cancelled: CancelCheck,
) -> Result<DiffInput, HistoryError> {
    let mut input = DiffInput::default();
    for transition in history.journal.list_contiguous_transitions(changes)? {
        let is_external = root_path == history.paths.root
            && history.is_external_target(&changes[0], &transition.path);
        if !transition.path.starts_with(root_path) && !is_external {
            continue;
        }
        let Some(mut earlier) = input
            .transitions
            .pop_if(|earlier| earlier.path == transition.path)
        else {
            input.transitions.push(transition);
            continue;
        };
        check_cancellation(is_cancelled)?;
        match input.merge_transition(history, earlier.after, &transition)? {
            Some(merged_state) => earlier.after = merged_state,
            None if overlap_policy == OverlapPolicy::Split => {
                input.transitions.extend([earlier, transition]);
                continue;
            }
            None => {
                let path = history.paths.to_display_path(&transition.path);
                input
                    .warnings
                    .push(format!("{path} also shows what others changed in between"));
                earlier.after = transition.after;
            }
        }
        input.transitions.push(earlier);
    }

    if changes.first().is_some_and(is_first_observation) {
        for transition in input
            .transitions
            .iter_mut()
            .filter(|transition| transition.before == PathState::NOT_WATCHED)
        {
            transition.before = PathState::Absent;
        }
    }
    Ok(input)
}

impl DiffInput {
    fn create_writer<'a>(&'a self, history: History<'a>) -> DiffWriter<'a> {
        let mut writer = DiffWriter::new(history, &self.transitions);
        writer.pending_blobs = self
            .merged_blobs
            .iter()
            .map(|(hash, bytes)| (*hash, bytes.as_slice()))
            .collect();
        writer
    }

    fn count_lines(
        &self,
        history: History,
        root_path: &Path,
        is_cancelled: CancelCheck,
    ) -> Result<DiffStatResponse, HistoryError> {
        let mut writer = self.create_writer(history);
        writer.file_stats = Some(Vec::new());
        for transition in &self.transitions {
            check_cancellation(is_cancelled)?;
            writer.write_transition(
                transition,
                select_ignored_files(transition, root_path),
                &mut Vec::new(),
            )?;
        }
        Ok(DiffStatResponse {
            stat: writer.file_stats.unwrap_or_default(),
            warnings: [self.warnings.clone(), writer.warnings].concat(),
        })
    }

    /// Applies `later` to `earlier_state`, without what others changed between the two.
    ///
    /// Returns None if the changes cannot be separated, or the content is too large.
    fn merge_transition(
        &mut self,
        history: History,
        earlier_state: PathState,
        later: &Transition,
    ) -> Result<Option<PathState>, JournalError> {
        let (
            Some(earlier_blob),
            Some(base_blob),
            PathState::File {
                mode,
                blob: later_blob,
            },
        ) = (
            earlier_state.get_blob(),
            later.before.get_blob(),
            later.after,
        )
        else {
            return Ok(None);
        };
        let merged_bytes: usize = self.merged_blobs.values().map(Vec::len).sum();
        if earlier_blob.size + base_blob.size + later_blob.size + merged_bytes as u64
            > MAX_DIFF_INPUT_BYTES
        {
            return Ok(None);
        }

        let load_blob = |blob: &BlobRef| {
            self.merged_blobs
                .get(&blob.hash)
                .cloned()
                .map_or_else(|| history.journal.load_blob(blob), Ok)
        };
        let outcome = merge_versions(
            &later.path,
            &load_blob(base_blob)?,
            &load_blob(&later_blob)?,
            &load_blob(earlier_blob)?,
        );
        let MergeOutcome::Clean(bytes) = outcome else {
            return Ok(None);
        };
        let blob = BlobRef::from_bytes(&bytes);
        self.merged_blobs.insert(blob.hash, bytes);
        Ok(Some(PathState::File { mode, blob }))
    }
}
