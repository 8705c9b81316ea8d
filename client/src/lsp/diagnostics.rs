//! The diagnostics shown in the editor.
//!
//! A diagnostic remains until it is dismissed or its file is next edited through belay.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use belay_proto::{
    ChangeId,
    event::{Event, EventKind, RevertStage},
    request::GetRejectedEditRequest,
    response::RejectedEdit,
};
use gen_lsp_types::{Diagnostic, DiagnosticSeverity, Message, Position, Range};
use serde::Serialize;

use super::EDITOR_AUTHOR;
use crate::{Result, daemon::Connection, output::style::escape_line};

const MAX_DIAGNOSTICS: usize = 200;
const MAX_DIAGNOSTICS_PER_REQUEST: usize = 10;
const MAX_DIFF_BYTES: usize = 4 << 20;
/// A column past the end of the line, which editors clamp to the line's length.
const END_OF_LINE_COLUMN: u32 = 1000;

#[derive(Clone)]
pub struct EditDiagnostic {
    pub id: u64,
    pub root: PathBuf,
    pub path: PathBuf,
    pub line_index: u32,
    pub message: String,
    pub kind: DiagnosticKind,
}

#[derive(Clone)]
pub enum DiagnosticKind {
    /// The edit was rejected. Contains the request if the daemon still had it.
    Rejected(Option<RejectedEdit>),
    /// This change reverted the edit.
    Reverted(ChangeId),
    /// This change was kept despite a guard violation.
    GuardWarning(ChangeId),
    /// This change applied the edit through a code action.
    ForceApplied(ChangeId),
}

impl EditDiagnostic {
    pub fn to_lsp(&self) -> Diagnostic {
        let severity = match self.kind {
            DiagnosticKind::ForceApplied(_) => DiagnosticSeverity::Information,
            _ => DiagnosticSeverity::Warning,
        };
        let line = self.line_index;
        Diagnostic {
            range: Range {
                start: Position { line, character: 0 },
                end: Position {
                    line,
                    character: END_OF_LINE_COLUMN,
                },
            },
            severity: Some(severity),
            source: Some("belay".into()),
            message: Message::String(escape_line(&self.message).into()),
            ..Diagnostic::default()
        }
    }
}

/// The effect of one daemon request on the editor.
#[derive(Default)]
pub struct DiagnosticUpdate {
    /// The files whose diagnostics must be published again.
    pub changed_paths: BTreeSet<PathBuf>,
    pub notice: Option<EditNotice>,
}

/// The notification about one daemon request.
pub struct EditNotice {
    pub kind: NoticeKind,
    pub path: PathBuf,
    /// Starts with the path, relative to the root.
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    Refused,
    Reverted,
    Repaired,
    GuardWarning,
}

impl EditNotice {
    fn new(kind: NoticeKind, root: &Path, path: PathBuf, text: &str) -> Self {
        let message = format!(
            "{}: {text}",
            path.strip_prefix(root).unwrap_or(&path).display()
        );
        Self {
            kind,
            path,
            message,
        }
    }

    fn from_diagnostic(diagnostic: &EditDiagnostic) -> Self {
        let kind = match diagnostic.kind {
            DiagnosticKind::Rejected(_) => NoticeKind::Refused,
            DiagnosticKind::Reverted(_) => NoticeKind::Reverted,
            DiagnosticKind::GuardWarning(_) | DiagnosticKind::ForceApplied(_) => {
                NoticeKind::GuardWarning
            }
        };
        Self::new(
            kind,
            &diagnostic.root,
            diagnostic.path.clone(),
            &diagnostic.message,
        )
    }

    /// Returns `None` unless `event` is a repair.
    fn from_repair(root: &Path, event: &Event) -> Option<Self> {
        let author = &event.author;
        let text = match event.event {
            EventKind::EditRepaired => format!("an inexact edit by {author} was repaired"),
            EventKind::DamageRepaired => {
                format!("the damage from an edit by {author} was repaired")
            }
            _ => return None,
        };
        Some(Self::new(
            NoticeKind::Repaired,
            root,
            resolve_event_path(root, event),
            &text,
        ))
    }
}

#[derive(Default)]
pub struct DiagnosticStore {
    /// The current diagnostics, oldest first.
    diagnostics: Vec<EditDiagnostic>,
    last_id: u64,
}

impl DiagnosticStore {
    pub fn list_in_file(&self, path: &Path) -> impl Iterator<Item = &EditDiagnostic> {
        self.diagnostics
            .iter()
            .filter(move |diagnostic| diagnostic.path == path)
    }

    pub fn get(&self, id: u64) -> Option<&EditDiagnostic> {
        self.diagnostics
            .iter()
            .find(|diagnostic| diagnostic.id == id)
    }

    pub fn remove(&mut self, id: u64) {
        self.diagnostics.retain(|diagnostic| diagnostic.id != id);
    }

    /// Adds `diagnostic`, replacing any other on the same line.
    pub fn insert(&mut self, diagnostic: EditDiagnostic) {
        self.diagnostics.retain(|other| {
            other.path != diagnostic.path || other.line_index != diagnostic.line_index
        });
        self.diagnostics.push(diagnostic);
    }

    /// Updates the diagnostics from the `events` of one daemon request. Ignores this server's own requests.
    pub fn process_events(&mut self, root: &Path, events: &[Event]) -> DiagnosticUpdate {
        let mut update = DiagnosticUpdate::default();
        if events.iter().any(|event| event.author == EDITOR_AUTHOR) {
            return update;
        }

        let mut new_diagnostics = Vec::new();
        for event in events {
            if event.event == EventKind::EditApplied {
                let path = resolve_event_path(root, event);
                let removed = self
                    .diagnostics
                    .extract_if(.., |diagnostic| diagnostic.path == path);
                update
                    .changed_paths
                    .extend(removed.map(|diagnostic| diagnostic.path));
            } else if new_diagnostics.len() < MAX_DIAGNOSTICS_PER_REQUEST
                && let Some(diagnostic) = build_diagnostic(self.last_id + 1, root, event, events)
            {
                self.last_id = diagnostic.id;
                new_diagnostics.push(diagnostic);
            }
        }

        let find_repair = || {
            events
                .iter()
                .find_map(|event| EditNotice::from_repair(root, event))
        };
        update.notice = new_diagnostics
            .first()
            .map(EditNotice::from_diagnostic)
            .or_else(find_repair);
        for diagnostic in new_diagnostics
            .into_iter()
            .filter(|diagnostic| !diagnostic.path.is_dir())
        {
            update.changed_paths.insert(diagnostic.path.clone());
            self.insert(diagnostic);
        }

        let excess_count = self.diagnostics.len().saturating_sub(MAX_DIAGNOSTICS);
        update.changed_paths.extend(
            self.diagnostics
                .drain(..excess_count)
                .map(|diagnostic| diagnostic.path),
        );
        update
    }
}

/// Builds the diagnostic for `event`, or returns `None` if the user need not be notified.
fn build_diagnostic(
    id: u64,
    root: &Path,
    event: &Event,
    request_events: &[Event],
) -> Option<EditDiagnostic> {
    let author = &event.author;
    let code = event
        .error_code
        .map(|code| code.to_string())
        .unwrap_or_default();
    let was_reverted = || {
        request_events
            .iter()
            .any(|other| other.event == EventKind::AutoRevert)
    };

    let (message, kind) = match event.event {
        EventKind::EditRejected => {
            let edit = Connection::open_in(root)
                .and_then(|mut connection| {
                    connection.send_request(GetRejectedEditRequest { event: event.id })
                })
                .ok();
            let reason = edit
                .iter()
                .flat_map(|edit| edit.error.list_failures())
                .find(|failure| Some(failure.error_code) == event.error_code)
                .map(|failure| format!(": {}", failure.message))
                .unwrap_or_default();
            (
                format!("an edit by {author} was refused{reason} [{code}]"),
                DiagnosticKind::Rejected(edit),
            )
        }
        EventKind::AutoRevert if event.stage == Some(RevertStage::Disk) => (
            format!("an edit by {author} was rolled back [{code}]"),
            DiagnosticKind::Reverted(event.change?),
        ),
        EventKind::Rollback => (
            format!("{author} rolled back an edit"),
            DiagnosticKind::Reverted(event.change?),
        ),
        EventKind::GuardObserved | EventKind::DuplicateDetected if !was_reverted() => (
            format!("an edit by {author} violates a guard [{code}]"),
            DiagnosticKind::GuardWarning(event.change?),
        ),
        _ => return None,
    };

    let line_number = match kind {
        DiagnosticKind::Reverted(change) => find_first_changed_line(root, change, event),
        _ => event.line,
    };
    let line_index = line_number
        .unwrap_or(1)
        .saturating_sub(1)
        .try_into()
        .unwrap_or(u32::MAX);
    Some(EditDiagnostic {
        id,
        root: root.into(),
        path: resolve_event_path(root, event),
        line_index,
        message,
        kind,
    })
}

fn resolve_event_path(root: &Path, event: &Event) -> PathBuf {
    event.path.clone().unwrap_or_default().resolve_against(root)
}

pub fn fetch_file_diff(root: &Path, change: ChangeId, path: &Path) -> Result<String> {
    Ok(Connection::open_in(root)?
        .fetch_diff(change, Some(path.into()), MAX_DIFF_BYTES)?
        .text)
}

/// Returns the 1-based number of the first line that `change` modified in the file of `event`.
///
/// It reads the first hunk header, because no event or response has a line number in the reverted file.
fn find_first_changed_line(root: &Path, change: ChangeId, event: &Event) -> Option<usize> {
    let diff = fetch_file_diff(root, change, event.path.as_deref()?).ok()?;
    let mut hunk_lines = diff.lines().skip_while(|line| !line.starts_with("@@"));
    let (_, new_range) = hunk_lines.next()?.split_once('+')?;
    let start_line: usize = new_range.split([',', ' ']).next()?.parse().ok()?;

    let context_line_count = hunk_lines.take_while(|line| line.starts_with(' ')).count();
    Some(start_line + context_line_count)
}
