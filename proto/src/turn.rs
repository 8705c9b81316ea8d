//! The requests that list agents' turns and resolve `@N`.

use std::{num::NonZeroUsize, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    ChangeId, Timestamp,
    event::DiffSummary,
    request::LogRequest,
    response::{ChangedFile, LogResponse},
};

/// A change or turn as the user names it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChangeSpec {
    Id(ChangeId),
    /// `@N`: the Nth latest turn that changed something.
    RecentTurn(NonZeroUsize),
}

impl FromStr for ChangeSpec {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix('@') {
            Some(ordinal) => ordinal.parse().map(Self::RecentTurn),
            None => text.parse().map(Self::Id),
        }
        .map_err(|_| "expected a change or turn number, or @N, where @1 is the latest turn")
    }
}

/// Requests the number of the turn `@ordinal`.
#[derive(Debug, Serialize, Deserialize)]
pub struct ResolveTurnRequest {
    pub ordinal: NonZeroUsize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ResolveTurnResponse {
    pub turn_id: ChangeId,
    pub warnings: Vec<String>,
}

/// Requests the turns that changed something.
#[derive(Debug, Serialize, Deserialize)]
pub struct TurnLogRequest {
    /// Its limits and `before_id` apply to turns. `deleted` and `search` must not be set.
    pub filter: LogRequest,
    /// Selects only turns whose prompt contains this text, ignoring case.
    pub prompt_text: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TurnLogResponse {
    /// Newest first.
    pub turns: Vec<TurnEntry>,
    /// Whether older turns were omitted because of the limit.
    pub more: bool,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TurnEntry {
    pub turn: ChangeId,
    /// The N of `@N`.
    pub ordinal: usize,
    /// The first line of the prompt.
    pub prompt: Option<String>,
    pub author: String,
    pub session: Option<String>,
    /// The time of the turn's last change.
    pub time: Timestamp,
    /// The net effect of the turn's changes.
    pub files: Vec<ChangedFile>,
    /// Whether `files` is truncated.
    pub more_files: bool,
    /// The turn's patch, which the client adds for `-p`.
    pub diff: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TimelineResponse {
    /// Of each turn, it has only the newest change and those with a checkpoint.
    pub log: LogResponse,
    pub turns: Vec<TurnSummary>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TurnSummary {
    pub entry: TurnEntry,
    /// `None` if the turn has too many files to count quickly.
    pub file_count: Option<usize>,
    /// `None` if the turn's files are too many or too large to compare quickly.
    pub line_counts: Option<DiffSummary>,
    /// Whether the author of any of its changes is uncertain.
    pub is_uncertain: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_change_spec_accepts_only_numbers_and_positive_ordinals() {
        assert_eq!("12".parse(), Ok(ChangeSpec::Id(12)));
        assert_eq!("@1".parse(), Ok(ChangeSpec::RecentTurn(NonZeroUsize::MIN)));
        for text in ["@0", "@", "@-1", "@types", ""] {
            assert!(text.parse::<ChangeSpec>().is_err(), "{text}");
        }
    }
}
