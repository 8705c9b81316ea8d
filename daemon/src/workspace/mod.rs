//! Answers questions about paths: which workspace contains one, and whether it is ignored or
//! allowed in a request.
//!
//! This layer reads the file system and the journal. It writes to neither, and starts no thread.

pub mod file_class;
pub mod git;
mod identity;
pub mod ignore;
mod path_resolver;
pub mod reftable;
mod registry;
pub mod worktree;

pub use self::{
    identity::{get_birth_time, has_identity, read_identity},
    ignore::{Exclusions, IgnoreFilter},
    path_resolver::{PathError, PathResolver},
    registry::{Workspace, WorkspaceMap, WorkspaceRegistry, WorkspaceStatus},
};
