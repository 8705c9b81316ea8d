//! Operating system primitives for the daemon. They know nothing of workspaces or the journal.
//!
//! All of the daemon's `unsafe` code is in this crate.

pub mod allocator;
pub mod directory_entry;
pub mod durability;
pub mod failpoint;
mod file_id;
mod io_error;
pub mod lease;
pub mod panics;
pub mod parallel;
pub mod path_map;
pub mod process;
pub mod range_lock;
pub mod writeback;

pub use self::{
    file_id::FileId,
    io_error::{IoError, IoResultExt, allow_missing},
};
