//! The timestamp type of the protocol and the journal.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize, Serializer};

/// Microseconds since the Unix epoch, displayed as RFC 3339 in UTC.
///
/// The journal stores this type, so its binary encoding must not change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn now() -> Self {
        jiff::Timestamp::now().into()
    }

    pub fn saturating_sub(self, duration: Duration) -> Self {
        let microseconds = duration.as_micros().try_into().unwrap_or(i64::MAX);
        Self(self.0.saturating_sub(microseconds))
    }

    /// Returns the time elapsed since `earlier`, or zero if `earlier` is later.
    pub fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0) as u64)
    }

    pub fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_microsecond(self.0).unwrap_or_default()
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(timestamp: jiff::Timestamp) -> Self {
        Self(timestamp.as_microsecond())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{:.*}",
            formatter.precision().unwrap_or(6),
            self.to_jiff()
        )
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}
