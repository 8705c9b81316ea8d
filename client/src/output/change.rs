//! Text for the author, kind and files of a change, shared by the commands and the dashboard.

use std::{borrow::Cow, sync::LazyLock};

use belay_proto::{
    FsPath,
    response::{ChangeKind, ChangedFile, FileAction, FileKind, FileWriteSummary, LogEntry},
    session::abbreviate_session_id,
};
use itertools::Itertools;

use super::style::{ACCENT, DIM, ERROR, SUCCESS, Styler, WARNING, escape_line};
use crate::user;

/// The author that the journal records for writes that neither belay nor an agent made.
const OUTSIDE_AUTHOR: &str = "outside";

static USER_NAME: LazyLock<String> = LazyLock::new(user::get_user_name);

/// Returns the name to display for `author`, so that the user's saves and commands appear under one name.
pub fn get_display_name(author: &str) -> &str {
    if author == OUTSIDE_AUTHOR {
        &USER_NAME
    } else {
        author
    }
}

/// Formats `author` for output that does not show the kind of change, such as `ada (outside belay)`.
pub fn format_author(author: &str) -> Cow<'_, str> {
    if author == OUTSIDE_AUTHOR {
        format!("{} (outside belay)", *USER_NAME).into()
    } else {
        author.into()
    }
}

/// Formats the kind and label of `change`.
pub fn format_change_description(change: &LogEntry) -> String {
    let kind = match change.kind {
        ChangeKind::Save if change.author == OUTSIDE_AUTHOR => "saved outside belay".into(),
        ChangeKind::Late if change.author == OUTSIDE_AUTHOR => "saved late outside belay".into(),
        kind => kind.to_string(),
    };
    [&kind].into_iter().chain(&change.label).join(" ")
}

/// Returns the distinct IDs of the agent sessions that made `changes`.
pub fn list_session_ids<'a>(changes: impl IntoIterator<Item = &'a LogEntry>) -> Vec<&'a str> {
    changes
        .into_iter()
        .filter_map(|change| change.session.as_deref())
        .unique()
        .collect()
}

/// Formats the heading of the turn that contains `change`. Returns `None` outside a turn.
///
/// The heading names the session if `session_ids`, the sessions on display, are several.
pub fn format_turn_title(change: &LogEntry, session_ids: &[&str]) -> Option<String> {
    let mut title = format!("turn {}, {}", change.turn?, change.author);
    if let Some(id) = change.session.as_deref().filter(|_| session_ids.len() > 1) {
        title += &format!(
            " (session {})",
            abbreviate_session_id(id, session_ids.iter().copied())
        );
    }
    Some(
        match change.prompt.as_deref().filter(|prompt| !prompt.is_empty()) {
            Some(prompt) => format!("{title}: {prompt}"),
            None => title,
        },
    )
}

/// Formats a file of a log entry as a status letter and a path.
pub fn format_changed_file(file: &ChangedFile, styler: Styler) -> String {
    format_file_line(
        file.action,
        file.kind,
        &file.path,
        file.moved_from.as_ref(),
        styler,
    )
}

/// Formats a file of a write response as a status letter and a path.
pub fn format_written_file(file: &FileWriteSummary, styler: Styler) -> String {
    format_file_line(
        file.action,
        file.kind,
        &file.path,
        file.moved_from.as_ref(),
        styler,
    )
}

/// Formats a file as a status letter and a path.
pub fn format_file_line(
    action: FileAction,
    kind: FileKind,
    path: &FsPath,
    moved_from: Option<&FsPath>,
    styler: Styler,
) -> String {
    let (style, letter) = match action {
        FileAction::Found => (DIM, "="),
        FileAction::Created => (SUCCESS, "A"),
        FileAction::Modified => (WARNING, "M"),
        FileAction::Deleted => (ERROR, "D"),
        FileAction::Moved => (ACCENT, "R"),
    };
    let source = moved_from
        .map(|source| format!("{source} -> "))
        .unwrap_or_default();
    let suffix = if kind == FileKind::Directory { "/" } else { "" };
    format!(
        "{} {}",
        styler.apply_style(style, letter),
        escape_line(&format!("{source}{path}{suffix}"))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_author_shows_user_name_only_for_outside_writes() {
        assert_eq!(
            format_author("outside"),
            format!("{} (outside belay)", user::get_user_name())
        );
        assert_eq!(get_display_name("outside"), user::get_user_name());
        assert_eq!(format_author("claude"), "claude");
    }
}
