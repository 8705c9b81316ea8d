//! The file metadata that proves a file unchanged without reading it.

use std::time::Duration;

use belay_proto::Timestamp;
use serde::{Deserialize, Serialize};

/// An upper bound for one tick of the kernel's clock for file timestamps.
const FINE_TIMESTAMP_RESOLUTION: Duration = Duration::from_millis(12);
/// The resolution of file systems that store timestamps in units of one or two seconds.
const COARSE_TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(2);

/// The fields of a `stat` result that change when a file is written or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStat {
    pub inode: u64,
    pub size: u64,
    pub mtime: Timestamp,
    pub ctime: Timestamp,
    /// `ctime` was so recent that a later write could have left the timestamps unchanged.
    pub is_racy: bool,
}

impl FileStat {
    /// Converts a `stat` result. It must be fresh, because `is_racy` is computed from the current time.
    #[allow(
        clippy::unnecessary_cast,
        reason = "the field types differ between platforms"
    )]
    pub fn from_stat(stat: &rustix::fs::Stat) -> Self {
        let ctime = convert_timespec(stat.st_ctime as i64, stat.st_ctime_nsec as i64);
        let resolution = if stat.st_ctime_nsec == 0 {
            COARSE_TIMESTAMP_RESOLUTION
        } else {
            FINE_TIMESTAMP_RESOLUTION
        };

        Self {
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            mtime: convert_timespec(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            ctime,
            is_racy: Timestamp::now().duration_since(ctime) < resolution,
        }
    }

    /// Returns whether a file with the `current` metadata must have the content that it had at `self`.
    pub fn proves_unchanged(&self, current: &Self) -> bool {
        !self.is_racy && self.has_same_metadata(current)
    }

    /// Like [`FileStat::proves_unchanged`], for a file whose `ctime` was updated by a rename or an unlink.
    pub fn proves_unchanged_after_rename(&self, current: &Self) -> bool {
        self.mtime < self.ctime.saturating_sub(FINE_TIMESTAMP_RESOLUTION)
            && self.size == current.size
            && self.mtime == current.mtime
    }

    /// Returns whether all fields except `is_racy` are equal.
    pub fn has_same_metadata(&self, current: &Self) -> bool {
        *self
            == Self {
                is_racy: self.is_racy,
                ..*current
            }
    }

    /// Returns whether the file was written or replaced between `self` and `current`. A mode change does not count.
    pub fn has_other_content(&self, current: &Self) -> bool {
        self.inode != current.inode || self.size != current.size || self.mtime != current.mtime
    }
}

fn convert_timespec(seconds: i64, nanoseconds: i64) -> Timestamp {
    Timestamp(
        seconds
            .saturating_mul(1_000_000)
            .saturating_add(nanoseconds / 1000),
    )
}
