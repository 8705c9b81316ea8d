//! Reads the events that [`crate::editing`] records: as a list, or aggregated into statistics.
//!
//! It also caches recently rejected requests, so that an editor can display or force them.

mod events;
mod rejected_edits;
mod statistics;

pub use self::{
    events::list_events, rejected_edits::RejectedEditCache, statistics::compute_statistics,
};
