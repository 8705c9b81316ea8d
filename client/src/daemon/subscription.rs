//! Blocking notification of new journal records, without polling.

use std::{path::Path, thread, time::Duration};

use belay_proto::{
    FsPath, StateDirectory,
    event::Event,
    request::{EventsRequest, TypedRequest, WaitForJournalRequest},
};

use super::Connection;
use crate::Result;

const RECONNECT_INTERVAL: Duration = Duration::from_millis(300);
const MAX_EVENTS_PER_BATCH: usize = 100_000;

/// A subscription to the journal that survives daemon restarts.
///
/// It never restarts the daemon itself, because the daemon could then not be stopped.
pub struct JournalSubscription {
    state_directory: StateDirectory,
    working_directory: FsPath,
    connection: Option<Connection>,
    position: u64,
}

impl JournalSubscription {
    /// Subscribes at the current end of the journal, for the workspace that contains `directory`.
    pub fn open(directory: &Path) -> Result<Self> {
        let mut connection = Connection::open_in(directory)?;
        let position = connection
            .send_request(WaitForJournalRequest { position: u64::MAX })?
            .position;
        Ok(Self {
            state_directory: StateDirectory::from_env()?,
            working_directory: connection.caller.cwd.clone(),
            connection: Some(connection),
            position,
        })
    }

    /// Returns the last observed journal position, an upper bound for the ids of earlier events.
    pub fn get_position(&self) -> u64 {
        self.position
    }

    /// Blocks until the journal has a new record.
    pub fn wait_for_record(&mut self) -> Result<()> {
        self.update_position(self.position)
    }

    /// Advances past the records that exist now, so that [`Self::wait_for_record`] waits for a later one.
    pub fn skip_to_end(&mut self) -> Result<()> {
        self.update_position(u64::MAX)
    }

    /// Blocks until the journal's position differs from `position`, and stores it.
    fn update_position(&mut self, position: u64) -> Result<()> {
        self.position = self
            .send_with_reconnect(|| WaitForJournalRequest { position })?
            .position;
        Ok(())
    }

    /// Blocks until events match `query`, then advances `query.after` past them.
    pub fn wait_for_events(&mut self, query: &mut EventsRequest) -> Result<Vec<Event>> {
        loop {
            let events = self
                .send_with_reconnect(|| EventsRequest {
                    limit: MAX_EVENTS_PER_BATCH,
                    ..query.clone()
                })?
                .events;
            if let Some(last_event) = events.last() {
                query.after = last_event.id;
                return Ok(events);
            }

            self.wait_for_record()?;
        }
    }

    fn send_with_reconnect<R: TypedRequest>(
        &mut self,
        build_request: impl Fn() -> R,
    ) -> Result<R::Response> {
        loop {
            if let Some(connection) = &mut self.connection {
                connection.caller.cwd = self.working_directory.clone();
                if let Some(result) = connection.send_without_retry(build_request()) {
                    return result;
                }
            }

            thread::sleep(RECONNECT_INTERVAL);
            self.connection = Connection::open_if_running(&self.state_directory)?;
        }
    }
}
