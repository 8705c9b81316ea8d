//! Saves the content that a tool call is about to destroy and that the watcher does not record.
//!
//! Before the call, `planner` copies external files to a spool directory. After it, `recording` moves those that
//! changed into the journal. A file that stays unchanged therefore never reaches the journal.

mod planner;
mod recording;
mod spool;
mod targets;

use std::path::PathBuf;

pub use self::{
    planner::CapturePlanner, recording::record_changed_entries, spool::Spool,
    targets::analyze_command,
};
use crate::config::Config;

/// A capture takes at most `max_store` divided by this.
const BUDGET_DIVISOR: u64 = 4;
/// More cannot be stored within a hook's timeout.
const MAX_CAPTURE_BYTES: u64 = 256 << 20;
const MAX_ENTRY_COUNT: usize = 20_000;

/// The content at or below `path` that a command would destroy, and that cannot be restored afterwards.
pub struct ExpectedLoss {
    pub path: PathBuf,
    pub byte_count: u64,
    /// False if the directory was too large to examine, so that `byte_count` is a lower bound.
    pub is_exact: bool,
}

fn compute_budget_bytes(config: &Config) -> u64 {
    (config.max_store / BUDGET_DIVISOR).min(MAX_CAPTURE_BYTES)
}
