//! Aggregates events into counts and rates: in total, by author and by day.

use std::collections::BTreeMap;

use belay_proto::{
    Timestamp,
    event::{EditStatistics, Event, EventKind, StatsResponse},
    request::StatsRequest,
};

use super::events::{EventFilter, list_request_events};
use crate::history::{History, HistoryError};

const MICROSECONDS_PER_SECOND: i64 = 1_000_000;

/// Counts the edit requests that match `request`. A request counts once, regardless of its number of files.
pub fn compute_statistics(
    history: History,
    request: &StatsRequest,
) -> Result<StatsResponse, HistoryError> {
    let filter = EventFilter {
        after_id: 0,
        since: request.since.as_ref(),
        all_workspaces: request.all_workspaces,
    };
    let is_edit_event = |event: &&Event| {
        !matches!(
            event.event,
            EventKind::Rollback | EventKind::RetentionFailed
        )
    };

    let mut response = StatsResponse {
        total: EditStatistics::default(),
        by_author: BTreeMap::new(),
        by_day: BTreeMap::new(),
    };
    for record in list_request_events(history, filter)? {
        let (_, request_events) = record?;
        let events = request_events.events;
        let Some(first_event) = events.iter().find(is_edit_event) else {
            continue;
        };

        let date = format_local_date(first_event.time, request.utc_offset);
        count_request(&mut response.total, &events);
        count_request(
            response
                .by_author
                .entry(first_event.author.clone())
                .or_default(),
            &events,
        );
        count_request(response.by_day.entry(date).or_default(), &events);
    }
    Ok(response)
}

/// Formats the date of `time` as `YYYY-MM-DD`, in the time zone at `utc_offset_seconds`.
fn format_local_date(time: Timestamp, utc_offset_seconds: i32) -> String {
    let local_time = Timestamp(time.0 + i64::from(utc_offset_seconds) * MICROSECONDS_PER_SECOND);
    let mut date = format!("{local_time:.0}");
    date.truncate("YYYY-MM-DD".len());
    date
}

/// Adds the request that produced `events` to `statistics`, and recomputes the rates.
fn count_request(statistics: &mut EditStatistics, events: &[Event]) {
    let find_event = |kind| events.iter().find(|event| event.event == kind);
    let has_event = |kind| find_event(kind).is_some();
    let is_applied = has_event(EventKind::EditApplied);
    let is_retried = has_event(EventKind::EditRetried);
    let is_reverted = has_event(EventKind::AutoRevert);
    let has_violation =
        has_event(EventKind::GuardObserved) || has_event(EventKind::DuplicateDetected);

    statistics.applied += u64::from(is_applied);
    statistics.rejected += u64::from(has_event(EventKind::EditRejected));
    statistics.auto_reverts += u64::from(is_reverted);
    statistics.retries += u64::from(is_retried);
    statistics.retries_succeeded += u64::from(is_retried && is_applied);
    statistics.observed += u64::from(has_violation && !is_reverted);
    statistics.repaired += u64::from(has_event(EventKind::EditRepaired));
    statistics.damage_prevented += u64::from(is_reverted || has_event(EventKind::DamageRepaired));
    if let Some(error_code) = find_event(EventKind::EditRejected).and_then(|event| event.error_code)
    {
        *statistics.rejections.entry(error_code).or_default() += 1;
    }

    let request_count = statistics.applied + statistics.rejected;
    statistics.rejection_rate = statistics.rejected as f64 / request_count.max(1) as f64;
    statistics.retry_success_rate = (statistics.retries > 0)
        .then(|| statistics.retries_succeeded as f64 / statistics.retries as f64);
}

#[cfg(test)]
mod tests {
    use EventKind::*;

    use super::*;

    fn count_requests(requests: &[&[EventKind]]) -> EditStatistics {
        let build_event = |kind: &EventKind| Event {
            event: *kind,
            id: 0,
            time: Timestamp(0),
            path: None,
            author: String::new(),
            change: None,
            error_code: None,
            stage: None,
            line: None,
            diff_summary: None,
        };
        let mut statistics = EditStatistics::default();
        for kinds in requests {
            count_request(
                &mut statistics,
                &kinds.iter().map(build_event).collect::<Vec<_>>(),
            );
        }
        statistics
    }

    #[test]
    fn count_request_counts_multi_file_request_once() {
        let statistics = count_requests(&[
            &[EditRetried, EditApplied, EditApplied],
            &[EditRetried, EditRejected],
        ]);
        assert_eq!(statistics.applied, 1);
        assert_eq!(statistics.rejection_rate, 0.5);
        assert_eq!(statistics.retry_success_rate, Some(0.5));
    }

    #[test]
    fn count_request_excludes_reverted_violation_from_observed() {
        let statistics = count_requests(&[
            &[DuplicateDetected, AutoRevert, EditRejected],
            &[DuplicateDetected, EditApplied],
        ]);
        assert_eq!(statistics.auto_reverts, 1);
        assert_eq!(statistics.observed, 1);
    }

    #[test]
    fn count_request_counts_reverts_and_repairs_as_prevented_damage() {
        let statistics = count_requests(&[
            &[EditRepaired],
            &[EditApplied, AutoRevert],
            &[DamageRepaired, DamageRepaired],
        ]);
        assert_eq!(statistics.repaired, 1);
        assert_eq!(statistics.damage_prevented, 2);
    }

    #[test]
    fn format_local_date_applies_utc_offset() {
        assert_eq!(format_local_date(Timestamp(0), 0), "1970-01-01");
        assert_eq!(format_local_date(Timestamp(0), -3600), "1969-12-31");
    }
}
