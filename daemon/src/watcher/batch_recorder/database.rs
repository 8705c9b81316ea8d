//! Decides when a scan reads a SQLite database, since a read is a copy and can delay the database's writers.

use std::{io, time::Duration};

use belay_journal::{PathState, Version};
use belay_platform::lease::{WriterStatus, probe_path_writers};
use belay_proto::{Timestamp, response::UntrackedReason};

use crate::{
    snapshot::{Database, MAX_SOURCE_FILE_BYTES, PathSnapshot, ReadLimits},
    watcher::candidate::ScanCandidate,
    workspace::ignore::TrackingDecision,
};

/// For this long, a background scan does not supersede a stored bulk database, which a checkpoint may be waiting for.
const MIN_BULK_VERSION_AGE: Duration = Duration::from_mins(1);

pub enum DatabaseScan {
    Read(Box<PathSnapshot>),
    /// A writer is active, so the path must be queued again.
    Busy,
    /// Like `Busy`, but the read was attempted and failed.
    Locked,
    /// The next barrier scans the path.
    Deferred,
}

/// Reads `database`, which is the file of `candidate`. A bulk database is untracked unless it matches `head`.
pub fn scan_database(
    database: Database,
    candidate: &ScanCandidate,
    head: Option<&Version>,
    is_background_scan: bool,
) -> io::Result<DatabaseScan> {
    let stat = database.read_stat()?;
    let stored_head = head.filter(|head| head.entry.state.has_content());
    let head_stat = stored_head.and_then(|head| head.entry.stat);
    if let Some(head) = stored_head
        && head_stat.is_some_and(|recorded| recorded.proves_unchanged(&stat))
    {
        return Ok(DatabaseScan::Read(
            database.describe_as(head.entry.state)?.into(),
        ));
    }

    let is_small = candidate.size <= MAX_SOURCE_FILE_BYTES;
    let is_ignored = candidate.decision != TrackingDecision::Track;
    if is_small && !is_ignored {
        if is_background_scan && stat.is_racy {
            return Ok(DatabaseScan::Busy);
        }
        return read_unless_locked(database);
    }

    let untracked = database.describe_as(PathState::Untracked(if is_ignored {
        UntrackedReason::Gitignore
    } else {
        UntrackedReason::TooLarge
    }))?;
    let Some(head) = stored_head else {
        return Ok(DatabaseScan::Read(untracked.into()));
    };
    if is_background_scan && Timestamp::now().duration_since(head.time) < MIN_BULK_VERSION_AGE {
        return Ok(DatabaseScan::Deferred);
    }
    // Closing a database moves its log into its file, which changes the status but not the image.
    let is_written = head_stat.is_some_and(|recorded| recorded.has_other_content(&stat))
        && (!is_small || probe_path_writers(&candidate.path) == WriterStatus::OpenForWriting);
    if is_written {
        return Ok(DatabaseScan::Read(untracked.into()));
    }
    Ok(match read_unless_locked(database)? {
        DatabaseScan::Read(image) if image.state.get_blob() == head.entry.state.get_blob() => {
            DatabaseScan::Read(image)
        }
        _ => DatabaseScan::Read(untracked.into()),
    })
}

fn read_unless_locked(database: Database) -> io::Result<DatabaseScan> {
    match database.read_image(ReadLimits::STREAMING) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(DatabaseScan::Locked),
        result => Ok(DatabaseScan::Read(result?.into())),
    }
}
