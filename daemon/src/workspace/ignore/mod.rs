//! Applies `.gitignore`, `.belayignore` and git's exclude files.
//!
//! Each of the three types answers one question, and all of them match through `patterns`:
//!
//! - [`IgnoreRules`]: what does a scan store for this directory entry?
//! - [`Exclusions`]: does `.belayignore` or the list of credential stores forbid storing this path's content?
//! - [`IgnoreFilter`]: is this path's content omitted from output unless a request specifies the path?

mod belayignore;
mod credentials;
mod exclusions;
mod filter;
mod git_config;
mod git_index;
mod negations;
mod patterns;
mod retained_rules;
mod rules;

pub use self::{
    credentials::CredentialStores,
    exclusions::Exclusions,
    filter::IgnoreFilter,
    negations::IgnoreFileHistory,
    rules::{BELAYIGNORE_FILE_NAME, IgnoreRules, TrackingDecision, is_ignore_file_name},
};
