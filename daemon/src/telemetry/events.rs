//! Selects recorded events by workspace and time.

use std::path::Path;

use belay_journal::{JournalError, LogOffset, RequestEvents};
use belay_platform::path_map::paths_overlap;
use belay_proto::{
    event::Event,
    request::{EventsRequest, RevisionSpec},
};

use crate::history::{History, HistoryError};

/// The requests whose events are read.
pub(super) struct EventFilter<'a> {
    /// Only requests with a higher event ID.
    pub after_id: LogOffset,
    pub since: Option<&'a RevisionSpec>,
    /// Includes requests outside the caller's workspace.
    pub all_workspaces: bool,
}

/// Returns the newest `request.limit` events that match `request`, oldest first, with display paths.
pub fn list_events(history: History, request: &EventsRequest) -> Result<Vec<Event>, HistoryError> {
    let filter = EventFilter {
        after_id: request.after,
        since: request.since.as_ref(),
        all_workspaces: request.all_workspaces,
    };

    let mut events = Vec::new();
    for record in list_request_events(history, filter)? {
        let (id, request_events) = record?;
        let matching_events = request_events
            .events
            .into_iter()
            .rev()
            .filter(|event| !request.failed || event.is_failure());
        events.extend(matching_events.map(|event| Event { id, ..event }));
        if events.len() >= request.limit {
            break;
        }
    }
    events.truncate(request.limit);
    events.reverse();

    for path in events.iter_mut().filter_map(|event| event.path.as_mut()) {
        *path = history.paths.to_display_path(path);
    }
    Ok(events)
}

/// Returns the event ID and the events of each request that matches `filter`, newest first.
pub(super) fn list_request_events(
    history: History,
    filter: EventFilter,
) -> Result<impl Iterator<Item = Result<(LogOffset, RequestEvents), JournalError>>, HistoryError> {
    let since = filter
        .since
        .map(|spec| history.resolve_revision(spec))
        .transpose()?;
    let is_too_old = move |(id, request): &(LogOffset, RequestEvents)| {
        since.is_some_and(|since| {
            request
                .events
                .iter()
                .all(|event| since.includes(*id, event.time))
        })
    };
    let is_out_of_scope = move |(_, request): &(LogOffset, RequestEvents)| {
        !filter.all_workspaces && !affects_root(request, &history.paths.root)
    };

    let records = history.journal.list_events(filter.after_id).rev();
    Ok(records
        .take_while(move |record| !record.as_ref().is_ok_and(is_too_old))
        .filter(move |record| !record.as_ref().is_ok_and(is_out_of_scope)))
}

/// Returns whether `request` was made inside `root`, or was made in an ancestor of `root` and names a path inside it.
fn affects_root(request: &RequestEvents, root: &Path) -> bool {
    let has_path_in_root = |event: &Event| {
        event
            .path
            .as_ref()
            .is_some_and(|path| path.starts_with(root))
    };
    paths_overlap(&request.root, root)
        && (request.root.starts_with(root) || request.events.iter().any(has_path_in_root))
}
