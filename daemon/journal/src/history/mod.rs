//! The read API: queries about versions, changes and revisions.

mod changes;
mod fixes;
mod lookups;
mod orphans;
mod recent_edits;
mod recent_frames;
mod revisions;
mod transition;

pub use self::{
    orphans::OrphanCache,
    recent_edits::{HistoryEdits, RecentEdits},
    recent_frames::RecentFrames,
    transition::{MovePairs, Transition},
};
