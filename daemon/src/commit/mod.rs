//! Computes the content of git commits from turns. The client runs git.
//!
//! No record says which turns are committed: that follows from the base's content, so it also holds after an amend, a
//! rebase or a reset. `paths` finds the files, `timeline` loads their steps, `pending` removes what is committed or
//! reverted, and `plan` merges the rest into the base.

mod content;
mod error;
mod owners;
mod paths;
mod pending;
mod plan;
mod timeline;

pub use self::{
    error::{CommitConflict, CommitConflictCause, CommitError},
    paths::list_commit_paths,
    plan::plan_commits,
};
