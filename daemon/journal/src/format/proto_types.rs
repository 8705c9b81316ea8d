//! The stored representation of belay-proto's types.
//!
//! The socket protocol can reorder its variants and fields, but the journal cannot. A stored field with a protocol
//! type is therefore encoded through a type of this module, with `#[serde(with = "StoredAs::<StoredType>")]`.

use std::marker::PhantomData;

use belay_proto::{
    ChangeId, ErrorCode, FsPath, Timestamp,
    event::{DiffSummary, Event, EventKind, RevertStage},
    response::{ChangeKind, GitHead, UntrackedReason},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A serde adapter that encodes a value as `Stored`.
pub struct StoredAs<Stored>(PhantomData<Stored>);

impl<Stored> StoredAs<Stored> {
    pub fn serialize<T: Clone, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error>
    where
        Stored: From<T> + Serialize,
    {
        Stored::from(value.clone()).serialize(serializer)
    }

    pub fn deserialize<'de, T: From<Stored>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error>
    where
        Stored: Deserialize<'de>,
    {
        Stored::deserialize(deserializer).map(T::from)
    }
}

/// Defines a stored enum with the variants of a protocol enum, and the conversions in both directions.
///
/// The matches are exhaustive, so a new protocol variant does not compile until it is appended here.
macro_rules! define_stored_enum {
    ($stored:ident for $protocol:ident { $($variant:ident,)+ }) => {
        #[derive(Serialize, Deserialize)]
        pub enum $stored {
            $($variant,)+
        }

        impl From<$protocol> for $stored {
            fn from(value: $protocol) -> Self {
                match value {
                    $($protocol::$variant => Self::$variant,)+
                }
            }
        }

        impl From<$stored> for $protocol {
            fn from(value: $stored) -> Self {
                match value {
                    $($stored::$variant => Self::$variant,)+
                }
            }
        }
    };
}

define_stored_enum!(StoredChangeKind for ChangeKind {
    Watch,
    Found,
    Save,
    Late,
    Apply,
    Restore,
    Rollback,
    Undo,
    Redo,
    Run,
    Tool,
    Fix,
});

define_stored_enum!(StoredUntrackedReason for UntrackedReason {
    NotWatched,
    Gitignore,
    Belayignore,
    VersionControl,
    TooLarge,
    Unreadable,
    SpecialFile,
    BelayHome,
    Expired,
    Purged,
    Regenerable,
});

define_stored_enum!(StoredEventKind for EventKind {
    EditApplied,
    EditRejected,
    EditRetried,
    DuplicateDetected,
    AutoRevert,
    Rollback,
    RetentionFailed,
    GuardObserved,
    EditRepaired,
    DamageRepaired,
});

define_stored_enum!(StoredRevertStage for RevertStage {
    Buffer,
    Disk,
});

define_stored_enum!(StoredErrorCode for ErrorCode {
    InvalidRequest,
    TargetNotFound,
    AmbiguousMatch,
    TargetTooLong,
    TooManyCandidates,
    NoCloseMatch,
    HashMismatch,
    HashRequired,
    Conflict,
    AlreadyApplied,
    DuplicateDetected,
    SplitToken,
    Placeholder,
    EditMarkers,
    CheckFailed,
    FileExists,
    FileNotFound,
    OutsideWorkspace,
    ModifiedSince,
    JournalCorrupt,
    TooLarge,
    NotInHistory,
    Usage,
    DiskFailed,
    DaemonFailed,
    NeedsConfirmation,
    ReadOnly,
});

#[derive(Serialize, Deserialize)]
pub struct StoredEvents(Vec<StoredEvent>);

#[derive(Serialize, Deserialize)]
struct StoredEvent {
    kind: StoredEventKind,
    id: u64,
    time: Timestamp,
    path: Option<FsPath>,
    author: String,
    change_id: Option<ChangeId>,
    error_code: Option<StoredErrorCode>,
    stage: Option<StoredRevertStage>,
    line: Option<usize>,
    diff_summary: Option<StoredDiffSummary>,
}

#[derive(Serialize, Deserialize)]
struct StoredDiffSummary {
    added: usize,
    removed: usize,
}

#[derive(Serialize, Deserialize)]
pub struct StoredGitHead {
    branch: Option<String>,
    commit: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredOptionalGitHead(Option<StoredGitHead>);

impl From<Vec<Event>> for StoredEvents {
    fn from(events: Vec<Event>) -> Self {
        Self(events.into_iter().map(Into::into).collect())
    }
}

impl From<StoredEvents> for Vec<Event> {
    fn from(events: StoredEvents) -> Self {
        events.0.into_iter().map(Into::into).collect()
    }
}

impl From<Event> for StoredEvent {
    fn from(event: Event) -> Self {
        Self {
            kind: event.event.into(),
            id: event.id,
            time: event.time,
            path: event.path,
            author: event.author,
            change_id: event.change,
            error_code: event.error_code.map(Into::into),
            stage: event.stage.map(Into::into),
            line: event.line,
            diff_summary: event
                .diff_summary
                .map(|DiffSummary { added, removed }| StoredDiffSummary { added, removed }),
        }
    }
}

impl From<StoredEvent> for Event {
    fn from(event: StoredEvent) -> Self {
        Self {
            event: event.kind.into(),
            id: event.id,
            time: event.time,
            path: event.path,
            author: event.author,
            change: event.change_id,
            error_code: event.error_code.map(Into::into),
            stage: event.stage.map(Into::into),
            line: event.line,
            diff_summary: event
                .diff_summary
                .map(|StoredDiffSummary { added, removed }| DiffSummary { added, removed }),
        }
    }
}

impl From<GitHead> for StoredGitHead {
    fn from(GitHead { branch, commit }: GitHead) -> Self {
        Self { branch, commit }
    }
}

impl From<StoredGitHead> for GitHead {
    fn from(StoredGitHead { branch, commit }: StoredGitHead) -> Self {
        Self { branch, commit }
    }
}

impl From<Option<GitHead>> for StoredOptionalGitHead {
    fn from(head: Option<GitHead>) -> Self {
        Self(head.map(Into::into))
    }
}

impl From<StoredOptionalGitHead> for Option<GitHead> {
    fn from(head: StoredOptionalGitHead) -> Self {
        head.0.map(Into::into)
    }
}
