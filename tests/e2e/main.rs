//! End-to-end tests: the real binaries, each test with a home, a folder and a daemon of its own.

mod bytes;
mod daemon;
mod edits;
mod engine;
mod fix;
mod git;
mod history;
mod hooks;
mod lsp;
mod mcp;
mod paths;
mod races;
mod reading;
mod recovery;
mod retention;
mod run;
mod sandbox;
mod screen;
mod setup;
mod store;
mod telemetry;
mod ui;
mod undo;
mod watching;
