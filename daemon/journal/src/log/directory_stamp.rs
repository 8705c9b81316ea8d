//! Detects with one `stat` call that a directory's entries may have changed.

use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, Instant},
};

use belay_platform::FileId;

/// Two changes within this interval can leave the same `ctime`.
const TIMESTAMP_GRANULARITY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct DirectoryStamp {
    /// The directory's id and its `ctime` in seconds and nanoseconds, or `None` if `stat` failed.
    stamp: Option<(FileId, i64, i64)>,
    /// The time at which `stamp` was first read, while another change could still leave it the same.
    racy_since: Option<Instant>,
}

impl DirectoryStamp {
    /// Returns whether `directory` may have changed since the previous call.
    pub fn refresh_stamp(&mut self, directory: &Path) -> bool {
        let stamp = directory.metadata().ok().map(|metadata| {
            (
                FileId::from(&metadata),
                metadata.ctime(),
                metadata.ctime_nsec(),
            )
        });
        if stamp.is_none() || stamp != self.stamp {
            *self = Self {
                stamp,
                racy_since: Some(Instant::now()),
            };
        }

        let was_racy = self.racy_since.is_some();
        self.racy_since
            .take_if(|since| since.elapsed() > TIMESTAMP_GRANULARITY);
        was_racy
    }
}
