//! Loads the content of the detail pane.

use std::{
    path::{Component, PathBuf},
    sync::Arc,
};

use belay_proto::{
    ChangeId, FsPath,
    event::Event,
    request::{DiffRange, DiffRequest, GetRejectedEditRequest, RevisionSpec},
    response::FileKind,
    review::PendingFile,
};

use super::{document::Document, pending::HunkIndex};
use crate::{
    Result,
    args::EventFilterArgs,
    daemon::Connection,
    output::{
        change::format_file_line, error::format_error, statistics::format_statistics, style::Styler,
    },
};

pub enum DetailSource {
    Text(String),
    /// The diff of a change or turn, optionally limited to one path.
    Diff(ChangeId, Option<FsPath>),
    /// The diff of the file that a change or turn renamed to this path.
    Rename(ChangeId, FsPath),
    SinceCheckpoint(String),
    Hunks(Arc<Vec<PendingFile>>, Vec<HunkIndex>),
    Rates,
    Failure(Box<Event>),
}

impl DetailSource {
    /// Loads at most `max_bytes` of a diff.
    pub fn load_document(self, connection: &mut Connection, max_bytes: usize) -> Result<Document> {
        let mut fetch_diff = |range, path, only_path: Option<PathBuf>| -> Result<Document> {
            let (response, diff) = connection.send_and_collect(DiffRequest {
                path,
                range,
                limit: Some(max_bytes),
                binary: false,
            })?;
            let mut document = Document {
                is_truncated: diff.len() >= max_bytes,
                ..Document::default()
            };
            document.push_diff(&String::from_utf8_lossy(&diff), only_path.as_deref());
            document.push_warnings(&response.warnings);
            Ok(if document.lines.is_empty() && !document.is_truncated {
                Document::from_text("No file's content differs.")
            } else {
                document
            })
        };
        match self {
            Self::Text(text) => Ok(Document::from_text(&text)),
            Self::Diff(id, path) => fetch_diff(DiffRange::Change(Some(id)), path, None),
            // A diff that is limited to the new path lacks the source, and would show a creation.
            Self::Rename(id, path) => {
                let suffix = path
                    .components()
                    .filter(|component| matches!(component, Component::Normal(_)));
                fetch_diff(DiffRange::Change(Some(id)), None, Some(suffix.collect()))
            }
            Self::SinceCheckpoint(name) => fetch_diff(
                DiffRange::Between {
                    from: RevisionSpec::Named { name, time: None },
                    to: None,
                },
                None,
                None,
            ),
            Self::Hunks(files, indexes) => Ok(build_hunk_document(&files, &indexes, max_bytes)),
            Self::Rates => {
                let response =
                    connection.send_request(EventFilterArgs::default().into_stats_request())?;
                Ok(Document::from_text(&format_statistics(
                    &response,
                    Styler::PLAIN,
                )))
            }
            Self::Failure(event) => match event.change {
                Some(id) => fetch_diff(DiffRange::Change(Some(id)), event.path, None),
                None => Ok(Document::from_text(&match connection
                    .send_request(GetRejectedEditRequest { event: event.id })
                {
                    Ok(edit) => format_error(&edit.error, Styler::PLAIN),
                    Err(_) => {
                        "Only the error code is known: refused requests are not stored.".into()
                    }
                })),
            },
        }
    }
}

pub fn format_pending_file(file: &PendingFile) -> String {
    format_file_line(
        file.action,
        FileKind::File,
        &file.path,
        file.moved_from.as_ref(),
        Styler::PLAIN,
    )
}

fn build_hunk_document(files: &[PendingFile], indexes: &[HunkIndex], max_bytes: usize) -> Document {
    let mut document = Document::default();
    let mut remaining_bytes = max_bytes;
    for file_indexes in indexes.chunk_by(|left, right| left.0 == right.0) {
        let file = &files[file_indexes[0].0];
        document.push_file_header(&file.path.to_string(), &format_pending_file(file));
        for (_, hunk_index) in file_indexes {
            let diff = &file.hunks[*hunk_index].diff;
            document.push_hunks(&diff[..diff.floor_char_boundary(remaining_bytes)]);
            document.is_truncated = diff.len() > remaining_bytes;
            if document.is_truncated {
                return document;
            }
            remaining_bytes -= diff.len();
        }
    }
    document
}
