//! Queries on a workspace's history: revisions, log, search, blame and diffs, and purging a path from it.
//!
//! Nothing here runs the barrier or writes a workspace's files.

mod blame;
mod diff;
mod diff_writer;
mod error;
mod git;
mod line_origins;
mod log;
mod matching_lines;
mod purge;
mod purge_marker;
mod reverted_files;
mod runs;
mod search;
mod sessions;
mod states;
mod timeline;
mod turn_log;
mod turns;
mod view;
mod visibility;

pub use self::{
    blame::blame_file,
    diff::{count_diff_lines, write_diff},
    diff_writer::{DiffWriter, IgnoredFiles},
    error::{CancelCheck, HistoryError, check_cancellation},
    git::find_git_head_change,
    line_origins::find_line_origins,
    log::{list_log_entries, remove_implied_directories},
    purge::Purger,
    purge_marker::PurgeMarker,
    reverted_files::list_reverted_files,
    runs::get_run_id,
    sessions::{SessionList, SessionName, resolve_session_id},
    states::{export_state, list_states},
    timeline::build_timeline,
    turn_log::list_turn_entries,
    turns::{list_turns, resolve_recent_turn},
    view::{ChangeSummary, History},
    visibility::VisibilityFilter,
};
