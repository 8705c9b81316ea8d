//! The daemon. It watches workspaces, journals their files, and serves requests. It runs no commands.
//!
//! The modules are layers: see `docs/architecture.md` for their order, which `tests/layers.rs` enforces.

mod agents;
mod budget;
mod commit;
mod config;
mod editing;
mod handlers;
mod health;
mod history;
mod maintenance;
mod repository;
mod review;
mod server;
mod services;
mod snapshot;
mod telemetry;
mod undo;
mod watcher;
mod workspace;
mod writer;

#[cfg(feature = "failpoints")]
pub use belay_journal::fuzz;

pub use self::server::main;
