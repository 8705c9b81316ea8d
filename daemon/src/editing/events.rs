//! Builds and records the events of a request. Events contain absolute paths and line counts, and no file content.

use belay_journal::{LogOffset, RequestEvents};
use belay_proto::{
    ErrorCode, GuardKind, RequestError, Timestamp,
    event::{DiffSummary, Event, EventKind, RevertStage},
    response::FileWriteSummary,
};

use super::{Committer, FileViolation};

/// A request's events beyond this count are not recorded.
pub(super) const MAX_EVENTS_PER_REQUEST: usize = 200;

impl Committer<'_> {
    /// Returns an event with the caller as its author and the current time. Its `id` is assigned when it is read back.
    pub fn build_event(&self, kind: EventKind) -> Event {
        Event {
            event: kind,
            id: 0,
            time: Timestamp::now(),
            path: None,
            author: self.caller.author.clone(),
            change: None,
            error_code: None,
            stage: None,
            line: None,
            diff_summary: None,
        }
    }

    /// Returns an event with the path, code and first line of `error`.
    pub fn build_error_event(&self, kind: EventKind, error: &RequestError) -> Event {
        let first_conflicting_line = error
            .details
            .conflicting_lines
            .as_ref()
            .and_then(|lines| lines.first().copied());
        Event {
            path: error
                .path
                .as_ref()
                .map(|path| path.resolve_against(&self.history.paths.cwd).into()),
            error_code: Some(error.error_code),
            line: first_conflicting_line.or(error.details.start_line),
            ..self.build_event(kind)
        }
    }

    /// Returns the event for a violation that did not stop its edit, because `safe_ai_edits` is `observe`.
    pub fn build_observed_event(&self, file: &FileViolation) -> Event {
        let kind = match file.violation.guard {
            GuardKind::Duplicate => EventKind::DuplicateDetected,
            _ => EventKind::GuardObserved,
        };
        self.build_error_event(kind, &file.to_error())
    }

    /// Appends `events` to the journal, and returns their shared ID.
    ///
    /// Returns `None` if `events` is empty or the append fails. A failure becomes a health warning, and does not fail
    /// the request.
    pub fn record_events(&self, events: Vec<Event>) -> Option<LogOffset> {
        let request_events = self.build_request_events(events)?;
        let journal = self.history.journal;
        let result = journal.record_events(&journal.pin(), request_events);

        self.health
            .update_warning("recording events", result.as_ref());
        self.maintenance_signal.request_maintenance();
        result.ok()
    }

    /// Returns a copy of `template` with the path and line counts of `file`.
    pub(super) fn build_file_event(&self, template: &Event, file: &FileWriteSummary) -> Event {
        Event {
            path: Some(file.path.resolve_against(&self.history.paths.cwd).into()),
            diff_summary: file
                .added
                .zip(file.removed)
                .map(|(added, removed)| DiffSummary { added, removed }),
            ..template.clone()
        }
    }

    /// Returns the journal record for the first [`MAX_EVENTS_PER_REQUEST`] `events`, or `None` if there are none.
    pub(super) fn build_request_events(&self, mut events: Vec<Event>) -> Option<RequestEvents> {
        events.truncate(MAX_EVENTS_PER_REQUEST);
        (!events.is_empty()).then(|| RequestEvents {
            root: (&self.history.paths.root).into(),
            events,
        })
    }
}

/// Returns the events for a guard that stopped an edit at `stage`. `template` describes the violation.
pub fn build_auto_revert_events(template: &Event, stage: RevertStage) -> Vec<Event> {
    let mut events = Vec::new();
    if template.error_code == Some(ErrorCode::DuplicateDetected) {
        events.push(Event {
            event: EventKind::DuplicateDetected,
            ..template.clone()
        });
    }
    events.push(Event {
        event: EventKind::AutoRevert,
        stage: Some(stage),
        ..template.clone()
    });
    events
}
