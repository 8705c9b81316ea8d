//! The harness shared by the end-to-end tests, the crash tests and the benchmarks.

#![allow(
    dead_code,
    unused_imports,
    reason = "each test target uses a subset of the harness"
)]

mod agent;
mod agent_process;
mod assertions;
mod commands;
mod daemon;
mod dashboard;
mod fixtures;
mod mcp_client;
mod sandbox;
mod storage;
mod tree;

pub use self::{
    agent::*, agent_process::*, assertions::*, commands::*, dashboard::*, fixtures::*,
    mcp_client::*, sandbox::*, tree::*,
};
