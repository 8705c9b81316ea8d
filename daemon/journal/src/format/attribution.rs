//! How a change's author was determined.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredAttribution", into = "StoredAttribution")]
pub struct Attribution {
    /// Another command ran concurrently, and may have written some of the versions.
    pub is_overlapped: bool,
    pub certainty: Certainty,
    /// A process wrote the versions after its tool call had ended.
    pub is_background: bool,
    /// The agent's id for its session.
    pub session: Option<String>,
}

/// The evidence that a change's author made its writes, strongest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Certainty {
    /// The author named the paths.
    #[default]
    Certain,
    /// The writes occurred while a command ran. A save by the user at that time looks the same.
    Timed,
    /// There is evidence for another author too.
    Uncertain,
}

/// The first two variants have the encoding of format 1's `is_overlapped` flag.
#[derive(Serialize, Deserialize)]
enum StoredAttribution {
    Plain,
    Overlapped,
    Detailed(bool, Certainty, bool, Option<String>),
}

impl Attribution {
    /// Records that a command of another turn or user can have made the same writes.
    pub fn mark_overlapped(&mut self) {
        self.is_overlapped = true;
        self.certainty = Certainty::Uncertain;
    }
}

impl From<StoredAttribution> for Attribution {
    fn from(stored: StoredAttribution) -> Self {
        match stored {
            StoredAttribution::Plain => Self::default(),
            StoredAttribution::Overlapped => Self {
                is_overlapped: true,
                ..Self::default()
            },
            StoredAttribution::Detailed(is_overlapped, certainty, is_background, session) => Self {
                is_overlapped,
                certainty,
                is_background,
                session,
            },
        }
    }
}

impl From<Attribution> for StoredAttribution {
    fn from(attribution: Attribution) -> Self {
        let Attribution {
            is_overlapped,
            certainty,
            is_background,
            session,
        } = attribution;
        match (is_overlapped, certainty, is_background, &session) {
            (false, Certainty::Certain, false, None) => Self::Plain,
            (true, Certainty::Certain, false, None) => Self::Overlapped,
            _ => Self::Detailed(is_overlapped, certainty, is_background, session),
        }
    }
}
