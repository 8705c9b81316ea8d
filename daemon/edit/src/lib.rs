//! The edit engine: parses an edit request and computes a file's new bytes. It uses no file, clock or socket.
//!
//! - `formats` parses each supported format into an [`EditRequest`].
//! - `matching` locates each target. It tolerates differences in formatting, but not in content.
//! - `rebase` searches the file's previous versions before any inexact match is accepted.
//! - `rewrite` applies only the difference between target and replacement to the file's bytes.
//! - `guards` check the result for common editing mistakes.
//! - `damage` repairs the bytes that a tool rewrote as a side effect, and `warnings` finds what the model should check.

mod apply;
mod buffer;
mod damage;
mod errors;
mod excerpt;
mod formats;
mod guards;
mod gutter;
mod limits;
mod line_edit;
mod matching;
mod messages;
mod notebook;
pub mod patch;
mod placeholder;
mod rebase;
mod request;
mod rewrite;
mod text_edit;
mod warnings;

use belay_proto::RequestError;

pub use self::{
    apply::{
        EditInput, EditOutput, RepeatPolicy, apply_edits, check_written_content, replace_content,
        retarget_symlink, verify_deleted_content,
    },
    damage::{Damage, RepairedContent, repair_damage, restore_characters},
    errors::{
        MAX_LISTED_LINES, attach_changed_lines, build_conflict_error, build_hunk_conflict_error,
    },
    excerpt::Excerpt,
    formats::parse_request,
    guards::{GuardViolation, run_guards},
    limits::{run_bounded, run_cancellable},
    messages::truncate_for_message,
    patch::{BinaryPatch, GitObjectId},
    rebase::{PreviousVersion, VersionProvider, build_unanchored_hunk_error},
    request::{
        Edit, EditRequest, ExpectedContent, FileOperation, FileRequest, HunkHints, LineEdit,
        LineTarget, MatchMode, RequestFormat, TextEdit,
    },
    warnings::{EditWarning, find_added_syntax_error, find_truncation, list_error_lines},
};

type Result<T> = std::result::Result<T, RequestError>;
