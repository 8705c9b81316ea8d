//! Describes a write in its response: one summary for each file, warnings about an edit, and a diff for a dry run.

use belay_edit::{find_added_syntax_error, find_truncation};
use belay_journal::{PathState, Transition, VersionEntry};
use belay_proto::response::{ChangeKind, FileWriteSummary, WriteResponse};
use belay_text::diff::{LineCounts, count_changed_lines};

use crate::{
    history::{DiffWriter, History, HistoryError, IgnoredFiles, remove_implied_directories},
    workspace::PathResolver,
    writer::Transaction,
};

/// A dry run's diff ends with the file that takes it past this size.
const MAX_PREVIEW_BYTES: usize = 4 << 20;
/// Only this many files of a request are checked for warnings, since each is parsed.
const MAX_CHECKED_FILES: usize = 32;

/// Summarizes the planned writes. A file has line counts if its old and its new content are both in memory.
pub(super) fn summarize_transaction(
    paths: &PathResolver,
    transaction: &Transaction,
) -> Vec<FileWriteSummary> {
    let files = transaction
        .list_writes()
        .zip(transaction.list_transitions())
        .map(|((_, pre_image, write), transition)| {
            let source = write.moved_from.as_ref().map_or(pre_image, |source_path| {
                transaction.get_pre_image(source_path)
            });
            let new_content = if write.state == PathState::Absent {
                Some(&[][..])
            } else {
                write.content.as_bytes()
            };
            let line_counts = source
                .content
                .as_bytes()
                .zip(new_content)
                .map(|(old, new)| count_changed_lines(old, new));
            summarize_file(paths, &transition, line_counts)
        });
    remove_implied_summaries(files.collect())
}

/// Returns a warning for each planned write that drops most of its file or adds a syntax error to it.
pub(super) fn list_edit_warnings(paths: &PathResolver, transaction: &Transaction) -> Vec<String> {
    let edits = transaction
        .list_writes()
        .filter(|(_, _, write)| matches!(write.state, PathState::File { .. }))
        .filter_map(|(path, pre_image, write)| {
            let source = write.moved_from.as_ref().map_or(pre_image, |source_path| {
                transaction.get_pre_image(source_path)
            });
            let old = match source.state {
                PathState::Absent => &[],
                _ => source.content.as_bytes()?,
            };
            Some((path, old, write.content.as_bytes()?))
        });
    edits
        .take(MAX_CHECKED_FILES)
        .flat_map(|(path, old, new)| {
            find_truncation(old, new)
                .into_iter()
                .chain(find_added_syntax_error(path, old, new))
                .map(move |warning| format!("{}: {warning}", paths.to_display_path(path)))
        })
        .collect()
}

/// Summarizes `transitions` without line counts.
pub(super) fn summarize_transitions(
    paths: &PathResolver,
    transitions: &[Transition],
) -> Vec<FileWriteSummary> {
    remove_implied_summaries(
        transitions
            .iter()
            .map(|transition| summarize_file(paths, transition, None))
            .collect(),
    )
}

/// Sets `response.diff` to the diff of the planned writes, and adds a note for each part that it omits.
pub(super) fn render_preview(
    history: History,
    transaction: &Transaction,
    kind: ChangeKind,
    response: &mut WriteResponse,
) -> Result<(), HistoryError> {
    let transitions: Vec<Transition> = transaction.list_transitions().collect();
    let mut diff_writer = DiffWriter::new(history, &transitions);
    if matches!(kind, ChangeKind::Apply | ChangeKind::Fix) {
        // The diff of an edit has only the file's current content and the caller's own text.
        diff_writer.is_for_agent = false;
    }
    diff_writer.pending_blobs = transaction
        .list_writes()
        .filter_map(|(_, _, write)| write.state.get_hash().zip(write.content.as_bytes()))
        .collect();

    let mut diff = Vec::new();
    for transition in &transitions {
        if diff.len() > MAX_PREVIEW_BYTES {
            response.notes.push(format!(
                "the diff is cut off after {} MiB",
                MAX_PREVIEW_BYTES >> 20
            ));
            break;
        }
        // A file's content is loaded only if the request names the file, and then it is shown even if it is ignored.
        let ignored_files = match transaction
            .get_pre_image(&transition.path)
            .content
            .as_bytes()
        {
            Some(_) => IgnoredFiles::Show,
            None => IgnoredFiles::Hide,
        };
        diff_writer.write_transition(transition, ignored_files, &mut diff)?;
    }

    response.notes.append(&mut diff_writer.warnings);
    response.diff = Some(String::from_utf8_lossy(&diff).into_owned());
    Ok(())
}

fn summarize_file(
    paths: &PathResolver,
    transition: &Transition,
    line_counts: Option<LineCounts>,
) -> FileWriteSummary {
    let Transition {
        path,
        before,
        after,
        moved_from,
        ..
    } = transition;
    let entry = VersionEntry {
        moved_from: moved_from
            .as_ref()
            .map(|source| paths.to_display_path(source)),
        ..VersionEntry::new(*after, before)
    };
    FileWriteSummary {
        path: paths.to_display_path(path),
        action: entry.get_action(),
        kind: if after.exists() {
            after.get_file_kind()
        } else {
            before.get_file_kind()
        },
        content_hash: after.get_hash(),
        moved_from: entry.moved_from,
        added: line_counts.map(|counts| counts.added),
        removed: line_counts.map(|counts| counts.removed),
    }
}

fn remove_implied_summaries(files: Vec<FileWriteSummary>) -> Vec<FileWriteSummary> {
    remove_implied_directories(files, |file| {
        (&file.path, file.moved_from.as_deref(), file.action)
    })
}
