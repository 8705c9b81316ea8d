//! The agent sessions that have changes in a workspace.

use std::time::Duration;

use belay_journal::{Change, JournalError};
use belay_proto::{Timestamp, session::abbreviate_session_id};
use belay_text::format_list;

use super::{History, HistoryError, list_turns};

/// A session is active for this time after its latest change.
const ACTIVE_DURATION: Duration = Duration::from_hours(1);
const MAX_LISTED_SESSIONS: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct SessionName {
    pub id: String,
    pub agent: String,
}

/// Distinct sessions, newest first.
#[derive(Debug, Default)]
pub struct SessionList(Vec<SessionName>);

impl SessionName {
    pub fn from_change(change: &Change) -> Option<Self> {
        Some(Self {
            id: change.info.attribution.session.clone()?,
            agent: change.info.author.clone(),
        })
    }
}

impl SessionList {
    /// Lists the sessions that have made a change within [`ACTIVE_DURATION`].
    pub fn find_active(history: History) -> Result<Self, JournalError> {
        let now = Timestamp::now();
        let mut sessions = Self::default();
        for change in history.list_changes()? {
            let change = change?;
            if now.duration_since(change.time) > ACTIVE_DURATION {
                break;
            }
            sessions.add_session(&change);
        }
        Ok(sessions)
    }

    /// Formats `session` as its agent and a prefix of its ID that is unique in this list.
    pub fn format_session(&self, session: &SessionName) -> String {
        let ids = self.0.iter().map(|session| session.id.as_str());
        let prefix = abbreviate_session_id(&session.id, ids);
        format!("{prefix} ({})", session.agent)
    }

    /// Formats the sessions that satisfy `predicate`. Returns `None` if there are none.
    pub fn format_matching(&self, predicate: impl Fn(&SessionName) -> bool) -> Option<String> {
        let sessions: Vec<_> = self.0.iter().filter(|session| predicate(session)).collect();
        let names = sessions.iter().map(|session| self.format_session(session));
        (!sessions.is_empty()).then(|| format_list(names, MAX_LISTED_SESSIONS))
    }

    fn add_session(&mut self, change: &Change) {
        if let Some(session) = SessionName::from_change(change)
            && !self.0.iter().rev().any(|listed| listed.id == session.id)
        {
            self.0.push(session);
        }
    }
}

/// Returns the ID of the session that `prefix` names: the one with exactly that ID, or the only one that starts with it.
pub fn resolve_session_id(history: History, prefix: &str) -> Result<String, HistoryError> {
    let mut sessions = SessionList::default();
    // Only the changes of turns have a session.
    for turn in list_turns(history)? {
        for change in turn?.changes {
            if change.info.attribution.session.as_deref() == Some(prefix) {
                return Ok(prefix.into());
            }
            sessions.add_session(&change);
        }
    }

    let is_match = |session: &SessionName| !prefix.is_empty() && session.id.starts_with(prefix);
    let mut matches = sessions.0.iter().filter(|session| is_match(session));
    match (matches.next(), matches.next()) {
        (Some(session), None) => Ok(session.id.clone()),
        (Some(_), Some(_)) => Err(HistoryError::AmbiguousSession {
            prefix: prefix.into(),
            sessions: sessions.format_matching(is_match).unwrap_or_default(),
        }),
        (None, _) => Err(HistoryError::UnknownSession {
            prefix: prefix.into(),
            sessions: sessions
                .format_matching(|_| true)
                .unwrap_or_else(|| "none".into()),
        }),
    }
}
